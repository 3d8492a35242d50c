"""A study file: models at their own endpoints and one judge, on several datasets and seeds."""

import logging
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gistbench.client.calls import CallFailedError, ContextOverflowError
from gistbench.client.engine import EngineSettings
from gistbench.client.limiter import Limits
from gistbench.data import Dataset, Layout
from gistbench.data.catalogue import CATALOGUE
from gistbench.download import HUB_PREFIX, open_dataset
from gistbench.errors import InputError
from gistbench.files import read_text
from gistbench.judges.exam import ExamResult, examine
from gistbench.records.board import Board, Entry, Sampling
from gistbench.records.taxonomy import NO_TAXONOMY
from gistbench.run.connections import Endpoint
from gistbench.run.jobs import ShowProgress
from gistbench.run.prepare import PreparedRun, prepare_run
from gistbench.run.reproduction import data_options
from gistbench.run.runner import RunOutcome, execute_all
from gistbench.run.settings import (
    JudgeSettings,
    ModelSettings,
    Options,
    RunSettings,
    engine_settings,
    field_names,
    model_settings,
    take_fields,
)
from gistbench.steps.stages import Pipeline
from gistbench.store.database import Database, existing_store
from gistbench.text import listing, suggestion

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

log = logging.getLogger(__name__)

ReadOptions = Callable[[Mapping[str, Any], str, Path, Collection[str]], Options]
"""Checks a table's values as `run`'s flags would: `cli.named_options.read_options`."""


_TOP = ("results_db", "seeds", "run", "judge", "datasets", "models")
_LIMITS = {*field_names(Limits), "timeout"}
_OF_ENDPOINT = {"base_url", "api_key_env", *_LIMITS}
_OF_MODEL = {*_OF_ENDPOINT, *field_names(Entry), *field_names(Sampling), "repeats"}
_OF_ONE_MODEL = {"label", "predictions", "prompt_text", "price"}
_OF_JUDGE = {
    *_OF_ENDPOINT,
    "model",
    "mapper",
    "price",
    "max_tokens",
    "reasoning_effort",
    "extra_body",
}
_OF_STUDY = {"max_cost", "max_calls", "price", "batch", "stream"}
_REFUSED = {
    "api_key": "a study file holds no key. Name its variable with api_key_env",
    "judge_api_key": "a study file holds no key. Name its variable with api_key_env in [judge]",
    "fresh": "it would pay again at every run. Use `gistbench store remove`, or another store",
    "judge": "give the judge's model in [judge]",
}


class _Table(NamedTuple):
    """A table of the file, with its values checked, and its place for an error."""

    place: str
    options: Options


