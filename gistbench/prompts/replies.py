"""Read replies. None means unusable, which is never the same as empty."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from gistbench.prompts.loose_json import Found, json_values
from gistbench.records.evidence import Extraction, Interest
from gistbench.records.taste import TasteProfile
from gistbench.text import encodable, name_key

_NUMBER = re.compile(r"\[?(?:item[_ ]?)?(\d{1,9})(?:\.0)?\]?", re.IGNORECASE)
_FENCE = re.compile(r"```\w*")
_LINE_CHARACTERS = 200  # of the text beside a value, enough to tell what the value is
_LONG_ECHO = 60  # characters; the schema cuts a longer name short
_TAG_END = re.compile(r"[^\w\s.,;:!?'\"()*`-]\Z")
_NAMES_THE_ANSWER = re.compile(r"\b(answer|final\w*)\b[^.]*\Z", re.IGNORECASE)
_CLOSING = re.compile(r"[\s`.*]*(?:<[^<>]{1,40}>\s*)*\Z")
_BARE_ENDING = re.compile(
    r"(?:^|[>\]▷]|answer:)[ \t]*((?:item_)?\d+(?: ?, ?(?:item_)?\d+)*|NONE)\.?\Z",
    re.IGNORECASE | re.MULTILINE,
)


def read_interests(text: str) -> Extraction | None:
    """The last answer in a reply. Of a truncated one, the whole interests are kept."""
    last: Extraction | None = None
    lone: list[Interest] = []  # some models write one object after another, without the array
    for found in json_values(text):
        if interest := _interest(found.value):
            lone += [] if found.cut else [interest]
            if lone and (last is None or not last.interests or _is_final(text, found)):
                last = Extraction(lone)
            continue
        arrays = _arrays(found.value)
        for array in arrays:
            if interests := [read for element in array if (read := _interest(element))]:
                last, lone = Extraction(interests, truncated=found.cut), []
        is_empty = arrays == [[]] and not found.cut and "item_ids" not in found.value
        if is_empty and not _is_checkbox(text, found) and (not last or _is_final(text, found)):
            last = Extraction([])
    return last


def read_taste(text: str) -> TasteProfile | None:
    """The last answer in a reply. Of a truncated one, the whole names are kept."""
    last = None
    for found in json_values(text):
        lists = _taste_lists(found.value)
        profile = TasteProfile.of(_names(lists.get("likes")), _names(lists.get("dislikes")))
        has_names = profile.likes or profile.dislikes
        is_empty = lists and not any(lists.values()) and not found.cut
        if has_names or (is_empty and (not last or _is_final(text, found))):
            last = replace(profile, truncated=found.cut)
    return last


def _taste_lists(value: Any) -> dict[str, list[Any]]:
    """The arrays under "likes" and "dislikes", however the object that has them is wrapped."""
    if isinstance(value, dict):
        named = {key.lower(): member for key, member in value.items() if isinstance(member, list)}
        if lists := {key: named[key] for key in ("likes", "dislikes") if key in named}:
            return lists
        value = list(value.values())
    return _taste_lists(value[0]) if isinstance(value, list) and len(value) == 1 else {}


def _names(listed: list[Any] | None) -> Iterator[str]:
    """Each element's text. Where a model gives objects, the name is the first value of each."""
    for element in listed or ():
        name = next(iter(element.values()), None) if isinstance(element, dict) else element
        if isinstance(name, str) and name.strip(" \t\n\r.…"):
            yield encodable(name)


def read_items(text: str, count: int) -> list[int] | None:
    """The distinct positions that a judge picked of `count`, in its order.

    A pick out of range shows that the judge counts in another way, so no pick can be trusted.
    """
    picks = read_picks(text)
    if picks is None or max(picks, default=0) >= count:
        return None
    return list(dict.fromkeys(picks))


def read_picks(text: str) -> list[int] | None:
    """A judge's numbers, as it gave them. A 0 or 1 for each item is no list of picks."""
    picks = _bare_picks(text)
    if picks is None:
        picks = _json_picks(text)
    is_mask = picks and set(picks) <= {0, 1} and len(picks) > len(set(picks))
    return None if is_mask else picks


def read_mappings(
    text: str, names: Sequence[str], categories: Container[int], ids_by_name: Mapping[str, int]
) -> dict[int, int]:
    """Category ids by position, for as many of the `names` as were validly mapped.

    A category is given by its id, or by a name whose `name_key` is in `ids_by_name`.
    """
    mapped: dict[int, int] = {}
    for position, mapping in _mappings(text, names):
        category = _number(given := mapping.get("category"))
        if category not in categories and isinstance(given, str):
            category = ids_by_name.get(name_key(given))
        if category is not None:
            mapped[position] = category
    return mapped


