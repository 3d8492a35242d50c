"""Small stores whose every verdict is written out, so that the figures can be worked by hand."""

import json

from gistbench.records.board import Board, Entry
from gistbench.records.engagement import Engagement, History
from gistbench.records.evidence import Finding, Specificity, UserResult
from gistbench.records.outcome import UserOutcome
from gistbench.records.taste import Group, HiddenItem, TasteProfile, TasteResult
from gistbench.records.taxonomy import Taxonomy
from gistbench.store import taste
from gistbench.store.boards import add_board, add_entry
from gistbench.store.database import Database
from gistbench.store.results import save_outcome
from gistbench.store.runs import DONE, RunDetails, start_run, update_run

DB = ("--results-db", "r.db")
TAXONOMY = Taxonomy(
    {1: "Chess", 2: "Poker", 3: "Jazz", 4: "Opera"},
    {1: "Games", 2: "Games", 3: "Music", 4: "Music"},
)


def good(category, correct=4, of=4):
    specificity = Specificity(correct, of, of)
    return Finding("good", category=category, verified=True, specificity=specificity)


def bad(category, reason="too_few_positives"):
    return Finding("bad", category=category, verified=False, reason=reason)


def scoring(*scores):
    """Profiles by user that get these scores, where every entry names category 1 alone."""
    # IG_F1 is 1, so the score is 2 IS / (1 + IS), and IS is score / (2 - score).
    thousandths = [round(score * 1000) for score in scores]
    return {f"u{n:03}": [good(1, k, 2000 - k)] for n, k in enumerate(thousandths)}


def add_run(db, board_id, dataset, models):
    details = RunDetails(dataset, entries=[getattr(one, "label", one) for one in models])
    run_id = start_run(db, board_id, details)
    update_run(db, run_id, DONE, details, {})
    return run_id


def write_board(profiles, *, dataset="log", lengths=None, taxonomy=TAXONOMY, **settings):
    """Add {model or entry: {user: findings or result}} to `r.db`, and return the board's id."""
    settings = {"judge": "judge", **settings}
    board = Board(
        f"{dataset:0<64}", taxonomy=taxonomy.signature if taxonomy else "none", **settings
    )
    with Database("r.db", create=True) as db, db.transaction():
        board_id = add_board(db, board, taxonomy)
        run_id = add_run(db, board_id, dataset, profiles)
        for model, by_user in profiles.items():
            entry = Entry(model) if isinstance(model, str) else model
            add_entry(db, board_id, entry)
            for user, found in by_user.items():
                count = (lengths or {}).get(user, 1)
                rows = [Engagement(user, str(n), "text", "implicit_positive") for n in range(count)]
                result = found if isinstance(found, UserResult) else UserResult(found)
                outcome = UserOutcome(user, {entry.label: result})
                save_outcome(db, board_id, run_id, History(user, rows), outcome)
    return board_id


def write_lifts(lifts, profiles=None, *, size=5, disliked="implicit_negative", **settings):
    """Add a board with the taste test, where {model or entry: values} has a value for each group.

    A user has 50 liked items and one `disliked`. A value is the lift of each member: their profile
    covers so many hundredths of their own liked items, and A is half the share covered. It may be a
    list with a lift for each member, a function from user to result, or None for a failed call.
    """
    board_id = write_board(profiles or {}, holdout=0.35, **settings)
    groups = [
        Group(n + 1 if size == 5 else None, tuple(f"u{n * size + at:03}" for at in range(size)))
        for n in range(max(map(len, lifts.values())))
    ]
    with Database("r.db") as db, db.transaction():
        run_id = add_run(db, board_id, settings.get("dataset", "log"), lifts)
        taste.add_groups(db, board_id, groups)
        for user in (user for group in groups for user in group.members):
            items = [HiddenItem(id_, "text", "explicit_positive") for id_ in liked(user)]
            taste.save_test(db, board_id, {user: [*items, HiddenItem(user, "text", disliked)]})
        for model, values in lifts.items():
            entry = Entry(model) if isinstance(model, str) else model
            add_entry(db, board_id, entry)
            due = {
                user: value[at] if isinstance(value, list) else value
                for group, value in zip(groups, values, strict=False)
                for at, user in enumerate(group.members)
            }
            taste.set_due(db, board_id, entry.label, due)
            for user, value in due.items():
                if value is not None:
                    result = value(user) if callable(value) else with_lift(user, value)
                    taste.save_result(db, board_id, run_id, entry.label, user, result)
    return board_id


def liked(user, count=50):
    return frozenset(f"{user}+{n}" for n in range(count))


def with_lift(user, lift, **fields):
    covered = {"about_likes" if lift > 0 else "about_dislikes": liked(user, round(abs(lift) * 100))}
    return TasteResult(TasteProfile(("Chess",)), questions=100, **covered, **fields)


def as_json(cli, *arguments):
    return json.loads(cli(*arguments, *DB, "--json").stdout)


def board_of(cli, *options):
    return as_json(cli, "score", *options)["boards"][0]


def from_the_title(text):
    """The lines of `score` that follow its verdict."""
    return text[text.index("log (board") :].splitlines()


def column(board, key):
    return {model["model"]: model[key] for model in board["models"]}
