"""What runs warn of is stored as events, which are merged, removed and erased by their columns."""

import asyncio
import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event as Flag

import pytest

from gistbench import evaluate
from gistbench.analysis.health import current_warnings, doubts
from gistbench.analysis.shortfall import find_shortfalls
from gistbench.records.events import Event, Kind
from gistbench.store.boards import find_board
from gistbench.store.database import Database
from gistbench.store.events import add_events
from gistbench.store.forgetting import FORGOTTEN_WARNING
from gistbench.tests.release.recordings import FIXTURES
from gistbench.tests.standin import answer, completion, cut_off, error
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, events, predict, query, write_oracle

RELEASED_LOG = FIXTURES[4] / "log.csv"  # its users are 7, 500, 007 and ann, with clips 0 to 3
FLAKY = ("-m", "flaky", "--judge", "judge", "--retries", 0)
SEVENS_FAILURE = ("failed_call", "flaky", "7")


@pytest.fixture
def run(run):
    return partial(run, *EVIDENCE_ONLY)


def failing(*numbers, words="down"):
    def behave(call):
        fails = call.model == "flaky" and any(f"clip {n}." in call.work for n in numbers)
        return error(500, words) if fails else None

    return behave


def cutting(call):
    is_cut = call.model.startswith("terse")
    return completion(call, answer(call)[:-9], finish="length") if is_cut else None


def of_board(read, store="r.db"):
    with Database(store) as db:
        return read(db, find_board(db, board_id=1))


def add(run_id, *added):
    with Database("r.db") as db:
        add_events(db, run_id, added)


def messages():
    return [message for (message,) in query("SELECT message FROM events ORDER BY id")]


@pytest.fixture
def store(cli):
    return lambda *arguments: cli("store", *arguments, "--results-db", "r.db", "--yes")


@pytest.fixture(params=["new", "upgraded"])
def seven_has_failed(request, run, server):
    if request.param == "upgraded":
        shutil.copy(FIXTURES[4] / "results.db", "r.db")
    else:
        server.behave = failing(0)
        run(*FLAKY, "-d", RELEASED_LOG, exit_code=3)


def test_forgetting_user_500_leaves_the_http_500_of_user_7(seven_has_failed, store):
    warnings = of_board(current_warnings)
    assert any("User 7 " in warning and "HTTP 500" in warning for warning in warnings)
    store("forget", "--user", "500")
    assert SEVENS_FAILURE in events()
    assert of_board(current_warnings) == warnings
    store("forget", "--user", "7")
    assert SEVENS_FAILURE not in events()
    assert b"HTTP 500" not in Path("r.db").read_bytes()


@pytest.mark.parametrize("echo", ["no quota for ann today", "cannot read #jazz clip 3.4"])
def test_an_echo_in_another_users_failure_is_erased_and_the_failure_stays(run, server, store, echo):
    server.behave = failing(0, words=echo)
    run(*FLAKY, "-d", RELEASED_LOG, exit_code=3)
    assert echo.encode() in Path("r.db").read_bytes()
    store("forget", "--user", "ann")
    assert (events(), messages()) == ([SEVENS_FAILURE], [FORGOTTEN_WARNING])
    assert echo.encode() not in Path("r.db").read_bytes()


def test_a_quotation_of_nobody_in_particular_goes_with_any_user_who_is_there(run, cli, store):
    run(*THREE)
    add(1, *(Event(Kind.JUDGE_CANNOT_READ, f"Such as {text}") for text in "甲乙"))
    add(1, Event(Kind.WORKER_LOST, "Lost."))
    cli("store", "forget", "--results-db", "r.db", "--user", "typo", "--yes", exit_code=2)
    store("forget", "--user", "u0")
    assert messages() == [FORGOTTEN_WARNING, "Lost."]


