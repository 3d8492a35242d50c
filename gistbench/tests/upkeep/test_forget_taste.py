"""`store forget` and the taste test. All that is the user's has `zqxj` in it."""

import json
import re
from functools import partial
from pathlib import Path

import pytest

from gistbench.tests.known_tastes import KnownTastes
from gistbench.tests.standin import answer, error, write_rows
from gistbench.tests.stores import events, evidence, groups, query, tastes

USER = "zqxj-person"


@pytest.fixture
def log():
    """Two groups, of users with 13 visible items and 7 hidden ones."""
    rows = [
        (USER, f"zqxj-item-{time}", f"{text} zqxj", signal, time)
        if user == "u0"
        else (user, id_, text, signal, time)
        for user, id_, text, signal, time in KnownTastes(users=10, rows_each=20, seed=1).rows
    ]
    return write_rows("log.csv", rows)


@pytest.fixture
def run(run):
    return partial(run, "-m", "strong", "-m", "weak", "--judge", "judge", "--no-taxonomy")


@pytest.fixture
def forget(cli):
    return partial(cli, "store", "forget", "--results-db", "r.db", "--user", USER)


def files_with_traces():
    return sorted(path.name for path in Path().glob("r.db*") if b"zqxj" in path.read_bytes())


def their_group():
    [group] = [members for members in groups() if USER in members]
    return group


def test_their_group_goes_for_every_entry_and_all_else_stays(run, forget, scores):
    run("--pool-size", 40)
    gone, tasted, verified = their_group(), tastes(), evidence()
    number = groups().index(gone) + 1
    said = " ".join(forget("--yes").stderr.split())
    for part in (
        "2 profiles of their likes and dislikes",
        "7 hidden items",
        f"their group {number} of the taste test on board 1",
        "dissolved for every entry",
        "evidence scores stay",
    ):
        assert part in said
    assert files_with_traces() == []
    assert tastes() == {key: own for key, own in tasted.items() if key[1] not in gone}
    assert {key: [one.specificity for one in own] for key, own in evidence().items()} == {
        key: [one.specificity for one in own] for key, own in verified.items() if key[1] != USER
    }
    assert [model["lift_users"] for model in scores().values()] == [5, 5]


@pytest.mark.parametrize("pool_size", [1, 1000])
def test_no_byte_is_left_of_a_user_who_took_only_the_taste_test(run, forget, server, pool_size):
    """A large pool has their visible items, and a small one not even those that a judge quotes."""

    def quoting(call):
        theirs = re.search(r"#\w+ [\d.]+ zqxj", call.work)
        if call.stage != "holdout" or not theirs:
            return None
        if len(call.interests) == 1:  # which are the lists of `weak`
            return error(500, f"Cannot read {theirs[0]}")
        return json.dumps({**json.loads(answer(call)), "why": theirs[0]})

    server.behave = quoting
    run("--only", "taste", "--pool-size", pool_size, "--retries", 0, exit_code=3)
    mates = set(their_group()) - {USER}
    assert files_with_traces() == ["r.db", "r.db.cache"]
    Path("log.csv").unlink()
    forget("--yes")
    assert files_with_traces() == []
    assert {user for _, _, user in events()} == mates


def test_a_user_whom_the_run_did_not_reach_is_found_in_the_log(run, forget, server):
    server.behave = lambda call: error(500, "Down") if "[zqxj" in call.work else None
    run("--only", "taste", "--retries", 0, exit_code=3)
    forget("--yes")
    assert files_with_traces() == []


def test_the_lists_that_a_control_lent_to_another_user_go(run, forget, cli):
    run("-m", "control:shuffled", "--only", "taste")
    lent = query("SELECT user_id, lender FROM taste_results WHERE lender IS NOT NULL")
    group_of = {user: members for members in groups() for user in members}
    borrower, lender = next(pair for pair in lent if group_of[pair[0]] != group_of[pair[1]])
    cli("store", "forget", "--results-db", "r.db", "--user", lender, "--yes")
    assert ("control:shuffled", borrower) not in tastes()
    assert ("strong", borrower) in tastes()
    run("-m", "control:shuffled", "--only", "taste")
    assert ("control:shuffled", borrower) in tastes()
    assert query("SELECT 1 FROM taste_results WHERE ? IN (user_id, lender)", lender) == []
