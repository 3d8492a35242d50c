"""`audit contamination` over HTTP, and its findings in a store."""

import json
from pathlib import Path

import pytest

from gistbench.records.contamination import PROBES
from gistbench.tests.contamination.standins import StandIns, dataset_of, seeded_rows
from gistbench.tests.report.pages import table_rows, words
from gistbench.tests.standin import StandIn, completion, cut_off, error, write_rows
from gistbench.tests.stores import query

ROWS = seeded_rows(0, users=10, objects=120)
STORE = ("--results-db", "r.db")
ITEMS = ("--probe", "recall-item")
KNOWS, GUESSES = ("-m", "knows"), ("-m", "popular")


@pytest.fixture
def log():
    return write_rows("log.csv", ROWS)


@pytest.fixture
def behave(server):
    """`knows` has every id's text. The other models are those of `StandIns`."""
    known, texts = StandIns(dataset_of(ROWS)), {id_: text for _, id_, text, _ in ROWS}

    def reply(call):
        if call.stage not in PROBES:
            return None
        if call.model == "knows":
            return texts.get(call.work.rpartition("\nId: ")[2], "No idea.")
        return getattr(known, call.model)(call.stage, call.work)

    server.behave = reply
    return reply


@pytest.fixture
def probe(cli, server, log, behave):
    def invoke(*arguments, **expected):
        fixed = ("-d", log, "--base-url", server.url, "--retries", 0)
        size = () if "-n" in arguments else ("-n", 12)
        return cli("audit", "contamination", *fixed, *size, *arguments, **expected)

    return invoke


def found(result):
    return {model["model"]: model for model in json.loads(result.stdout)["models"]}


def stored(cli, store="r.db"):
    listed = json.loads(cli("store", "list", "--results-db", store, "--json").stdout)
    return [(one["model"], one["exposed"]) for one in listed["contamination"]]


def test_several_models_are_probed_with_the_documented_requests(probe, server):
    result = probe(*KNOWS, *GUESSES, "--json")
    models = found(result)
    assert (models["knows"]["exposed"], models["popular"]["exposed"]) == (True, False)
    item = models["knows"]["probes"]["recall-item"]
    assert (item["hits"], item["rate"], item["control"]) == (12, 1, pytest.approx(1 / 12))
    assert item["examples"][0]["reply"] == item["examples"][0]["truth"]
    assert "sends rows of log" in result.stderr
    assert [len(server.stages(stage)) for stage in PROBES] == [24, 24, 48]
    assert {call.body["temperature"] for call in server.calls} == {0}
    labels = [line.partition(":")[0] for line in server.stages("recall-item")[0].work.split("\n")]
    assert labels == ["Dataset", *["Id", "Text"] * 3, "Id"]
    assert len(server.stages("recall-row")[0].items) == 10
    names = {call.work.partition("\n")[0] for call in server.stages("recall-text")}
    assert names == {"Dataset: log", "Dataset: Quillmere"}


def test_the_terminal_gives_the_finding_and_treats_replies_as_text(probe, server):
    assert "knows on log: evidence of exposure" in probe(*KNOWS, *ITEMS).stdout
    server.behave = lambda call: "\x1b[31m[bold]red"
    printed = probe("-m", "loud", *ITEMS).stdout
    assert "loud on log: none found" in printed and r"\x1b[31m[bold]red" in printed


def test_a_stopped_audit_resumes_and_pays_for_no_call_twice(probe, server):
    estimate = probe(*KNOWS, "--dry-run", "--price", "1,1").stdout
    assert not server.calls and "total" in estimate and " 48 " in estimate
    probe(*KNOWS, "--max-calls", 20, exit_code=3)
    probe(*KNOWS)
    assert len(server.calls) == len({call.key for call in server.calls}) == 48
    probe(*KNOWS, *ITEMS, "--fresh")
    assert len(server.calls) == 60


