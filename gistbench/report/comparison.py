"""What `compare` and `correlate` print: entries against each other, or an outside measure."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from gistbench.analysis.comparison import Comparison, Contrast, Gate, UserGap
from gistbench.analysis.correlation import MIN_POINTS, Correlation, MeasureCorrelations
from gistbench.analysis.topics import RECALL, TopicGap
from gistbench.metrics import METRICS
from gistbench.report.numbers import UNKNOWN, count, figure, p_value, signed_figure, signed_interval
from gistbench.report.provenance import (
    board_title,
    metric_name,
    provenance_notes,
    with_provenance,
)
from gistbench.report.tables import Column, Table
from gistbench.scoring import BoardScores
from gistbench.serialising import as_json
from gistbench.stats import fewest_users
from gistbench.text import plural

_PAIR: list[Column[Contrast]] = [
    Column("A", lambda pair: pair.a, kind="text"),
    Column("B", lambda pair: pair.b, kind="text"),
]
_TEST: list[Column[Contrast]] = [
    Column("A - B", lambda pair: pair.difference, signed_figure),
    Column("95% CI", lambda pair: pair.ci, signed_interval),
    Column("p", lambda pair: pair.p_value, p_value),
    Column("W/T/L", lambda pair: f"{pair.wins}/{pair.ties}/{pair.losses}"),
]
_TOPICS: list[Column[TopicGap]] = [
    Column("Topic", lambda gap: gap.topic, kind="text"),
    Column("A - B", lambda gap: gap.difference, "{:+.4f}".format),
    Column("Only A", lambda gap: gap.only_a, count),
    Column("Only B", lambda gap: gap.only_b, count),
]
_CATEGORIES = "Only A: the users for whom A verified more of this category than B did."
_NAMES = (
    "Only A: the users for whom A alone said this. A can also gain by leaving out what B said. The "
    "judge rules on whole lists, so a list's gain is shared equally among the names that differ."
)
_CORRELATIONS: list[Column[Correlation]] = [
    Column("Across", lambda one: f"users of {one.model}" if one.model else "models", kind="text"),
    Column("n", lambda one: one.n, count),
    Column("Spearman's rho", lambda one: one.rho, signed_figure),
    Column("95% CI", lambda one: one.ci, signed_interval),
]


def comparison_tables(comparison: Comparison) -> list[Table]:
    scores, contrasts = comparison.scores, comparison.contrasts
    metric = metric_name(scores.metric)
    method = "p: two-sided paired randomisation test"
    if len(contrasts) > 1:
        method += f", Holm-corrected for {len(contrasts)} pairs. The intervals are not corrected"
    notes = [_verdict(contrast, comparison) for contrast in contrasts]
    if comparison.gate:
        notes.append(gate_verdict(comparison.gate, comparison))
    units = (
        f"groups of {_unit_size(scores)} users on which" if _by_group(scores) else "users on whom"
    )
    notes.append(f"{method}. W/T/L: the {units} A wins, ties and loses.")
    notes += provenance_notes(scores)
    title = f"{board_title(scores)}: mean {metric} of A - B"
    differences = [_difference_column(key) for key in scores.metrics_taken]
    gaps = _gap_columns(scores)
    return [
        Table.of(title, contrasts, _PAIR + _TEST, notes, scores.stored.board.signature, keys=2),
        Table.of("A - B in each figure", contrasts, _PAIR + differences, keys=2),
        *(
            Table.of(f"Where {pair.a} (A) and {pair.b} (B) differ most", pair.largest, gaps)
            for pair in contrasts
            if pair.largest
        ),
        *(table for pair in contrasts for table in _topic_tables(pair)),
    ]


def _topic_tables(pair: Contrast) -> Iterator[Table]:
    for metric, gaps in groupby(pair.topics, key=lambda gap: gap.metric):
        title = (
            f"Where {pair.a} (A) gains and loses most {metric_name(metric)} against {pair.b} (B)"
        )
        note = _CATEGORIES if metric == RECALL else _NAMES
        yield Table.of(title, list(gaps), _TOPICS, [note])


def _unit_size(scores: BoardScores) -> int:
    return scores.users_per_value(scores.metric)


def _by_group(scores: BoardScores) -> bool:
    return _unit_size(scores) > 1


def _users(scores: BoardScores, users: int) -> str:
    """So many users, and where groups are what is tested, how many of those they make."""
    groups = f" in {plural(users // _unit_size(scores), 'group')}" if _by_group(scores) else ""
    return plural(users, "user") + groups


def _gap_columns(scores: BoardScores) -> list[Column[UserGap]]:
    written = signed_figure if METRICS[scores.metric].signed else figure
    columns: list[Column[UserGap]] = [
        Column("Group" if _by_group(scores) else "User", lambda gap: gap.user_id, kind="text"),
        Column("A", lambda gap: gap.a, written),
        Column("B", lambda gap: gap.b, written),
        Column("A - B", lambda gap: gap.difference, signed_figure),
    ]
    if _by_group(scores):
        members = {group.name: ", ".join(group.members) for group in scores.taste.tests}
        columns.append(Column("Users", lambda gap: members[gap.user_id], kind="text"))
    return columns


def _difference_column(key: str) -> Column[Contrast]:
    return Column(METRICS[key].heading, lambda pair: pair.by_metric[key], signed_figure)


def comparison_records(comparison: Comparison) -> list[dict[str, Any]]:
    """A CSV row for each pair."""
    records = as_json(comparison.contrasts)
    for record in records:
        del record["largest"], record["topics"]
        record |= {f"{key}_difference": value for key, value in record.pop("by_metric").items()}
        record |= {f"gate_{key}": value for key, value in (as_json(comparison.gate) or {}).items()}
    return with_provenance(comparison.scores, records)


def gate_verdict(gate: Gate, comparison: Comparison) -> str:
    scores, contrast = comparison.scores, comparison.first
    outcome = f"The gate is {'met' if gate.passed else 'not met'}"
    if gate.obstacle:
        return f"{outcome}: {gate.obstacle}"
    if contrast.too_few_users:
        needed = _users(scores, fewest_users(1) * _unit_size(scores))
        return f"{outcome}: it takes at least {needed}, not {contrast.users}."
    bound = f"-{gate.margin:g}" if gate.margin else "0"
    unseen = f" It allows for failures too rare for {plural(contrast.users, 'user')} to show."
    return (
        f"{outcome}: the interval of {contrast.a} - {contrast.b}, {signed_interval(contrast.ci)}, "
        f"{'lies' if gate.passed else 'does not lie'} above {bound}."
    ) + ("" if gate.passed or contrast.difference <= -gate.margin else unseen)


def _verdict(contrast: Contrast, comparison: Comparison) -> str:
    scores = comparison.scores
    users, scored = _users(scores, contrast.users), scores.users_due(scores.metric)
    if contrast.users < scored:
        users = f"the {users} that both have, of {scored:,}"
    if contrast.too_few_users:
        return (
            f"Too few users to tell {contrast.a} and {contrast.b} apart ({users}): it takes at "
            f"least {fewest_users(len(comparison.contrasts)) * _unit_size(scores)}."
        )
    if not contrast.distinct:
        return f"{contrast.a} and {contrast.b} cannot be told apart ({users})."
    if contrast.difference > 0:
        better, worse = contrast.a, contrast.b
    else:
        better, worse = contrast.b, contrast.a
    if scores.judged_itself(better):
        return f"{better} is ahead of {worse} ({users}), but it judged itself, so it is no winner."
    return f"{better} is better than {worse} ({users})."


def correlation_tables(correlated: MeasureCorrelations) -> list[Table]:
    """The correlations, and then the points behind one that is across models."""
    scores, column = correlated.scores, correlated.measure.column
    notes = provenance_notes(scores)
    if any(found.rho is None for found in correlated.correlations):
        notes.insert(0, f"{UNKNOWN}: under {MIN_POINTS} points, or one side never varies.")
    title = f"{board_title(scores)}: {metric_name(correlated.metric)} against {column}"
    signature = scores.stored.board.signature
    tables = [Table.of(title, correlated.correlations, _CORRELATIONS, notes, signature)]
    if not (first := correlated.first).model and first.points:
        rows = [[point.name, figure(point.ours), f"{point.theirs:g}"] for point in first.points]
        tables.append(
            Table("The models", ["Model", METRICS[correlated.metric].heading, column], rows)
        )
    return tables


def correlation_records(correlated: MeasureCorrelations) -> list[dict[str, Any]]:
    """A CSV row for each correlation."""
    records = [
        {**as_json(found), "measure": correlated.measure.column}
        for found in correlated.correlations
    ]
    return [
        {**record, "metric": correlated.metric}
        for record in with_provenance(correlated.scores, records)
    ]
