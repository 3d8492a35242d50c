"""The report's text: its method, and the settings, data and warnings behind its figures."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePath
from urllib.parse import urlsplit

from gistbench.analysis.health import current_warnings, unended_runs
from gistbench.analysis.leaderboard import Leaderboard, oracle_contributors
from gistbench.analysis.selection import label_of_repeats
from gistbench.analysis.verdicts import signal_name
from gistbench.metrics import LIFT, METRICS, TASTE_AUC
from gistbench.records.board import SELF_JUDGE, Board, Entry
from gistbench.records.holdout import FEWEST_PER_GROUP, MOST_PER_GROUP
from gistbench.records.taste import GROUP_SIZE, MOST_NAMES, TESTED_PER_SIGNAL
from gistbench.records.taxonomy import NO_TAXONOMY
from gistbench.report.leaderboard import Ties, too_few_warnings
from gistbench.report.numbers import count_range, p_value
from gistbench.report.tables import NOT_THE_PAPERS
from gistbench.scoring import BoardScores
from gistbench.stats import ALPHA, RESAMPLES
from gistbench.store.boards import StoredBoard, board_taxonomy
from gistbench.store.database import Database
from gistbench.store.queries import dataset_size, retrieval_test_sizes
from gistbench.text import in_words, plural
from gistbench.version import __version__

_HEADLINES = {"score": "harmonic mean of groundedness (IG_F1) and IS", "ig_f1": "groundedness F1"}

CONTROLS = {
    "control:random": "Names drawn from the taxonomy, each citing five random items.",
    "control:shuffled": "The names of baseline:keywords, each with another's citations.",
    "control:popular": "The same ten popular interests for every user.",
    "control:everything": "Every topic that can meet the evidence rule, liked or not.",
    "control:opposite": "The least liked third of the topics that can meet the evidence rule.",
}


_CONTROLS_IN_TASTE = {
    "control:random": "random names",
    "control:shuffled": "another user's lists",
    "control:popular": "one list for everyone",
    "control:everything": "the topics most shown, as likes",
    "control:opposite": "a baseline's likes and dislikes, exchanged",
}

MOST_EVIDENCE = (
    "The taste test stands on the users with most evidence, who are not a random sample: its "
    "figures may not hold for users with short histories."
)

_URL = r"\b[a-z][a-z0-9+]*://\S*[^\s.,:;)'\"]"


def p_clause(p: float) -> str:
    return f"p = {p_value(p)}".replace("= <", "< ")


def metric_heading(leaderboard: Leaderboard) -> str:
    return METRICS[leaderboard.scores.metric].heading


def label_parts(label: str) -> list[str]:
    """A label, split where a line may break."""
    return re.split(r"(?<=[:/,])|(?=\[)", label)


def command_parts(note: str) -> list[str]:
    """A note, split so that every second part is a command. Other backticks may be a label's."""
    return re.split(r"`((?:gistbench|run|audit|report|convert)(?: [\w. -]+)?)`", note)


def count_entries(entries: Iterable[Entry], noun: str = "model") -> str:
    """`3 models and 2 controls`. The repeats of an entry count once."""
    distinct = {label_of_repeats(entry): entry.is_control for entry in entries}
    controls = sum(distinct.values())
    counts = {noun: len(distinct) - controls, "control": controls}
    return in_words([plural(count, name) for name, count in counts.items() if count])


def control_meanings(entries: Mapping[str, Entry], tasted: Collection[str] = ()) -> dict[str, str]:
    """What each control among these entries does, by label. The `tasted` took the taste test."""
    meanings = {label: CONTROLS.get(e.model, "") for label, e in entries.items() if e.is_control}
    for label in meanings.keys() & tasted:
        if lists := _CONTROLS_IN_TASTE.get(entries[label].model):
            meanings[label] += f" For taste, {lists}."
    return meanings


def count_users(scores: BoardScores) -> list[str]:
    """How many users each of the board's tests stands on."""
    if not scores.taste.entries:
        return [plural(len(scores.ranked_users), "scored user")]
    counts = {"taste": _taste_users(scores), "evidence": _evidence_users(scores)}
    return [f"{plural(count, 'user')} for {test}" for test, count in counts.items() if count]


def _taste_users(scores: BoardScores) -> int:
    """The users who have a result, but for lone ones where there are groups."""
    taste = scores.taste
    users = {user for entry in taste.entries.values() for user in entry.by_user}
    return sum(bool(taste.group_of[user].number) == taste.has_groups for user in users)


