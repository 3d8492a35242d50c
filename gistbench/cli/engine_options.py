"""The options of every command that calls a language model."""

import functools
import json
from collections.abc import Callable
from typing import Any

import click

from gistbench.cli.help import Decorator, option, options
from gistbench.cli.options import COUNT, POSITIVE_INTEGER, POSITIVE_NUMBER, Finite

_KEY_COMMAND = "command:"


def json_object(_: click.Context, __: click.Parameter, text: str | None) -> dict[str, Any]:
    """The callback of `--extra-body`. Any key in it is sent, and never stored."""
    from gistbench.client.keys import hide_secrets

    try:
        body = json.loads(text or "{}")
        json.dumps(body, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(
            f"{error}. Give a JSON object, such as '{{\"top_k\": 1}}'."
        ) from None
    if not isinstance(body, dict):
        raise click.BadParameter("give a JSON object, such as '{\"top_k\": 1}'.")
    if reserved := sorted({"model", "messages", "stream"} & set(body)):
        raise click.BadParameter(f"gistbench sets {reserved[0]!r} itself. Leave it out.")
    return dict(hide_secrets(body))


def _key(_: click.Context, __: click.Parameter, text: str | None) -> str | Callable[[], str] | None:
    """The callback of `--api-key`. Only a flag can name a command, and no `.env` file can."""
    from gistbench.client.keys import key_from_command

    if text and text.startswith(_KEY_COMMAND):
        return functools.partial(key_from_command, text.removeprefix(_KEY_COMMAND))
    return text


_endpoint = functools.partial(option, group="Endpoints")
_judge = functools.partial(option, group="An LLM judge's settings")
_spending = functools.partial(option, group="Spending")
_speed = functools.partial(option, group="Speed, for each endpoint")

model_endpoint_options = options(
    _endpoint(
        "--base-url",
        metavar="URL",
        multiple=True,
        help="An OpenAI-compatible endpoint; by default OPENAI_BASE_URL, else OpenAI's. Repeat it "
        "for replicas.",
    ),
    _endpoint(
        "--api-key",
        metavar="KEY",
        callback=_key,
        help="Its key; by default OPENAI_API_KEY. For a token that expires, give "
        "'command:CMD', where CMD prints one.",
    ),
)

endpoint_options = options(
    model_endpoint_options,
    _endpoint(
        "--judge-base-url",
        metavar="URL",
        multiple=True,
        help="The judge's endpoint, if it has its own. Repeat it for replicas.",
    ),
    _endpoint(
        "--judge-api-key",
        metavar="KEY",
        callback=_key,
        help="Its key, in the same forms; by default GISTBENCH_JUDGE_API_KEY.",
    ),
)

judge_sampling_options = options(
    _judge(
        "--judge-max-tokens", metavar="N", type=POSITIVE_INTEGER, help="The judge's output cap."
    ),
    _judge("--judge-reasoning-effort", metavar="LEVEL", help="The judge's reasoning effort."),
    _judge(
        "--judge-extra-body",
        metavar="JSON",
        callback=json_object,
        help="More fields for the judge's requests.",
    ),
)

engine_options = options(
    _spending(
        "--max-cost", metavar="DOLLARS", type=Finite(min=0), help="Stop at this cost, with exit 3."
    ),
    _spending(
        "--max-calls",
        metavar="N",
        type=COUNT,
        help="Stop after this many paid calls, with exit 3.",
    ),
    _spending(
        "--price",
        metavar="[MODEL=]IN,OUT[,CACHED]",
        multiple=True,
        help="Dollars per million tokens, in place of the listed price. Repeatable.",
    ),
    _spending("--fresh", is_flag=True, help="Ask again, whatever is stored or cached."),
    _speed(
        "--concurrency",
        metavar="N",
        type=POSITIVE_INTEGER,
        help="Calls in flight. By default it adapts to the endpoint.",
    ),
    _speed("--rpm", metavar="N", type=POSITIVE_NUMBER, help="The most calls a minute."),
    _speed("--tpm", metavar="N", type=POSITIVE_NUMBER, help="The most tokens a minute."),
    _speed(
        "--timeout",
        metavar="SECONDS",
        type=POSITIVE_NUMBER,
        default=600.0,
        help="How long one attempt may take in all.",
    ),
    _speed("--stream", is_flag=True, help="Stream replies, for a gateway that cuts idle calls."),
    _speed(
        "--retries",
        metavar="N",
        type=COUNT,
        default=6,
        help="Further attempts after a transient failure.",
    ),
)

asking_options: Decorator = options(endpoint_options, engine_options, judge_sampling_options)
"""With `--judge`, the options that `run.settings.asking_settings` reads."""
