"""Turn the clients and the DataFrame given to `run_benchmark` into a plan, and carry it out."""

import logging
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from gistbench.api.results_store import ResultsStore
from gistbench.client import LLMClient, OpenAIClient
from gistbench.client.calls import Chat
from gistbench.client.engine import Engine, EngineSettings
from gistbench.client.limiter import Limits
from gistbench.client.tasks import run_sync
from gistbench.data import Dataset
from gistbench.errors import IncompleteError, InputError
from gistbench.files import StrPath
from gistbench.records.board import NO_JUDGE, SELF_JUDGE, Board, Entry, Sampling
from gistbench.records.engagement import DATASET_CONFIGS
from gistbench.records.oracle import Oracle
from gistbench.records.oracle_use import GivenOracle
from gistbench.records.rule import EvidenceRule
from gistbench.records.scores import UserScore
from gistbench.records.taxonomy import NO_TAXONOMY, Taxonomy
from gistbench.run.defaults import implied_taxonomy
from gistbench.run.plan import ModelRun, Plan, is_llm
from gistbench.run.resuming import resuming_fresh
from gistbench.run.runner import Evaluate, Session, describe_run
from gistbench.scoring import load_profiles, score_profiles
from gistbench.steps.pipeline import Pipeline
from gistbench.store.boards import list_boards
from gistbench.store.database import IN_MEMORY, cache_path_of

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


class _Player:
    """A client, or the name of something built in, as a model or as a judge."""

    def __init__(self, client: LLMClient | str, name: str) -> None:
        if is_llm(client) if isinstance(client, str) else not isinstance(client, LLMClient):
            raise InputError(
                f"{client!r} is not a client. Pass an OpenAIClient, an object with a chat method, "
                "or a built-in name such as 'baseline:keywords' or 'builtin:minilm'."
            )
        own = client if isinstance(client, str) else name or getattr(client, "model", None)
        self.client = client
        self.is_named = isinstance(own, str) and bool(own)
        self.name = str(own) if self.is_named else type(client).__name__
        # A subclass or an instance with a `chat` of its own must have it called.
        plain = getattr(getattr(client, "chat", None), "__func__", None) is OpenAIClient.chat
        self.remote = client if plain and isinstance(client, OpenAIClient) else None

    @property
    def url(self) -> str | None:
        return str(self.remote.address) if self.remote else None

    def connect(self, engine: Engine, sampling: Sampling) -> Chat:
        if self.remote:
            return engine.connect(self.remote.model, self.remote.address, sampling, alias=self.name)
        assert not isinstance(self.client, str)  # a built-in name is never connected
        return engine.adopt(self.name, self.client, sampling, cached=self.is_named)


class LibraryRun:
    """One call of `run_benchmark`."""

    def __init__(
        self,
        client: LLMClient | str,
        model_name: str,
        judge_client: LLMClient | str | None,
        judge_name: str,
        concurrency: int | None,
        fresh: bool,
    ) -> None:
        self._model = _Player(client, model_name)
        self._judge = None if judge_client is None else _Player(judge_client, judge_name)
        if self._judge is None and isinstance(client, str):
            self._judge = _Player("builtin:minilm", "")
        self._settings = EngineSettings(
            Limits(concurrency), fresh_since=time.time() if fresh else 0
        )

    def plan(
        self,
        df: "pd.DataFrame",
        dataset_name: str,
        oracle: Oracle | None,
        taxonomy: Taxonomy | None,
        *,
        use_taxonomy: bool,
        chunk_size: int,
        **board_settings: Any,
    ) -> Plan:
        dataset = Dataset.from_frame(df, dataset_name)
        config = DATASET_CONFIGS.get(dataset_name)
        if config and set(dataset.config.signals) <= set(config.signals):
            dataset.config = config
        taxonomy = (taxonomy or implied_taxonomy(dataset, oracle)) if use_taxonomy else None
        judge = self._judge.name if self._judge else SELF_JUDGE
        board = Board(
            dataset.digest,
            judge if taxonomy or board_settings["use_judge"] else NO_JUDGE,
            taxonomy.signature if taxonomy else NO_TAXONOMY,
            EvidenceRule(dataset.config.signals),
            **board_settings,
        )
        if board.judge == SELF_JUDGE:
            advice = "Pass one judge_client for every model that you will compare."
            warnings.warn(f"{board.caveats[0]} {advice}", stacklevel=3)
        return Plan(dataset, board, taxonomy, [Entry(self._model.name, chunk_size)])

    async def scores(
        self,
        plan: Plan,
        user_ids: Iterable[str],
        oracle: Oracle | None,
        results_store: ResultsStore | None,
        *,
        taxonomy_was_named: bool,
        pipeline: Callable[[list[ModelRun]], Evaluate],
    ) -> list[UserScore]:
        users = list(dict.fromkeys(map(str, user_ids)))
        for user in users:
            plan.dataset.history_length(user)  # refuses an unknown user before any call
        if not users:
            return []
        given = (
            None
            if oracle is None
            else GivenOracle.checked(
                oracle,
                "given",
                taxonomy=plan.taxonomy,
                taxonomy_was_named=taxonomy_was_named,
                user_ids=users,
                frozen=True,
            )
        )
        with nullcontext(results_store) if results_store else ResultsStore(IN_MEMORY) as store:
            session = await self._evaluate(plan, users, store, pipeline)
            rows = {}
            for stored in list_boards(store.database):
                if stored.id == session.board_id:
                    scored = score_profiles(stored, load_profiles(store.database, stored), given)
                    listed = scored.user_scores(plan.dataset.name)
                    rows = {row.user_id: row for row in listed if row.model in plan.labels}
            if shortfall := session.shortfall():
                if len(session.tally.unfinished) == len(users):
                    raise IncompleteError(shortfall)
                log.warning("%s", shortfall)
        if not rows:
            log.warning("Nobody is scored yet: that takes an oracle, or three models in one store.")
        return [rows[user] for user in users if user in rows]

    async def _evaluate(
        self,
        plan: Plan,
        users: list[str],
        store: ResultsStore,
        pipeline: Callable[[list[ModelRun]], Evaluate],
    ) -> Session:
        model, judge = self._model, self._judge or self._model
        settings = resuming_fresh(store.database, plan, self._settings)
        async with Engine(settings, cache_path_of(store.database.path)) as engine:
            model_runs = plan.build_models(
                lambda _, sampling: model.connect(engine, sampling),
                lambda _, sampling: judge.connect(engine, sampling),
            )
            details = describe_run(plan, model.url, judge.url)
            with Session(store.database, plan, engine, details) as session:
                # Results stored under a class's name may be another client's.
                redo = not (model.is_named and judge.is_named)
                await session.run(users, pipeline(model_runs), redo=redo)
        return session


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
        pipeline=lambda model_runs: Pipeline(plan, model_runs).evaluate,
    )
    return run_sync(scores)
