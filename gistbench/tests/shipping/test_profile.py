"""`gistbench profile`."""

import asyncio
import json
import random
from functools import partial
from pathlib import Path

import pytest

from gistbench.tests.scale.batch_standin import BatchStandIn
from gistbench.tests.standin import StandIn, completion, error, taste

USERS = sorted(f"u{n}" for n in range(25))


@pytest.fixture
def profile(gistbench):
    return partial(gistbench, "profile", "-o", "p.jsonl")


def written(path="p.jsonl"):
    return {one["user_id"]: one for one in map(json.loads, Path(path).read_text().splitlines())}


def user_of(call):
    return call.items[0][0].partition("-")[0]


def test_every_user_in_order_from_one_call_on_their_newest_rows(profile, server):
    async def unevenly(call):
        await asyncio.sleep(random.Random(call.work).random() / 20)

    server.behave = unevenly
    profile("-m", "strong")
    assert list(written()) == USERS == sorted(map(user_of, server.calls))
    for call in server.calls:
        user = user_of(call)
        assert (call.stage, call.items[0][0], len(call.items)) == ("taste", f"{user}-60", 60)
        assert written()[user] == {"user_id": user, **taste(call), "saw_whole_history": True}
    assert Path("p.jsonl").stat().st_mode & 0o777 == 0o600


def test_an_entrys_label_brings_the_prompt_that_was_measured(profile, taste, server):
    Path("mine.txt").write_text("Of these {object_name}s: {items} What is liked?")
    settings = ("--taste-prompt", "mine.txt", "--max-history", 9, "--object-name", "clip")
    taste("-m", "strong", "--label", "ours", *settings)
    measured = server.stages("taste")[0].body
    server.calls.clear()
    profile("-m", "ours")
    shipped = server.calls[0]
    assert (shipped.model, len(shipped.items)) == ("strong", 9)
    assert shipped.body["messages"][0] == measured["messages"][0]


def test_only_users_whose_rows_changed_are_asked_again(profile, server, log):
    profile("-m", "strong")
    server.calls.clear()
    with log.open("a") as file:
        file.write("u3,u3-61,#chess new,explicit_positive,61\n")
    assert "about 1 call " in profile("-m", "strong").stderr
    assert list(map(user_of, server.calls)) == ["u3"]


def test_a_budget_stops_it_and_the_same_command_goes_on(profile, server):
    assert "has only 10 of 25" in profile("-m", "strong", "--max-calls", 10, exit_code=3).stderr
    assert len(written()) == 10
    profile("-m", "strong")
    assert (list(written()), len(server.calls)) == (USERS, 25)
    before = written()
    assert "was not written" in profile("-m", "weak", "--max-calls", 10, exit_code=3).stderr
    assert written() == before


def test_a_failed_call_has_no_line_and_an_unusable_reply_says_so(profile, server):
    faults = {"u1": lambda: error(500, "down"), "u2": lambda: "No idea."}
    server.behave = lambda call: faults.get(user_of(call), lambda: None)() if call.items else None
    profile("-m", "strong", "--retries", 0, exit_code=3)
    assert "u1" not in written()
    assert (written()["u2"]["likes"], written()["u2"]["failure"]) == ([], "no likes or dislikes")


def test_a_server_that_refuses_everything_writes_nothing(profile, server):
    server.behave = lambda call: completion(call, "", finish="content_filter")
    assert "was refused" in profile("-m", "strong", exit_code=1).stderr
    assert not Path("p.jsonl").exists()


def test_interests_have_no_invented_id_and_give_a_score_but_no_lift(profile, gistbench, cli):
    profile("-m", "weak", "--interests")
    [interest] = written()["u0"]["interests"]  # of three, one of which cites `nowhere`
    assert all(id_.startswith("u0-") for id_ in interest["item_ids"])
    scoring = ("--predictions", "p.jsonl", "--judge", "judge", "--holdout", 0.35, "-n", 5)
    assert "made it from the hidden rows" in gistbench("run", *scoring).stderr
    [model] = json.loads(cli("score", "--json").stdout)["boards"][0]["models"]
    assert model["lift"] is None and model["ig_precision"] == 1


def test_likes_that_saw_the_future_are_given_no_lift(profile, taste):
    profile("-m", "strong")
    refusal = taste("--predictions", "p.jsonl", "--holdout", 0.35, exit_code=2).stderr
    assert "made it from the hidden rows" in refusal


def test_shards_samples_and_lists_of_users(profile):
    shards = []
    for shard in ("1/2", "2/2"):
        profile("-m", "strong", "--shard", shard)
        shards += written()
    assert sorted(shards) == USERS
    Path("users.txt").write_text("u1\nu2\nu3\n")
    profile("-m", "strong", "--users", "users.txt", "-n", 2)
    assert len(written()) == 2 and set(written()) < {"u1", "u2", "u3"}


def test_a_baseline_needs_no_endpoint(profile, taste, server):
    taste("-m", "baseline:keywords", "--judge", "builtin:lexical")
    profile("-m", "baseline:keywords")
    assert all(one["likes"] for one in written().values()) and not server.calls


def test_the_batch_api(profile, monkeypatch):
    monkeypatch.setattr("gistbench.client.batch.FIRST_POLL_SECONDS", 0.01)
    with BatchStandIn() as service:
        profile("-m", "strong", "--batch", "--base-url", service.url)
        assert len(service.batches) == 1
    assert list(written()) == USERS


def test_another_endpoint_is_asked_itself(profile):
    profile("-m", "strong")
    with StandIn() as other:
        profile("-m", "strong", "--base-url", other.url)
        assert len(other.calls) == 25


def test_a_forgotten_user_loses_their_call_and_their_line(profile, cli, server):
    server.behave = lambda call: '{"likes": ["Secret"]}' if user_of(call) == "u7" else None
    profile("-m", "strong")
    cli("store", "forget", "--user", "u7", "--yes")
    assert not any(b"Secret" in path.read_bytes() for path in Path().glob("results.db*"))
    profile("-m", "strong")
    assert "u7" not in written()


def test_it_never_replaces_its_log_and_a_dry_run_makes_no_file(profile, log, server):
    profile("-m", "strong", "-o", log, exit_code=2)
    assert "Estimate for 25 users" in profile("-m", "strong", "--dry-run").stdout
    assert list(Path().iterdir()) == [log] and not server.calls
