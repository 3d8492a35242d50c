"""The protocol: the stages that one user goes through, in order."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from gistbench.client.calls import CallFailedError
from gistbench.client.meter import billing
from gistbench.client.tasks import together
from gistbench.data.holdout import Holdout
from gistbench.judges.base import Judge
from gistbench.profilers.base import Profiler
from gistbench.records.board import Board, Entry
from gistbench.records.engagement import History, Item
from gistbench.records.evidence import UserOutcome, UserResult
from gistbench.records.holdout import HeldOutTest
from gistbench.steps.extraction import extract
from gistbench.steps.groundedness import verify
from gistbench.steps.holdout import measure_holdout
from gistbench.steps.scoring import can_be_scored
from gistbench.steps.specificity import measure_specificity
from gistbench.steps.taxonomy import Categorizer, Taxonomy


class ModelRun(NamedTuple):
    """An entry with its profiler, its judge, and who maps its names, if the run needs them."""

    entry: Entry
    profiler: Profiler
    judge: Judge | None
    mapper: Judge | None


class Pipeline:
    """The stages, for one board. It reads and writes no store, so it can run anywhere."""

    def __init__(
        self,
        board: Board,
        taxonomy: Taxonomy | None,
        pool: Sequence[Item],
        models: Iterable[ModelRun],
        holdout: Holdout | None = None,
    ) -> None:
        self._board, self._taxonomy, self._pool = board, taxonomy, pool
        self._holdout = holdout
        self.models = {model.entry.label: model for model in models}

    async def evaluate(
        self, history: History, labels: Sequence[str], known_categories: Mapping[str, int]
    ) -> UserOutcome:
        """Evaluate one user for several entries at once. A failed call costs only its own entry."""
        categorizer = Categorizer(self._taxonomy, known_categories, labels)
        test = self._holdout.test(history.user_id, self._board.seed) if self._holdout else None
        outcome = UserOutcome(history, categories=categorizer.newly_mapped)
        outcome.held_out_items = test.items if test else []

        async def attempt(label: str) -> UserResult | None:
            try:
                return await self._stages(self.models[label], history, categorizer, test)
            except CallFailedError as error:
                outcome.errors[label] = str(error)
                return None
            finally:
                categorizer.end_turn(label)

        results = zip(labels, await together(map(attempt, labels)), strict=True)
        outcome.results = {label: result for label, result in results if result}
        return outcome

    async def _stages(
        self, model: ModelRun, history: History, categorizer: Categorizer, test: HeldOutTest | None
    ) -> UserResult:
        board = self._board
        entry, profiler, judge, mapper = model
        checker = judge if board.use_judge else None
        result = UserResult()

        with billing(result.usage):
            # 1. The model names interests, and cites items for each.
            await extract(profiler, history, entry.max_history, result)
            findings, counters = result.findings, result.counters

            # 2 and 4. The evidence is checked, while the names are mapped to categories.
            await together(
                [
                    verify(findings, board.rule, checker, counters),
                    categorizer.categorize(entry.label, findings, mapper, counters),
                ]
            )

            # 3. Each interest that can count must find its own items among distractors.
            if checker:
                await measure_specificity(
                    findings, history.user_id, self._pool, board, checker, counters
                )

            # Under --holdout, the names alone must cover what the user went on to like.
            if checker and test:
                result.held_out = await measure_holdout(
                    findings, test, board.seed, checker, counters
                )

        # 5. Scores wait for the oracle, which needs other models, so they are derived later.
        result.finished = can_be_scored(findings, with_specificity=board.use_judge)
        return result
