"""`store forget`, checked by searching the files' bytes. All that is the user's has `zq` in it."""

import importlib.util
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gistbench
from gistbench.client.cache import CallCache, OpenBatch
from gistbench.client.calls import Reply
from gistbench.embeddings.minilm import VectorCache
from gistbench.errors import IncompleteError
from gistbench.files import cache_folder
from gistbench.judges.embedded import EmbeddedJudge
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
    run(*THREE, "--new-board", *write_oracle({USER: [1], "ann": [2]}))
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
    Path("log.csv").rename("moved.csv")
    assert "Give -d the log" in forget(exit_code=2).stderr
    assert "8 items known to be theirs alone" in forget("-d", "moved.csv").stderr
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


def test_later_runs_leave_them_out(run, server, cli, forget):
    server.behave = picking_everything
    run(*THREE, "--pool-size", 20)
    forget()
    server.behave = lambda call: None
    server.calls.clear()
    run(*THREE, "--pool-size", 20)
    assert not server.calls
    stored = ("--results-db", "r.db", "--user", "ann")
    assert "a forgotten user" in cli("explain", *stored, "-m", "strong").stdout
    run("-m", "later", "-m", "control:popular", "-m", "control:shuffled", "--pool-size", 20)
    assert "a forgotten user" not in cli("explain", *stored, "-m", "later").stdout
    run(*THREE, "--seed", 7, *write_oracle({USER: [1], "ann": [2]}))
    probing = ("-d", "log.csv", "-m", "strong", "--results-db", "r.db", "--base-url", server.url)
    assert "Leaving out 1 user" in cli("audit", "contamination", *probing).stderr
    assert server.calls
    assert not [call for call in server.calls if "zqxj" in call.key.lower()]
    assert files_with_traces() == []
    assert query("SELECT COUNT(*) FROM datasets") == [(1,)]
    Path("users.txt").write_text(USER)
    assert "has forgotten" in run(*THREE, "--users", "users.txt", exit_code=2).stderr


def test_the_log_is_read_where_and_as_it_was_run(run, forget, log):
    log.write_text(log.read_text().replace("user_id", "member"))
    run(*THREE, "-n", 1, *EVIDENCE_ONLY, "--column", "user_id=member")
    assert query("SELECT 1 FROM histories WHERE user_id = ?", USER) == []
    log.write_text(log.read_text() + "di,new,#new clip,explicit_positive,5\n")
    forget()
    assert files_with_traces() == []


def test_without_the_log_the_rest_is_erased_and_it_says_so(run, forget, log):
    run(
        *THREE,
        "-n",
        1,
        *EVIDENCE_ONLY,
        *write_oracle({USER: [1], "ann": [2], "bob": [2], "cy": [2]}),
    )
    shutil.copy(log, "backup.csv")
    log.write_text(re.sub(f"{USER}.*\n", "", log.read_text()))
    assert "may remain" in " ".join(forget(exit_code=3).stderr.split())
    assert USER.encode() not in Path("r.db").read_bytes()
    forget("-d", "backup.csv")
    assert files_with_traces() == []


def test_their_own_text_of_a_shared_item_goes(run, forget, log):
    log.write_text(log.read_text().replace("#baking for everybody", "#baking at zqxj's", 1))
    run(*THREE)
    forget()
    assert files_with_traces() == []
    assert query("SELECT text FROM pool WHERE object_id = 'hit'") == [("#baking for everybody",)]


def test_what_a_control_took_from_them_goes(run, forget):
    run("-m", "control:popular", "-m", "strong", "--judge", "judge")
    named = "SELECT 1 FROM interests JOIN results ON id = result_id WHERE name LIKE '%zqxj%'"
    assert query(f"{named} AND user_id = 'ann'")
    forget()
    assert files_with_traces() == []


def test_the_machines_caches_lose_them_too(run, forget, cli, server):
    run(*THREE)
    cache = CallCache(cache_folder() / "audit.cache")
    cache.note_owner(b"theirs", USER)
    cache.put(
        {b"theirs": Reply("zqxj"), b"probe": Reply("#zqxjing clip 3"), b"exam": Reply("kept")}
    )
    cache.close()
    vectors = VectorCache(cache_folder() / "embeddings-0.sqlite")
    vectors.put({"zqxjing clip 3": b"zqxj"})
    forget()
    assert not [path for path in cache_folder().iterdir() if MARK.search(path.read_bytes())]
    assert len(query("SELECT 1 FROM replies", store=cache_folder() / "audit.cache")) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs fcntl")
def test_a_run_that_makes_no_call_locks_the_store_too(run, monkeypatch):
    endings, relevant = [], EmbeddedJudge.relevant

    def forget_meanwhile(*arguments):
        if not endings:
            line = ["store", "forget", "--results-db", "r.db", "--user", USER, "--yes"]
            endings.append(subprocess.run([sys.executable, "-m", "gistbench", *line], check=False))
        return relevant(*arguments)

    monkeypatch.setattr(EmbeddedJudge, "relevant", forget_meanwhile)
    run("-m", "baseline:keywords", "--judge", "builtin:lexical")
    assert endings[0].returncode == 3


def test_a_run_that_was_prepared_before_stores_nothing(run, forget, log):
    run(*THREE)

    def forgetful(rows):
        if files_with_traces():
            forget()
        return []

    with pytest.raises(IncompleteError, match="just forgotten"):
        gistbench.evaluate(log, {"f": forgetful}, results_db="r.db", judge="builtin:lexical")
    assert files_with_traces() == []


@pytest.mark.parametrize("first", ["forgot.db", "old.db"])
def test_no_merge_or_import_brings_them_back(run, cli, forget, server, first):
    server.behave = picking_everything
    run(*THREE, *write_oracle({USER: [1], "ann": [2]}))
    cli("export", "--results-db", "r.db", "-o", "tables")
    shutil.copy("r.db", "old.db")
    Path("ann.txt").write_text("ann")
    run("-m", "later", "--judge", "judge", "--users", "ann.txt", "--results-db", "shard.db")
    forget()
    before, old = others_scores(cli), Path("old.db").read_bytes()
    Path("r.db").rename("forgot.db")
    cli("merge", first, *({"forgot.db", "old.db"} - {first}), "--results-db", "r.db")
    assert others_scores(cli) == before
    cli("merge", "shard.db", "--results-db", "r.db")
    cli("import", "tables", "--no-taxonomy", "--results-db", "r.db")
    assert query("SELECT COUNT(*) FROM results") == [(3 * 3 + 1 + 3 * 3,)]
    assert files_with_traces() == []
    assert "store forget" in cli("merge", "r.db", "--results-db", "old.db", exit_code=2).stderr
    assert Path("old.db").read_bytes() == old


def test_an_item_that_two_forgotten_users_shared_goes_with_the_second(run, forget, log):
    log.write_text(
        log.read_text() + "".join(f"{u},p,#zqxj pair,explicit_positive,2\n" for u in (USER, "ann"))
    )
    run(*THREE)
    forget()
    assert query("SELECT text FROM pool WHERE object_id = 'p'")
    forget(user="ann")
    assert query("SELECT text FROM pool WHERE object_id = 'p'") == []
