"""The protocol: the stages of its two tests, in the order that one user goes through them."""

from collections.abc import Awaitable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from gistbench.client.calls import CallFailedError
from gistbench.client.meter import billing
from gistbench.client.tasks import together
from gistbench.data import Dataset
from gistbench.data.holdout import Holdout
from gistbench.judges.base import Judge
from gistbench.profilers.base import Profiler
from gistbench.records.board import Board, Entry
from gistbench.records.engagement import History, Item
from gistbench.records.evidence import UserResult
from gistbench.records.outcome import EVIDENCE, TASTE, TestName, UserJob, UserOutcome
from gistbench.records.taste import TasteResult
from gistbench.records.usage import new_ledger
from gistbench.steps.extraction import extract
from gistbench.steps.groundedness import verify
from gistbench.steps.scoring import can_be_scored
from gistbench.steps.specificity import measure_specificity
from gistbench.steps.taste import judge_taste
from gistbench.steps.taxonomy import Categorizer, Taxonomy

Result = TypeVar("Result")


class ModelRun(NamedTuple):
    """An entry, with a profiler for each test that it takes, and its judge and mapper if any."""

    entry: Entry
    profilers: Mapping[TestName, Profiler]
    judge: Judge | None
    mapper: Judge | None


class Pipeline(NamedTuple):
    """The stages, for one board. It reads and writes no store, so it can run anywhere."""

    dataset: Dataset
    holdout: Holdout | None
    board: Board
    taxonomy: Taxonomy | None
    pool: Sequence[Item]
    models: Mapping[str, ModelRun]

    async def evaluate(self, job: UserJob) -> UserOutcome:
        """Test several entries on one user at once. A failed call costs only its own result."""
        outcome = UserOutcome(job.user_id)
        await together([self._test_evidence(job, outcome), self._test_taste(job, outcome)])
        return outcome

    async def _test_evidence(self, job: UserJob, outcome: UserOutcome) -> None:
        if not job.evidence:
            return
        history = self.dataset.history(job.user_id)
        categorizer = Categorizer(self.taxonomy, job.known_categories, job.evidence)
        work = {one: self._evidence(self.models[one], history, categorizer) for one in job.evidence}
        outcome.results = await _attempt(EVIDENCE, work, outcome)
        outcome.categories = categorizer.newly_mapped

    async def _test_taste(self, job: UserJob, outcome: UserOutcome) -> None:
        if not job.taste or not self.holdout:
            return
        visible = self.holdout.visible_history(job.user_id)
        work = {label: self._taste(self.models[label], visible, job) for label in job.taste}
        outcome.tastes = await _attempt(TASTE, work, outcome)

    async def _evidence(
        self, model: ModelRun, history: History, categorizer: Categorizer
    ) -> UserResult:
        board = self.board
        entry, profilers, judge, mapper = model
        checker = judge if board.use_judge else None
        result = UserResult()

        with billing(result.usage), categorizer.turn_of(entry.label):
            # 1. The model names interests, and cites items for each.
            await extract(profilers[EVIDENCE], history, entry.max_history, result)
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
                    findings, history.user_id, self.pool, board, checker, counters
                )

        # 5. Scores wait for the oracle, which needs other models, so they are derived later.
        result.finished = can_be_scored(findings, with_specificity=board.use_judge)
        return result

    async def _taste(self, model: ModelRun, visible: History, job: UserJob) -> TasteResult:
        entry, profilers, judge, _ = model
        assert judge, "a board without a judge has no taste test"
        with billing(usage := new_ledger()):
            shown = visible.newest(entry.max_history)
            profile = await profilers[TASTE].taste(shown, job.row_limits.get(entry.label))
            result = await judge_taste(profile, job.group_test, self.board.seed, judge)
        result.usage = usage
        return result


async def _attempt(
    test: TestName, work: Mapping[str, Awaitable[Result]], outcome: UserOutcome
) -> dict[str, Result]:
    """The results by label. An entry whose call fails has its error in `outcome` instead."""

    async def attempt(label: str) -> Result | None:
        try:
            return await work[label]
        except CallFailedError as error:
            outcome.errors[test, label] = str(error)
            return None

    results = zip(work, await together(map(attempt, work)), strict=True)
    return {label: result for label, result in results if result is not None}