@pytest.mark.parametrize("silence", ["level", "disable"])
def test_logging_changes_nothing_that_is_stored(server, log, caplog, silence):
    server.behave = lambda call: failing(0, 1)(call) or cutting(call)

    def stored(path):
        models = {name: name for name in ("flaky", "terse", "judge")}
        settings = {"judge": "judge", "max_tokens": 900, "retries": 0, "base_url": server.url}
        evaluate(str(log), models, results_db=path, **settings)
        return sorted(query("SELECT kind, entry, user_id, message FROM events", store=path))

    heard = stored("heard.db")
    kinds = ["cut_replies", *["failed_call"] * 2, *["failed_taste_call"] * 2, "self_judged"]
    assert [kind for kind, *_ in heard] == kinds
    caplog.clear()
    if silence == "level":
        caplog.set_level(logging.ERROR, "gistbench")
    else:
        logging.disable()
    try:
        assert stored("silent.db") == heard
    finally:
        logging.disable(logging.NOTSET)
    assert not caplog.records


def test_two_runs_at_once_keep_their_own_events(server, log):
    under_way, other_has_ended = Flag(), Flag()

    async def behave(call):
        while call.model == "strong" and not other_has_ended.is_set():
            under_way.set()
            await asyncio.sleep(0.01)
        return failing(0)(call)

    def evaluated(model):
        settings = {"judge": "judge", "retries": 0, "base_url": server.url, "only": "evidence"}
        evaluate(str(log), {model: model}, results_db=f"{model}.db", **settings)

    server.behave = behave
    with ThreadPoolExecutor(1) as thread:
        slow = thread.submit(evaluated, "strong")
        try:
            assert under_way.wait(60)
            evaluated("flaky")
        finally:
            other_has_ended.set()
        slow.result()
    assert (events("strong.db"), events("flaky.db")) == ([], [("failed_call", "flaky", "u0")])


def test_a_merge_carries_each_event_once(run, server, cli):
    server.behave = failing(0, 1, 2)
    run(*FLAKY, exit_code=3)
    run("-m", "judge", "--results-db", "all.db")
    for _ in range(2):
        cli("merge", "r.db", "--results-db", "all.db")
    assert events("all.db") == [("self_judged", "judge", None), *events()]
    assert "failed for 3" in of_board(find_shortfalls, "all.db")[0].why


def test_an_entrys_events_go_with_it_and_a_runs_with_its_last_entry(run, server, store):
    run(*THREE)
    server.behave = cutting
    run("-m", "terse", "-m", "terse-2", "--precision", 0.001)
    store("remove", "-m", "terse")
    assert events() == [("precision_missed", None, None), ("cut_replies", "terse-2", None)]
    store("remove", "-m", "terse-2")
    assert events() == []


def test_the_engines_events_belong_to_a_models_entry_or_to_the_judges_run(run, server):
    def thinking(call):
        return cut_off(call, "<think>Hm") if "[chess-0-0]" in call.work else None

    server.behave = thinking
    run("-m", "strong", "--judge", "judge", "--max-tokens", 99, "--label", "mine")
    assert ("unfinished_thinking", "mine", None) in events()
    server.behave = lambda call: cut_off(call, "<think>Hm") if call.stage == "retrieve" else None
    run("-m", "weak", "--judge", "other", "--judge-max-tokens", 99, exit_code=3)
    assert ("unfinished_thinking", None, None) in events()


def test_doubts_are_grouped_hold_no_url_and_end_with_their_cause(run, server):
    run(*THREE)
    assert of_board(doubts) == []
    server.behave = lambda call: failing(0, 1)(call) or cutting(call)
    run(*FLAKY, "-m", "terse", exit_code=3)
    [failed], [cut] = of_board(find_shortfalls), of_board(doubts)
    assert (failed.label, failed.has) == ("flaky", 2) and "127.0.0.1" not in failed.why
    assert "cut off at the output cap for terse," in cut
    server.behave = lambda call: None
    run(*FLAKY, "-m", "terse")
    assert of_board(doubts) == [cut]
    run("-m", "terse", "--fresh")
    assert of_board(doubts) == []


