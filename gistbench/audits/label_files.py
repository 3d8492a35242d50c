"""Read a file of labels to check a judge against: relevance pairs, or category mappings."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from gistbench.errors import InputError
from gistbench.files import Record, StrPath, read_table, shown, whole_number
from gistbench.files.columns import Request
from gistbench.records.taxonomy import Taxonomy, load_default_taxonomy
from gistbench.text import name_key, one_line

_ADVICE = "Labels have the columns interest, object_text and relevant; or interest and category_id."
_PAIRS = Request(["interest", "object_text", "relevant"], ["kind"], advice=_ADVICE)
_MAPPINGS = Request(
    ["interest", "category_id"], ["category_name", "also_acceptable_ids"], advice=_ADVICE
)
_WORDS = {"true": 1, "yes": 1, "y": 1, "false": 0, "no": 0, "n": 0}


class PairLabel(NamedTuple):
    """Whether a text is about an interest. `kind` is the file's own grouping, or empty."""

    interest: str
    text: str
    relevant: bool
    kind: str


class MappingLabel(NamedTuple):
    """An interest's best category, and every category that will do."""

    interest: str
    category: int
    acceptable: frozenset[int]


@dataclass(frozen=True)
class MappingLabels:
    taxonomy: Taxonomy
    labels: list[MappingLabel]


def read_labels(path: StrPath, taxonomy: Taxonomy | None) -> list[PairLabel] | MappingLabels:
    """Whichever kind the columns show. A row that is repeated counts once."""
    rows = read_table(path, ["interest"], [*_PAIRS.names[1:], *_MAPPINGS.names[1:]])
    header = rows[0].header
    has_mappings = not _MAPPINGS.missing(header)
    if has_mappings and (taxonomy or _PAIRS.missing(header)):
        taxonomy = taxonomy or load_default_taxonomy()
        mappings = [_mapping(row, taxonomy) for row in rows]
        _check_consistent(rows, [(label.interest, label.category) for label in mappings])
        return MappingLabels(taxonomy, list({m.interest: m for m in mappings}.values()))
    _PAIRS.check(header, str(path))
    pairs = [_pair(row) for row in rows]
    _check_consistent(rows, [(pair[:2], pair.relevant) for pair in pairs])
    return list({pair[:2]: pair for pair in pairs}.values())


def _pair(row: Record) -> PairLabel:
    value = row.values["relevant"]
    relevant = _WORDS.get(value.lower(), whole_number(value))
    if relevant not in (0, 1):
        raise InputError(
            f"{row.place}: relevant is {shown(value)}. It must be 1 or 0; remove the row if it "
            "has no label."
        )
    interest, text = _text(row, "interest"), _text(row, "object_text")
    return PairLabel(interest, text, bool(relevant), one_line(row.values["kind"]))


def _mapping(row: Record, taxonomy: Taxonomy) -> MappingLabel:
    def category(value: str) -> int:
        if (id_ := whole_number(value)) is None or id_ not in taxonomy.id_to_name:
            raise InputError(
                f"{row.place}: {shown(value)} is not a category id of {taxonomy.signature}. Fix "
                "it, or give the --taxonomy that the labels use."
            )
        return id_

    best, name = category(row.values["category_id"]), row.values["category_name"]
    if name and name_key(name) != name_key(taxonomy.id_to_name[best]):
        raise InputError(
            f"{row.place}: category {best} is {shown(name)} here, but "
            f"{shown(taxonomy.id_to_name[best])} in {taxonomy.signature}. Give the --taxonomy "
            "that the labels use."
        )
    listed = row.values["also_acceptable_ids"]
    # `190,0` is one number with a decimal comma, and `190,12` is two.
    single = re.fullmatch(r"\d+[.,]00?", listed)
    others = [listed] if single else re.findall(r"[^\s,;|\[\]]+", listed)
    return MappingLabel(_text(row, "interest"), best, frozenset({best, *map(category, others)}))


def _text(row: Record, column: str) -> str:
    if not (text := one_line(row.values[column])):
        raise InputError(f"{row.place}: {column} is empty. Fill it in, or remove the row.")
    return text


def _check_consistent(rows: list[Record], answers: list[tuple[object, object]]) -> None:
    first: dict[object, tuple[str, object]] = {}
    for row, (question, answer) in zip(rows, answers, strict=True):
        place, earlier = first.setdefault(question, (row.place, answer))
        if earlier != answer:
            raise InputError(f"{row.place} gives another label than {place}. Keep one of them.")
