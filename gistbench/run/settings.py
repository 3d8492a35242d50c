"""A run's options, resolved into its models, its judge and its engine."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import InstanceOf

from gistbench.client.address import Key
from gistbench.client.engine import EngineSettings
from gistbench.client.keys import hide_secrets, key_from_command
from gistbench.client.limiter import Limits
from gistbench.client.meter import Budget
from gistbench.client.prices import Price, parse_price
from gistbench.errors import InputError
from gistbench.files import read_text
from gistbench.judges.registry import check_judge_name
from gistbench.options.calls import (
    EndpointOptions,
    EngineOptions,
    JudgeCallOptions,
    LimitOptions,
    SamplingOptions,
)
from gistbench.options.runs import ModelOptions, RunOptions, SharedOptions
from gistbench.profilers.predictions import PredictionsProfiler, ReadyProfile
from gistbench.records.board import NO_JUDGE, SELF_JUDGE, Board, Entry, Sampling, is_llm
from gistbench.records.engagement import History
from gistbench.run.connections import Connection, Endpoint
from gistbench.text import as_flag

_KEY_COMMAND = "command:"
_REQUEST_FIELDS = {
    "temperature": ["temperature"],
    "max_tokens": ["max_tokens", "max_completion_tokens"],
    "reasoning_effort": ["reasoning_effort"],
}

ProfileFunction = Callable[[Iterable[History], int], dict[str, ReadyProfile]]
"""Makes a profile of each of so many histories, and gives them by user."""


@dataclass(frozen=True)
class ModelSettings:
    """One model of a run. `predictions` is a file of its profiles, or they, or what makes them."""

    entry: Entry
    connection: Connection = field(default_factory=Endpoint)
    predictions: str | PredictionsProfiler | ProfileFunction | None = None

    @property
    def name(self) -> str:
        return self.entry.model

    def repeated(self, times: int) -> list["ModelSettings"]:
        """The settings of each of `--repeats`. What makes no LLM call would only repeat itself."""
        if self.predictions is not None or not is_llm(self.name):
            return [self]
        return [replace(self, entry=replace(self.entry, repeat=n)) for n in range(1, times + 1)]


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


class RunSettings(SharedOptions):
    """Everything about a run but its dataset and its store.

    `user_ids` replaces the sample of users. With `keep_oracle`, the board goes on being scored
    against this run's oracle. `data` says how the dataset was named and read, and `inputs` which
    other files were, only so that the run's record can. `judge_from` has the digests of the data
    whose latest judge is the default, if not the run's own. `inherited` names the options that were
    taken from a board.
    """

    models: Sequence[InstanceOf[ModelSettings]]
    judge: InstanceOf[JudgeSettings]
    mapper: InstanceOf[JudgeSettings] | None = None
    engine: InstanceOf[EngineSettings]
    user_ids: Sequence[str] | None = None
    keep_oracle: bool = True
    data: Mapping[str, Any] = {}
    inputs: Sequence[str] = ()
    judge_from: set[str] | None = None
    inherited: Sequence[str] = ()

    @property
    def recorded_shard(self) -> list[int] | None:
        """The shard, as a run's record has it."""
        return list(self.shard) if self.shard else None

    @property
    def vouches_for_holdout(self) -> bool:
        """Whether the user gave `holdout`, which is their word for what ready profiles saw."""
        return "holdout" in self.given and "holdout" not in self.inherited


def run_settings(names: Sequence[str], options: RunOptions, **more: Any) -> RunSettings:
    """The settings of models that share one endpoint and its options. `more` replaces any."""
    if options.predictions and len(names) > 1:
        raise InputError("--predictions takes one -m: your own name for what made them.")
    if options.label and len(names) > 1:
        raise InputError("--label names one entry, so it takes one -m. Run each by itself.")
    endpoint = model_endpoint(options)
    models = [model_settings(name, options, endpoint) for name in names]
    judge = judge_settings(options, endpoint)
    has_mapper = options.mapper is not None
    resolved = {
        "models": [one for model in models for one in model.repeated(options.repeats)],
        "judge": judge,
        "mapper": JudgeSettings(options.mapper, connection=judge.connection)
        if has_mapper
        else None,
        "engine": engine_settings(options, endpoint, batch=options.batch),
        "inputs": list(options.paths.values()),
    }
    return RunSettings.of(options, **resolved | more)


def model_settings(name: str, options: ModelOptions, connection: Connection) -> ModelSettings:
    settings = options.shared_with(Entry)
    for kind, path in (("prompt", options.prompt), ("taste_prompt", options.taste_prompt)):
        if path:
            settings |= {
                kind: checked_prompt(read_text(path), path),
                f"{kind}_name": Path(path).stem,
            }
    entry = Entry(name, sampling=sampling_of(options), given_label=options.label, **settings)
    return ModelSettings(entry, connection, options.predictions)


def checked_prompt(text: str, name: str) -> str:
    if not (prompt := text.replace("\r\n", "\n").strip()):
        raise InputError(f"The prompt {name} is empty. Write the model's instructions in it.")
    return prompt


def judge_settings(options: JudgeCallOptions, models: Endpoint | None = None) -> JudgeSettings:
    """The judge is at the endpoint of the `models`, unless it has its own."""
    key, models = _key(options.judge_api_key), models or model_endpoint(options)
    endpoint = Endpoint(options.judge_base_url, key, models)
    return JudgeSettings(options.judge, sampling_of(options.judge_sampling), endpoint)


def sampling_of(options: SamplingOptions) -> Sampling:
    """Any key in the extra body is sent, and never stored."""
    body = hide_secrets(options.extra_body)
    for name, fields in _REQUEST_FIELDS.items():
        given = options.given.get(name)
        if given is not None and (
            other := next((f for f in fields if body.get(f, given) != given), None)
        ):
            raise InputError(
                f"{as_flag(name)} is {given}, but the extra body sets {other} to "
                f"{body[other]}, which is what would be sent. Give only one of them."
            )
    return Sampling(**options.shared_with(Sampling) | {"extra_body": body})


def model_endpoint(options: EndpointOptions) -> Endpoint:
    return Endpoint(options.base_url, _key(options.api_key))


def _key(given: Key) -> Key:
    """Only an option can name a command, and no variable or `.env` file can."""
    if isinstance(given, str) and given.startswith(_KEY_COMMAND):
        return partial(key_from_command, given.removeprefix(_KEY_COMMAND))
    return given


def engine_settings(
    options: EngineOptions, models: Endpoint | None = None, *, batch: bool = False
) -> EngineSettings:
    """A bare price is for the endpoint of the `models`. With none, it is for the judge."""
    prices = dict(map(parse_price, options.price))
    if len(prices) < len(options.price):
        raise InputError("--price is given twice for one model. Name each, as in MODEL=0.15,0.60.")
    return EngineSettings(
        limits=limits_of(options),
        budget=Budget(options.max_calls, options.max_cost),
        prices=prices,
        fresh_since=time.time() if options.fresh else 0.0,
        same_model=options.same_model,
        batch=batch,
        stream=options.stream,
        models_address=models.address if models and "" in prices else None,
    )


def limits_of(options: LimitOptions) -> Limits:
    return Limits(timeout_seconds=options.timeout, **options.shared_with(Limits))
