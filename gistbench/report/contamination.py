"""What `audit contamination` prints, and what a leaderboard says of its findings."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from gistbench.records.contamination import (
    EVIDENCE,
    NONE_FOUND,
    RECALL_ITEM,
    RECALL_ROW,
    RECALL_TEXT,
    SKIPPED,
    Exposure,
    ProbeResult,
)
from gistbench.report.numbers import UNKNOWN, figure, p_value, percent, signed_interval
from gistbench.report.tables import Table
from gistbench.text import cut_short, listing, one_line, plural

if TYPE_CHECKING:
    from gistbench.analysis.contamination.audit import ModelAudit
    from gistbench.analysis.contamination.corpus import CorpusOverlap
    from gistbench.analysis.leaderboard import EntrySummary

EXAMPLES_SHOWN = 2
_EXAMPLE_CHARACTERS = 57

_CONTROLS = {
    RECALL_ITEM: "the share of ids whose text it recalls, against the same replies shuffled among "
    "the ids.",
    RECALL_ROW: "the share of next rows that it recalls, against any right guess of five, such as "
    "the id plus one.",
    RECALL_TEXT: "its overlap with the rest of a text (ROUGE-L), against the same under a decoy's "
    "name.",
}
_MEANINGS = {
    RECALL_ITEM: "knows which id has which text",
    RECALL_ROW: "knows who engaged with what",
    RECALL_TEXT: "completes texts better when the dataset is named",
}


def audit_tables(audits: Sequence["ModelAudit"]) -> list[Table]:
    """Each model's probes and best answers, and then how to read them."""
    tables = [table for audit in audits for table in _model_tables(audit)]
    probes = audits[0].exposure.probes
    notes = [f"{s}: {_CONTROLS[s]}" for s, probe in probes.items() if probe.verdict != SKIPPED]
    notes.append(
        "p is one-sided, and Holm-corrected across a model's probes. Refused, empty and failed "
        'calls are in no rate. "None found" does not show that a model has not seen the data.'
    )
    if any(audit.exposure.exposed for audit in audits):
        notes.append("To see what memory of ids is worth, `run --rename-ids` and then `compare`.")
    return [*tables, Table("", notes=notes, signature=audits[0].exposure.settings)]


def _model_tables(audit: "ModelAudit") -> list[Table]:
    exposure = audit.exposure
    headings = ["Probe", "Finding", "Tested", "Model", "Control", "Effect", "95% CI", "p"]
    probes = Table(
        f"{exposure.model} on {exposure.dataset}: {exposure.verdict}",
        [*headings, "Refused", "Empty", "Failed"],
        [[stage, *_probe_cells(probe)] for stage, probe in exposure.probes.items()],
        [f"{stage}: {probe.reason}" for stage, probe in exposure.probes.items() if probe.reason],
        text={0, 1},
    )
    rows = [
        [stage, *map(_clipped, (example.given, example.truth, example.reply))]
        for stage, examples in audit.examples.items()
        for example in examples[:EXAMPLES_SHOWN]
    ]
    best = Table("Its best answers", ["Probe", "Given", "Truth", "Reply"], rows, text=range(4))
    return [probes, best] if rows else [probes]


def _probe_cells(probe: ProbeResult) -> list[str]:
    return [
        probe.verdict,
        f"{probe.tested:,}",
        figure(probe.rate),
        figure(probe.control),
        figure(probe.effect, signed=True),
        signed_interval(probe.ci) if probe.ci else UNKNOWN,
        UNKNOWN if probe.p_value is None else p_value(probe.p_value),
        *(f"{count:,}" for count in (probe.refused, probe.empty, probe.failed)),
    ]


def _clipped(text: str) -> str:
    return cut_short(one_line(text), _EXAMPLE_CHARACTERS)


def corpus_table(overlap: "CorpusOverlap", dataset: str) -> Table:
    read = f"Read {plural(overlap.words, 'word')} in {plural(overlap.files, 'file')}."
    if overlap.unread_files:
        read += f" Not read: {listing(overlap.unread_files, 3)}."
    notes = [read, f"Untestable, at under 8 words: {plural(overlap.untestable, 'text')}."]
    if overlap.testable:
        notes.insert(
            0,
            f"Of {plural(overlap.testable, 'text')}, {overlap.matched:,} share a run of 8 words or "
            f"more with one document, and {overlap.whole:,} are there whole. The longest run is "
            f"{percent(overlap.mean_overlap)} of a text on average.",
        )
    rows = [[_clipped(e.text), f"{e.words:,}", f"{e.longest_run:,}"] for e in overlap.examples]
    title = f"The texts of {dataset} in the corpus: {overlap.verdict}"
    return Table(title, ["Text", "Words", "Longest run"], rows, notes)


def exposure_cell(exposure: Exposure | None) -> str:
    """For a leaderboard's column, beside `exposure_notes`."""
    if exposure is None:
        return UNKNOWN
    return "evidence" if exposure.exposed else exposure.verdict


def exposure_warnings(entries: Iterable["EntrySummary"]) -> list[str]:
    """A sentence for each model with evidence of exposure."""
    return [
        f"Evidence of exposure for {labels}: the model "
        f"{' and '.join(_MEANINGS[stage] for stage in one.stages_with(EVIDENCE))}. "
        "A run with --rename-ids measures what memory of ids is worth."
        for labels, one in _findings(entries).items()
        if one.exposed
    ]


def exposure_notes(entries: Iterable["EntrySummary"]) -> list[str]:
    """What a leaderboard's column means, and what each "none found" stands on."""
    if not (findings := _findings(entries)):
        return []
    bases = [
        f"{labels} ({listing(one.stages_with(NONE_FOUND))}{_refusals(one)})"
        for labels, one in findings.items()
        if one.exposed is False
    ]
    note = "Exposure: what `audit contamination` found of the model on this dataset."
    if bases:
        note += f" None found, which is no proof of absence: {'; '.join(bases)}."
    return [note]


def _findings(entries: Iterable["EntrySummary"]) -> dict[str, Exposure]:
    """By the labels of a model's entries. Behind a label, the model's own name may be private."""
    by_model: dict[str, tuple[list[str], Exposure]] = {}
    for entry in entries:
        if one := entry.exposure:
            by_model.setdefault(one.model, ([], one))[0].append(entry.model)
    return {listing(labels): one for labels, one in by_model.values()}


def _refusals(exposure: Exposure) -> str:
    count = sum(probe.refused + probe.empty for probe in exposure.probes.values())
    return f"; {plural(count, 'call')} refused or empty" if count else ""
