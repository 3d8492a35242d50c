"""What `score` prints: the ranking, the held-out figures, and failure rates and cost."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from rich.console import RenderableType

from gistbench.analysis.leaderboard import (
    TASTE,
    TESTED_HELD_OUT,
    EntrySummary,
    Leaderboard,
    Pair,
    Row,
    ties_of,
    why_unmeasured,
)
from gistbench.metrics import METRICS
from gistbench.report.exposure import exposure_cell, exposure_notes, exposure_warnings
from gistbench.report.health import rates_table
from gistbench.report.numbers import UNKNOWN, figure, interval
from gistbench.report.provenance import (
    board_title,
    metric_name,
    provenance_notes,
    saw_future_warnings,
    with_provenance,
)
from gistbench.report.tables import Table, tables_markdown, tables_terminal
from gistbench.scoring import BoardScores
from gistbench.stats import ALPHA, fewest_users
from gistbench.text import listing, plural

CONTRADICTIONS_SHOWN = 3

HELD_OUT_MEANINGS = (
    "Taste AUC: how much more the profile covers of what a user went on to like than of what they "
    "passed over. It is the test of understanding, and 0.5 is chance.",
    "Identity AUC: the same against what other users liked, so it also rewards mere exposure. "
    "Coverage: the share of the liked items covered. n: the users with 2 items in both groups.",
)


def leaderboard_terminal(leaderboard: Leaderboard) -> RenderableType:
    return tables_terminal(leaderboard_tables(leaderboard))


def leaderboard_markdown(leaderboard: Leaderboard) -> str:
    """The leaderboard as the text of a Markdown file."""
    return tables_markdown(leaderboard_tables(leaderboard)) + "\n"


def leaderboard_records(leaderboard: Leaderboard) -> list[dict[str, Any]]:
    """A CSV row for each entry."""
    statistic = {"statistic": leaderboard.statistic, "citation_note": leaderboard.citation_note}
    rows = [{**entry.to_json(), **statistic} for entry in leaderboard.listed]
    return with_provenance(leaderboard.scores, rows)


def leaderboard_tables(leaderboard: Leaderboard) -> list[Table]:
    """The ranking; any held-out figures; and failure rates and cost, if any of them is known."""
    scores, entries = leaderboard.scores, leaderboard.entries
    title, signature = board_title(scores), scores.stored.board.signature
    if not entries:
        stored = f"No user is scored yet. Stored: {listing(scores.stored.entries, 20)}."
        notes = [stored, leaderboard.waiting or "", *provenance_notes(scores)]
        return [Table(title, notes=notes, signature=signature)]
    tables = []
    if leaderboard.rows:
        tables.append(_with_exposure(_ranking_table(leaderboard), leaderboard, leaderboard.rows))
    if leaderboard.unranked:
        early = _with_exposure(_early_table(leaderboard), leaderboard, leaderboard.unranked)
        tables.append(replace(early, notes=[], signature="") if leaderboard.rows else early)
    if scores.stored.board.holdout:
        tables.append(_held_out_table(leaderboard))
    rates = rates_table(f"{title}: failure rates and cost", entries)
    if any(cell not in (UNKNOWN, "0") for row in rates.rows for cell in row[1:]):
        tables.append(rates)
    return tables


def _with_exposure(
    table: Table, leaderboard: Leaderboard, entries: Sequence[EntrySummary]
) -> Table:
    """The table of these entries, with the contamination audit's findings if the board has any."""
    if not leaderboard.exposures:
        return table
    every = leaderboard.entries
    rows = zip(table.rows, entries, strict=True)
    return replace(
        table,
        headings=[*table.headings, "Exposure"],
        rows=[[*row, exposure_cell(entry.exposure)] for row, entry in rows],
        notes=[*exposure_warnings(every), *exposure_notes(every), *table.notes],
        text={*table.text, len(table.headings)},
    )


def _ranking_table(leaderboard: Leaderboard) -> Table:
    scores, rows = leaderboard.scores, leaderboard.rows
    metrics = [
        key for key, metric in METRICS.items() if not metric.held_out or key == scores.metric
    ]
    rated = any(row.citation_quality is not None for row in rows)
    headings = ["#", "Model", *(METRICS[key].heading for key in metrics), "95% CI", "n", "Ties"]
    if rated:
        headings.append("Cite")

    def cells(row: Row) -> list[str]:
        return [
            str(row.rank or "-"),
            f"{row.model} (partial)" if row.partial else row.model,
            *(figure(row.metrics[key]) for key in metrics),
            interval(row.ci),
            f"{len(scores.headlines(row.model)):,}",
            _ties(leaderboard, row.model, leaderboard.pairs),
            *([figure(row.citation_quality)] if rated else []),
        ]

    users = plural(len(scores.ranked_users), "user")
    title = f"{board_title(scores)}: {leaderboard.statistic}s over {users}"
    if scores.metric not in ("score", "ig_f1") or scores.chosen_metric:
        title += f", ranked by {metric_name(scores.metric)}"
    return Table(
        title,
        headings,
        [cells(row) for row in rows],
        _notes(leaderboard),
        scores.stored.board.signature,
        keys=2,
        text={1, headings.index("Ties")},
    )


def _early_table(leaderboard: Leaderboard) -> Table:
    """The entries that are not ranked, with the figures that need no oracle."""
    scores = leaderboard.scores
    metrics = [key for key, one in METRICS.items() if not one.needs_oracle and not one.held_out]
    rows = [
        [entry.model, *(figure(entry.metrics[key]) for key in metrics), f"{entry.users:,}"]
        for entry in leaderboard.unranked
    ]
    notes = [*holdout_hint(scores), *provenance_notes(scores)]
    if waiting := leaderboard.waiting:
        notes = [waiting, "Until then, --metric ranks and compares by these figures.", *notes]
    return Table(
        f"{board_title(scores)}: not ranked yet",
        ["Model", *(METRICS[key].heading for key in metrics), "n"],
        rows,
        notes,
        scores.stored.board.signature,
    )


