"""The report's text: its findings, and the settings, data and warnings behind them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from gistbench import __version__
from gistbench.analysis.leaderboard import Leaderboard, Row, oracle_contributors
from gistbench.analysis.verdicts import signal_name
from gistbench.metrics import METRICS
from gistbench.records.board import SELF_JUDGE
from gistbench.records.taxonomy import NO_TAXONOMY
from gistbench.report.numbers import figure, p_value, percent
from gistbench.report.usage import USAGE_HEADINGS, cost_cells, usage_rows
from gistbench.stats import ALPHA, RESAMPLES
from gistbench.store.boards import StoredBoard, board_taxonomy
from gistbench.store.database import Database
from gistbench.store.queries import dataset_size
from gistbench.store.runs import DONE, board_spending
from gistbench.text import plural


def p_clause(p: float) -> str:
    return f"p = {p_value(p)}".replace("= <", "< ")


def metric_heading(leaderboard: Leaderboard) -> str:
    return METRICS[leaderboard.scores.metric].heading


def label_parts(label: str) -> list[str]:
    """A label, split where a line may break."""
    return re.split(r"(?<=[:/,])|(?=\[)", label)


def in_words(names: Sequence[str]) -> str:
    """Join names as in a sentence: `a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def rank_note(row: Row, leaderboard: Leaderboard) -> str:
    """The note under a model's name about its place in the ranking."""
    tied = [f"#{other.rank}" for other in leaderboard.rows if other.model in row.tied_with]
    notes = [
        "partial, so not ranked" if row.partial else "",
        f"no clear gap to {', '.join(dict.fromkeys(tied))}" if tied else "",
    ]
    return " · ".join(filter(None, notes))


def footnotes(leaderboard: Leaderboard) -> list[str]:
    """The caveats and partial entries, which are printed on each standalone plot."""
    users = plural(len(leaderboard.scores.oracle), "user")
    partial = (row for row in leaderboard.rows if row.partial)
    return [
        *leaderboard.caveats,
        *(f"{row.model} is partial: it has {row.users:,} of {users}." for row in partial),
    ]


def opening_sentence(leaderboard: Leaderboard) -> str:
    """The result in a sentence, which claims no more than the tests show."""
    ranked = [row for row in leaderboard.rows if not row.partial]
    if not leaderboard.rows:
        return "Nobody is scored yet. The evidence that is stored so far is under Users."
    if not ranked:
        return "No model has finished every scored user, so there is no ranking yet."
    best, value = ranked[0], figure(ranked[0].headline)
    if len(ranked) == 1:
        return f"{best.model} reaches {value}. It is the only model ranked."
    first = [row.model for row in ranked if row.rank == 1]
    level = in_words([label for label in best.tied_with if label not in first])
    doubt = f", but cannot be told apart from {level}." if level else ""
    if len(first) > 1:
        return f"{in_words(first)} share first place at {value}{doubt or '.'}"
    clear = ", significantly ahead of every other ranked model."
    return f"{best.model} leads with {value}{doubt or clear}"


def method_paragraph(leaderboard: Leaderboard) -> str:
    """A paragraph that describes the method, for a paper."""
    scores = leaderboard.scores
    stored, board = scores.stored, scores.stored.board
    judge = "each model as its own judge" if board.judge == SELF_JUDGE else board.judge_label
    checked = f"as filtered for relevance by {judge}" if board.use_judge else "taken at their word"
    sentences = [
        f"We evaluated {plural(len(leaderboard.rows), 'system')} with GISTBench (gistbench "
        f"{__version__}) on {plural(len(scores.oracle), 'user')} of {stored.dataset}.",
    ]
    if not board.imported:
        sentences.append(
            f"An interest was verified if its cited items, {checked}, met this rule: "
            f"{signal_name(board.rule.describe())}."
        )
        if board.use_judge:
            sentences.append(
                f"Specificity (IS) is the share of up to {board.max_backing} cited items that the "
                f"judge recovered from a test of {board.test_set_size}, with distractors from a "
                f"pool of up to {board.pool_size:,} objects."
            )
    grouped = (
        "Each distinct interest name was its own category"
        if board.taxonomy == NO_TAXONOMY
        else f"Interests were mapped to the taxonomy {board.taxonomy}"
    )
    sentences.append(f"{grouped}, and recall is relative to {oracle_source(leaderboard)}.")
    headline = (
        "harmonic mean of groundedness (IG_F1) and IS" if board.use_judge else "groundedness F1"
    )
    sentences.append(
        f"We report the {leaderboard.statistic} over users of the {headline}, with 95% "
        f"bootstrap intervals ({RESAMPLES:,} resamples)."
    )
    if leaderboard.pairs:
        sentences.append(f"Differences were tested with {test_name(leaderboard)}.")
    return " ".join([*sentences, *footnotes(leaderboard), f"Signature: {board.signature}."])


def test_name(leaderboard: Leaderboard) -> str:
    kind = "sign" if leaderboard.median else "randomisation"
    return (
        f"a two-sided paired {kind} test over users, Holm-corrected for "
        f"{plural(len(leaderboard.pairs), 'pair')}, at the {ALPHA:.0%} level"
    )


def oracle_source(leaderboard: Leaderboard) -> str:
    given, contributors = leaderboard.scores.given, oracle_contributors(leaderboard.scores)
    sources = []
    if given:
        used = "sizes" if given.sizes_only else "categories"
        sources.append(f"the {used} in the oracle file {given.name}")
    if contributors:
        sources.append(f"the categories verified for any of {in_words(contributors)}")
    return ", together with ".join(sources) or "no oracle yet"


def settings(db: Database, leaderboard: Leaderboard) -> dict[str, str]:
    """The board's settings, by name. Those that are not known are left out."""
    scores = leaderboard.scores
    stored, board = scores.stored, scores.stored.board
    details = [run.details for run in stored.runs]
    taxonomy = board_taxonomy(db, stored.id)
    test = (
        f"Up to {board.max_backing} cited items in a test of {board.test_set_size}, with "
        f"distractors from a pool of up to {board.pool_size:,}"
    )
    oracle = oracle_source(leaderboard)
    ours = not board.imported
    facts = {
        "Dataset": stored.dataset + _size(db, stored),
        "Source": _distinct(_without_folders(run.source) for run in details),
        "Data revision": _distinct(run.revision for run in details),
        "Data digest": board.data,
        "Judge": board.judge_label + ("" if board.use_judge else " (only to map categories)"),
        "Judge's endpoint": _distinct(run.judge_url for run in details),
        "Models' endpoint": _distinct(run.model_url for run in details),
        "Taxonomy": board.taxonomy + (f", {len(taxonomy):,} categories" if taxonomy else ""),
        "Evidence rule": signal_name(board.rule.describe()).capitalize() if ours else "",
        "Specificity": (test if ours else "") if board.use_judge else "Not measured",
        "Oracle": oracle[0].upper() + oracle[1:],
        "Oracle digest": scores.oracle_digest if scores.oracle else "",
        "Seed": str(board.seed) if ours else "",
        "Runs": f"{len(details):,}, the last on {stored.runs[-1].started[:10]}",
        "Run with": f"gistbench {_distinct(run.version for run in details)}" if ours else "",
    }
    return {name: value for name, value in facts.items() if value}


def health_table(leaderboard: Leaderboard) -> list[list[str]]:
    """Each entry's rates and its share of the calls, headings first."""
    table = [
        [
            "Model",
            "Unusable replies",
            "Cut replies",
            "Unjudged",
            "Pool removed",
            "Unfinished users",
            "Model's tokens",
            "Model's cost",
            "Judge's cost",
        ]
    ]
    for row in leaderboard.rows:
        totals = row.totals
        rates = (
            totals.format_failure_rate,
            totals.truncation_rate,
            totals.unjudged_rate,
            totals.pool_removed_rate,
        )
        table.append(
            [row.model, *map(percent, rates), f"{totals.unfinished:,}", *cost_cells(totals)]
        )
    return table


def spending_table(db: Database, stored: StoredBoard) -> list[list[str]]:
    """What the runs paid, by stage and model, headings first. It is empty without any call."""
    spent = board_spending(db, stored.id)
    return [USAGE_HEADINGS, *usage_rows(spent)] if spent else []


def run_warnings(stored: StoredBoard) -> list[str]:
    """What the runs warned of, and what the engine adapted, each once."""
    notes = []
    if (status := stored.runs[-1].status) != DONE:
        notes.append(f"The last run is recorded as {status}.")
    for run in stored.runs:
        notes += run.details.warnings
        for model, seen in run.details.observations.items():
            notes += [
                f"{model} was served as {n}." for n in seen.get("served_as", ()) if n != model
            ]
            notes += [f"Adapted for {model}: {change}." for change in seen.get("adaptations", ())]
    return list(dict.fromkeys(notes))


def _size(db: Database, stored: StoredBoard) -> str:
    size = dataset_size(db, stored.dataset_id)
    if size is None:
        return ""
    return ": " + ", ".join(map(plural, size, ("user", "object", "engagement")))


def _without_folders(source: str) -> str:
    """Reduce an absolute path to its file name, since a report is shared with others."""
    path = PurePath(source)
    return path.name if path.is_absolute() else source


def _distinct(values: Iterable[str | None]) -> str:
    return ", ".join(dict.fromkeys(filter(None, values)))
