"""The taste test in shards, and in merges of stores whose groups or results differ."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest

from gistbench.options.runs import Shard
from gistbench.tests.known_tastes import KnownTastes
from gistbench.tests.standin import error
from gistbench.tests.stores import groups, query, tastes

STRONG = ("-m", "strong")


@pytest.fixture
def log():
    """Four groups, of which each of two shards gets some. Each user has 26 visible rows."""
    return KnownTastes(users=20, rows_each=40).write("log.csv")


@pytest.fixture
def run(run):
    return partial(run, "--judge", "judge", "--only", "taste", "--pool-size", 40, "--no-taxonomy")


@pytest.fixture
def merge(cli):
    return partial(cli, "merge", "--results-db", "all.db")


@pytest.fixture
def shard(run):
    def invoke(number, *options, **expected):
        place = ("--shard", f"{number}/2", "--results-db", f"{number}.db")
        return run(*STRONG, *place, *options, **expected)

    return invoke


def listed(*numbers):
    Path("users.txt").write_text("".join(f"u{number}\n" for number in numbers))
    return ("--users", "users.txt")


def test_merged_shards_are_one_run_and_one_alone_has_no_lift(run, shard, merge, server, scores):
    run(*STRONG)
    needed = sorted(call.key for call in server.calls)
    server.calls.clear()
    assert "of the taste test's 20 users. Merge" in shard(1).stderr
    shard(2)
    assert sorted(call.key for call in server.calls) == needed
    assert groups("1.db") == groups("2.db") == groups()
    own = {user for group in groups() if Shard(1, 2).of(group[:1]) for user in group}
    assert {user for _, user in tastes("1.db")} == own
    assert scores("1.db")["strong"]["lift"] is None

    said = merge("1.db").stderr
    assert f"no lift yet for strong: the taste test lacks {20 - len(own)} users" in said
    assert scores("all.db")["strong"]["lift"] is None
    assert merge("2.db").stderr == ""
    assert (scores("all.db"), tastes("all.db")) == (scores(), tastes())
    assert scores()["strong"]["lift_users"] == 20

    before = Path("all.db").read_bytes()
    assert f"1.db: 0 results added, {len(own)} already there." in merge("1.db", "2.db").stdout
    assert Path("all.db").read_bytes() == before
    server.calls.clear()
    run(*STRONG, "--results-db", "all.db")
    assert server.calls == []


def test_results_that_count_only_after_a_larger_run_are_copied_too(run, merge, server, scores):
    run(*STRONG, "--max-calls", 45, "--concurrency", 1, exit_code=3)
    run(*STRONG, "-n", 5)
    assert len(tastes()) > len(query("SELECT * FROM taste_due")) == 5
    merge("r.db")
    assert (scores("all.db"), tastes("all.db")) == (scores(), tastes())
    server.calls.clear()
    run(*STRONG, "--results-db", "all.db")
    assert len(server.stages("taste")) == 20 - len(tastes())
    run(*STRONG)
    assert scores("all.db") == scores()


def test_a_shard_that_failed_leaves_no_lift(shard, merge, server, scores):
    shard(1)
    server.behave = lambda call: error(401, "Bad key")
    shard(2, exit_code=1)
    merged = json.loads(merge("1.db", "2.db", "--json").stdout)
    assert merged["missing_shards"][0]["missing"] == [2]
    assert merged["unfinished_taste"][0]["users"] == 20 - len(tastes("1.db"))
    assert scores("all.db")["strong"]["lift"] is None


def test_differing_groups_are_a_conflict(run, merge, scores):
    run(*STRONG, *listed(0, 1, 2, 3, 4), "--results-db", "a.db")
    for users in (range(4, 9), range(10, 15)):
        run("-m", "weak", *listed(*users), "--results-db", "b.db")
    assert "b.db has user 'u4' in another group" in merge("a.db", "b.db", exit_code=2).stderr
    assert not Path("all.db").exists()

    assert "5 results added, 5 left out" in merge("a.db", "b.db", "--keep-first").stdout
    assert groups("all.db") == [groups("a.db")[0], groups("b.db")[1]]
    assert scores("all.db")["strong"]["lift"] == scores("a.db")["strong"]["lift"]
    assert {user for label, user in tastes("all.db") if label == "weak"} == set(groups("b.db")[1])


@pytest.mark.parametrize("order", [("lone.db", "r.db"), ("r.db", "lone.db")])
def test_a_lone_user_gives_way_to_a_group(run, merge, scores, order):
    run(*STRONG, "-n", 3, "--results-db", "lone.db")
    run(*STRONG, "-n", 5)
    assert "conflict" not in merge(*order).output
    assert (groups("all.db"), tastes("all.db")) == (groups(), tastes())
    assert scores("all.db")["strong"]["lift"] == scores()["strong"]["lift"] is not None
    assert query("PRAGMA foreign_key_check", store="all.db") == []


@pytest.mark.parametrize("column", ["likes", "about_dislikes"])
def test_another_profile_or_verdict_is_a_conflict(run, merge, column):
    run(*STRONG, *listed(0, 1, 2, 3, 4))
    change = f"UPDATE taste_results SET {column} = '[\"x\"]' WHERE user_id = 'u2'"
    query(change, store=shutil.copy("r.db", "other.db"))
    said = merge("r.db", "other.db", exit_code=2).stderr
    assert "other.db has another taste result of 'strong' for user 'u2'" in said
    merge("r.db", "other.db", "--keep-first")
    assert tastes("all.db") == tastes()


@pytest.mark.parametrize("order", [("half.db", "r.db"), ("r.db", "half.db")])
def test_the_result_that_is_judged_further_stays(run, merge, server, order):
    server.behave = lambda call: "Pardon?" if "Chess videos" in call.interests else None
    run(*STRONG, "-n", 5, exit_code=3)
    shutil.copy("r.db", "half.db")
    server.behave = lambda call: None
    run(*STRONG, "-n", 5)
    merge(*order)
    assert tastes("all.db") == tastes() != tastes("half.db")


def test_shards_that_showed_different_numbers_of_rows_have_no_lift_yet(
    run, shard, merge, server, scores
):
    options, label = ("--chunk-size", 8, "--label", "mine"), "mine"
    shard(1, *options)
    server.behave = lambda call: (
        error(400, "Too long", code="context_length_exceeded")
        if call.stage == "taste" and len(call.items) > 12
        else None
    )
    shard(2, *options)
    run(*STRONG, *options)
    said = " ".join(merge("1.db", "2.db").stderr.split())
    assert f"only 12 rows in one run, and another showed more of {len(tastes('1.db'))}" in said
    assert scores("all.db")[label]["lift"] is None

    server.calls.clear()
    run(*STRONG, *options, "--results-db", "all.db")
    assert len(server.stages("taste")) == len(tastes("1.db"))
    merge("1.db", "2.db")
    assert tastes("all.db") == tastes()
    assert scores("all.db")[label]["lift"] == scores()[label]["lift"] is not None
