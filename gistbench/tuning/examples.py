"""Training examples: chat-format JSON Lines, or the commonsense format."""

from collections.abc import Sequence
from typing import Any

from gistbench.client.calls import Messages
from gistbench.commonsense.questions import question_text
from gistbench.errors import InputError
from gistbench.files.json_files import json_elements
from gistbench.files.sources import Source
from gistbench.seeds import seeded
from gistbench.text import encodable

_COLUMNS = ("prompt", "completion")
_ROLES = ("system", "user", "assistant")


def read_examples(paths: Sequence[str], most: int | None, seed: int) -> list[Messages]:
    """The files' chats, or a seeded sample of `most`. The order of the files does not matter."""
    chats = [chat for path in paths for chat in _read(path)]
    chats.sort(key=lambda chat: [message["content"] for message in chat])
    seeded("training examples", seed).shuffle(chats)
    return chats[:most]


def _read(path: str) -> list[Messages]:
    records = json_elements(Source.of(path))
    if not (chats := [_chat(record, place) for place, record in records]):
        raise InputError(f"{path} has no examples. Write some with `gistbench export --training`.")
    return chats


def _chat(record: Any, place: str) -> Messages:
    if isinstance(record, dict) and "messages" in record:
        messages = record["messages"]
    elif isinstance(record, dict) and all(isinstance(record.get(c), list) for c in _COLUMNS):
        messages = [message for column in _COLUMNS for message in record[column]]
    elif isinstance(record, dict) and record.get("instruction") and "output" in record:
        messages = [
            {"role": "user", "content": question_text(record)},
            {"role": "assistant", "content": record["output"]},
        ]
    else:
        raise InputError(
            f'{place} is not an example. Give "messages", as `gistbench export --training` writes '
            'them, or "instruction" and "output", as the commonsense sets have.'
        )
    if not isinstance(messages, list) or not all(map(_is_message, messages)):
        raise InputError(
            f'{place}: each message needs text as its "content", and a "role" of system, user or '
            "assistant."
        )
    ending = [message["role"] for message in messages[-2:]]
    if ending != ["user", "assistant"] or not messages[-1]["content"].strip():
        raise InputError(
            f"{place} has no answer to learn. End it with a user's message and the assistant's."
        )
    return [{"role": one["role"], "content": encodable(one["content"])} for one in messages]


def _is_message(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.get("role") in _ROLES
        and isinstance(value.get("content"), str)
    )
