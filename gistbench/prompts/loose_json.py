"""Find the JSON in a reply that may have fences, prose, trailing commas or a missing end.

A repair library would guess at more, and could alter a string or invent a value. Here every string
and number is read as JSON defines it, and only the punctuation between them is forgiven. Each
character is read a bounded number of times, so the time is linear in the length of the text.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

DEEPEST = 32
"""A value that is nested deeper than this is not read."""

_IN_STRING = r'[^"\\]*(?:\\.[^"\\]*)*'
_STRING = re.compile(f'"({_IN_STRING})"', re.DOTALL)
# Numbers stay as they were written, since ids are text: 1.10 is not 1.1, and 007 is not 7.
_NUMBER = re.compile(r"\d+(?=\s*[,\]}])|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "NaN": None, "Infinity": None}
_WORD = re.compile("|".join(_WORDS))
_UNFINISHED = re.compile(rf'"{_IN_STRING}\\?\Z|[\w.+-]*\s*(?:```\s*)?\Z', re.DOTALL)
_NOTHING_MORE = re.compile(r"[` \n]*\Z")
_BRACKET_OR_STRING = re.compile(rf'"{_IN_STRING}"?|[\[\]{{}}]', re.DOTALL)
_OPENER = re.compile(r"[\[{]")
_SPACE = re.compile(r"\s*")


class Found(NamedTuple):
    """A JSON array or object. If it was `cut` short, it holds what was whole by then."""

    value: Any
    start: int
    end: int
    cut: bool


class _NotJsonError(ValueError):
    """Carries the position at which the text stopped being JSON."""


class _TooDeepError(ValueError):
    """A value is nested beyond `DEEPEST`."""


def json_values(text: str) -> Iterator[Found]:
    """The outermost arrays and objects of a text, in order. Numbers come as strings."""
    position = 0
    while opener := _OPENER.search(text, position):
        try:
            found = _read(text, opener.start(), 0)
        except _NotJsonError as error:
            position = _after_broken(text, opener.start(), error.args[0])
        except _TooDeepError:
            position = _after_brackets(text, opener.start())
        else:
            yield found
            position = found.end


def _after_broken(text: str, start: int, failed_at: int) -> int:
    """Where to look next. The parts of a broken value are skipped: a part is not the answer."""
    if '"' not in text[start:failed_at]:
        return max(failed_at, start + 1)  # a bracket in prose
    return _after_brackets(text, start)


def _after_brackets(text: str, start: int) -> int:
    depth = 0
    for mark in _BRACKET_OR_STRING.finditer(text, start):
        depth += (mark[0] in "[{") - (mark[0] in "]}")
        if not depth:
            return mark.end()
    return len(text)


def _read(text: str, start: int, depth: int) -> Found:
    if depth > DEEPEST:
        raise _TooDeepError
    if text.startswith(("[", "{"), start):
        return _read_container(text, start, depth)
    if string := _STRING.match(text, start):
        try:
            value = json.loads(string[0], strict=False) if "\\" in string[1] else string[1]
        except ValueError:
            raise _NotJsonError(start) from None
        return Found(value, start, string.end(), False)
    if number := _NUMBER.match(text, start):
        return Found(number[0], start, number.end(), False)
    if word := _WORD.match(text, start):
        return Found(_WORDS[word[0]], start, word.end(), False)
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
        elif _NOTHING_MORE.match(text, position):
            return whole(len(text), True)
        elif separator == ":" or not text.startswith("]" if is_array else "}", position):
            raise _NotJsonError(position)


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