def _held_out_table(leaderboard: Leaderboard) -> Table:
    scores, share = leaderboard.scores, leaderboard.scores.stored.board.holdout or 0
    ranks = {row.model: row.rank for row in leaderboard.rows}
    headings = ["#", "Model"]
    for key in TESTED_HELD_OUT:
        headings += [METRICS[key].heading, "95% CI", "n", "Ties"]
    rows = []
    for entry in leaderboard.entries:
        cells = [str(ranks.get(entry.model) or "-"), entry.model]
        for key in TESTED_HELD_OUT:
            if found := entry.held_out.get(key):
                ties = _ties(leaderboard, entry.model, leaderboard.held_out_pairs[key])
                cells += [figure(entry.metrics[key]), interval(found.ci), f"{found.users:,}", ties]
            else:
                cells += [UNKNOWN, UNKNOWN, "0", UNKNOWN]
        rows.append([*cells, figure(entry.metrics["coverage"])])
    return Table(
        f"{board_title(scores)}: the held-out {100 * share:g}% of each history",
        [*headings, METRICS["coverage"].heading],
        rows,
        [*HELD_OUT_MEANINGS, *held_out_warnings(leaderboard)],
        keys=2,
        text={1, *(at for at, heading in enumerate(headings) if heading == "Ties")},
    )


def holdout_hint(scores: BoardScores) -> list[str]:
    """The line that a board without held-out figures gets."""
    if scores.stored.board.holdout:
        return []
    return [
        "The score cannot tell what a user likes from what they were shown. "
        "`run --holdout 0.2` adds taste_auc, which can."
    ]


def held_out_warnings(leaderboard: Leaderboard) -> list[str]:
    """Where `taste_auc` is unmeasured or contradicts the ranking, or a profile saw the future."""
    warnings = []
    if leaderboard.scores.stored.board.holdout and not any(
        TASTE in entry.held_out for entry in leaderboard.entries
    ):
        warnings.append(why_unmeasured(TASTE))
    if pairs := leaderboard.contradictions:
        reversals = (
            f"{pair.b} beats {pair.a} by {figure(-pair.difference)}"
            for pair in sorted(pairs, key=lambda pair: pair.difference)
        )
        warnings.append(
            f"Taste AUC contradicts the ranking (significantly, Holm-corrected): "
            f"{listing(reversals, CONTRADICTIONS_SHOWN)}. --metric taste_auc ranks by it."
        )
    return [*warnings, *saw_future_warnings(leaderboard.saw_future)]


def too_few_warnings(leaderboard: Leaderboard) -> list[str]:
    """The line for a board on which some test could not have passed, on any of its figures."""
    families = {**leaderboard.held_out_pairs, leaderboard.scores.metric: leaderboard.pairs}
    short = {key: pairs for key, pairs in families.items() if any(p.too_few_users for p in pairs)}
    if not short:
        return []
    pairs = max(map(len, short.values()))
    which = "" if leaderboard.too_few_users else f" in {' or '.join(map(metric_name, short))}"
    return [
        f"Too few users to tell models apart{which}, however large the gap: testing "
        f"{plural(pairs, 'pair')} takes at least {fewest_users(pairs, leaderboard.test)} users."
    ]


def _ties(leaderboard: Leaderboard, label: str, pairs: list[Pair]) -> str:
    """The ranks of the entries that this one ties. An entry without a rank was not tested."""
    ranks = {row.model: row.rank for row in leaderboard.rows if row.rank}
    if label not in ranks:
        return UNKNOWN
    ties = ties_of(label, pairs)
    tested = [ranks[other] for other, pair in ties.items() if not pair.too_few_users]
    untested = "too few users" if len(tested) < len(ties) else ""
    return "; ".join(filter(None, [_ranges(tested), untested])) or "-"


def _ranges(numbers: Iterable[int]) -> str:
    """The numbers in order, with each run given by its ends."""
    steps = groupby(enumerate(sorted(set(numbers))), key=lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in steps]
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _notes(leaderboard: Leaderboard) -> list[str]:
    scores, rows = leaderboard.scores, leaderboard.rows
    test = "sign" if leaderboard.median else "paired randomisation"
    notes = [
        f"CI: bootstrap interval of the {leaderboard.statistic} {metric_name(scores.metric)}. "
        f"Ties: the ranks that an entry cannot be told apart from ({test} test, Holm-corrected, "
        f"at the {ALPHA:.0%} level)."
    ]
    notes += too_few_warnings(leaderboard)
    if any(row.control for row in rows):
        notes.append("Controls (control:) are scored against the oracle, but never add to it.")
    if any(row.partial for row in rows):
        notes.append(
            "A partial entry lacks some of the scored users, so it is not ranked. "
            "Run it on the rest, or give --shared-users to rank on the users that all have."
        )
    if leaderboard.unscored and scores.oracle:
        notes.append(f"No scored user yet: {listing(leaderboard.unscored)}.")
    if unfinished := [row for row in rows if row.totals.unfinished]:
        counts = (f"{plural(row.totals.unfinished, 'user')} of {row.model}" for row in unfinished)
        notes.append(f"Left unfinished: {listing(counts)}. Run again to go on.")
    notes += filter(None, [leaderboard.waiting, leaderboard.citation_note])
    return [*notes, *holdout_hint(scores), *provenance_notes(scores)]