def _evidence_users(scores: BoardScores) -> int:
    ranked = scores.oracle if scores.is_of_taste(scores.metric) else scores.ranked_users
    return len(ranked or scores.models_finished)


def board_name(stored: StoredBoard) -> str:
    """What tells a study's boards apart."""
    return f"{stored.dataset}, seed {stored.board.seed}"


def tie_note(ties: Ties | None, rank: int | None, leaderboard: Leaderboard) -> str:
    """Whom the entry of this `rank` cannot be told apart from, in words."""
    if ties is None:
        return ""
    others = sum(not row.partial for row in leaderboard.rows) - 1
    places = dict.fromkeys(ties.ranks)
    named = ", ".join(f"another #{n}" if n == rank else f"#{n}" for n in places)
    whom = "any other" if len(ties.ranks) == others > 2 else named
    notes = [
        f"no clear gap to {whom}" if ties.ranks else "",
        "too few users to tell" if ties.too_few_users else "",
    ]
    return " · ".join(filter(None, notes))


def footnotes(leaderboard: Leaderboard) -> list[str]:
    """The caveats, and the entries that are partial, for each saved plot."""
    users = plural(leaderboard.users, "user")
    partial = (row for row in leaderboard.rows if row.partial)
    return [
        *leaderboard.caveats,
        *(f"{row.model} is partial: it has {row.users:,} of {users}." for row in partial),
    ]


def method_paragraph(db: Database, leaderboard: Leaderboard) -> str:
    """A paragraph that describes the method, for a paper."""
    scores = leaderboard.scores
    stored, board = scores.stored, scores.stored.board
    rows = leaderboard.entries if scores.taste.entries else leaderboard.rows or leaderboard.unranked
    entries = [stored.entries[row.model] for row in rows]
    sentences = [
        f"We evaluated {count_entries(entries, 'system')} on {_who_was_tested(db, scores)}.",
        f"We used gistbench {__version__}, {NOT_THE_PAPERS}.",
    ]
    if any(entry.is_control for entry in entries):
        sentences.append(
            "Controls are built to understand nobody: they are scored like the systems, but add "
            "nothing to the oracle that recall is measured against."
        )
    if scores.taste.entries:
        sentences += _taste_sentences(leaderboard)
    if scores.models_finished:
        sentences += _evidence_sentences(db, leaderboard)
    sentences += too_few_warnings(leaderboard)
    if board.has_held_out_stage and (reversed_pairs := len(leaderboard.contradictions)):
        sentences.append(
            f"Taste AUC significantly reverses the order of {plural(reversed_pairs, 'pair')}."
        )
    return " ".join([*sentences, *footnotes(leaderboard), f"Signature: {board.signature}."])


def _who_was_tested(db: Database, scores: BoardScores) -> str:
    of_evidence = _population(db, scores.stored, _evidence_users(scores))
    if not scores.taste.entries:
        return of_evidence
    of_taste = plural(_taste_users(scores), "user")
    if not scores.models_finished:
        return f"{of_taste} of {scores.stored.dataset}, in the taste test alone"
    return f"{of_taste} in the taste test, and in the evidence test on {of_evidence}"


def _taste_sentences(leaderboard: Leaderboard) -> list[str]:
    scores = leaderboard.scores
    board, key = scores.stored.board, scores.taste_metric
    sentences = [
        f"For the taste test we hid {_held_out_share(scores.stored)}. From the rest, each system "
        f"named up to {MOST_NAMES} likes and {MOST_NAMES} dislikes.",
        f"Up to {TESTED_PER_SIGNAL} hidden items of each signal were tested for each user, and "
        f"{_judge(board)} marked those that are about a like or a dislike, without their signals.",
        MOST_EVIDENCE,
    ]
    grouped = f"Users were put in groups of {GROUP_SIZE}."
    order = (
        "A profile's order on a set of items is half the share of its differently received pairs "
        "that it puts the right way round, less half the share that it reverses."
    )
    if key == LIFT:
        sentences.append(
            f"{order} {grouped} Lift is that order on the user's own items, less that on a group "
            "mate's, averaged over the mates, so one list for everyone gets 0. Each side leaves "
            "out the items in the other user's visible history."
        )
    elif scores.taste.has_groups:
        sentences.append(
            f"{grouped} The log has one signal, so there is no lift. Identity AUC is 0.5 plus half "
            "the difference between the shares that the likes cover of the user's own items and of "
            "their group mates'. It measures recognising a feed, and not liking."
        )
    else:
        sentences.append(
            f"{order} Taste AUC is 0.5 plus that order on the user's own items. There were too "
            f"few users for a group of {GROUP_SIZE}, so there is no lift."
        )
    reported = dict.fromkeys([key, *([scores.metric] if scores.is_of_taste(scores.metric) else [])])
    return [*sentences, *(line for one in reported for line in _reporting(leaderboard, one))]


