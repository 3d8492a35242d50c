import logging
from pathlib import Path

import numpy as np
import pytest

from gistbench.records.board import Board, Entry
from gistbench.run.precision import waves
from gistbench.store.database import Database
from gistbench.tests.analysis.boards import board_of, column, scoring, write_board

_rng = np.random.default_rng(3)
PROFILES = {
    "steady": scoring(*_rng.uniform(0.45, 0.55, 400)),
    "noisy": scoring(*_rng.uniform(0.2, 0.8, 400)),
    "third": scoring(*_rng.uniform(0.4, 0.6, 400)),
}
USERS = list(PROFILES["steady"])


@pytest.fixture(autouse=True)
def notices(caplog):
    caplog.set_level(logging.INFO, "gistbench")


def evaluate(half_width, labels=tuple(PROFILES), users=USERS, seed=42, finishes=lambda *_: True):
    """Store each wave as a run would, and return the waves."""
    board_id, taken = write_board({}), []
    board, entries = Board("data", "judge", "none", seed=seed), list(map(Entry, labels))
    with Database("r.db") as db:
        for wave in waves(db, board_id, board, entries, users, half_width):
            taken.append(wave)
            write_board(
                {
                    label: {user: PROFILES[label][user] for user in wave if finishes(label, taken)}
                    for label in labels
                }
            )
    return taken


def test_it_stops_soon_after_the_widest_interval_is_narrow_enough(cli, caplog):
    taken = evaluate(0.03)
    users = [user for wave in taken for user in wave]
    widths = {m: (high - low) / 2 for m, (low, high) in column(board_of(cli), "ci").items()}
    assert 0.027 < widths["noisy"] == max(widths.values()) <= 0.03
    # (1.96 * 0.173 / 0.03) ** 2 is 128.
    assert 110 <= len(users) == len(set(users)) <= 150
    assert f"reached after {len(users)} users" in caplog.text and "for noisy" in caplog.text


def test_it_takes_thirty_users_at_least():
    assert list(map(len, evaluate(0.5))) == [30]


def test_the_order_depends_on_the_seed_alone():
    [first] = evaluate(0.5)
    assert first != USERS[:30]
    assert evaluate(0.5, users=USERS[::-1]) == [first] != evaluate(0.5, seed=1)


def test_a_store_with_more_users_stops_at_the_same_place():
    unbroken = evaluate(0.04)
    Path("r.db").unlink()
    write_board(PROFILES)
    assert evaluate(0.04) == unbroken


def test_users_can_run_out(caplog):
    assert sum(map(len, evaluate(0.01, users=USERS[:50]))) == 50
    assert "not reached: the users ran out at 50" in caplog.text


def test_under_thirty_users_reach_no_precision(caplog):
    assert list(map(len, evaluate(0.5, users=USERS[:8]))) == [8]
    assert "needs 30 scored users and has 8" in caplog.text


def test_it_spends_no_more_where_nobody_can_be_scored(caplog):
    assert list(map(len, evaluate(0.01, labels=["steady", "noisy"]))) == [30]
    assert "three models or an --oracle" in caplog.text


def test_it_spends_no_more_once_an_entry_finishes_nobody(caplog):
    assert len(evaluate(0.01, finishes=lambda label, taken: label != "third" or not taken[1:])) == 2
    assert "was finished for third" in caplog.text


def test_a_fourth_model_takes_only_users_who_can_be_scored(caplog):
    write_board({label: {user: PROFILES[label][user] for user in USERS[:40]} for label in PROFILES})
    board_id, taken = write_board({}), []
    with Database("r.db") as db:
        for wave in waves(db, board_id, Board("d", "j", "none"), [Entry("fourth")], USERS, 0.001):
            taken += wave
            write_board({"fourth": {user: PROFILES["noisy"][user] for user in wave}})
    assert sorted(taken) == sorted(USERS[:40])
    assert "leaves out 360 users" in caplog.text