@dataclass(frozen=True)
class Study:
    """A study file, read and checked. It has one run for each dataset and seed."""

    results_db: str
    seeds: list[int]
    engine: EngineSettings
    _shared: Options
    _judge: _Table
    _datasets: list[_Table]
    _models: list[_Table]

    def prepare(self, db: Database | None) -> list[PreparedRun]:
        """Load every dataset, and check every run. No call is made."""
        runs = []
        places: dict[tuple[str, str], str] = {}
        for place, own in self._datasets:
            options = {**self._shared, **own}
            path, layout = options.pop("path"), Layout(**take_fields(options, Layout))
            try:
                dataset = open_dataset(path, layout)
                dataset.name = options.pop("name", dataset.name)
                options["data"] = data_options(path, layout)
                for seed in self.seeds:
                    runs.append(prepare_run(self._settings(dataset, options, seed), dataset, db))
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
            for same in (("name", dataset.name), ("board", runs[-1].plan.board.signature)):
                if places.setdefault(same, place) != place:
                    raise InputError(
                        f"{place} has the same {same[0]} as {places[same]}. Give each dataset "
                        "once, under a `name` of its own."
                    )
        return runs

    def _settings(self, dataset: Dataset, given: Options, seed: int) -> RunSettings:
        of_models = {name: value for name, value in given.items() if name in _OF_MODEL}
        options = {name: value for name, value in given.items() if name not in _OF_MODEL}
        models = [one for table in self._models for one in self._model(table, of_models, dataset)]
        judge_options = dict(self._judge.options)
        sampling = Sampling(**take_fields(judge_options, Sampling))
        judge = JudgeSettings(judge_options["model"], sampling, self._judge_endpoint())
        mapper_name = options.pop("mapper", judge_options.get("mapper"))
        mapper = JudgeSettings(mapper_name, connection=judge.connection) if mapper_name else None
        board = {**take_fields(options, Board, but=field_names(RunSettings)), "seed": seed}
        return RunSettings(models, judge, mapper, board, self.engine, **options)

    def _model(self, table: _Table, defaults: Options, dataset: Dataset) -> list[ModelSettings]:
        options = {**defaults, **table.options}
        name, repeats = options.pop("model"), options.pop("repeats", 1)
        if "predictions" in options:
            options["predictions"] = options["predictions"].replace("{dataset}", dataset.name)
        prompt_text = options.pop("prompt_text", None)
        model = model_settings(options, self._endpoint(table.options), name)
        if prompt_text:
            model = replace(model, prompt=None, entry={**model.entry, "prompt": prompt_text})
        return model.repeated(repeats)

    def _judge_endpoint(self) -> Endpoint:
        """Its own; else that of the model of its name; else that of [run]."""
        own = self._judge.options
        if not {"base_url", "api_key_env"} & own.keys():
            same = (
                table.options for table in self._models if table.options["model"] == own["model"]
            )
            own = next(same, own)
        return self._endpoint(own)

    def _endpoint(self, own: Options) -> Endpoint:
        """A table with its own URL gets no key but the one that it names."""
        urls, variable = self._urls(own), own.get("api_key_env")
        if "base_url" not in own:
            variable = variable or self._shared.get("api_key_env")
        return Endpoint(urls, limits=self._limits(urls), key_variable=variable, stands_alone=True)

    def _urls(self, own: Options) -> tuple[str, ...]:
        return tuple(own.get("base_url") or self._shared.get("base_url") or ())

    def _limits(self, urls: tuple[str, ...]) -> Limits:
        """Limits belong to an endpoint, so the tables that share one must not disagree."""
        given: Options = {}
        for place, options in (self._judge, *self._models):
            for name in sorted(_LIMITS & options.keys() if self._urls(options) == urls else ()):
                if given.setdefault(name, options[name]) != options[name]:
                    raise InputError(
                        f"{place} shares its endpoint with a table that has another {name}. "
                        "Limits are for a whole endpoint: give them once."
                    )
        shared = {name: value for name, value in self._shared.items() if name in _LIMITS}
        return engine_settings({**shared, **given}).limits


async def execute_study(
    runs: Sequence[PreparedRun], store: str, show_progress: ShowProgress
) -> list[RunOutcome]:
    """Execute a study's runs. Unless all are finished, their judge first takes the exam."""
    with existing_store(store) as db:
        has_work = any(run.pending(db, run.user_ids) for run in runs)
    settings = runs[0].settings
    asks_an_llm = any(one and one.makes_calls for one in (settings.judge, settings.mapper))
    exam = partial(_examine_judge, runs[0].plan.board) if has_work and asks_an_llm else None
    return await execute_all(runs, store, show_progress, before_first_user=exam)


async def _examine_judge(board: Board, pipeline: Pipeline) -> None:
    """Warn of each kind of question that the judge fails, and that this board asks."""
    _, _, judge, mapper = next(iter(pipeline.models.values()))
    if not judge:
        return
    try:
        result = await examine(judge, mapper)
    except (CallFailedError, ContextOverflowError) as error:
        log.warning("%s could not finish the exam. %s", board.judge_label, error)
        return
    asked = {"categorize": board.taxonomy != NO_TAXONOMY, "holdout": bool(board.holdout)}
    grades = [grade for grade in result.grades if asked.get(grade.stage, board.use_judge)]
    for failure in ExamResult(grades).failures(board.judge_label, board.mapper):
        log.warning("%s", failure)


def read_study(path: Path, read_options: ReadOptions, max_cost: float | None = None) -> Study:
    """Read a study file. `max_cost` replaces the file's own."""
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    reader = _Reader(path, document, read_options)
    shared, judge = reader.shared(), reader.judge()
    datasets, models = reader.datasets(), reader.models()

    prices = list(shared.pop("price", ()))
    for _, options in (judge, *models):
        prices += [f"{options['model']}={p.rpartition('=')[2]}" for p in options.pop("price", ())]
    of_study = {name: shared.pop(name) for name in _OF_STUDY & shared.keys()}
    if max_cost is not None:
        of_study["max_cost"] = max_cost
    home = Endpoint(shared.get("base_url", ()))
    engine = engine_settings({**of_study, "price": list(dict.fromkeys(prices))}, home)
    seeds = reader.seeds(shared.pop("seed", None))
    return Study(reader.results_db(), seeds, engine, shared, judge, datasets, models)


