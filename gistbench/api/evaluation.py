"""`evaluate`: functions, clients, built-in names and ready profiles, ranked on one dataset."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import ExitStack, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from gistbench.api.clients import judge_of, name_and_connection
from gistbench.api.results import Results
from gistbench.client import LLMClient
from gistbench.client.meter import Meter
from gistbench.client.tasks import run_sync
from gistbench.data import Dataset, Layout
from gistbench.download import open_dataset
from gistbench.errors import IncompleteError, InputError
from gistbench.files import StrPath, id_text, shown
from gistbench.options.base import given_in
from gistbench.options.runs import ModelOptions, RunOptions
from gistbench.profilers.predictions import PredictionsProfiler, ReadyProfile, checked_profile
from gistbench.records.board import is_llm
from gistbench.records.engagement import History
from gistbench.run.connections import Endpoint
from gistbench.run.jobs import Progress
from gistbench.run.prepare import prepare_run
from gistbench.run.reproduction import data_options
from gistbench.run.runner import execute
from gistbench.run.settings import (
    JudgeSettings,
    ModelSettings,
    ProfileFunction,
    RunSettings,
    model_endpoint,
    model_settings,
    run_settings,
    sampling_of,
)
from gistbench.store.boards import stored_board
from gistbench.store.database import IN_MEMORY, Database, existing_store

log = logging.getLogger(__name__)

Model = Callable[[pd.DataFrame], Any] | LLMClient | Mapping[Any, Any] | StrPath

_PROFILE_FILES = (".jsonl", ".json", ".ndjson", ".gz")
_REFRESH_SECONDS = 0.25


def evaluate(
    data: pd.DataFrame | StrPath,
    models: Mapping[str, Model],
    *,
    results_db: StrPath | None = None,
    **options: Any,
) -> Results:
    """Evaluate the `models` on `data`, which is a DataFrame or whatever `run -d` takes.

    `models` is by label. Each is one of:

    - a function from one user's rows (a DataFrame, newest first) to a list of
      `{"interest": name, "item_ids": ids}` or of `Interest` objects, or to a dict with any of
      `interests`, `likes` and `dislikes`. It gets the visible rows of the taste test's users
      first, and then whole histories;
    - a client, or the name of a language model at `base_url`;
    - a built-in name, such as `"baseline:keywords"`;
    - ready profiles: such answers by user id, or the path of a predictions file.

    The other keywords are the options of `run`, such as `judge`, `holdout` and `num_users`. `judge`
    and `mapper` may be clients. Without `results_db`, nothing is kept, not even paid replies.
    """
    if not isinstance(models, Mapping) or not models:
        raise InputError('Give the models by label, as in {"keywords": "baseline:keywords"}.')
    if misplaced := sorted({"label", "predictions"} & options.keys()):
        raise InputError(f"evaluate takes no {misplaced[0]}: give it in the models, by label.")
    checked, judges = checked_options("evaluate", options)
    endpoint = model_endpoint(checked)
    each = (_model(str(label), model, checked, endpoint) for label, model in models.items())
    repeated = [one for own in each for one in own.repeated(checked.repeats)]
    settings = run_settings([], checked, models=repeated, **judges)
    dataset = dataset_of(data, checked)
    if not isinstance(data, pd.DataFrame):
        settings = RunSettings.of(settings, data=data_options(os.fspath(data), Layout.of(checked)))

    with existing_store(results_db) if results_db else nullcontext() as earlier:
        run = prepare_run(settings, dataset, earlier)
    with ExitStack() as on_failure:
        db = on_failure.enter_context(Database(results_db or IN_MEMORY, create=True))
        board_id, _, why_incomplete = run_sync(execute(run, db, _progress_bar))
        stored = stored_board(db, board_id)
        if not stored:
            raise IncompleteError(why_incomplete or "This run has no users.")
        if why_incomplete:
            log.warning("%s", why_incomplete)
        on_failure.pop_all()
    return Results(db, stored)


def checked_options(
    caller: str, given: Mapping[str, Any]
) -> tuple[RunOptions, dict[str, JudgeSettings]]:
    """The options, and by role the judge and the mapper that were given as clients."""
    roles = [role for role in ("judge", "mapper") if isinstance(given.get(role), LLMClient)]
    with given_in(caller):
        options = RunOptions(**{name: value for name, value in given.items() if name not in roles})
    samplings = {"judge": sampling_of(options.judge_sampling)}
    return options, {role: judge_of(given[role], sampling=samplings.get(role)) for role in roles}


def dataset_of(data: pd.DataFrame | StrPath, options: RunOptions) -> Dataset:
    if isinstance(data, pd.DataFrame):
        return Dataset.from_frame(data, "dataframe", layout=Layout.of(options))
    return open_dataset(os.fspath(data), Layout.of(options))


def _model(label: str, model: Model, shared: ModelOptions, endpoint: Endpoint) -> ModelSettings:
    """The settings of one model. `shared` has the options that were given for all."""
    options = ModelOptions.of(shared, label=label)
    if isinstance(model, LLMClient):
        name, connection = name_and_connection(model, label=label)
        return model_settings(name, options, connection)
    if isinstance(model, str) and not model.endswith(_PROFILE_FILES):
        return model_settings(model, options, endpoint)
    predictions: str | PredictionsProfiler | ProfileFunction
    if isinstance(model, str | os.PathLike):
        predictions = str(Path(model))
    elif isinstance(model, Mapping):
        predictions = _ready_profiles(label, model)
    elif callable(model):
        predictions = partial(_call_function, label, model, options.max_history)
        options = shared  # its label is its name, with any history that it is limited to
    else:
        raise InputError(
            f"The model {label!r} is a {type(model).__name__}. Give a function, a client, a name, "
            "profiles by user id, or the path of a predictions file."
        )
    if not is_llm(label):
        raise InputError(f"The label {label!r} looks like a built-in name. Choose another.")
    return replace(model_settings(label, options, endpoint), predictions=predictions)


def _ready_profiles(label: str, given: Mapping[Any, Any]) -> PredictionsProfiler:
    profiles: dict[str, ReadyProfile] = {}
    for key, own in given.items():
        user_id = id_text(key, "a user id", label)
        if user_id in profiles:
            raise InputError(f"{label} has the user {shown(user_id)} twice. Give each user once.")
        profiles[user_id] = _profile(own, f"{label}, user {user_id}")
    return PredictionsProfiler(profiles, profiles)


def _profile(given: object, place: str) -> ReadyProfile:
    """A Python caller's profile. A DataFrame of interests has a row for each."""

    def listed(value: object) -> object:
        return value.to_dict("records") if isinstance(value, pd.DataFrame) else value

    if isinstance(given, Mapping):
        return checked_profile({key: listed(part) for key, part in given.items()}, place)
    return checked_profile(listed(given), place)


