"""What all prompts have in common."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gistbench.client.calls import Messages, Request
from gistbench.records.engagement import (
    EXPLICIT_NEGATIVE,
    EXPLICIT_POSITIVE,
    IMPLICIT_NEGATIVE,
    IMPLICIT_POSITIVE,
    Engagement,
)
from gistbench.records.rule import EvidenceRule
from gistbench.text import one_line

_SHOWN_OF_NAME = 200  # a name that is too long is still mapped, and must not overflow the judge

SPARE_TOKENS = 256
"""An output cap is the longest answer, however it is indented, and this for words around it."""

_REMINDERS = (
    "Your last reply could not be read. Reply with only the JSON that was asked for.",
    "Two replies could not be read. Give only the JSON that was asked for, and no other word.",
)

_MEANINGS = {
    EXPLICIT_POSITIVE: "a deliberate sign of liking, such as a like, a click or a high rating",
    IMPLICIT_POSITIVE: "attention without such a sign, such as watching or reading to the end",
    IMPLICIT_NEGATIVE: "passing over it, such as a skip",
    EXPLICIT_NEGATIVE: "a deliberate sign of disliking, such as a low rating",
}


def fill_template(template: str, rule: EvidenceRule, object_name: str) -> str:
    """Extraction's instructions, from a text that may hold {rule}, {signals} and {object_name}."""
    signals = "\n".join(f"{signal} is {_MEANINGS[signal]}." for signal in rule.signals)
    return (
        template.replace("{rule}", rule.describe())
        .replace("{signals}", signals)
        .replace("{object_name}", object_name)
    )


def history_lines(rows: Iterable[Engagement]) -> list[str]:
    return [
        f"[{one_line(row.object_id)}] {row.interaction_type} - {one_line(row.object_text)}"
        for row in rows
    ]


def quoted(name: str) -> str:
    """A model's words as a JSON string, so that they cannot pass for part of an instruction."""
    return json.dumps(one_line(name)[:_SHOWN_OF_NAME], ensure_ascii=False)


def interest_line(name: str) -> str:
    return f"Interest: {quoted(name)}"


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


def position_schema(count: int) -> dict[str, Any]:
    return {"type": "integer", "minimum": 0, "maximum": count - 1}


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
