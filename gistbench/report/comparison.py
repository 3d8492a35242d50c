"""What `compare` and `correlate` print: entries against each other, or an outside measure."""

from typing import Any

from gistbench.analysis.comparison import Comparison, Contrast, Gate
from gistbench.analysis.correlation import MIN_POINTS, MeasureCorrelations
from gistbench.metrics import METRICS
from gistbench.report.numbers import UNKNOWN, figure, p_value, signed_interval
from gistbench.report.provenance import (
    board_title,
    metric_name,
    provenance_notes,
    saw_future_warnings,
    with_provenance,
)
from gistbench.report.tables import Table
from gistbench.stats import fewest_users
from gistbench.text import plural


def comparison_tables(comparison: Comparison) -> list[Table]:
    scores, contrasts = comparison.scores, comparison.contrasts
    metric = metric_name(scores.metric)
    method = "p: two-sided paired randomisation test"
    if len(contrasts) > 1:
        method += f", Holm-corrected for {len(contrasts)} pairs. The intervals are not corrected"
    summary = Table(
        f"{board_title(scores)}: mean {metric} of A - B",
        ["A", "B", "A - B", "95% CI", "p", "W/T/L"],
        [_summary_cells(contrast) for contrast in contrasts],
        [
            *(_verdict(contrast, comparison) for contrast in contrasts),
            *([gate_verdict(comparison.gate, contrasts[0])] if comparison.gate else []),
            *saw_future_warnings(comparison.saw_future),
            f"{method}. W/T/L: the users on whom A wins, ties and loses.",
            *provenance_notes(scores),
        ],
        scores.stored.board.signature,
        keys=2,
        text={0, 1},
    )
    parts = Table(
        "A - B in each figure",
        ["A", "B", *(metric.heading for metric in scores.metrics.values())],
        [
            [c.a, c.b, *(figure(c.by_metric[key], signed=True) for key in scores.metrics)]
            for c in contrasts
        ],
        keys=2,
        text={0, 1},
    )
    return [summary, parts, *(_largest(contrast) for contrast in contrasts if contrast.largest)]


def comparison_records(comparison: Comparison) -> list[dict[str, Any]]:
    """A CSV row for each pair."""
    records = []
    gate = comparison.to_json()["gate"] or {}
    for contrast in comparison.contrasts:
        record = contrast.to_json()
        del record["largest"]
        by_metric = {f"{name}_difference": d for name, d in record.pop("by_metric").items()}
        records.append(record | by_metric | {f"gate_{key}": gate[key] for key in gate})
    return with_provenance(comparison.scores, records)


def _summary_cells(contrast: Contrast) -> list[str]:
    return [
        contrast.a,
        contrast.b,
        figure(contrast.difference, signed=True),
        signed_interval(contrast.ci),
        p_value(contrast.p_value),
        f"{contrast.wins}/{contrast.ties}/{contrast.losses}",
    ]


def gate_verdict(gate: Gate, contrast: Contrast) -> str:
    outcome = f"The gate is {'met' if gate.passed else 'not met'}"
    if contrast.too_few_users:
        return f"{outcome}: it takes at least {fewest_users(1)} users, not {contrast.users}."
    bound = f"-{gate.margin:g}" if gate.margin else "0"
    return (
        f"{outcome}: the interval of {contrast.a} - {contrast.b}, {signed_interval(contrast.ci)}, "
        f"{'lies' if gate.passed else 'does not lie'} above {bound}."
    )


def _verdict(contrast: Contrast, comparison: Comparison) -> str:
    users, scored = plural(contrast.users, "user"), len(comparison.scores.ranked_users)
    if contrast.users < scored:
        users = f"the {users} that both have, of {scored:,}"
    if contrast.too_few_users:
        return (
            f"Too few users to tell {contrast.a} and {contrast.b} apart ({users}): it takes at "
            f"least {fewest_users(len(comparison.contrasts))}."
        )
    if not contrast.distinct:
        return f"{contrast.a} and {contrast.b} cannot be told apart ({users})."
    if contrast.difference > 0:
        better, worse = contrast.a, contrast.b
    else:
        better, worse = contrast.b, contrast.a
    return f"{better} is better than {worse} ({users})."


def _largest(contrast: Contrast) -> Table:
    rows = [
        [gap.user_id, figure(gap.a), figure(gap.b), figure(gap.difference, signed=True)]
        for gap in contrast.largest
    ]
    title = f"Where {contrast.a} (A) and {contrast.b} (B) differ most"
    return Table(title, ["User", "A", "B", "A - B"], rows)


def correlation_tables(correlated: MeasureCorrelations) -> list[Table]:
    """The correlations, and then the points behind one that is across models."""
    scores, column = correlated.scores, correlated.measure.column
    rows = [
        [
            f"users of {found.model}" if found.model else "models",
            f"{len(found.points):,}",
            figure(found.rho, signed=True),
            signed_interval(found.ci) if found.ci else UNKNOWN,
        ]
        for found in correlated.correlations
    ]
    notes = provenance_notes(scores)
    if any(found.rho is None for found in correlated.correlations):
        notes.insert(0, f"{UNKNOWN}: under {MIN_POINTS} points, or one side never varies.")
    title = f"{board_title(scores)}: {metric_name(correlated.metric)} against {column}"
    headings = ["Across", "n", "Spearman's rho", "95% CI"]
    tables = [Table(title, headings, rows, notes, scores.stored.board.signature)]
    if not (first := correlated.correlations[0]).model and first.points:
        rows = [[point.name, figure(point.ours), f"{point.theirs:g}"] for point in first.points]
        tables.append(
            Table("The models", ["Model", METRICS[correlated.metric].heading, column], rows)
        )
    return tables


def correlation_records(correlated: MeasureCorrelations) -> list[dict[str, Any]]:
    """A CSV row for each correlation."""
    records = [
        {**found.to_json(), "measure": correlated.measure.column}
        for found in correlated.correlations
    ]
    return [
        {**record, "metric": correlated.metric}
        for record in with_provenance(correlated.scores, records)
    ]