def read_guesses(text: str, names: Sequence[str]) -> dict[int, str]:
    """By position, the judge's own words for each interest whose category it gave as words."""
    return {
        position: " ".join(_strings([mapping.get("synonyms"), mapping["category"]]))
        for position, mapping in _mappings(text, names)
        if isinstance(mapping.get("category"), str) and _number(mapping["category"]) is None
    }


def _mappings(text: str, names: Sequence[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object in a reply that is about one of the `names`, with that one's position.

    The name that it echoes says which. Its number is believed only if none is seen to be wrong.
    """
    mappings = [
        mapping
        for found in json_values(text)
        for mapping in [one for array in _arrays(found.value) for one in array]
        or ([] if found.cut else [found.value])
        if isinstance(mapping, dict) and _number(mapping.get("interest")) is not None
    ]
    keys = [name_key(name) for name in names]
    positions = [_position(mapping, keys) for mapping in mappings]
    numbers = [_number(mapping["interest"]) for mapping in mappings]
    for mapping, position in zip(mappings, positions, strict=True):
        if position is not None and ("name" in mapping or positions == numbers):
            yield position, mapping


def _position(mapping: dict[str, Any], keys: list[str]) -> int | None:
    number, echo = _number(mapping["interest"]), mapping.get("name")
    numbered = keys[number] if number is not None and number < len(keys) else None
    if echo is None:
        return None if numbered is None else number
    echo = name_key(str(echo)).strip('"')
    if echo in keys:
        return number if echo == numbered else keys.index(echo)
    is_shortened = len(echo) >= _LONG_ECHO and numbered and numbered.startswith(echo[:_LONG_ECHO])
    return number if is_shortened or get_close_matches(echo, keys, n=1) == [numbered] else None


def _arrays(value: Any) -> list[list[Any]]:
    """The value if it is an array, else the arrays that it wraps."""
    while isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    inside = value.values() if isinstance(value, dict) else [value]
    return [member for member in inside if isinstance(member, list)]


def _before(text: str, found: Found) -> str:
    """What stands before a value on its line."""
    line = text[max(found.start - _LINE_CHARACTERS, 0) : found.start].rpartition("\n")[2]
    return _FENCE.sub("", line).strip()


def _is_checkbox(text: str, found: Found) -> bool:
    """True for the `- [ ]` of a list in Markdown."""
    return _before(text, found) in ("-", "*")


def _ends_reply(text: str, found: Found) -> bool:
    return bool(_CLOSING.match(text, found.end))


def _is_final(text: str, found: Found) -> bool:
    """Whether a value replaces an earlier answer of another shape, which was then a draft.

    It must end the reply, and either start its line, follow a tag or be called the answer.
    """
    before = _before(text, found)
    is_set_apart = not before or _TAG_END.search(before) or _NAMES_THE_ANSWER.search(before)
    return bool(is_set_apart) and _ends_reply(text, found)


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
    """The last answer: `{"items": [...]}`, an array set apart from the prose, or bare numbers.

    An array inside a sentence, as in "item [3] does not fit", is a reference and not an answer.
    Where it is unclear which of two is the answer, neither is.
    """
    wrapped: list[Any] | None = None
    bare: list[Found] = []  # since the last wrapped one
    end = 0
    for found in json_values(text):
        if found.cut:
            return None
        end = found.end
        if isinstance(found.value, dict):
            if (items := _under_items(found.value)) is not None:
                wrapped, bare = items, []
            elif _arrays(found.value):  # under another key, such as "irrelevant_items"
                wrapped, bare = None, []
        elif _stands_apart(text, found):
            bare.append(found)
    if (wrapped is not None or bare) and (
        ending := _BARE_ENDING.search(text[end:].rstrip()[-_LINE_CHARACTERS * 5 :])
    ):
        return _bare_picks(ending[1])
    if bare and _is_final(text, bare[-1]):
        is_in_a_column = len(bare) > 1 and not text[bare[-2].end : bare[-1].start].strip()
        return None if is_in_a_column else _numbers(bare[-1].value)
    if wrapped is not None:
        return None if bare and _ends_reply(text, bare[-1]) else _numbers(wrapped)
    return _numbers(bare[0].value) if len(bare) == 1 else None


def _under_items(value: Any) -> list[Any] | None:
    """The array under "items", however the object that has it is wrapped."""
    if not isinstance(value, dict):
        return None
    named = {key.lower(): member for key, member in value.items()}
    if isinstance(items := named.get("items"), list):
        return items
    return _under_items(*named.values()) if len(named) == 1 else None


def _stands_apart(text: str, found: Found) -> bool:
    before = _before(text, found)
    after = text[found.end : found.end + _LINE_CHARACTERS].partition("\n")[0].strip(" \r`.")
    if after:
        return _is_final(text, found)
    return not before or before.endswith(":") or len(found.value) > 1 or _is_final(text, found)
