"""Read a citation judge's replies. An entry with any unreadable part is left out whole."""

from collections.abc import Container, Iterator
from typing import Any

from gistbench.citations.records import (
    BEST_GRADE,
    NO_PASSAGE,
    SOURCES,
    WORST_GRADE,
    ProposedEdit,
    StatementVerdict,
)
from gistbench.files import whole_number
from gistbench.prompts.loose_json import json_values
from gistbench.records.citation_rating import ADDITIONS, DELETIONS

_SOURCE_NAMES = {name: source for n, source in enumerate(SOURCES, 1) for name in (source, str(n))}


def read_sources(text: str) -> dict[int, str]:
    """Each statement's source, by its number."""
    named = ((number, _word(entry.get("source"))) for number, entry in _reply_entries(text))
    return {number: _SOURCE_NAMES[name] for number, name in named if name in _SOURCE_NAMES}


def read_verdicts(text: str, passages: Container[int]) -> dict[int, StatementVerdict]:
    """Each statement's verdict, by its number. To add a passage that does not exist is none."""
    verdicts = {}
    for number, entry in _reply_entries(text):
        edits, grade = read_edits(entry.get("edits")), whole_number(entry.get("rating"))
        if edits is None or grade is None or not WORST_GRADE <= grade <= BEST_GRADE:
            continue
        added = (edit.citation for edit in edits if edit.kind in ADDITIONS)
        if all(citation == NO_PASSAGE or citation in passages for citation in added):
            verdicts[number] = StatementVerdict(edits, grade)
    return verdicts


def read_edits(value: Any) -> list[ProposedEdit] | None:
    """A list of `{"action", "citation", "reason"}`, in which the reason may imply the action."""
    if not isinstance(value, list):
        return None
    edits = [edit for element in value if (edit := _edit(element))]
    return edits if len(edits) == len(value) else None


def _edit(value: Any) -> ProposedEdit | None:
    if not isinstance(value, dict):
        return None
    kind, citation = _word(value.get("reason")), whole_number(value.get("citation"))
    action = "delete" if kind in DELETIONS else "add" if kind in ADDITIONS else None
    if action is None or citation is None or _word(value.get("action", action)) != action:
        return None
    return ProposedEdit(kind, citation)


def _reply_entries(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The whole entries of a reply, wrapped, in an array or one after another."""
    for found in json_values(text):
        value = found.value
        if isinstance(value, dict):
            value = value.get("statements", [] if found.cut else [value])
        for entry in value if isinstance(value, list) else []:
            if isinstance(entry, dict) and (number := whole_number(entry.get("statement"))):
                yield number, entry


def _word(value: object) -> str:
    return value.strip().lower() if isinstance(value, str) else ""
