"""What a leaderboard says of the findings of `audit contamination`."""

from collections.abc import Iterable

from gistbench.analysis.leaderboard import Row
from gistbench.records.contamination import (
    EVIDENCE,
    NONE_FOUND,
    RECALL_ITEM,
    RECALL_ROW,
    RECALL_TEXT,
    Exposure,
)
from gistbench.report.numbers import UNKNOWN
from gistbench.text import listing, plural

_MEANINGS = {
    RECALL_ITEM: "knows which id has which text",
    RECALL_ROW: "knows who engaged with what",
    RECALL_TEXT: "completes texts better when the dataset is named",
}


def exposure_cell(exposure: Exposure | None) -> str:
    """For a leaderboard's column, beside `exposure_notes`."""
    if exposure is None:
        return UNKNOWN
    return "evidence" if exposure.exposed else exposure.verdict


def exposure_warnings(entries: Iterable[Row]) -> list[str]:
    """A sentence for each model with evidence of exposure."""
    return [
        f"Evidence of exposure for {labels}: the model "
        f"{' and '.join(_MEANINGS[stage] for stage in one.stages_with(EVIDENCE))}. "
        "A run with --rename-ids measures what memory of ids is worth."
        for labels, one in _findings(entries).items()
        if one.exposed
    ]


def exposure_notes(entries: Iterable[Row]) -> list[str]:
    """What a leaderboard's column means, and what each "none found" stands on."""
    if not (findings := _findings(entries)):
        return []
    bases = [
        f"{labels} ({listing(one.stages_with(NONE_FOUND))}{_refusals(one)})"
        for labels, one in findings.items()
        if one.exposed is False
    ]
    note = "Exposure: what the contamination audit found of the model on this dataset."
    if bases:
        note += f" None found, which is no proof of absence: {'; '.join(bases)}."
    return [note]


def _findings(entries: Iterable[Row]) -> dict[str, Exposure]:
    """By the labels of a model's entries. Behind a label, the model's own name may be private."""
    by_finding: dict[str, tuple[list[str], Exposure]] = {}
    for entry in entries:
        if one := entry.exposure:
            by_finding.setdefault(one.to_stored(), ([], one))[0].append(entry.model)
    return {listing(labels): one for labels, one in by_finding.values()}


def _refusals(exposure: Exposure) -> str:
    count = sum(probe.refused + probe.empty for probe in exposure.probes.values())
    return f"; {plural(count, 'call')} refused or empty" if count else ""