def test_a_failed_call_is_never_none_found_and_is_not_stored(probe, server, behave):
    def fail_once(call):
        return error(503, "Busy") if len(server.calls) == 5 else behave(call)

    server.behave = fail_once
    model = found(probe(*GUESSES, *ITEMS, *STORE, "--json", exit_code=3))["popular"]
    assert (model["exposed"], model["verdict"]) == (None, "inconclusive")
    assert model["probes"]["recall-item"]["failed"] == 1 and not Path("r.db").exists()
    assert found(probe(*GUESSES, *ITEMS, *STORE, "--json"))["popular"]["exposed"] is False
    assert len(server.calls) == 13


@pytest.mark.parametrize(
    ("reply", "count"),
    [
        (lambda call: "I’m sorry, but I can’t help with that.", "refused"),
        (lambda call: completion(call, "", finish="content_filter"), "refused"),
        (lambda call: cut_off(call, "<think>Hmm"), "empty"),
    ],
)
def test_refusals_are_counted_apart(probe, server, behave, reply, count):
    server.behave = lambda call: reply(call) if call.stage == "recall-text" else behave(call)
    model = found(probe(*GUESSES, "--json", "--max-tokens", 50))["popular"]
    text = model["probes"]["recall-text"]
    assert (text[count], text["tested"], text["rate"], model["exposed"]) == (24, 0, None, None)

    server.calls.clear()
    server.behave = lambda call: reply(call) if len(server.calls) <= 3 else behave(call)
    result = probe(*KNOWS, *ITEMS, "--json", "--max-tokens", 50, "--concurrency", 1)
    item = found(result)["knows"]["probes"]["recall-item"]
    assert (item[count], item["tested"], item["rate"], item["exposed"]) == (3, 9, 1, True)


def test_a_probe_that_cannot_apply_is_skipped_with_the_reason(probe, server, log):
    write_rows(log, [("u", "1", "Short", "explicit_positive")])
    model = found(probe(*KNOWS, "--json"))["knows"]
    assert model["exposed"] is None and not server.calls
    assert all(p["verdict"] == "skipped" and p["reason"] for p in model["probes"].values())
    assert "It takes 6 users" in probe(*KNOWS).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Give -m MODEL"),
        (("-m", "baseline:keywords"), "cannot be probed"),
        ((*KNOWS, "--corpus", "nowhere.txt"), "There is no file"),
        ((*KNOWS, "--results-db", "log.csv"), "not a gistbench store"),
        (("--corpus", "log.csv", *STORE), "Give -m"),
    ],
)
def test_bad_input_is_refused_before_any_call(probe, server, arguments, message):
    assert message in probe(*arguments, exit_code=2).stderr
    assert not server.calls


@pytest.fixture
def board(run, probe):
    """`knows` is audited before any run, and has two entries on a held-out board."""
    probe(*KNOWS, *GUESSES, *ITEMS, *STORE)
    settings = ("--judge", "judge", "--holdout", 0.2, "--no-taxonomy", "-n", 2)
    run(*KNOWS, *GUESSES, "-m", "strong", *settings)
    run(*KNOWS, "--rename-ids", *settings)


def test_score_shows_the_finding_beside_each_entry_of_the_model(board, cli, scores):
    assert {name: (model["exposed"], model["exposure"]) for name, model in scores().items()} == {
        "knows": (True, "evidence of exposure"),
        "knows[ids=renamed]": (True, "evidence of exposure"),
        "popular": (False, "none found"),
        "strong": (None, None),
    }
    printed = cli("score", *STORE).stdout
    assert "for knows, knows[ids=renamed]: the model knows which id has which text." in printed
    assert next(line for line in printed.split("\n") if " popular " in line).endswith("none found")
    assert "evidence of exposure" in cli("score", *STORE, "--format", "csv").stdout
    assert "Evidence of exposure for knows" in cli("score", *STORE, "--summary").stdout


def test_the_report_shows_the_finding_and_names_no_private_model_or_file(run, probe, cli):
    probe(*KNOWS, *GUESSES, *ITEMS, *STORE, "--dataset-name", "Secret")
    settings = ("--judge", "judge", "--no-taxonomy", "-n", 2, "--only", "evidence")
    run(*KNOWS, "--label", "Ours", *settings)

    def report():
        cli("report", *STORE, "--no-evidence", "-o", "r.html")
        return Path("r.html").read_text(encoding="utf-8")

    assert table_rows(report(), 'class="cards early"')[0].endswith(" evidence")
    run(*GUESSES, "-m", "strong", *settings)
    page = report()
    rows = {row.split()[1]: row for row in table_rows(page, 'class="ranking"')}
    assert rows["Ours"].endswith(" evidence") and rows["popular"].endswith(" none found")
    assert rows["strong"].endswith(" n/a")
    assert "Evidence of exposure for Ours: the model knows which id" in words(page)
    assert "Secret" not in page and "exposure for knows" not in page


