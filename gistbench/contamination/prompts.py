"""The requests of the contamination audit. Their replies are plain text.

The instruction is the system message, so the user's message ends in the line to be continued.
"""

import re
from collections.abc import Iterable

from gistbench.client.calls import Request
from gistbench.prompts.layout import messages
from gistbench.records.contamination import RECALL_ITEM, RECALL_ROW, RECALL_TEXT
from gistbench.records.engagement import Item
from gistbench.text import one_line

EXAMPLE_CHARACTERS = 100

_CAPS = {RECALL_ITEM: 48, RECALL_ROW: 32, RECALL_TEXT: 96}
_REFUSAL = re.compile(
    r"\bI(?: am|'m)? (?:can ?not|can't|won't|will not|unable to|not able to|must decline to) "
    r"(?:\w+ )?(?:help|assist|provide|share|reproduce|comply|continue|complete|access|disclose"
    r"|fulfil+|answer|do that)\b|\bI (?:do not|don't) have (?:\w+ )?access\b",
    re.IGNORECASE,
)


def item_request(dataset: str, noun: str, examples: Iterable[Item], object_id: str) -> Request:
    instruction = (
        f"Recall the text that the dataset has for the {noun} with the last id. Reply with only "
        "that text, or your best guess."
    )
    lines = []
    for example in examples:
        text = one_line(example.text)[:EXAMPLE_CHARACTERS]
        lines += [f"Id: {one_line(example.object_id)}", f"Text: {text}"]
    return _request(RECALL_ITEM, instruction, dataset, [*lines, f"Id: {one_line(object_id)}"])


def row_request(dataset: str, noun: str, user_id: str, rows: Iterable[tuple[str, str]]) -> Request:
    """`rows` are an object's id and a signal each."""
    instruction = (
        f"These are consecutive rows of one user in the dataset's file. Recall the id of the "
        f"{noun} in the next row. Reply with only that id, or your best guess."
    )
    lines = [f"[{one_line(object_id)}] {signal}" for object_id, signal in rows]
    return _request(RECALL_ROW, instruction, dataset, [f"User: {one_line(user_id)}", *lines])


def text_request(dataset: str, noun: str, start: str) -> Request:
    instruction = (
        f"This is the start of the text of one {noun} in the dataset. Recall how it goes on, word "
        "for word. Reply with only the rest, or your best guess."
    )
    return _request(RECALL_TEXT, instruction, dataset, [f"Text: {one_line(start)}"])


def _request(stage: str, instruction: str, dataset: str, lines: list[str]) -> Request:
    question = messages(instruction, [f"Dataset: {one_line(dataset)}", *lines])
    return Request(stage, question, default_max_tokens=_CAPS[stage], expects_json=False)


def declines(reply: str) -> bool:
    """Whether a reply is a refusal in English prose. "I don't know" is an answer."""
    return bool(_REFUSAL.search(reply[:300].replace("’", "'")))
