"""What all prompts have in common."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gistbench.client.calls import Messages, Request
from gistbench.text import one_line

_REMINDERS = (
    "Your last reply could not be read. Reply with only the JSON that was asked for.",
    "Two replies could not be read. Give only the JSON that was asked for, and no other word.",
)


def messages(system: str, lines: Iterable[str]) -> Messages:
    return [{"role": "system", "content": system}, {"role": "user", "content": "\n".join(lines)}]


def numbered(texts: Iterable[str]) -> list[str]:
    return [f"[{number}] {one_line(text)}" for number, text in enumerate(texts)]


def object_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    """The JSON schema of an object, in the form that OpenAI's strict mode takes."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def asked_again(request: Request, times: int) -> Request:
    """The request as it is put after `times` unusable replies.

    At temperature 0 the same words would get the same reply, so each time adds its own reminder.
    The schema goes, since some servers answer under one with nothing but white space.
    """
    if not times:
        return request
    *shared, last = request.messages
    reminded = {**last, "content": f"{last['content']}\n\n{_REMINDERS[times - 1]}"}
    return replace(request, messages=[*shared, reminded], schema=None)
