"""Read replies. None means unusable, which is never the same as empty."""

import re
from collections.abc import Container
from typing import Any

from gistbench.prompts.loose_json import Found, json_values
from gistbench.records.evidence import Extraction, Interest
from gistbench.text import encodable

_NUMBER = re.compile(r"\[?(?:item[_ ]?)?(\d{1,9})(?:\.0)?\]?", re.IGNORECASE)
_FENCE = re.compile(r"```\w*")


def read_interests(text: str) -> Extraction | None:
    """The last array of interests in a reply. Of a truncated one, the whole interests are kept."""
    arrays: list[Extraction] = []
    lone: list[Interest] = []  # some models write one object after another, without the array
    empty = False
    for found in json_values(text):
        if interest := _interest(found.value):
            lone += [] if found.cut else [interest]
            continue
        for array in _arrays(found.value):
            if interests := [read for element in array if (read := _interest(element))]:
                arrays.append(Extraction(interests, truncated=found.cut))
            elif not array and not found.cut and _is_bare_or_only_array(array, found):
                empty |= not _is_checkbox(text, found)
    if arrays:
        return arrays[-1]
    return Extraction(lone) if lone or empty else None


def read_items(text: str, count: int) -> list[int] | None:
    """The distinct positions below `count` that a judge picked, in its order."""
    picks = _bare_picks(text)
    if picks is None:
        picks = _json_picks(text)
    if picks is None:
        return None
    known = [pick for pick in dict.fromkeys(picks) if pick < count]
    return known if known or not picks else None


def read_mappings(text: str, count: int, categories: Container[int]) -> dict[int, int]:
    """Category ids by position, for as many of `count` interests as were validly mapped."""
    mapped: dict[int, int] = {}
    for found in json_values(text):
        elements = [element for array in _arrays(found.value) for element in array]
        for pair in elements or ([] if found.cut else [found.value]):
            if isinstance(pair, dict):
                position, category = _number(pair.get("interest")), _number(pair.get("category"))
                if position is not None and position < count and category is not None:
                    mapped |= {position: category} if category in categories else {}
    return mapped


def _arrays(value: Any) -> list[list[Any]]:
    """The value if it is an array, else the arrays that it wraps."""
    while isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    inside = value.values() if isinstance(value, dict) else [value]
    return [member for member in inside if isinstance(member, list)]


def _is_bare_or_only_array(array: list[Any], found: Found) -> bool:
    """False for the `item_ids` of a nameless interest, and the like."""
    return _arrays(found.value) == [array] and "item_ids" not in found.value


def _is_checkbox(text: str, found: Found) -> bool:
    """True for the `- [ ]` of a list in Markdown."""
    return text[: found.start].rpartition("\n")[2].strip() in ("-", "*")


def _interest(value: Any) -> Interest | None:
    if not isinstance(value, dict) or "item_ids" not in value:
        return None
    name, cited = value.get("interest"), value["item_ids"]
    if not isinstance(name, str) or not name.strip(" \t\n\r.…") or not name.strip():
        return None
    ids = _strings(cited)
    notes = (value.get(key) for key in ("evidence_excerpt", "brief_rationale"))
    excerpt, rationale = (encodable(note) if isinstance(note, str) else "" for note in notes)
    return Interest(encodable(name), [encodable(id_) for id_ in ids], excerpt, rationale)


def _strings(value: Any) -> list[str]:
    """The strings in a value. A model that copies `[7]` from the prompt nests its ids in arrays."""
    if isinstance(value, list):
        return [string for member in value for string in _strings(member)]
    return [value] if isinstance(value, str) else []


def _number(value: object) -> int | None:
    match = _NUMBER.fullmatch(value.strip()) if isinstance(value, str) else None
    return int(match[1]) if match else None


def _numbers(values: list[Any]) -> list[int] | None:
    numbers = [number for value in values if (number := _number(value)) is not None]
    return numbers if len(numbers) == len(values) else None


def _bare_picks(text: str) -> list[int] | None:
    """A reply that is nothing but `0, 2`, `item_0, item_2` or `NONE`."""
    bare = _FENCE.sub("", text).strip().removesuffix(".")
    if bare.upper() == "NONE":
        return []
    words = [word for word in re.split(r"[,\n]", bare) if word.strip()]
    return _numbers(words) if words else None


def _json_picks(text: str) -> list[int] | None:
    """The last `{"items": [...]}`, else an array set apart from the prose.

    An array inside a sentence, as in "item [3] does not fit", is a reference and not an answer.
    """
    wrapped, bare = [], []
    for found in json_values(text):
        if found.cut:
            return None
        if isinstance(found.value, dict):
            arrays = _arrays(found.value.get("items", found.value))
            wrapped += arrays if len(arrays) == 1 else []
        elif _stands_apart(text, found):
            bare.append(found.value)
    if wrapped:
        return _numbers(wrapped[-1])
    return _numbers(bare[0]) if len(bare) == 1 else None


def _stands_apart(text: str, found: Found) -> bool:
    before = _FENCE.sub("", text[: found.start].rpartition("\n")[2]).strip()
    after = text[found.end :].partition("\n")[0].strip(" \r`.")
    return not after and (not before or before.endswith(":") or len(found.value) > 1)
