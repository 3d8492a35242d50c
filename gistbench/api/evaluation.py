"""`evaluate`: functions, clients, built-in names and ready profiles, ranked on one dataset."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from gistbench.api.benchmark import name_and_connection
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
from gistbench.profilers.predictions import PredictionsProfiler, checked_interests
from gistbench.records.board import Sampling, is_llm
from gistbench.records.evidence import Interest
from gistbench.run.connections import Endpoint
from gistbench.run.jobs import Progress
from gistbench.run.prepare import prepare_run
from gistbench.run.reproduction import data_options
from gistbench.run.runner import execute
from gistbench.run.settings import (
    JudgeSettings,
    ModelSettings,
    Profiles,
    RunSettings,
    model_endpoint,
    model_settings,
    run_settings,
    sampling_of,
)
from gistbench.store.boards import stored_board
from gistbench.store.database import IN_MEMORY, Database, existing_store

log = logging.getLogger(__name__)

ProfileFunction = Callable[[pd.DataFrame], Any]
Model = ProfileFunction | LLMClient | Mapping[Any, Any] | StrPath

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

    - a function from one user's visible rows (a DataFrame, newest first) to a list of
      `{"interest": name, "item_ids": ids}` or of `Interest` objects;
    - a client, or the name of a language model at `base_url`;
    - a built-in name, such as `"baseline:keywords"`;
    - ready profiles: such lists by user id, or the path of a predictions file.

    The other keywords are the options of `run`, such as `judge`, `holdout` and `num_users`. `judge`
    and `mapper` may be clients. Without `results_db`, nothing is kept, not even paid replies.
    """
    if not isinstance(models, Mapping) or not models:
        raise InputError('Give the models by label, as in {"keywords": "baseline:keywords"}.')
    if misplaced := sorted({"label", "predictions"} & options.keys()):
        raise InputError(f"evaluate takes no {misplaced[0]}: give it in the models, by label.")
    clients = {
        role: options.pop(role)
        for role in ("judge", "mapper")
        if isinstance(options.get(role), LLMClient)
    }
    with given_in("evaluate"):
        checked = RunOptions(**options)
    layout = Layout.of(checked)
    settings = _settings(models, checked, clients)
    if isinstance(data, pd.DataFrame):
        dataset = Dataset.from_frame(data, "dataframe", layout=layout)
    else:
        dataset = open_dataset(os.fspath(data), layout)
        settings = RunSettings.of(settings, data=data_options(os.fspath(data), layout))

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


def _settings(
    models: Mapping[str, Model], options: RunOptions, clients: Mapping[str, LLMClient]
) -> RunSettings:
    """`clients` has the judge and the mapper, where they were given as objects and not by name."""
    judges = {}
    for role, client in clients.items():
        name, connection = name_and_connection(client, "")
        sampling = sampling_of(options.judge_sampling) if role == "judge" else Sampling()
        judges[role] = JudgeSettings(name, sampling, connection)
    endpoint = model_endpoint(options)
    each = (_model(str(label), model, options, endpoint) for label, model in models.items())
    repeated = [one for own in each for one in own.repeated(options.repeats)]
    return run_settings([], options, models=repeated, **judges)


def _model(label: str, model: Model, shared: ModelOptions, endpoint: Endpoint) -> ModelSettings:
    """The settings of one model. `shared` has the options that were given for all."""
    options = ModelOptions.of(shared, label=label)
    if isinstance(model, LLMClient):
        name, connection = name_and_connection(model, getattr(model, "model", None) or label)
        return model_settings(name, options, connection)
    if isinstance(model, str) and not model.endswith(_PROFILE_FILES):
        return model_settings(model, options, endpoint)
    predictions: str | Profiles
    if isinstance(model, str | os.PathLike):
        predictions = str(Path(model))
    elif isinstance(model, Mapping):
        predictions = partial(_ready_profiles, label, model)
    elif callable(model):
        predictions = partial(_call_function, label, model, options.max_history)
        options = ModelOptions.of(options, max_history=None)
    else:
        raise InputError(
            f"The model {label!r} is a {type(model).__name__}. Give a function, a client, a name, "
            "profiles by user id, or the path of a predictions file."
        )
    if not is_llm(label):
        raise InputError(f"The label {label!r} looks like a built-in name. Choose another.")
    return replace(model_settings(label, options, endpoint), predictions=predictions)


def _ready_profiles(
    label: str, profiles: Mapping[Any, Any], dataset: Dataset, user_ids: Sequence[str]
) -> PredictionsProfiler:
    interests: dict[str, list[Interest]] = {}
    for key, own in profiles.items():
        user_id = id_text(key, "a user id", label)
        if user_id in interests:
            raise InputError(f"{label} has the user {shown(user_id)} twice. Give each user once.")
        interests[user_id] = _interests(own, f"{label}, user {user_id}")
    return PredictionsProfiler(interests)


def _interests(given: object, place: str) -> list[Interest]:
    """A Python caller's profile. A DataFrame has a row per interest."""
    listed = given.to_dict("records") if isinstance(given, pd.DataFrame) else given
    return checked_interests(listed, place)


def _call_function(
    label: str,
    function: ProfileFunction,
    most_rows: int | None,
    dataset: Dataset,
    user_ids: Sequence[str],
) -> PredictionsProfiler:
    """Call it for every user before any call is paid for, so that its own error costs nothing."""
    profiles = {}
    for user_id in tqdm(user_ids, desc=label, unit="user", leave=False, disable=_is_unwatched()):
        history = dataset.history(user_id).newest(most_rows)
        rows = pd.DataFrame(history.engagements)
        profiles[user_id] = _interests(function(rows), f"What {label} gave for user {user_id}")
    return PredictionsProfiler(profiles, is_complete=False)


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
