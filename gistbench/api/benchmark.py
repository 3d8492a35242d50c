"""`run_benchmark`: one model on one DataFrame, in the form that the reference offers."""

import logging
import warnings
from collections.abc import Iterable
from contextlib import nullcontext
from typing import TYPE_CHECKING

from gistbench.api.clients import judge_of, name_and_connection
from gistbench.api.results_store import ResultsStore
from gistbench.client import LLMClient
from gistbench.client.tasks import run_sync
from gistbench.data.dataset import named_frame
from gistbench.errors import IncompleteError
from gistbench.files import StrPath
from gistbench.judges.base import MINILM
from gistbench.options.calls import EngineOptions
from gistbench.options.runs import ModelOptions
from gistbench.records.board import SELF_JUDGE
from gistbench.records.oracle import NO_ORACLE, Oracle
from gistbench.records.outcome import TASTE, TestName
from gistbench.records.scores import UserScore
from gistbench.records.taxonomy import Taxonomy
from gistbench.run.language import require_english
from gistbench.run.prepare import PreparedRun, prepare_run
from gistbench.run.runner import execute
from gistbench.run.settings import JudgeSettings, RunSettings, engine_settings, model_settings
from gistbench.scoring import score_board
from gistbench.store.boards import stored_board
from gistbench.store.database import IN_MEMORY, Database

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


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
    taxonomy_cache: object = None,
    protocol: int | None = None,
    holdout: float | None = None,
    is_sample: int | None = None,
    taxonomy_client: LLMClient | str | None = None,
    only: TestName | None = None,
    same_users: bool = False,
    same_model: bool = False,
    skip_exam: bool = False,
) -> list[UserScore]:
    """Evaluate one model on these users, and return the scores of those who can be scored.

    `oracle` is used alone. Without it, a user is scored once three models have finished them in
    `results_store`. Without `judge_client`, the model judges itself. In place of a client, a
    baseline's or an embedded judge's name will do.

    With a store, replies are cached under `model_name` and `judge_name`, or else under a client's
    `model` and settings. Your own clients are called one at a time, unless `concurrency` says
    otherwise. Users whose calls failed are left out, with a warning. `taxonomy_cache_path` and
    `taxonomy_cache` have no effect: the store keeps every mapping.

    The keywords from `protocol` on, and `fresh`, are the options of `run`, where `taxonomy_client`
    is `--mapper`. With `holdout` or `only="taste"`, users who have no score are returned too.
    """
    name, connection = name_and_connection(client, model_name)
    settings = RunSettings(
        models=[model_settings(name, ModelOptions(chunk_size=chunk_size), connection)],
        judge=_judge(client, judge_client, judge_name),
        mapper=None if taxonomy_client is None else _judge(client, taxonomy_client, ""),
        engine=engine_settings(
            EngineOptions(concurrency=concurrency, fresh=fresh, same_model=same_model)
        ),
        skip_exam=skip_exam,
        test_set_size=test_set_size,
        max_backing=max_backing,
        pool_size=pool_size,
        seed=seed,
        holdout=holdout,  # type: ignore[arg-type]  # None is no value
        is_sample=is_sample,
        only=only,
        protocol=protocol,
        user_ids=list(dict.fromkeys(map(str, user_ids))),
        oracle=NO_ORACLE if oracle is None else oracle,
        freeze_oracle=oracle is not None,
        same_users=same_users,
        keep_oracle=False,
        taxonomy=taxonomy if use_taxonomy else None,
        no_taxonomy=not use_taxonomy,
        no_judge=not use_judge,
    )
    dataset = named_frame(df, dataset_name)
    if not settings.user_ids:
        return []
    if judge_client is None and isinstance(client, str):
        require_english(dataset)
    with nullcontext(results_store) if results_store else ResultsStore(IN_MEMORY) as store:
        run = prepare_run(settings, dataset, store.database)
        if run.plan.board.judge == SELF_JUDGE:
            advice = "Pass one judge_client for every model that you will compare."
            warnings.warn(f"{run.plan.board.caveats[0]} {advice}", stacklevel=2)
        board_id, progress, why_incomplete = run_sync(execute(run, store.database))
        if why_incomplete:
            if progress.unfinished == progress.total:
                raise IncompleteError(why_incomplete)
            log.warning("%s", why_incomplete)
        return _scores(run, store.database, board_id)


def _judge(
    client: LLMClient | str, judge_client: LLMClient | str | None, judge_name: str
) -> JudgeSettings:
    if judge_client is None:
        return JudgeSettings(MINILM if isinstance(client, str) else SELF_JUDGE)
    return judge_of(judge_client, judge_name)


def _scores(run: PreparedRun, db: Database, board_id: int) -> list[UserScore]:
    by_user = {}
    if stored := stored_board(db, board_id):
        rows = score_board(db, stored, run.oracle).user_scores(run.plan.dataset.name)
        wants_taste = run.settings.given.get("holdout") or run.settings.only == TASTE
        by_user = {
            row.user_id: row
            for row in rows
            if row.model in run.plan.labels and (wants_taste or row.oracle_count is not None)
        }
    if not by_user:
        log.warning("Nobody is scored yet: that takes an oracle, or three models in one store.")
    return [by_user[user] for user in run.settings.user_ids or () if user in by_user]
