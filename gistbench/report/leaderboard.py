"""What `score` prints: the ranking, failure rates and cost, and why interests failed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

from rich.console import RenderableType

from gistbench.analysis.failures import ModelFailures
from gistbench.analysis.leaderboard import Leaderboard, Row
from gistbench.metrics import METRICS
from gistbench.records.evidence import REASONS
from gistbench.report.numbers import UNKNOWN, count_range, figure, interval, percent
from gistbench.report.provenance import board_title, metric_name, provenance_notes, with_provenance
from gistbench.report.tables import Table, tables_markdown, tables_terminal
from gistbench.report.usage import cost_cells
from gistbench.scoring import BoardScores
from gistbench.stats import ALPHA
from gistbench.text import listing, plural

MISSED_SHOWN = 3
DOMAINS_SHOWN = 3

_REASON_HEADINGS = ("Invented", "Too few", "Irrelevant", "Implicit-", "Explicit-")


def leaderboard_terminal(leaderboard: Leaderboard) -> RenderableType:
    return tables_terminal(leaderboard_tables(leaderboard))


def leaderboard_markdown(leaderboard: Leaderboard) -> str:
    """The leaderboard as the text of a Markdown file."""
    return tables_markdown(leaderboard_tables(leaderboard)) + "\n"


def leaderboard_records(leaderboard: Leaderboard) -> list[dict[str, Any]]:
    """A CSV row for each entry."""
    statistic = {"statistic": leaderboard.statistic, "citation_note": leaderboard.citation_note}
    rows = [{**row.to_json(), **statistic} for row in leaderboard.rows]
    return with_provenance(leaderboard.scores, rows)


def leaderboard_tables(leaderboard: Leaderboard) -> list[Table]:
    """The ranking table, then a table of failure rates and cost if any of them is known."""
    scores, rows = leaderboard.scores, leaderboard.rows
    title, signature = board_title(scores), scores.stored.board.signature
    if not rows:
        stored = f"No user is scored yet. Stored: {listing(scores.stored.entries, 20)}."
        notes = [stored, leaderboard.waiting or "", *provenance_notes(scores)]
        return [Table(title, notes=notes, signature=signature)]
    rated = any(row.citation_quality is not None for row in rows)
    metric_headings = [metric.heading for metric in METRICS.values()]
    headings = ["#", "Model", *metric_headings, "95% CI", "n", "Ties"]
    if rated:
        headings.append("Cite")
    ranks = {row.model: row.rank for row in rows if row.rank}
    ranking = Table(
        f"{title}: {leaderboard.statistic}s over {plural(len(scores.oracle), 'user')}",
        headings,
        [_ranking_cells(row, ranks, rated) for row in rows],
        _notes(leaderboard),
        signature,
        keys=2,
        text={1, headings.index("Ties")},
    )
    spent = [_spending_cells(row) for row in rows]
    if all(cell == UNKNOWN for cells in spent for cell in cells[1:]):
        return [ranking]
    headings = ["Model", "Bad format", "Unjudged", "Pool removed", "Tokens", "Cost", "Judge cost"]
    return [ranking, Table(f"{title}: failure rates and cost", headings, spent)]


def _ranking_cells(row: Row, ranks: dict[str, int], rated: bool) -> list[str]:
    cells = [
        str(row.rank or "-"),
        f"{row.model} (partial)" if row.partial else row.model,
        *(figure(row.metrics[metric]) for metric in METRICS),
        interval(row.ci),
        f"{row.users:,}",
        _ranges(ranks[label] for label in row.tied_with) or (UNKNOWN if row.partial else "-"),
    ]
    if rated:
        cells.append(figure(row.citation_quality))
    return cells


def _ranges(numbers: Iterable[int]) -> str:
    """The numbers in order, with each run given by its ends."""
    steps = groupby(enumerate(sorted(set(numbers))), key=lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in steps]
    return ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _spending_cells(row: Row) -> list[str]:
    totals = row.totals
    rates = (totals.format_failure_rate, totals.unjudged_rate, totals.pool_removed_rate)
    return [row.model, *map(percent, rates), *cost_cells(totals)]


def _notes(leaderboard: Leaderboard) -> list[str]:
    scores, rows = leaderboard.scores, leaderboard.rows
    test = "sign" if leaderboard.median else "paired randomisation"
    notes = [
        f"CI: bootstrap interval of the {leaderboard.statistic} {metric_name(scores.metric)}. "
        f"Ties: the ranks that an entry cannot be told apart from ({test} test, Holm-corrected, "
        f"at the {ALPHA:.0%} level)."
    ]
    if any(row.control for row in rows):
        notes.append("Controls (control:) are scored against the oracle, but never add to it.")
    if any(row.partial for row in rows):
        notes.append(
            "A partial entry lacks some of the scored users, so it is not ranked. "
            "Run it on the rest, or use gistbench compare on the users it has."
        )
    if leaderboard.unscored:
        notes.append(f"No scored user yet: {listing(leaderboard.unscored)}.")
    if unfinished := [row for row in rows if row.totals.unfinished]:
        counts = (f"{plural(row.totals.unfinished, 'user')} of {row.model}" for row in unfinished)
        notes.append(f"Left unfinished by the judge: {listing(counts)}. Run again to go on.")
    notes += filter(None, [leaderboard.waiting, leaderboard.citation_note])
    return [*notes, *provenance_notes(scores)]


def failure_tables(scores: BoardScores, models: Sequence[ModelFailures]) -> list[Table]:
    """The tables of `--failures`. One that lacks its data is shown with a note that says why."""
    if not models:
        return []
    return [_reasons(scores, models), _missed(models), _lengths(scores, models), _domains(models)]


def failure_records(scores: BoardScores, models: Sequence[ModelFailures]) -> list[dict[str, Any]]:
    """A CSV row for each figure of every table, with nothing cut short."""
    records = [
        {"model": model.model, "table": table, "group": group, "measure": measure, "value": value}
        for model in models
        for table, group, measures in _groups(model)
        for measure, value in measures.items()
    ]
    return with_provenance(scores, records)


def _groups(model: ModelFailures) -> Iterator[tuple[str, str, dict[str, Any]]]:
    yield "interests", "all", {"count": model.interests, "verified": model.verified}
    for reason, share in (model.reason_shares or {}).items():
        yield "reasons", reason, {"count": (model.reasons or {})[reason], "share": share}
    for category in model.missed or ():
        yield "missed", category.name, _only(category, "users", "not_predicted", "not_verified")
    for part in model.by_history_length or ():
        yield "history_length", f"{part.shortest} to {part.longest}", _only(part, "users", "mean")
    for domain in model.by_domain or ():
        measures = _only(domain, "predicted", "in_oracle", "ig_precision", "ig_recall")
        yield "domain", domain.domain, measures


def _only(record: Any, *names: str) -> dict[str, Any]:
    return {name: value for name, value in asdict(record).items() if name in names}


def _reasons(scores: BoardScores, models: Sequence[ModelFailures]) -> Table:
    rows = [
        [
            model.model,
            f"{model.unverified:,}/{model.interests:,}",
            *(percent((model.reason_shares or {}).get(reason)) for reason in REASONS),
        ]
        for model in models
    ]
    note = f"Shares of the unverified interests, by reason: {'; '.join(REASONS.values())}."
    if models[0].reasons is None:
        note = "Imported results record no reasons."
    title = f"{board_title(scores)}: why interests were not verified"
    return Table(title, ["Model", "Unverified", *_REASON_HEADINGS], rows, [note])


def _missed(models: Sequence[ModelFailures]) -> Table:
    title = "Oracle categories missed most"
    if models[0].missed is None:
        return Table(title, notes=["Unknown: only the sizes of the oracle are known."])
    rows = [
        [
            model.model,
            category.name,
            *(f"{n:,}" for n in (category.users, category.not_predicted, category.not_verified)),
        ]
        for model in models
        for category in (model.missed or [])[:MISSED_SHOWN]
    ]
    note = (
        "Of the users whose oracle has the category: for how many the entry named no interest in "
        "it, and for how many it named one that was not verified."
    )
    headings = ["Model", "Category", "Users", "Not named", "Not verified"]
    return Table(title, headings, rows, [note if rows else "None."], keys=2, text={0, 1})


def _lengths(scores: BoardScores, models: Sequence[ModelFailures]) -> Table:
    title = f"Mean {metric_name(scores.metric)} by history length"
    if not (slices := models[0].by_history_length):
        return Table(title, notes=["Unknown: imported results record no history lengths."])
    headings = [count_range(part.shortest, part.longest) for part in slices]
    rows = [
        [model.model, *(f"{figure(s.mean)} ({s.users:,})" for s in model.by_history_length or ())]
        for model in models
    ]
    note = "Each column is a quarter of the users, by engagements. Their number is in brackets."
    return Table(title, ["Model", *headings], rows, [note])


def _domains(models: Sequence[ModelFailures]) -> Table:
    title = "IG_P, IG_R by domain"
    if (domains := models[0].by_domain) is None:
        return Table(title, notes=["Unknown: this board's categories have no domains."])
    by_domain = zip(*(model.by_domain or () for model in models), strict=True)
    seen = [parts for parts in by_domain if any(p.predicted or p.in_oracle for p in parts)]
    shown = seen[:DOMAINS_SHOWN]
    rows = [
        [model.model, *(f"{figure(s[at].ig_precision)}, {figure(s[at].ig_recall)}" for s in shown)]
        for at, model in enumerate(models)
    ]
    note = (
        f"The oracle's largest {len(shown)} of {len(domains)} domains, with all users pooled. "
        "JSON and CSV have every domain, with counts."
    )
    return Table(title, ["Model", *(parts[0].domain for parts in shown)], rows, [note])