def test_a_doubt_about_one_user_ends_when_that_result_is_replaced(run):
    profiles = {f"u{n}": {"Chess videos": ["chess-0-0"]} for n in range(4)}
    run(*predict(profiles), "--judge", "judge")
    add(1, *(Event(Kind.MISSING_PREDICTION, "None.", "mine", user) for user in ("u0", "u1")))
    assert "for 2 users of mine" in of_board(doubts)[0]
    run(*predict({**profiles, "u0": {}}))
    assert "for 1 user of mine" in of_board(doubts)[0]


def test_a_doubt_about_the_oracle_file_lasts_as_long_as_the_board_keeps_it(run, store):
    run("-m", "first", "--judge", "judge", *write_oracle({"u0": [1]}))
    add(1, Event(Kind.ORACLE_OF_OTHER_JUDGE, "Another."))
    run(*THREE)
    store("remove", "-m", "first")
    assert of_board(doubts) == ["The board's oracle file was made with another judge."]
    run(*THREE, "--oracle", "none")
    assert of_board(doubts) == []


def test_a_self_judged_board_is_not_said_to_be_so_twice(run):
    run("-m", "strong", "--judge", "self")
    assert (events(), of_board(doubts)) == ([("self_judged", "strong", None)], [])


def test_the_released_stores_warnings_become_events():
    shutil.copy(FIXTURES[4] / "results.db", "r.db")
    said = [
        w for (text,) in query("SELECT details FROM runs") for w in json.loads(text)["warnings"]
    ]
    Database("r.db").close()
    assert messages() == said
    assert events() == [
        SEVENS_FAILURE,
        ("cut_replies", "terse[max_tokens=50]", None),
        ("self_judged", "judge", None),
        ("mixed_models", None, None),
        ("judge_changed", None, None),
        ("precision_missed", None, None),
        ("stale_results", "mine", None),
    ]


@pytest.mark.parametrize("version", FIXTURES)
def test_every_old_wording_is_read_and_no_warning_is_lost(version):
    cut = "Replies were cut off at the output cap, which loses interests: "
    read = {
        "User x. y is unfinished for weak.": [("failed_call", "weak", "x. y")],
        "User User 1\n2 is unfinished for weak. b. Down.": [
            ("failed_call", "weak. b", "User 1\n2")
        ],
        f"{cut}1 of 1 chunk for strong, 2 of 3 chunks for weak. b. Raise --max-tokens.": [
            ("cut_replies", "strong", None),
            ("cut_replies", "weak. b", None),
        ],
        "Replies were empty, which counts against the model: 2 of 3 chunks for weak. If the": [
            ("empty_replies", "weak", None)
        ],
        "weak cites held-out objects, so its": [("cited_held_out", "weak", None)],
        "strong at your client counted 9 tokens in a prompt of about 2000, so": [
            ("cut_prompts", "strong", None)
        ],
        "judge spent its output cap on thinking, and did not": [
            ("unfinished_thinking", None, None)
        ],
        "Each model judges its own answers, and": [("self_judged", None, None)],
        "judge failed the exam's retrieve questions": [("failed_exam", None, None)],
        "judge could not finish the exam. Down.": [("failed_exam", None, None)],
        "builtin:lexical reads English, and met text in another script, such as 'я'.": [
            ("judge_cannot_read", None, None)
        ],
        "The name of the interest 'a' is long, and does not fit the judge's context.": [
            ("name_too_long", None, None)
        ],
        "http://a/v1 is set aside, to be tried again later: x": [("replica_set_aside", None, None)],
        "Batch b1 is gone, so its calls are sent again.": [("batch_lost", None, None)],
        "A Ray worker was lost. Its users will be done again.": [("worker_lost", None, None)],
        "Something\nelse.": [("other", None, None)],
    }
    shutil.copy(FIXTURES[version] / "results.db", "r.db")
    query("UPDATE runs SET details = json_set(details, '$.warnings', json('[]'))")
    query(
        "UPDATE runs SET details = json_set(details, '$.warnings', json(?), '$.entries', json(?)) "
        "WHERE id = 1",
        json.dumps(list(read)),
        json.dumps(["strong", "weak", "weak. b"]),
    )
    Database("r.db").close()
    assert events() == [event for own in read.values() for event in own]
    assert list(dict.fromkeys(messages())) == list(read)
