"""The options of every command that calls a language model."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import Field, PlainValidator

from gistbench.options.base import (
    Amount,
    Count,
    Flag,
    Options,
    PositiveAmount,
    PositiveCount,
    RequestFields,
    Switch,
    Texts,
)

_endpoint = partial(Flag, group="Endpoints")
_judge = partial(Flag, group="An LLM judge's settings")
_speed = partial(Flag, group="Speed, for each endpoint")
spending_flag = partial(Flag, group="Spending")
entry_flag = partial(Flag, group="A model's settings")


def _key(value: object) -> object:
    """No error shows the value."""
    if not isinstance(value, str) and not callable(value):
        raise ValueError("give the key as text, or a function that returns it.")
    return value


Key = Annotated[str | Callable[[], str] | None, PlainValidator(_key), Field(repr=False)]
Urls = Annotated[Texts, Field(repr=False)]
Prices = Annotated[
    Texts,
    spending_flag(
        "[MODEL=]IN,OUT[,CACHED]",
        "Dollars per million tokens, in place of the listed price.",
        repeats=True,
    ),
]


class EndpointOptions(Options):
    """Where the models are."""

    base_url: Annotated[
        Urls,
        _endpoint(
            "URL",
            "An OpenAI-compatible endpoint, or each of its replicas; by default OPENAI_BASE_URL, "
            "else OpenAI's.",
            repeats=True,
        ),
    ] = ()
    api_key: Annotated[
        Key,
        _endpoint(
            "KEY",
            "Its key; by default OPENAI_API_KEY. For a token that expires, give 'command:CMD', "
            "where CMD prints one.",
        ),
    ] = None


class JudgeEndpointOptions(EndpointOptions):
    """Where the judge is, which is with the models unless it is said to be elsewhere."""

    judge_base_url: Annotated[
        Urls,
        _endpoint("URL", "The judge's own endpoint, or each of its replicas.", repeats=True),
    ] = ()
    judge_api_key: Annotated[
        Key, _endpoint("KEY", "Its key, in the same forms; by default GISTBENCH_JUDGE_API_KEY.")
    ] = None


class LimitOptions(Options):
    """What one endpoint may be asked."""

    concurrency: Annotated[
        PositiveCount | None, _speed("N", "Calls in flight. By default it adapts to the endpoint.")
    ] = None
    rpm: Annotated[PositiveAmount | None, _speed("N", "The most calls a minute.")] = None
    tpm: Annotated[PositiveAmount | None, _speed("N", "The most tokens a minute.")] = None
    timeout: Annotated[
        PositiveAmount, _speed("SECONDS", "How long one attempt may take in all.")
    ] = 600.0
    retries: Annotated[Count, _speed("N", "Further attempts after a transient failure.")] = 6


class EngineOptions(LimitOptions):
    """How calls are made and paid for. None of this can change a score."""

    max_cost: Annotated[
        Amount | None, spending_flag("DOLLARS", "Stop at this cost, with exit 3.")
    ] = None
    max_calls: Annotated[
        Count | None, spending_flag("N", "Stop after this many paid calls, with exit 3.")
    ] = None
    price: Prices = ()
    fresh: Annotated[Switch, spending_flag(None, "Ask again, whatever is stored or cached.")] = (
        False
    )
    same_model: Annotated[
        Switch,
        _endpoint(None, "A model or judge at a new URL, or served under a new name, is unchanged."),
    ] = False
    stream: Annotated[
        Switch, _speed(None, "Stream replies, for a gateway that cuts idle calls.")
    ] = False


class SamplingOptions(Options):
    """How a model is asked."""

    max_tokens: Annotated[
        PositiveCount | None,
        entry_flag("N", "The output cap. By default it is raised for a reply that needs more."),
    ] = None
    reasoning_effort: Annotated[str | None, entry_flag("LEVEL", "Such as low, medium or high.")] = (
        None
    )
    extra_body: Annotated[RequestFields, entry_flag("JSON", "More fields for each request.")] = {}


class ModelCallOptions(EngineOptions, EndpointOptions, SamplingOptions):
    """The options of a command that asks models, and no judge."""


class JudgeCallOptions(EngineOptions, JudgeEndpointOptions):
    """The options of a command that asks a judge."""

    judge: str | None = None  # each command declares this flag, with a default of its own
    judge_max_tokens: Annotated[PositiveCount | None, _judge("N", "The judge's output cap.")] = None
    judge_reasoning_effort: Annotated[
        str | None, _judge("LEVEL", "The judge's reasoning effort.")
    ] = None
    judge_extra_body: Annotated[
        RequestFields, _judge("JSON", "More fields for the judge's requests.")
    ] = {}

    @property
    def judge_sampling(self) -> SamplingOptions:
        return SamplingOptions(
            max_tokens=self.judge_max_tokens,
            reasoning_effort=self.judge_reasoning_effort,
            extra_body=self.judge_extra_body,
        )
