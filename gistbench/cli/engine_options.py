"""The options of every command that calls a language model."""

import functools
import json
import os
import time
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import click

from gistbench.cli.help import Decorator, bundled, option, options
from gistbench.cli.options import COUNT, POSITIVE_INTEGER, POSITIVE_NUMBER, Finite
from gistbench.errors import InputError

if TYPE_CHECKING:
    from gistbench.client.address import Address
    from gistbench.client.calls import Chat
    from gistbench.client.engine import Engine, EngineSettings
    from gistbench.records.board import Sampling

JUDGE_KEY_VARIABLE = "GISTBENCH_JUDGE_API_KEY"


@dataclass(frozen=True)
class Endpoints:
    """The URLs and keys as given. Each key goes only to the URL that it came with."""

    base_urls: tuple[str, ...] = field(default=(), repr=False)
    api_key: str | None = field(default=None, repr=False)
    judge_base_urls: tuple[str, ...] = field(default=(), repr=False)
    judge_api_key: str | None = field(default=None, repr=False)

    @property
    def models(self) -> "Address":
        from gistbench.client.address import Address

        return Address.of_models(self.base_urls, self.api_key)

    @property
    def judge(self) -> "Address":
        """The judge's own endpoint, else the models'. It has their key only at their own URLs."""
        from gistbench.client.address import Address

        models = self.models
        if not self.judge_base_urls:
            return replace(models, key=self.judge_api_key or models.key)
        own = Address.of(self.judge_base_urls, self.judge_api_key or os.getenv(JUDGE_KEY_VARIABLE))
        if own.key or not set(map(str, own.replicas)) <= set(map(str, models.replicas)):
            return own
        return replace(own, key=models.key, ambient=True)

    def connect_model(self, engine: "Engine", model: str, sampling: "Sampling") -> "Chat":
        self.models.require_key(
            "Set OPENAI_API_KEY, or give --api-key or --base-url. To try gistbench without a key, "
            "run `gistbench demo`."
        )
        return engine.connect(model, self.models, sampling)

    def connect_judge(self, engine: "Engine", judge: str, sampling: "Sampling") -> "Chat":
        if self.judge == self.models:
            return self.connect_model(engine, judge, sampling)
        self.judge.require_key(f"Give --judge-api-key, or set {JUDGE_KEY_VARIABLE}.")
        return engine.connect(judge, self.judge, sampling)


def json_object(_: click.Context, __: click.Parameter, text: str | None) -> dict[str, Any]:
    """The callback of `--extra-body`."""
    try:
        body = json.loads(text or "{}")
        json.dumps(body, allow_nan=False)
    except ValueError as error:
        raise click.BadParameter(
            f"{error}. Give a JSON object, such as '{{\"top_k\": 1}}'."
        ) from None
    if not isinstance(body, dict):
        raise click.BadParameter("give a JSON object, such as '{\"top_k\": 1}'.")
    if reserved := sorted({"model", "messages", "stream"} & set(body)):
        raise click.BadParameter(f"gistbench sets {reserved[0]!r} itself. Leave it out.")
    return body


def _judge_sampling(
    judge_max_tokens: int | None,
    judge_reasoning_effort: str | None,
    judge_extra_body: dict[str, Any],
) -> "Sampling":
    from gistbench.records.board import Sampling

    return Sampling(0.0, judge_max_tokens, judge_reasoning_effort, judge_extra_body)


def _engine_settings(
    max_calls: int | None,
    max_cost: float | None,
    price: tuple[str, ...],
    fresh: bool,
    **limits: Any,
) -> "EngineSettings":
    from gistbench.client.engine import EngineSettings
    from gistbench.client.limiter import Limits
    from gistbench.client.meter import Budget
    from gistbench.client.prices import parse_price

    prices = dict(map(parse_price, price))
    if len(prices) < len(price):
        raise InputError("--price is given twice for one model. Name each, as in MODEL=0.15,0.60.")
    since = time.time() if fresh else 0.0
    return EngineSettings(Limits(**limits), Budget(max_calls, max_cost), prices, since)


_endpoint = functools.partial(option, group="Endpoints")
_judge = functools.partial(option, group="An LLM judge's settings")
_spending = functools.partial(option, group="Spending")
_speed = functools.partial(option, group="Speed, for each endpoint")

endpoint_options = bundled(
    "endpoints",
    Endpoints,
    base_urls=_endpoint(
        "--base-url",
        "base_urls",
        metavar="URL",
        multiple=True,
        help="An OpenAI-compatible endpoint; by default OPENAI_BASE_URL, else OpenAI's. Repeat it "
        "for replicas.",
    ),
    api_key=_endpoint("--api-key", metavar="KEY", help="Its key. By default OPENAI_API_KEY."),
    judge_base_urls=_endpoint(
        "--judge-base-url",
        "judge_base_urls",
        metavar="URL",
        multiple=True,
        help="The judge's endpoint, if it has its own. Repeat it for replicas.",
    ),
    judge_api_key=_endpoint(
        "--judge-api-key", metavar="KEY", help=f"Its key. By default {JUDGE_KEY_VARIABLE}."
    ),
)

judge_sampling_options = bundled(
    "judge_sampling",
    _judge_sampling,
    judge_max_tokens=_judge(
        "--judge-max-tokens", metavar="N", type=POSITIVE_INTEGER, help="The judge's output cap."
    ),
    judge_reasoning_effort=_judge(
        "--judge-reasoning-effort", metavar="LEVEL", help="The judge's reasoning effort."
    ),
    judge_extra_body=_judge(
        "--judge-extra-body",
        metavar="JSON",
        callback=json_object,
        help="More fields for the judge's requests.",
    ),
)

engine_options = bundled(
    "engine_settings",
    _engine_settings,
    max_cost=_spending(
        "--max-cost", metavar="DOLLARS", type=Finite(min=0), help="Stop at this cost, with exit 3."
    ),
    max_calls=_spending(
        "--max-calls",
        metavar="N",
        type=COUNT,
        help="Stop after this many paid calls, with exit 3.",
    ),
    price=_spending(
        "--price",
        metavar="[MODEL=]IN,OUT[,CACHED]",
        multiple=True,
        help="Dollars per million tokens, in place of the listed price. Repeatable.",
    ),
    fresh=_spending("--fresh", is_flag=True, help="Ask again, whatever is stored or cached."),
    concurrency=_speed(
        "--concurrency",
        metavar="N",
        type=POSITIVE_INTEGER,
        help="Calls in flight. By default it adapts to the endpoint.",
    ),
    rpm=_speed("--rpm", metavar="N", type=POSITIVE_NUMBER, help="The most calls a minute."),
    tpm=_speed("--tpm", metavar="N", type=POSITIVE_NUMBER, help="The most tokens a minute."),
    timeout_seconds=_speed(
        "--timeout",
        "timeout_seconds",
        metavar="SECONDS",
        type=POSITIVE_NUMBER,
        default=600.0,
        help="How long one attempt may take in all.",
    ),
    retries=_speed(
        "--retries",
        metavar="N",
        type=COUNT,
        default=6,
        help="Further attempts after a passing failure.",
    ),
)

asking_options: Decorator = options(endpoint_options, engine_options, judge_sampling_options)
"""With `--judge`, the fields of a `JudgeRequest`."""
