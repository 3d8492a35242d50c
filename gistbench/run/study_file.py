"""The tables of a study file, read and checked."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, StrictStr

from gistbench.download import is_dataset_name
from gistbench.errors import InputError
from gistbench.files import read_text
from gistbench.files.locations import default_store
from gistbench.options.base import Options, Switch, given_in
from gistbench.options.calls import EngineOptions, LimitOptions, Prices, SamplingOptions, Urls
from gistbench.options.logs import LogOptions
from gistbench.options.runs import EntryOptions, ModelOptions, SharedOptions
from gistbench.records.board import Entry
from gistbench.text import listing, suggestion

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_REFUSED = {
    "api_key": "a study file holds no key. Name its variable with api_key_env",
    "judge_api_key": "a study file holds no key. Name its variable with api_key_env in [judge]",
    "fresh": "it would pay again at every run. Use `gistbench store remove`, or another store",
    "judge": "give the judge's model in [judge]",
}


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("this must not be empty.")
    return text


def _variable_name(value: object) -> object:
    """The value is not shown, since it may be the key itself."""
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z_]\w{0,63}", value):
        raise ValueError("this takes a variable's name, such as VLLM_KEY.")
    return value


_Text = Annotated[StrictStr, AfterValidator(_not_blank)]


class _AtEndpoint(LimitOptions):
    base_url: Urls = ()
    api_key_env: Annotated[str | None, BeforeValidator(_variable_name)] = None
    price: Prices = ()


class _PerDataset(SharedOptions, EntryOptions, LogOptions):
    mapper: str | None = None


class RunTable(_PerDataset, _AtEndpoint, EngineOptions):
    """Defaults for every table, and the options of the whole study."""

    batch: Switch = False


class DatasetTable(_PerDataset):
    path: _Text
    name: _Text | None = None


class EndpointTable(_AtEndpoint):
    """A model or a judge, which may have an endpoint of its own."""

    model: _Text


class JudgeTable(EndpointTable, SamplingOptions):
    mapper: str | None = None
    skip_exam: StrictBool = False


class ModelTable(EndpointTable, ModelOptions):
    prompt_text: _Text | None = None
    prompt_name: _Text = Entry.prompt_name
    taste_prompt_text: _Text | None = None
    taste_prompt_name: _Text = Entry.taste_prompt_name


_Table = TypeVar("_Table", bound=Options)
_TITLES: dict[type[Options], str] = {
    RunTable: "[run]",
    JudgeTable: "[judge]",
    DatasetTable: "[[datasets]]",
    ModelTable: "[[models]]",
}


class _Document(Options):
    results_db: _Text | None = None
    seeds: list[StrictInt] | None = Field(default=None, min_length=1, max_length=1000)
    run: Any = {}
    judge: Any = {}
    datasets: Any = None
    models: Any = None


class StudyFile(NamedTuple):
    """Its paths no longer depend on its folder. Datasets and models are by their place in it."""

    path: Path
    results_db: str
    seeds: list[int]
    run: RunTable
    judge: JudgeTable
    datasets: dict[str, DatasetTable]
    models: dict[str, ModelTable]


def read_study_file(path: Path) -> StudyFile:
    try:
        values = tomllib.loads(read_text(path))
    except ValueError as error:  # which a number of thousands of digits raises, too
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise InputError(f"{path} has a value that is nested too deeply. Flatten it.") from None
    with given_in(path):
        document = _document(values)
    run = _table(RunTable, document.run, path)
    if document.seeds and "seed" in run.given:
        raise InputError(f"{path}: give seeds at the top, or seed in [run], not both.")
    named = document.results_db
    return StudyFile(
        path=path,
        results_db=str(path.parent / Path(named).expanduser()) if named else default_store(),
        seeds=document.seeds or [run.seed],
        run=run,
        judge=_table(JudgeTable, document.judge, path),
        datasets={
            place: _located(table, path.parent)
            for place, table in _tables(DatasetTable, document.datasets, path).items()
        },
        models=_tables(ModelTable, document.models, path),
    )


def _document(values: dict[str, Any]) -> _Document:
    top = list(_Document.model_fields)
    for key in values:
        if key not in top:
            raise InputError(
                f"there is no key {key!r} at the top of a study.{suggestion(key, top)} It has "
                f"{listing(top)}; options go under [run]."
            )
    document = _Document(**values)
    if document.seeds and len(set(document.seeds)) < len(document.seeds):
        raise InputError("seeds must be distinct whole numbers, as in [1, 2, 3].")
    return document


def _tables(kind: type[_Table], listed: object, path: Path) -> dict[str, _Table]:
    if not isinstance(listed, list) or not listed:
        raise InputError(f"{path} needs at least one {_TITLES[kind]} table, with two brackets.")
    return {
        _place(kind, path, number): _table(kind, values, path, number)
        for number, values in enumerate(listed, 1)
    }


def _place(kind: type[Options], path: Path, number: int | None) -> str:
    return f"{path}, {_TITLES[kind]}" + (f" number {number}" if number else "")


def _table(kind: type[_Table], values: object, path: Path, number: int | None = None) -> _Table:
    with given_in(_place(kind, path, number)):
        if not isinstance(values, dict):
            raise InputError("this must be a table.")
        for name in values:
            _check_belongs(name, kind)
        return kind(**values).relative_to(path.parent)


def _check_belongs(name: str, kind: type[Options]) -> None:
    if name in _REFUSED:
        raise InputError(f"leave out {name}: {_REFUSED[name]}.")
    if name.startswith("judge_"):
        raise InputError(f"give {name} in [judge], as {name.removeprefix('judge_')}.")
    if name == "seed" and kind is DatasetTable:
        raise InputError("every dataset has the same seeds. Give them at the top.")
    homes = [title for table, title in _TITLES.items() if name in table.names()]
    if homes and name not in kind.names():
        raise InputError(f"{name} does not apply here. It belongs in {' or '.join(homes)}.")


def _located(table: DatasetTable, folder: Path) -> DatasetTable:
    if is_dataset_name(table.path):
        return table
    path = (folder / Path(table.path).expanduser()).absolute()
    return table.model_copy(update={"path": str(path)})
