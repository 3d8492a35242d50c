"""The report's numbers and sentences."""

from collections.abc import Sequence

from gistbench import __version__
from gistbench.analysis.leaderboard import Leaderboard, Row, oracle_contributors
from gistbench.analysis.verdicts import signal_name
from gistbench.records.board import SELF_JUDGE
from gistbench.records.taxonomy import NO_TAXONOMY
from gistbench.records.usage import Usage
from gistbench.report.usage import money
from gistbench.stats import ALPHA, RESAMPLES, Interval
from gistbench.text import plural

UNMEASURED = "n/a"


def figure(value: float | None) -> str:
    return UNMEASURED if value is None else f"{value:.3f}"


def percent(share: float | None) -> str:
    return UNMEASURED if share is None else f"{share:.1%}"


def interval(ci: Interval) -> str:
    return f"{figure(ci.low)}–{figure(ci.high)}"


def cost(usage: Usage | None) -> str:
    return money(usage) if usage else "unknown"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def metric_name(leaderboard: Leaderboard) -> str:
    return "Score" if leaderboard.scores.stored.board.use_judge else "IG_F1"


def in_words(names: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def standing(row: Row, leaderboard: Leaderboard) -> str:
    """What to know of a row's place in the ranking."""
    tied = [f"#{other.rank}" for other in leaderboard.rows if other.model in row.tied_with]
    notes = [
        "control" if row.control else "",
        "partial, so not ranked" if row.partial else "",
        f"no clear gap to {', '.join(dict.fromkeys(tied))}" if tied else "",
    ]
    return " · ".join(filter(None, notes))


def lede(leaderboard: Leaderboard) -> str:
    """The result in a sentence, which claims no more than the tests show."""
    ranked = [row for row in leaderboard.rows if not row.partial]
    if not leaderboard.rows:
        return "Nobody is scored yet. The evidence that is stored so far is under Users."
    if not ranked:
        return "No model has finished every scored user, so there is no ranking yet."
    best, value = ranked[0], figure(ranked[0].headline)
    if len(ranked) == 1:
        return f"{best.model} reaches {value}. It is the only model ranked."
    if len(first := [row.model for row in ranked if row.rank == 1]) > 1:
        return f"{in_words(first)} share first place, at {value}."
    if best.tied_with:
        level = in_words(best.tied_with)
        return f"{best.model} leads with {value}, but cannot be told apart from {level}."
    return f"{best.model} leads with {value}, significantly ahead of every other ranked model."


def paragraph(leaderboard: Leaderboard) -> str:
    """The method, for a paper."""
    scores = leaderboard.scores
    stored, board = scores.stored, scores.stored.board
    judge = "each model as its own judge" if board.judge == SELF_JUDGE else board.judge_label
    checked = f"as filtered for relevance by {judge}" if board.use_judge else "taken at their word"
    sentences = [
        f"We evaluated {plural(len(leaderboard.rows), 'system')} with GISTBench (gistbench "
        f"{__version__}) on {plural(len(scores.oracle), 'user')} of {stored.dataset}.",
    ]
    if not board.protocol:
        sentences.append("The verdicts were imported from the reference implementation.")
    else:
        sentences.append(
            f"An interest was verified if its cited items, {checked}, included "
            f"{signal_name(board.rule.describe())} engagements."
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
    statistic = "median" if leaderboard.median else "mean"
    headline = (
        "harmonic mean of groundedness (IG_F1) and IS" if board.use_judge else "groundedness F1"
    )
    sentences.append(
        f"We report the {statistic} over users of the {headline}, with 95% bootstrap intervals "
        f"({RESAMPLES:,} resamples)."
    )
    if leaderboard.pairs:
        sentences.append(f"Differences were tested with {test_name(leaderboard)}.")
    return " ".join([*sentences, *leaderboard.caveats, f"Signature: {board.signature}."])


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
        sources.append(
            f"the {'sizes' if given.sizes_only else 'categories'} in the oracle file {given.name}"
        )
    if contributors:
        sources.append(f"the categories verified for any of {in_words(contributors)}")
    return ", together with ".join(sources) or "no oracle yet"
