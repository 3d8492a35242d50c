"""Correlations with an outside measure, as tables."""

from typing import Any

from gistbench.analysis.correlation import MIN_POINTS, Agreement
from gistbench.metrics import METRICS
from gistbench.report.numbers import UNKNOWN, figure, signed_interval
from gistbench.report.provenance import board_title, metric_name, provenance_notes, with_provenance
from gistbench.report.tables import Table


def agreement_tables(agreement: Agreement) -> list[Table]:
    """The correlations, and then the points behind one that is across models."""
    scores, column = agreement.scores, agreement.measure.column
    rows = [
        [
            f"users of {found.model}" if found.model else "models",
            f"{len(found.points):,}",
            figure(found.rho, signed=True),
            signed_interval(found.ci) if found.ci else UNKNOWN,
        ]
        for found in agreement.correlations
    ]
    notes = provenance_notes(scores)
    if any(found.rho is None for found in agreement.correlations):
        notes.insert(0, f"{UNKNOWN}: under {MIN_POINTS} points, or one side never varies.")
    title = f"{board_title(scores)}: {metric_name(agreement.metric)} against {column}"
    headings = ["Across", "n", "Spearman's rho", "95% CI"]
    tables = [Table(title, headings, rows, notes, scores.stored.board.signature)]
    if not (first := agreement.correlations[0]).model and first.points:
        rows = [[point.name, figure(point.ours), f"{point.theirs:g}"] for point in first.points]
        tables.append(
            Table("The models", ["Model", METRICS[agreement.metric].heading, column], rows)
        )
    return tables


def agreement_records(agreement: Agreement) -> list[dict[str, Any]]:
    """A CSV row for each correlation."""
    records = [
        {**found.to_json(), "measure": agreement.measure.column} for found in agreement.correlations
    ]
    return [
        {**record, "metric": agreement.metric}
        for record in with_provenance(agreement.scores, records)
    ]
