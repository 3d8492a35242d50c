"""What `audit contamination` prints."""

from collections.abc import Sequence

from gistbench.contamination.audit import ModelAudit
from gistbench.contamination.corpus import CorpusOverlap
from gistbench.contamination.probing import Findings
from gistbench.records.contamination import (
    RECALL_ITEM,
    RECALL_ROW,
    RECALL_TEXT,
    SKIPPED,
    ProbeResult,
)
from gistbench.report.numbers import UNKNOWN, figure, p_value, percent, signed_interval
from gistbench.report.tables import Table
from gistbench.text import cut_short, listing, one_line, plural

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


def contamination_tables(findings: Findings) -> list[Table]:
    tables = _audit_tables(findings.models) if findings.models else []
    if findings.corpus:
        tables.append(_corpus_table(findings.corpus, findings.dataset))
    return tables


def _audit_tables(audits: Sequence[ModelAudit]) -> list[Table]:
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


def _model_tables(audit: ModelAudit) -> list[Table]:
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


def _corpus_table(overlap: CorpusOverlap, dataset: str) -> Table:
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
