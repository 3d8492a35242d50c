"""Who judges a run that names no judge, and where that judge is."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from gistbench.client.calls import is_local
from gistbench.data import Dataset
from gistbench.errors import DownloadError, InputError
from gistbench.judges.base import LEXICAL, MINILM
from gistbench.judges.registry import built_in_judge
from gistbench.records.board import (
    SELF_JUDGE,
    Entry,
    Sampling,
    is_llm,
)
from gistbench.run.connections import ClientConnection, place_of
from gistbench.run.language import require_english
from gistbench.run.settings import JudgeSettings, ModelSettings, RunSettings
from gistbench.store.boards import latest_judged_run
from gistbench.store.database import Database
from gistbench.store.runs import RunDetails

log = logging.getLogger(__name__)


def available_embedded_judge() -> str:
    """MiniLM if it is here or can be downloaded, else the judge that needs no download."""
    try:
        built_in_judge(MINILM)
    except DownloadError:
        log.warning("MiniLM could not be downloaded, so the cruder %s is the judge.", LEXICAL)
        return LEXICAL
    return MINILM


def judge_and_mapper(
    settings: RunSettings, dataset: Dataset, entries: list[Entry], db: Database | None
) -> tuple[JudgeSettings, JudgeSettings | None]:
    """Those that were named; else those of this dataset's latest run; else the default."""
    judge, mapper = settings.judge, settings.mapper
    if judge.name is None:
        digests = dataset.stored_digests if settings.judge_from is None else settings.judge_from
        if latest := latest_judged_run(db, digests) if db else None:
            board, run = latest
            judge = _at_its_models_client(judge.or_that_of(board), settings.models)
            _check_inherited_judge(judge, run, settings.models, entries)
            log.info("Judge: %s, as in this dataset's latest run.", board.judge_label)
            if board.mapper and not mapper and not settings.no_taxonomy:
                mapper = JudgeSettings(board.mapper, connection=judge.connection)
                _check_inherited_judge(mapper, run, settings.models, entries)
                log.info("Mapper: %s, likewise.", board.mapper)
        else:
            judge = replace(judge, name=_default_judge(settings, dataset))
            judge = _at_its_models_client(judge, settings.models)
    if not judge.makes_calls and judge.name != SELF_JUDGE:
        judge = replace(judge, sampling=Sampling())
    return judge, None if mapper and mapper.label == judge.label != SELF_JUDGE else mapper


def _default_judge(settings: RunSettings, dataset: Dataset) -> str:
    """The first model, if it is the only language model; or MiniLM, if it is none."""
    prompted = [one for one in settings.models if is_llm(one.name) and not one.predictions]
    models = {(one.name, place_of(one.connection, one.name)) for one in prompted}
    if len(models) > 1 and not settings.no_judge:
        raise InputError(
            "Several language models need a --judge, since each may favour its own answers. Give "
            f"one from outside the ranking, or {MINILM}, which needs no key."
        )
    if prompted and prompted[0] is settings.models[0]:
        return prompted[0].name
    require_english(dataset)
    return MINILM


def _at_its_models_client(judge: JudgeSettings, models: Sequence[ModelSettings]) -> JudgeSettings:
    """A default judge that is one of a Python caller's clients is reached through that client."""
    for model in models:
        if model.name == judge.name and isinstance(model.connection, ClientConnection):
            return replace(judge, connection=model.connection)
    return judge


def _check_inherited_judge(
    judge: JudgeSettings, latest: RunDetails, models: Sequence[ModelSettings], entries: list[Entry]
) -> None:
    """A judge may follow its own model to a new URL, but not somebody else's."""
    if not judge.makes_calls or judge.url_was_given or is_local(judge.name):
        return
    if latest.judge_url == place_of(judge.connection, judge.name):
        return
    is_a_model = any(model.name == judge.name and not model.predictions for model in models)
    same_models = {entry.label for entry in entries} <= set(latest.entries)
    if not is_a_model and not (same_models and latest.judge_url == latest.model_url):
        raise misplaced_judge(judge, latest, "This dataset's judge", "this run")


def misplaced_judge(judge: JudgeSettings, last: RunDetails, whose: str, what: str) -> InputError:
    """The refusal to look for a stored judge at a URL that nobody has said it is at."""
    return InputError(
        f"{whose} is {judge.name}, last reached at {last.judge_url or 'a client in Python'}, but "
        f"{what} would look for it at {place_of(judge.connection, judge.name)}. Say where it is "
        "with --judge-base-url, or choose another --judge."
    )