def _call_function(
    label: str,
    function: Callable[[pd.DataFrame], Any],
    most_rows: int | None,
    histories: Iterable[History],
    count: int,
) -> dict[str, ReadyProfile]:
    """Call it for every user before any call is paid for, so that its own error costs nothing."""
    profiles = {}
    for history in tqdm(histories, label, count, unit="user", leave=False, disable=_is_unwatched()):
        given = function(pd.DataFrame(history.newest(most_rows).engagements))
        profiles[history.user_id] = _profile(given, f"What {label} gave for user {history.user_id}")
    return profiles


@asynccontextmanager
async def _progress_bar(progress: Progress, meter: Meter) -> AsyncIterator[None]:
    with tqdm(desc="Evaluating", unit=progress.noun, disable=_is_unwatched()) as bar:

        def refresh() -> None:
            now = progress.overall()
            bar.total = now.total
            bar.update(now.done - bar.n)

        async def keep_refreshing() -> None:
            while True:
                refresh()
                await asyncio.sleep(_REFRESH_SECONDS)

        ticker = asyncio.create_task(keep_refreshing())
        try:
            yield
        finally:
            ticker.cancel()
            refresh()


def _is_unwatched() -> bool:
    """Whether stderr is neither a terminal nor a notebook's cell."""
    return not sys.stderr.isatty() and "ipykernel" not in sys.modules
