"""`store forget`, checked by searching the files' bytes. All that is the user's has `zq` in it."""

import importlib.util
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gistbench.client.cache import CallCache, OpenBatch
from gistbench.client.calls import Reply
from gistbench.tests.standin import answer, error, write_rows
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, query, write_oracle

USER = "zqxj-person"
MARK = re.compile(rb"zqxj", re.IGNORECASE)


@pytest.fixture
def log():
    """Four users of eight clips each, and one item that they all share."""
    rows = []
    for user, topic in {USER: "zqxjing", "ann": "chess", "bob": "jazz", "cy": "poker"}.items():
        for n in range(8):
            signal = "implicit_negative" if n == 4 else "explicit_positive"
            rows.append((user, f"{topic}-{n}", f"#{topic} clip {n}", signal, 100 + n))
        rows.append((user, "hit", "#baking for everybody", "explicit_positive", 1))
    return write_rows("log.csv", rows)


@pytest.fixture
def forget(cli):
    def invoke(*arguments, user=USER, **expected):
        line = ("store", "forget", "--results-db", "r.db", "--user", user, "--yes")
        return cli(*line, *arguments, **expected)

    return invoke


def files_with_traces():
    return sorted(path.name for path in Path().glob("r.db*") if MARK.search(path.read_bytes()))


def cached(sql="SELECT COUNT(*) FROM replies"):
    return query(sql, store="r.db.cache")[0][0]


def echoing_their_item(call):
    found = re.search(r"#zqxjing clip \d", call.work)
    return found and error(500, f"Not {found[0]}")


def picking_everything(call):
    """So that the user's items are among the picks in other users' tests."""
    if call.stage in ("retrieve", "holdout"):
        first = sorted(call.items, key=lambda item: "zqxj" not in item[1])
        return json.dumps({"items": [int(n) for n, _ in first], "why": first[0][1]})
    if call.stage == "extract" and "zqxj" not in call.work:  # and among their invented ids
        return json.dumps([*json.loads(answer(call)), {"interest": "X", "item_ids": ["zqxjing-0"]}])
    return None


def others_scores(cli):
    cli("score", "--results-db", "r.db", "-o", "scores.json")
    return [row for row in json.loads(Path("scores.json").read_text()) if row["user_id"] != USER]


@pytest.mark.parametrize("local_disk", [True, False])
def test_no_byte_is_left_and_the_others_are_as_they_were(
    run, server, cli, forget, monkeypatch, local_disk
):
    monkeypatch.setattr("gistbench.client.cache.on_local_disk", lambda path: local_disk)
    server.behave = echoing_their_item
    failing = ("-m", "weak", "--judge", "judge", "--pool-size", 1, "--retries", 0)
    run(*failing, *EVIDENCE_ONLY, exit_code=3)
    server.behave = picking_everything
    run(*THREE, "--holdout", 0.3)
    run(*THREE, *write_oracle({USER: [1], "ann": [2]}))
    run(*THREE, "--fresh")  # which leaves old copies in free pages
    stored = ("--results-db", "r.db", "--board", 3)
    cli("cite", *stored, "--judge", "builtin:lexical", "--base-url", server.url)
    before, spent = others_scores(cli), query("SELECT * FROM spending")
    assert files_with_traces() == ["r.db", "r.db.cache"]

    said = forget().stderr
    for part in (
        "6 profiles",
        "8 items known to be theirs alone",
        "1 line of a board's",
        "4 warnings",
    ):
        assert part in said
    assert "unknown users" not in said
    assert files_with_traces() == []
    assert (others_scores(cli), query("SELECT * FROM spending")) == (before, spent)
    assert query("SELECT text FROM pool WHERE board_id = 3 AND object_id = 'hit'")
    assert "a forgotten user" in cli("explain", *stored, "-m", "strong", "--user", "ann").stdout
    for board in (2, 3):
        cli("report", "--results-db", "r.db", "--board", board, "-o", "r.html")
    forget(user="ann")
    assert "a forgotten user" in cli("explain", *stored, "-m", "strong", "--user", "bob").stdout


def test_their_calls_go_from_every_command_and_no_other_is_paid_again(run, server, cli, forget):
    server.behave = lambda call: "Pardon?" if call.stage.startswith("cit") else None
    run(*THREE)
    asking = ("--results-db", "r.db", "--judge", "auditor", "--base-url", server.url)
    cli("audit", "evidence", *asking)
    cli("cite", *asking, "-m", "strong", exit_code=3)
    assert cached("SELECT COUNT(*) FROM replies WHERE key NOT IN (SELECT key FROM owners)") == 0
    assert cached("SELECT COUNT(DISTINCT user) FROM owners") == 4
    forget()
    server.calls.clear()
    cli("audit", "evidence", *asking)
    assert not server.calls
    Path("r.db").unlink()
    run(*THREE)
    assert {call.stage for call in server.calls} >= {"extract", "relevance", "retrieve"}
    assert all("zqxj" in call.work.lower() for call in server.calls)


