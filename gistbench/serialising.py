"""Turn result records into the plain data that `--json` prints.

A dataclass or a NamedTuple becomes an object with a key for each field, so a record that is shaped
like its JSON needs nothing more. `json_shape` says where the two differ:

    @json_shape(add=["share"], omit=["rows"], inline=["totals"], rename={"id": "board"})
    @dataclass(frozen=True)
    class Audit:
        id: int
        rows: list[Row]
        totals: Totals

        @property
        def share(self) -> float: ...

    as_json(audit)  # {"board": 1, "cost": 0.2, "tokens": 900, "share": 0.5}

What a store or a cache holds is a file format, and is not written with this.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

_Class = TypeVar("_Class", bound=type)


class _Shape(NamedTuple):
    only: Sequence[str] = ()
    add: Sequence[str] = ()
    omit: Sequence[str] = ()
    inline: Sequence[str] = ()
    rename: Mapping[str, str] = {}
    as_list: bool = False


def json_shape(
    *,
    only: Sequence[str] = (),
    add: Sequence[str] = (),
    omit: Sequence[str] = (),
    inline: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    as_list: bool = False,
) -> Callable[[_Class], _Class]:
    """Say how a record's JSON differs from its fields. A subclass inherits it, or states its own.

    A name may be a path, such as `usage.cost`. Its key is the last part, and its value is None if
    any part is.

    Args:
        only: The fields and properties that get a key, in their order. By default, every field.
        add: Properties that get a key too, after the fields.
        omit: Fields that get none.
        inline: Fields or added properties, each a record or a mapping, whose keys stand among this
            record's own. One that is None adds no key.
        rename: The key of each field or added property that is not called by its name.
        as_list: Give the values alone, as for the two ends of an interval.
    """
    shape = _Shape(only, add, omit, inline, rename or {}, as_list)

    def decorate(record_class: _Class) -> _Class:
        setattr(record_class, "_json_shape", shape)  # noqa: B010
        return record_class

    return decorate


def as_json(value: object) -> Any:
    """The value as dicts, lists and scalars, with every record in it converted, at any depth.

    A set is sorted, an enum gives its value, and a path its text.
    """
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, PurePath):
        return str(value)
    if dataclasses.is_dataclass(value):
        return _record_as_json(value, [field.name for field in dataclasses.fields(value)])
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return _record_as_json(value, value._fields)
    if isinstance(value, Mapping):
        return {as_json(key): as_json(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(as_json(item) for item in value)
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return value


def _record_as_json(record: object, fields: Sequence[str]) -> dict[str, Any] | list[Any]:
    shape: _Shape = getattr(record, "_json_shape", _Shape())
    document: dict[str, Any] = {}
    for name in [*(shape.only or fields), *shape.add]:
        if name in shape.omit:
            continue
        path, value = name.split("."), record
        for part in path:
            value = None if value is None else getattr(value, part)
        if name in shape.inline:
            document.update(as_json(value) or {})
        else:
            document[shape.rename.get(name, path[-1])] = as_json(value)
    return list(document.values()) if shape.as_list else document
