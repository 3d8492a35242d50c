"""What a run was asked for: one object behind the command line and Python.

An option goes by its flag's name, with underscores. It reaches the record that has a field of that
name, so a new setting of a board or an entry needs no line here.
"""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from gistbench.client.engine import EngineSettings
from gistbench.client.limiter import Limits
from gistbench.client.meter import Budget
from gistbench.client.prices import Price, parse_price
from gistbench.data import Dataset
from gistbench.data.dataset import sample_ids
from gistbench.errors import InputError
from gistbench.files import read_text
from gistbench.judges.registry import check_judge_name
from gistbench.profilers.predictions import PredictionsProfiler
from gistbench.records.board import NO_JUDGE, SELF_JUDGE, Board, Entry, Sampling, is_llm
from gistbench.records.oracle import Oracle
from gistbench.records.taxonomy import Taxonomy
from gistbench.run.connections import Connection, Endpoint
from gistbench.seeds import digest

Options = dict[str, Any]
"""Options by name. Each function that reads some removes them, so that unknown ones are left."""

Profiles = Callable[[Dataset, Sequence[str]], PredictionsProfiler]
"""Gives ready profiles for these users, from the part of the dataset that profilers may read."""


class Shard(NamedTuple):
    """One process's share of a run's users: share `number` of `shares`, counted from 1."""

    number: int
    shares: int

    def of(self, user_ids: Iterable[str]) -> list[str]:
        """This shard's users. A user's shard depends on their id alone."""
        return [u for u in user_ids if int(digest("shard", u), 16) % self.shares == self.number - 1]


@dataclass(frozen=True)
class ModelSettings:
    """One model of a run.

    `prompt` is a path. `predictions` is one too, or profiles at hand. `entry` holds the other
    fields of its `Entry`, by name.
    """

    name: str
    connection: Connection = field(default_factory=Endpoint)
    prompt: str | None = None
    predictions: str | Profiles | None = None
    entry: Mapping[str, Any] = field(default_factory=dict)

    def repeated(self, times: int) -> list["ModelSettings"]:
        """The settings of each of `--repeats`. What makes no LLM call would only repeat itself."""
        if self.predictions is not None or not is_llm(self.name):
            return [self]
        return [replace(self, entry={**self.entry, "repeat": n}) for n in range(1, times + 1)]


@dataclass(frozen=True)
class JudgeSettings:
    """The judge of a run, or of `cite` or `audit`. Without a `name`, the default is used."""

    name: str | None = None
    sampling: Sampling = field(default_factory=Sampling)
    connection: Connection = field(default_factory=Endpoint)

    @property
    def makes_calls(self) -> bool:
        return self.name is not None and is_llm(self.name)

    @property
    def label(self) -> str:
        """The name with the settings that apply to it, as a signature has it."""
        name = self.name or NO_JUDGE
        return Entry(name, sampling=self.sampling).label if self.makes_calls else name

    @property
    def url_was_given(self) -> bool:
        """Whether somebody said where this judge is, rather than where the models are."""
        return not isinstance(self.connection, Endpoint) or bool(self.connection.base_urls)

    def price(self, engine: EngineSettings) -> Price | None:
        return engine.price(self.name or NO_JUDGE, self.connection.address)

    def require_one(self) -> str:
        """The judge's name, for a command that cannot do with `self`, or with no judge."""
        if self.name is None or self.name in (SELF_JUDGE, NO_JUDGE):
            raise InputError(
                "This command needs one judge to ask. Give --judge a language model's name, or "
                "builtin:minilm, which needs no key."
            )
        check_judge_name(self.name)
        return self.name

    def or_that_of(self, board: Board) -> "JudgeSettings":
        """The board's judge with its sampling, unless another judge or sampling was given."""
        if self.name not in (None, board.judge):
            return self
        sampling = self.sampling if self.sampling.departures else board.judge_sampling
        return replace(self, name=board.judge, sampling=sampling)