def test_a_call_that_two_users_made_goes_with_the_second(run, forget):
    rows = [(u, f"v{n}", f"#zqxjing {n}", "explicit_positive") for u in "ab" for n in range(3)]
    run("-m", "strong", "-d", write_rows("twins.csv", rows))
    assert "that others also made will stay" in forget(user="a").stderr
    assert files_with_traces() == ["r.db", "r.db.cache"]
    forget(user="b")
    assert (files_with_traces(), cached()) == ([], 0)


def test_the_log_tells_the_items_of_a_user_who_was_never_evaluated(run, forget):
    run(*THREE, "-n", 1)
    assert query("SELECT 1 FROM results WHERE user_id = ?", USER) == []
    assert "give their log with -d" in forget(exit_code=2).stderr
    assert "8 items known to be theirs alone" in forget("-d", "log.csv").stderr
    assert files_with_traces() == []
    assert query("SELECT COUNT(*) FROM pool WHERE object_id = 'hit'") == [(1,)]


def test_an_open_batch_no_longer_collects_their_calls():
    theirs, shared, other, unknown = (bytes([n]) * 32 for n in range(4))
    cache = CallCache(Path("r.db.cache"))
    for key, user in ((theirs, USER), (shared, USER), (shared, "ann"), (other, "ann")):
        cache.note_owner(key, user)
    cache.save_batch(
        "m", OpenBatch("f1", "b1", [k.hex() for k in (theirs, shared, other, unknown)])
    )
    cache.save_batch("m", OpenBatch("f2", "b2", [theirs.hex()]))
    cache.put({shared: Reply("kept")})
    calls = cache.calls_to_erase(USER)
    assert calls == ({theirs}, {shared}, {unknown}, set())
    cache.erase(USER, calls)
    assert cache.open_batches("m") == [OpenBatch("f1", "b1", [shared.hex(), other.hex()])]
    assert cache.get(shared) == Reply("kept")
    cache.close()


def test_a_released_cache_is_dropped_with_consent(cli, forget):
    for suffix in ("", ".cache"):
        fixture = Path(__file__).parents[1] / f"release/fixtures/results.db{suffix}"
        shutil.copy(fixture, f"r.db{suffix}")
    user, replies = query("SELECT user_id FROM results")[0][0], cached()
    asked = cli("store", "forget", "--results-db", "r.db", "--user", user, exit_code=2)
    assert f"drops {replies} cached calls of unknown users" in asked.stderr
    assert cached() == replies
    forget(user=user)
    assert query("SELECT 1 FROM results WHERE user_id = ?", user) == []
    assert b'"text"' not in Path("r.db.cache").read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="needs fcntl")
def test_a_store_that_a_run_is_using_is_left_alone(run, server):
    endings = []

    def forget_meanwhile(call):
        if not endings:
            line = ["store", "forget", "--results-db", "r.db", "--user", USER, "--yes"]
            command = [sys.executable, "-m", "gistbench", *line]
            endings.append(subprocess.run(command, capture_output=True, check=False))

    server.behave = forget_meanwhile
    run("-m", "strong")
    assert endings[0].returncode == 3
    assert b"Another process is using" in endings[0].stderr


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs Ray")
def test_calls_keep_their_user_across_ray(run, server, log):
    options = ["-m", "strong", "-d", log, "--base-url", server.url]
    line = ["run", *options, "--results-db", "ray.db", "--ray", "local"]
    subprocess.run([sys.executable, "-m", "gistbench", *line], check=True)
    run(*options)
    owners = "SELECT * FROM owners"
    assert query(owners, store="ray.db.cache") == query(owners, store="r.db.cache") != []


def test_a_later_run_on_the_same_log_can_still_be_explained(run, server, cli, forget):
    server.behave = picking_everything
    run(*THREE)
    forget()
    run(*THREE)
    said = cli("explain", "--results-db", "r.db", "-m", "strong", "--user", "ann").stdout
    assert "a forgotten user" in said
    run("-m", "later")
    said = cli("explain", "--results-db", "r.db", "-m", "later", "--user", "ann").stdout
    assert "a forgotten user" in said