def _evidence_sentences(db: Database, leaderboard: Leaderboard) -> list[str]:
    scores = leaderboard.scores
    board = scores.stored.board
    sentences = ["The evidence test hid nothing from the systems."] if scores.taste.entries else []
    if not board.imported:
        sentences += _verification_sentences(db, scores.stored)
    mapper = f" by {board.mapper}" if board.mapper else ""
    grouped = f"Interests were mapped to the taxonomy {board.taxonomy}{mapper}"
    if board.taxonomy == NO_TAXONOMY:
        grouped = "Each distinct interest name was its own category"
    recall = f", and recall is relative to {oracle_source(leaderboard)}" if scores.oracle else ""
    sentences.append(f"{grouped}{recall}.")
    if board.has_held_out_stage:
        sentences += _holdout_sentences(leaderboard)
    if not scores.is_of_taste(scores.metric):
        sentences += _reporting(leaderboard, scores.metric)
    return sentences


def _reporting(leaderboard: Leaderboard, metric: str) -> list[str]:
    """How a metric's figures, intervals and tests were made, where it has any."""
    scores, sentences = leaderboard.scores, []
    if any(metric in row.estimates for row in leaderboard.entries):
        headline = _HEADLINES.get(metric, METRICS[metric].heading)
        student = scores.is_of_taste(metric) and not leaderboard.median
        widened = f", widened to Student's for a few {_units(scores, metric)}" if student else ""
        sentences.append(
            f"We report the {leaderboard.statistic} over {_units(scores, metric)} of the "
            f"{headline}, with 95% bootstrap intervals ({RESAMPLES:,} resamples{widened})."
        )
    if leaderboard.tests[metric]:
        sentences.append(f"Differences were tested with {test_name(leaderboard, metric)}.")
    return sentences


def _units(scores: BoardScores, metric: str) -> str:
    return "groups" if scores.users_per_value(metric) > 1 else "users"


def _judge(board: Board) -> str:
    return "each model as its own judge" if board.judge == SELF_JUDGE else board.judge_label


def _population(db: Database, stored: StoredBoard, users: int) -> str:
    """The users who were evaluated, set against all those of the dataset."""
    size = dataset_size(db, stored.dataset_id)
    if size is None:
        return f"{plural(users, 'user')} of {stored.dataset}, who may be a sample of its users"
    if users < size.users:
        return f"a sample of {users:,} of the {size.users:,} users of {stored.dataset}"
    return (
        f"all {users:,} users of {stored.dataset}" if users > 1 else f"the user of {stored.dataset}"
    )


def _verification_sentences(db: Database, stored: StoredBoard) -> list[str]:
    board = stored.board
    judge = _judge(board)
    checked = f"as filtered for relevance by {judge}" if board.use_judge else "taken at their word"
    sentences = [
        f"An interest was verified if its cited items, {checked}, met this rule: "
        f"{signal_name(board.rule.describe())}."
    ]
    if board.use_judge:
        sentences.append(
            f"Specificity (IS) is the share of up to {board.max_backing} cited items that the "
            f"judge recovered from a test of {_test_size(db, stored)} items, with distractors from "
            f"a pool of up to {board.pool_size:,} objects."
        )
    if board.is_sample:
        sentences.append(f"It was measured on {_is_sample(board)}.")
    return sentences


def _test_size(db: Database, stored: StoredBoard) -> str:
    """A small pool makes tests smaller than the board's setting."""
    sizes = retrieval_test_sizes(db, stored.id)
    return count_range(*sizes) if sizes else f"up to {stored.board.test_set_size}"