class _Reader:
    """Checks each part of a study file, and says where in it anything is wrong."""

    def __init__(self, path: Path, document: dict[str, Any], read_options: ReadOptions) -> None:
        self._path, self._document, self._read_options = path, document, read_options
        for key in document:
            if key not in _TOP:
                raise InputError(
                    f"{path}: there is no key {key!r} at the top of a study."
                    f"{suggestion(key, _TOP)} It has {listing(_TOP)}; options go under [run]."
                )

    def results_db(self) -> str:
        name = self._text(self._document, "results_db", str(self._path), '"study.db"')
        return str(self._path.parent / Path(name).expanduser())

    def seeds(self, of_run: int | None) -> list[int]:
        if "seeds" not in self._document:
            return [Board.seed if of_run is None else of_run]
        if of_run is not None:
            raise InputError(f"{self._path}: give seeds at the top, or seed in [run], not both.")
        seeds = self._document["seeds"]
        are_whole = isinstance(seeds, list) and all(type(seed) is int for seed in seeds)
        if not are_whole or not seeds or len(set(seeds)) < len(seeds):
            raise InputError(
                f"{self._path}: seeds must be distinct whole numbers, as in [1, 2, 3]."
            )
        return list(seeds)

    def shared(self) -> Options:
        place, options = self._table("[run]", self._document.get("run", {}), ["api_key_env"])
        self._refuse(place, options.keys() & (_OF_ONE_MODEL - {"price"}), "a [[models]] table")
        return options

    def judge(self) -> _Table:
        values = self._document.get("judge", {})
        if isinstance(values, dict):
            values = {name.removeprefix("judge_"): value for name, value in values.items()}
        table = self._table("[judge]", values, ["model", "api_key_env"])
        self._text(table.options, "model", table.place, '"builtin:minilm"')
        self._refuse(table.place, table.options.keys() - _OF_JUDGE, "[run] or a [[models]] table")
        return table

    def datasets(self) -> list[_Table]:
        tables = list(self._tables("datasets", ["path", "name"]))
        for place, options in tables:
            name = self._text(options, "path", place, '"log.csv"')
            if name not in CATALOGUE and not name.startswith(HUB_PREFIX):
                options["path"] = str((self._path.parent / Path(name).expanduser()).absolute())
            misplaced = _OF_ENDPOINT | _OF_ONE_MODEL | _OF_STUDY | {"seed"}
            self._refuse(place, options.keys() & misplaced, "[run] or a [[models]] table")
        return tables

    def models(self) -> list[_Table]:
        tables = list(
            self._tables("models", ["model", "api_key_env", "prompt_text", "prompt_name"])
        )
        for place, options in tables:
            self._text(options, "model", place, '"baseline:keywords"')
            self._refuse(place, options.keys() - _OF_MODEL - _OF_ONE_MODEL, "[run]")
        return tables

    def _tables(self, kind: str, own_keys: list[str]) -> Iterator[_Table]:
        listed = self._document.get(kind)
        if not isinstance(listed, list) or not listed:
            raise InputError(
                f"{self._path} needs at least one [[{kind}]] table, with two brackets."
            )
        for number, values in enumerate(listed, 1):
            yield self._table(f"[[{kind}]] number {number}", values, own_keys)

    def _table(self, title: str, values: object, own_keys: list[str]) -> _Table:
        place = f"{self._path}, {title}"
        if not isinstance(values, dict):
            raise InputError(f"{place} must be a table.")
        for name in values:
            if name in _REFUSED:
                raise InputError(f"{place}: leave out {name}: {_REFUSED[name]}.")
            if name.startswith("judge_"):
                self._refuse(place, [name], "[judge]")
            if name in own_keys:
                self._text(values, name, place, '"..."')
        # The value is not shown, since it may be the key itself.
        if not re.fullmatch(r"[A-Za-z_]\w{0,63}", values.get("api_key_env", "unset")):
            raise InputError(f"{place}: api_key_env takes a variable's name, such as VLLM_KEY.")
        return _Table(place, self._read_options(values, place, self._path.parent, own_keys))

    def _text(self, values: Mapping[str, Any], key: str, place: str, example: str) -> str:
        value = values.get(key)
        if not isinstance(value, str) or not value.strip():
            raise InputError(f"{place} needs {key} as text, as in {key} = {example}.")
        return value

    def _refuse(self, place: str, names: Collection[str], home: str) -> None:
        if names:
            raise InputError(f"{place}: {min(names)} does not apply here. It belongs in {home}.")
