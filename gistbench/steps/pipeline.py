"""The protocol: what happens to one user, and the Python entry point that does it for many."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from gistbench.client import LLMClient
from gistbench.client.calls import CallFailedError
from gistbench.client.meter import billing
from gistbench.client.tasks import run_sync, together
from gistbench.files import StrPath
from gistbench.records.engagement import History
from gistbench.records.evidence import UserOutcome, UserResult
from gistbench.records.oracle import Oracle
from gistbench.records.scores import UserScore
from gistbench.steps.extraction import extract
from gistbench.steps.groundedness import verify
from gistbench.steps.library_run import LibraryRun
from gistbench.steps.plan import Contestant, Plan
from gistbench.steps.scoring import can_be_scored
from gistbench.steps.specificity import measure_specificity
from gistbench.steps.taxonomy import Categorizer, Taxonomy
from gistbench.store import ResultsStore

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["run_benchmark"]


class Pipeline:
    """The stages, for one plan. It reads and writes no store, so it can run anywhere."""

    def __init__(self, plan: Plan, contestants: Iterable[Contestant]) -> None:
        self._plan = plan
        self._contestants = {contestant.entry.label: contestant for contestant in contestants}

    async def evaluate(
        self, history: History, labels: Sequence[str], known_categories: Mapping[str, int]
    ) -> UserOutcome:
        """Evaluate one user for several entries at once. A failed call costs only its own entry."""
        categorizer = Categorizer(self._plan.taxonomy, known_categories, labels)
        outcome = UserOutcome(history, categories=categorizer.newly_mapped)

        async def attempt(label: str) -> UserResult | None:
            try:
                return await self._stages(self._contestants[label], history, categorizer)
            except CallFailedError as error:
                outcome.errors[label] = str(error)
                return None
            finally:
                categorizer.end_turn(label)

        results = zip(labels, await together(map(attempt, labels)), strict=True)
        outcome.results = {label: result for label, result in results if result}
        return outcome

    async def _stages(
        self, contestant: Contestant, history: History, categorizer: Categorizer
    ) -> UserResult:
        plan, board = self._plan, self._plan.board
        entry, profiler, judge = contestant
        checker = judge if board.use_judge else None
        result = UserResult(fingerprint=plan.fingerprint(history.user_id))

        with billing(result.usage):
            # 1. The model names interests, and cites items for each.
            await extract(profiler, history, entry.max_history, result)
            findings, counters = result.findings, result.counters

            # 2 and 4. The evidence is checked, while the names are mapped to categories.
            await together(
                [
                    verify(findings, board.rule, checker, counters),
                    categorizer.categorize(entry.label, findings, judge, counters),
                ]
            )

            # 3. Each interest that can count must find its own items among distractors.
            if checker:
                await measure_specificity(
                    findings, history.user_id, plan.pool, board, checker, counters
                )

        # 5. Scores wait for the oracle, which needs other models, so the store derives them.
        result.finished = can_be_scored(findings, with_specificity=board.use_judge)
        return result


def run_benchmark(
    client: LLMClient | str,
    df: "pd.DataFrame",
    user_ids: Iterable[str],
    oracle: Oracle | None = None,
    dataset_name: str = "",
    model_name: str = "",
    chunk_size: int = 100,
    judge_client: LLMClient | str | None = None,
    use_judge: bool = True,
    use_taxonomy: bool = True,
    taxonomy: Taxonomy | None = None,
    taxonomy_cache_path: StrPath | None = None,
    results_store: ResultsStore | None = None,
    test_set_size: int = 50,
    max_backing: int = 5,
    pool_size: int = 1000,
    *,
    seed: int = 42,
    judge_name: str = "",
    concurrency: int | None = None,
    fresh: bool = False,
) -> list[UserScore]:
    """Evaluate one model on these users, and return the scores of those who can be scored.

    `oracle` is used alone. Without it, a user is scored once three models have finished them in
    `results_store`. Without `judge_client`, the model judges itself. In place of a client, a
    baseline's or an embedded judge's name will do.

    With a store, replies are cached under `model_name` and `judge_name` (by default a client's
    `model`), so a name must stand for one model; `fresh` asks again. Your own clients are called
    one at a time, unless `concurrency` says otherwise. Users whose calls failed are left out, with
    a warning. `taxonomy_cache_path` has no effect, since the store keeps every mapping.
    """
    run = LibraryRun(client, model_name, judge_client, judge_name, concurrency, fresh)
    plan = run.plan(
        df,
        dataset_name,
        oracle,
        taxonomy,
        use_taxonomy=use_taxonomy,
        chunk_size=chunk_size,
        use_judge=use_judge,
        test_set_size=test_set_size,
        max_backing=max_backing,
        pool_size=pool_size,
        seed=seed,
    )
    scores = run.scores(
        plan,
        user_ids,
        oracle,
        results_store,
        taxonomy_was_named=taxonomy is not None,
        pipeline=lambda contestants: Pipeline(plan, contestants).evaluate,
    )
    return run_sync(scores)
