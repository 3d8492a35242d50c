"""JSON and JSON Lines, with errors that name the line."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, chain, islice
from typing import Any

from gistbench.errors import InputError
from gistbench.files.cells import shown
from gistbench.files.columns import Record, Request
from gistbench.files.decoding import TextFile
from gistbench.files.locations import StrPath
from gistbench.files.nesting import flattened, object_records
from gistbench.files.sources import Source

MAX_NESTING = 100
_PEEK_CHARACTERS = 4_000_000
_ESCAPE = re.compile(r"\\.")
_NOT_BRACKET = re.compile(r'"[^"]*"|[^][{}"]+|"')
_SPACE = re.compile(r"[\s\ufeff]*")
_COMMENT_LINE = re.compile(r"^[ \t]*(//|```).*", re.MULTILINE)


class _RepeatedKeyError(ValueError):
    pass


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise _RepeatedKeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return mapping


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, strict=False)


def read_json(path: StrPath) -> Any:
    """The one JSON value in a file. A key that is given twice is refused."""
    values = [value for _, value in islice(json_values(Source.of(path)), 2)]
    if len(values) != 1:
        count = "several JSON values" if values else "nothing"
        raise InputError(f"{path} holds {count}. It must hold one JSON value.")
    return values[0]


def json_elements(source: Source) -> Iterator[tuple[str, Any]]:
    """Each line of JSON Lines, or each element of an array, with its place."""
    for place, value in json_values(source):
        if isinstance(value, list):
            yield from ((f"{source.name}, record {n}", row) for n, row in enumerate(value, 1))
        else:
            yield place, value


def json_values(source: Source, encoding: str | None = None) -> Iterator[tuple[str, Any]]:
    """Each top-level value with its place. JSON Lines is streamed, and other JSON read whole."""
    text = TextFile(source, encoding)
    with text.open() as file:
        start = file.read(_PEEK_CHARACTERS).lstrip()
    first, line_end, _ = start.partition("\n")
    if line_end and first.startswith("{") and first.rstrip().endswith("}"):
        for number, line in enumerate(text.lines(), 1):
            yield from _values(line, source.name, number)
    else:
        yield from _values(text.read(), source.name, 1)


def _values(text: str, name: str, line: int) -> Iterator[tuple[str, Any]]:
    if "\n" in text[:-1] or not text.startswith("{"):
        text = _COMMENT_LINE.sub("", text)
    check_nesting(text, f"{name}, line {line}")
    counted = end = 0
    while (start := _after_space(text, end)) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        place = f"{name}, line {line}"
        try:
            value, end = _DECODER.raw_decode(text, start)
        except _RepeatedKeyError as error:
            raise InputError(
                f"{place}: the key {shown(str(error))} is given twice. Keep one."
            ) from None
        except json.JSONDecodeError as error:
            raise _invalid(error, name, line, start) from None
        except ValueError:
            raise InputError(f"{place} has a number with too many digits. Quote it.") from None
        yield place, value


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _invalid(error: json.JSONDecodeError, name: str, line: int, start: int) -> InputError:
    text, at = error.doc, min(error.pos, len(error.doc.rstrip()))
    before = text[max(start, at - 30) : at]
    if at == len(text.rstrip()) or error.msg.startswith("Unterminated"):
        fix = "It ends too early: check that the export finished."
    elif (before.rstrip().endswith(",") and text[at] in "]}") or "trailing comma" in error.msg:
        fix = "Remove the comma after the last item."
    else:
        fix = f"{error.msg.removesuffix(' at')}: correct it there."
    line += text.count("\n", start, at)
    near = shown((before + text[at : at + 20]).strip(), 80)
    return InputError(f"{name}, line {line} is not valid JSON, near {near}. {fix}")


def check_nesting(text: str, place: str) -> None:
    """Refuse brackets nested so deep that parsing or printing them could exhaust the stack."""
    if text.count("[") + text.count("{") > MAX_NESTING:
        brackets = _NOT_BRACKET.sub("", _ESCAPE.sub("", text))
        depths = accumulate(1 if bracket in "[{" else -1 for bracket in brackets)
        if any(depth > MAX_NESTING for depth in depths):
            raise InputError(
                f"{place} is nested more than {MAX_NESTING} levels deep, which is the limit. "
                "Flatten it."
            )


def json_records(source: Source, request: Request) -> Iterator[Record]:
    """The objects of JSON Lines, of an array, or of a table as pandas writes one."""
    return object_records(_objects(source, request), request, source.name, source.expansion)


def _objects(source: Source, request: Request) -> Iterator[tuple[str, dict[str, Any]]]:
    values = json_values(source, request.encoding)
    first = list(islice(values, 2))
    if len(first) == 1 and (rows := _table_rows(first[0][1], request)) is not None:
        first = [(f"{source.name}, record {number}", row) for number, row in enumerate(rows, 1)]
    for place, value in chain(first, values):
        if not isinstance(value, dict):
            raise InputError(f"{place} is {shown(value)}. Each record must be a JSON object.")
        yield place, value


def _table_rows(document: Any, request: Request) -> list[Any] | None:
    """The rows of a document that is a whole table, or None if it is a single record."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    parts = list(document.values())
    if _has_columns(document, request):
        if all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
            return [{name: part[row] for name, part in document.items()} for row in parts[0]]
        if isinstance(parts[0], list) and _all_lists_of(len(parts[0]), parts):
            return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
        return None
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and _all_lists_of(len(names), rows):
        return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    lists = [part for part in parts if isinstance(part, list) and part]
    tables = [part for part in lists if isinstance(part[0], dict)]
    fitting = [table for table in tables if _has_columns(table[0], request)]
    return next((found[0] for found in (fitting, tables) if len(found) == 1), None)


def _has_columns(found: dict[str, Any], request: Request) -> bool:
    nested = flattened(found) if any("." in name for name in request.names) else {}
    return set(request.missing([*found, *nested])) <= set(request.sparse)


def _all_lists_of(length: int, values: list[Any]) -> bool:
    return all(isinstance(value, list) and len(value) == length for value in values)