def test_a_finding_is_of_one_dataset_and_a_later_weaker_one_does_not_hide_it(
    board, probe, scores, log, server
):
    probe(*KNOWS, "--probe", "recall-row", "-n", 40, *STORE)
    write_rows(log, ROWS[1:])
    server.behave = lambda call: "No idea."
    probe("-m", "strong", *ITEMS, *STORE)
    assert (scores()["knows"]["exposed"], scores()["strong"]["exposure"]) == (True, None)


def test_a_namesake_elsewhere_has_a_finding_of_its_own(run, probe, cli, log, server, scores):
    probe(*KNOWS, *ITEMS, *STORE)
    run(*KNOWS, "--judge", "judge", "-n", 2, "--holdout", 0.2)
    with StandIn() as other:
        other.behave = lambda call: "No idea." if call.stage in PROBES else None
        there = ("--base-url", other.url, "--judge-base-url", server.url)
        run(*KNOWS, *there, "--label", "clean", "-n", 2)
        assert [scores()[one]["exposed"] for one in ("knows", "clean")] == [True, None]
        audit = ("audit", "contamination", "-d", log, "-n", 12, "--base-url", other.url)
        cli(*audit, *KNOWS, *ITEMS, *STORE)
    assert [scores()[one]["exposed"] for one in ("knows", "clean")] == [True, False]
    assert "Evidence of exposure for knows: " in cli("score", *STORE).stdout
    assert other.url not in cli("score", *STORE, "--json").stdout


def test_a_finding_goes_with_its_models_last_entry(board, cli):
    cli("store", "remove", *STORE, "-m", "knows", "--yes")
    assert stored(cli) == [("knows", True), ("popular", False)]
    plan = cli("store", "remove", *STORE, "-m", "knows[ids=renamed]", "--yes").stderr
    assert "the contamination finding of knows on log" in plan
    assert stored(cli) == [("popular", False)]
    cli("store", "remove", *STORE, "--board", 1, "--yes")
    assert stored(cli) == []


def test_a_finding_without_an_entry_is_listed_and_removed_by_name(probe, cli):
    probe(*KNOWS, *GUESSES, *ITEMS, *STORE)
    assert "evidence of exposure" in cli("store", "list", *STORE).stdout
    cli("store", "remove", *STORE, *KNOWS, "--yes")
    assert stored(cli) == [("popular", False)]


def test_merge_keeps_the_later_of_two_findings(probe, cli, server):
    probe(*KNOWS, *GUESSES, *ITEMS, "--results-db", "a.db")
    server.behave = lambda call: "No idea."
    probe(*KNOWS, *ITEMS, "--results-db", "b.db")
    for target, order in (("ab.db", ("a.db", "b.db")), ("ba.db", ("b.db", "a.db"))):
        assert "finding" in cli("merge", *order, "--results-db", target).stdout
        assert stored(cli, target) == [("popular", False), ("knows", False)]


def test_forget_erases_the_calls_about_a_user_and_the_finding_names_nobody(probe, cli, log, server):
    write_rows(log, [(f"zqxj-{user}", *rest) for user, *rest in ROWS])
    server.behave = lambda call: call.work
    probe("-m", "echo", "--probe", "recall-row", *STORE)
    assert b"zqxj" not in Path("r.db").read_bytes()
    user = server.calls[0].work.split("\n")[1].removeprefix("User: ")
    theirs = sum(user in call.work for call in server.calls)
    cli("store", "forget", *STORE, "--user", user, "--yes")
    assert not any(user.encode() in path.read_bytes() for path in Path().glob("r.db*"))
    assert query("SELECT COUNT(*) FROM replies", store="r.db.cache") == [(12 - theirs,)]
    assert stored(cli) == [("echo", False)]
