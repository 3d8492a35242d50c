"""Small stores whose every verdict is written out, so that the figures can be worked by hand."""

import json

from gistbench.records.board import Board, Entry
from gistbench.records.engagement import Engagement, History
from gistbench.records.evidence import Finding, Specificity, UserOutcome, UserResult
from gistbench.records.taxonomy import Taxonomy
from gistbench.store.boards import add_board, add_entry
from gistbench.store.database import Database
from gistbench.store.results import save_outcome
from gistbench.store.runs import RunDetails, start_run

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


def write_board(profiles, *, dataset="log", lengths=None, taxonomy=TAXONOMY, **settings):
    """Add {model or entry: {user: findings or result}} to `r.db`, and return the board's id."""
    settings = {"judge": "judge", **settings}
    board = Board(
        f"{dataset:0<64}", taxonomy=taxonomy.signature if taxonomy else "none", **settings
    )
    with Database("r.db", create=True) as db, db.transaction():
        board_id = add_board(db, board, taxonomy)
        run_id = start_run(db, board_id, RunDetails(dataset))
        for model, by_user in profiles.items():
            entry = Entry(model) if isinstance(model, str) else model
            add_entry(db, board_id, entry)
            for user, found in by_user.items():
                count = (lengths or {}).get(user, 1)
                rows = [Engagement(user, str(n), "text", "implicit_positive") for n in range(count)]
                result = found if isinstance(found, UserResult) else UserResult(found)
                outcome = UserOutcome(History(user, rows), {entry.label: result})
                save_outcome(db, board_id, run_id, outcome)
    return board_id


def as_json(cli, *arguments):
    return json.loads(cli(*arguments, *DB, "--json").stdout)


def board_of(cli, *options):
    return as_json(cli, "score", *options)["boards"][0]


def column(board, key):
    return {model["model"]: model[key] for model in board["models"]}
