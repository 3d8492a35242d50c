"""Find the JSON in a reply that may have fences, prose, trailing commas or a missing end.

A repair library would guess at more, and could alter a string or invent a value. Here every string
and number is read by the standard decoder, and only the punctuation between them is forgiven.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# Numbers stay as they were written, since ids are text: 1.10 is not 1.1, and 007 is not 7.
_DECODER = json.JSONDecoder(strict=False, parse_int=str, parse_float=str)
_DIGITS = re.compile(r"\d+(?=\s*[,\]}])")
_UNFINISHED = re.compile(r'(?:"(?:[^"\\]|\\.)*\\?|[\w.+-]*)\s*(?:```\s*)?\Z', re.DOTALL)
_OPENER = re.compile(r"[\[{]")
_SPACE = re.compile(r"\s*")
_DEEPEST = 32


class Found(NamedTuple):
    """A JSON array or object. If it was `cut` short, it holds what was whole by then."""

    value: Any
    start: int
    end: int
    cut: bool


class _NotJsonError(ValueError):
    """Carries the position at which the text stopped being JSON."""


def json_values(text: str) -> Iterator[Found]:
    """The outermost arrays and objects of a text, in order. Numbers come as strings."""
    position = 0
    while opener := _OPENER.search(text, position):
        try:
            found = _read(text, opener.start(), 0)
        except _NotJsonError as error:
            position = _after_broken(text, opener.start(), error.args[0])
        else:
            yield found
            position = found.end


def _after_broken(text: str, start: int, failed_at: int) -> int:
    """Where to look next. The parts of a broken value are skipped: a part is not the answer."""
    if '"' not in text[start:failed_at]:
        return max(failed_at, start + 1)  # a bracket in prose
    depth = 0
    for mark in re.finditer(r'"(?:[^"\\]|\\.)*"|[\[\]{}]', text[start:]):
        depth += (mark[0] in "[{") - (mark[0] in "]}")
        if not depth:
            return start + mark.end()
    return len(text)


def _read(text: str, start: int, depth: int) -> Found:
    if depth > _DEEPEST:
        raise _NotJsonError(start)
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        pass
    else:
        if not text.startswith("0", start) or not _DIGITS.match(text, start):
            return Found(value, start, end, False)
    if digits := _DIGITS.match(text, start):
        return Found(digits[0], start, digits.end(), False)
    if text.startswith(("[", "{"), start):
        return _read_container(text, start, depth)
    if _UNFINISHED.match(text, start):
        return Found(None, start, len(text), True)
    raise _NotJsonError(start)


def _read_container(text: str, start: int, depth: int) -> Found:
    is_array = text[start] == "["
    members: list[Any] = []  # for an object, keys and values in turn

    def whole(end: int, cut: bool) -> Found:
        pairs = zip(members[::2], members[1::2], strict=False)
        return Found(members if is_array else {str(k): v for k, v in pairs}, start, end, cut)

    position = start + 1
    while True:
        position = _skip_space(text, position)
        if text.startswith("]" if is_array else "}", position):
            return whole(position + 1, False)
        member = _read(text, position, depth + 1)
        if member.cut:
            # An object keeps an unfinished array, such as the interests in a wrapper.
            if not is_array and isinstance(member.value, list):
                members.append(member.value)
            return whole(len(text), True)
        members.append(member.value)
        position = _skip_space(text, member.end)
        separator = ":" if not is_array and len(members) % 2 else ","
        if text.startswith(separator, position):
            position += 1
        elif text[position:].strip("` \n") == "":
            return whole(len(text), True)
        elif separator == ":" or not text.startswith("]" if is_array else "}", position):
            raise _NotJsonError(position)


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