@dataclass(frozen=True)
class RunSettings:
    """Everything about a run but its dataset and its store. Most fields are options of `run`.

    `board` holds the other fields of the `Board`, by name. `user_ids` replaces the sample of
    `num_users`, and `users` is a file of the ids to take that sample from. With `keep_oracle`, the
    board goes on being scored against this run's oracle.
    `data` says how the dataset was named and read, only so that the run's record can.
    """

    models: Sequence[ModelSettings]
    judge: JudgeSettings = field(default_factory=JudgeSettings)
    mapper: JudgeSettings | None = None
    board: Mapping[str, Any] = field(default_factory=dict)
    engine: EngineSettings = field(default_factory=EngineSettings)

    protocol: int | None = None
    num_users: int = 0
    users: str | None = None
    user_ids: Sequence[str] | None = None
    shard: Shard | None = None
    precision: float | None = None
    ray: str | None = None
    same_model: bool = False

    oracle: Oracle | str | None = None
    freeze_oracle: bool = False
    keep_oracle: bool = True
    taxonomy: Taxonomy | str | None = None
    no_taxonomy: bool = False
    no_judge: bool = False
    threshold: Mapping[str, int] = field(default_factory=dict)

    data: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.users is not None and self.user_ids is None:
            seed = self.board.get("seed", Board.seed)
            sample = sample_ids(read_users_file(self.users), self.num_users, seed)
            object.__setattr__(self, "user_ids", sample)

    @classmethod
    def from_options(cls, models: Sequence[str], **options: Any) -> "RunSettings":
        """The settings of `gistbench run`, where all models share one endpoint and its options."""
        endpoint = model_endpoint(options)
        judge = judge_settings(options, endpoint)
        mapper_name = options.pop("mapper", None)
        mapper = (
            None if mapper_name is None else JudgeSettings(mapper_name, connection=judge.connection)
        )
        model = model_settings(options, endpoint)
        if model.predictions and len(models) > 1:
            raise InputError("--predictions takes one -m: your own name for what made them.")
        if model.entry["given_label"] and len(models) > 1:
            raise InputError("--label names one entry, so it takes one -m. Run each by itself.")
        repeats = options.pop("repeats", 1)
        engine = engine_settings(options, endpoint)
        board = take_fields(options, Board, but=field_names(cls))
        named = [one for name in models for one in replace(model, name=name).repeated(repeats)]
        return cls(named, judge, mapper, board, engine, **options)

    @property
    def connections(self) -> list[Connection]:
        judges = [self.judge, self.mapper] if self.mapper else [self.judge]
        return [*(model.connection for model in self.models), *(one.connection for one in judges)]

    @property
    def files(self) -> list[str]:
        """The files that the run reads, which no output may overwrite."""
        named: list[object] = [self.oracle, self.taxonomy, self.users]
        for model in self.models:
            named += [model.prompt, model.predictions]
        return [path for path in named if isinstance(path, str)]


def read_users_file(path: str) -> set[str]:
    """The ids of `--users`, one a line. A line that starts with a quote is a JSON string."""
    ids = set()
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        try:
            ids.add(json.loads(line) if line.startswith('"') else line)
        except ValueError:
            raise InputError(
                f"{path}, line {number} starts with a quote, but is not one JSON string. Write "
                "one user's id on each line."
            ) from None
    if not (ids := ids - {""}):
        raise InputError(f"{path} names no user. Write one user's id on each line.")
    return ids


def users_file_text(user_ids: Iterable[str]) -> str:
    """What `read_users_file` reads as these ids."""
    lines = (id_ if id_.isprintable() and id_[0] != '"' else json.dumps(id_) for id_ in user_ids)
    return "".join(f"{line}\n" for line in lines)


def model_endpoint(options: Options) -> Endpoint:
    return Endpoint(options.pop("base_url", ()), options.pop("api_key", None))


def model_settings(options: Options, connection: Connection, name: str = "") -> ModelSettings:
    prompt, predictions = options.pop("prompt", None), options.pop("predictions", None)
    sampling = Sampling(**take_fields(options, Sampling))
    entry = {**take_fields(options, Entry), "sampling": sampling}
    entry["given_label"] = options.pop("label", None)
    return ModelSettings(name, connection, prompt, predictions, entry)


def judge_settings(options: Options, models: Endpoint) -> JudgeSettings:
    """`models` is the endpoint that the judge is at, unless it has its own."""
    sampling = Sampling(**take_fields(options, Sampling, prefix="judge_"))
    urls, key = options.pop("judge_base_url", ()), options.pop("judge_api_key", None)
    return JudgeSettings(options.pop("judge", None), sampling, Endpoint(urls, key, models))


def engine_settings(options: Options, models: Endpoint | None = None) -> EngineSettings:
    """A bare price is for the endpoint of the `models`. With none, it is for the judge."""
    given_prices = options.pop("price", ())
    prices = dict(map(parse_price, given_prices))
    if len(prices) < len(given_prices):
        raise InputError("--price is given twice for one model. Name each, as in MODEL=0.15,0.60.")
    timeout = options.pop("timeout", Limits.timeout_seconds)
    return EngineSettings(
        limits=Limits(timeout_seconds=timeout, **take_fields(options, Limits)),
        budget=Budget(options.pop("max_calls", None), options.pop("max_cost", None)),
        prices=prices,
        fresh_since=time.time() if options.pop("fresh", False) else 0.0,
        models_address=models.address if models and "" in prices else None,
        **take_fields(options, EngineSettings),
    )


def asking_settings(options: Options) -> tuple[JudgeSettings, EngineSettings]:
    """The settings of a command that asks a judge, and no other model."""
    return judge_settings(options, model_endpoint(options)), engine_settings(options)


def take_fields(
    options: Options, record: Any, *, prefix: str = "", but: Sequence[str] = ()
) -> Options:
    """Remove the options that are fields of the dataclass `record`, and return them."""
    names = [name for name in field_names(record) if name not in but]
    return {name: options.pop(prefix + name) for name in names if prefix + name in options}


def field_names(record: Any) -> list[str]:
    return [one.name for one in fields(record)]
