"""Turn objects that hold other objects and lists into rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from gistbench.errors import InputError
from gistbench.files.cells import cell_text
from gistbench.files.columns import SAMPLE_ROWS, Record, Request, empty_file
from gistbench.files.expansion import Expansion
from gistbench.text import plural

_KEY_SEARCH_RECORDS = 1000
_MOST_KEYS = 1000


def object_records(
    objects: Iterable[tuple[str, dict[str, Any]]],
    request: Request,
    table: str,
    expansion: Expansion,
) -> Iterator[Record]:
    """The rows of a table of objects, each of which comes with its place.

    A wanted name with dots, such as `user.id`, reaches into nested objects and lists of them.
    """
    if any("." in name for name in request.names):
        objects = ((place, flattened(found)) for place, found in objects)
    objects = iter(objects)
    first = list(islice(objects, _KEY_SEARCH_RECORDS))
    _check_keys([found for _, found in first], request, table)
    header: tuple[str, ...] = ()
    keys: dict[str, str] = {}
    size = 0
    for place, found in chain(first, objects):
        if tuple(found) != header:
            header = tuple(found)
            keys = {name: header[at] for name, at in request.positions(header, place).items()}
        values = dict.fromkeys(request.required) | {name: found[key] for name, key in keys.items()}
        for row in _spread(values, request, place):
            if row is not values:  # its other values are written out again for each element
                size += sum(len(cell_text(value)) for value in row.values())
                expansion.check_values(size)
            yield Record(place, row, header)


def _check_keys(first: list[dict[str, Any]], request: Request, table: str) -> None:
    if not first:
        raise empty_file(table)
    header = list(dict.fromkeys(key for found in first for key in found))
    required = [name for name in request.required if name not in request.sparse]
    replace(request, required=required).check(header, table)
    request.check_sample(header, map(flattened, first[:SAMPLE_ROWS]), table)


def _spread(values: dict[str, Any], request: Request, place: str) -> Iterator[dict[str, Any]]:
    """A row for each element of a list of ids. An empty list gives one row, which has no id."""
    for lead in request.spread:
        if isinstance(members := values.get(lead), list) and members:
            break
    else:
        yield values
        return
    lists = {lead: members}
    for name in request.spread[lead]:
        if isinstance(other := values.get(name), list) and other:
            if len(other) == len(members):
                lists[name] = other
            elif len(members) > 1:
                raise InputError(
                    f"{place}: {lead} lists {len(members)} values, and {name} "
                    f"{plural(len(other), 'value')}, so they cannot be paired. Make the lists "
                    f"equally long, or leave {name} out."
                )
    for elements in zip(*lists.values(), strict=True):
        yield from _spread(values | dict(zip(lists, elements, strict=True)), request, place)


def flattened(found: dict[str, Any]) -> dict[str, Any]:
    """An object with a dotted key for each value that is nested in it.

    A list of objects also gives a list for each of their keys, with None where one lacks it.
    That padding grows with the number of keys, so there is a limit to them.
    """
    flat: dict[str, Any] = {}
    gathered: dict[str, Any] = {}
    for key, value in found.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": held for inner, held in flattened(value).items()}
            continue
        flat[key] = value
        if isinstance(value, list):
            members = [flattened(one) if isinstance(one, dict) else {} for one in value]
            for inner in islice(dict.fromkeys(chain.from_iterable(members)), _MOST_KEYS):
                gathered[f"{key}.{inner}"] = [member.get(inner) for member in members]
    return gathered | flat