def _holdout_sentences(leaderboard: Leaderboard) -> list[str]:
    def users(metric: str) -> str:
        own = (row.estimates.get(metric) for row in leaderboard.entries)
        counts = [estimate.users for estimate in own if estimate] or [0]
        return f"{count_range(min(counts), max(counts))} for {METRICS[metric].heading}"

    return [
        f"We hid from every system {_held_out_share(leaderboard.scores.stored)}.",
        f"The judge then marked which items are about any interest of a profile, among up to "
        f"{MOST_PER_GROUP} each of the hidden items that the user liked, those that they passed "
        "over, and items that only other users liked.",
        "Taste AUC is 0.5 plus half the difference between the shares marked of the liked and the "
        "passed-over items. Identity AUC sets the liked against the others' items, and so also "
        f"rewards mere exposure. Each leaves out users with under {FEWEST_PER_GROUP} items in "
        f"either group, which leaves {users(TASTE_AUC)} and {users('identity_auc')}.",
    ]


def _held_out_share(stored: StoredBoard) -> str:
    share = f"{100 * (stored.board.holdout or 0):g}% of each user's objects"
    known = [run.details.has_times for run in stored.runs if run.details.has_times is not None]
    if not known:
        return f"{share} (the newest, or a seeded random share if the log has no times)"
    return f"the newest {share}" if known[-1] else f"a seeded random {share}"


def _is_sample(board: Board) -> str:
    return f"a seeded sample of at most {board.is_sample} of each profile's verified categories"


def test_name(leaderboard: Leaderboard, metric: str) -> str:
    kind = "sign" if leaderboard.median else "randomisation"
    return (
        f"a two-sided paired {kind} test over {_units(leaderboard.scores, metric)}, Holm-corrected "
        f"for {plural(len(leaderboard.tests[metric]), 'pair')}, at the {ALPHA:.0%} level"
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
        f"Up to {board.max_backing} cited items in a test of {_test_size(db, stored)}, with "
        f"distractors from a pool of up to {board.pool_size:,}"
    )
    oracle = oracle_source(leaderboard)
    ours = not board.imported
    facts = {
        "Dataset": stored.dataset + _size(db, stored),
        "Source": _distinct(_without_folders(run.source) for run in details),
        "Data revision": _distinct(run.revision for run in details),
        "Data digest": board.data,
        "Held out": _held_out_share(stored).capitalize() if board.has_held_out_stage else "",
        "Taste test": f"Hides {_held_out_share(stored)}" if scores.taste.entries else "",
        "Judge": board.judge_label + ("" if board.use_judge else " (only to map categories)"),
        "Mapper": board.mapper or "",
        "Taxonomy": board.taxonomy + (f", {len(taxonomy):,} categories" if taxonomy else ""),
        "Evidence rule": signal_name(board.rule.describe()).capitalize() if ours else "",
        "Specificity": (test if ours else "") if board.use_judge else "Not measured",
        "IS sample": _is_sample(board).capitalize() if board.is_sample else "",
        "Oracle": oracle[0].upper() + oracle[1:],
        "Oracle digest": scores.oracle_digest if scores.oracle else "",
        "Protocol": str(board.protocol) if ours else "",
        "Seed": str(board.seed) if ours else "",
        "Runs": f"{len(details):,}, the last on {stored.runs[-1].started[:10]}",
        "Run with": f"gistbench {_distinct(run.version for run in details)}" if ours else "",
    }
    return {name: value for name, value in facts.items() if value}


def unfinished_warnings(unfinished: Mapping[str, Collection[str]]) -> list[str]:
    counts = [f"{plural(len(users), 'user')} of {label}" for label, users in unfinished.items()]
    advice = "Failed calls are not zeros: run the same command to go on."
    return [f"Unfinished: {in_words(counts)}. {advice}"] if counts else []


def run_warnings(db: Database, stored: StoredBoard, *, private: bool) -> list[str]:
    """The warnings that still hold. A private report only counts them."""
    warnings = _without_addresses(current_warnings(db, stored), stored)
    if private and warnings:
        count = plural(len(warnings), "warning")
        warnings = [f"The runs gave {count}, left out here since warnings can quote the data."]
    return [*unended_runs(stored), *warnings]


def _without_addresses(messages: Iterable[str], stored: StoredBoard) -> list[str]:
    """Without any URL, nor an endpoint's host by itself, as a failed connection gives it."""
    runs = [run.details for run in stored.runs]
    urls = [url for run in runs for url in (run.model_url, run.judge_url, *run.model_urls.values())]
    hosts = {urlsplit(url).hostname or "" for url in " ".join(filter(None, urls)).split()}
    by_host = (rf"(?<![\w.-]){re.escape(host)}(?!\.?[\w-])(:\d+)?" for host in sorted(hosts))
    address = re.compile("|".join([_URL, *by_host]), re.IGNORECASE)
    return list(dict.fromkeys(address.sub("(an endpoint)", message) for message in messages))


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
