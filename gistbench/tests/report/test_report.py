"""`gistbench report`: what the file holds, and what it must not."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pandas as pd
import pytest

from gistbench.profilers.controls import CONTROLS
from gistbench.records.board import Board
from gistbench.report.html import explorer, wording
from gistbench.tests.analysis.boards import good, scoring, write_board
from gistbench.tests.release.recordings import FIXTURES
from gistbench.tests.report.pages import (
    data_of,
    everything_in,
    evidence_of,
    paragraph_of,
    rate_citations,
    saved_plots,
    table_rows,
    verdict_of,
    words,
    write_group,
)
from gistbench.tests.standin import error, write_log, write_rows
from gistbench.tests.stores import THREE, query, write_oracle


def test_the_page_shows_the_leaderboards_figures(three, report, scores):
    rate_citations()
    page, middling = report(), scores()["middling"]
    low, high = middling["ci"]
    assert table_rows(page, 'class="ranking"')[1] == (
        f"2 middling too few users to tell 0.727 {low:.3f}–{high:.3f} "
        "0.667 0.500 0.571 1.000 4 0.600"
    )
    # Four users allow no p below 2/16, and Holm's correction for three pairs triples it.
    assert table_rows(page, 'class="gaps')[0].startswith("1 strong +0.273 p = 0.375")
    assert "Its lead over middling and weak could be chance" in verdict_of(page)
    assert table_rows(page, 'id="plot-failure-reasons"')[1:] == [
        "middling 4 0.0% 0.0% 100.0% 0.0% 0.0% 0.0%",
        "weak 8 50.0% 50.0% 0.0% 0.0% 0.0% 0.0%",
    ]
    assert "We evaluated 3 systems" in page
    assert "Citation quality is CiteEval-Auto" in page


def test_a_tie_among_enough_users_is_called_one(run, report):
    run(*THREE[:4], "-m", "middling-2", "--judge", "judge", "-d", write_log("ten.csv", users=10))
    row = table_rows(report(), 'class="ranking"')[1]
    assert row.startswith("2 middling no clear gap to another #2")


def test_the_method_gives_the_sizes_that_the_tests_had(run, report):
    run(*THREE, "-d", write_log("small.csv", users=1))
    tests = query("SELECT test_items FROM evidence WHERE test_items IS NOT NULL")
    sizes = [len(json.loads(items)) for (items,) in tests]
    assert min(sizes) < max(sizes) < 50
    assert f"from a test of {min(sizes)}–{max(sizes)} items" in paragraph_of(report())


@pytest.mark.parametrize(("times", "split"), [(True, "the newest"), (False, "a seeded random")])
def test_the_method_names_the_split_that_was_made(run, report, times, split):
    options = write_group()
    if not times:
        pd.read_csv("group.csv").drop(columns="interaction_time").to_csv("group.csv", index=False)
    run(*options, "-m", "strong", only="taste")
    for flags in ((), ("--no-evidence",)):
        assert f"we hid {split} 50% of each user's objects. From" in paragraph_of(report(*flags))


def test_the_method_counts_the_users_of_each_held_out_figure(report, cli):
    shutil.copy(FIXTURES[4] / "results.db", "r.db")
    [board] = json.loads(cli("score", "--results-db", "r.db", "--board", 2, "--json").stdout)[
        "boards"
    ]
    [users] = {model["taste_auc_users"] for model in board["models"]}
    assert f"which leaves {users} for Taste AUC" in paragraph_of(report("--board", 2))


def test_significant_gaps_are_starred(run, report):
    run(*THREE, "-d", write_log("ten.csv", users=10))
    page = report()
    assert table_rows(page, 'class="gaps')[0].startswith("1 strong +0.273 * p = 0.006")
    assert "Its lead over middling and weak is real." in verdict_of(page)


def test_the_report_holds_what_explain_prints(three, report, explain):
    held = evidence_of(report())["u0"]
    texts = dict(held["texts"])
    [packed] = (own for own in held["models"] if own["model"] == "middling")
    for interest in packed["interests"]:
        for item in interest["items"]:
            item["text"] = texts[item["object_id"]]
    printed = explain("middling")
    assert packed == {key: printed[key] for key in packed}


def test_a_store_always_gives_the_same_bytes(three, report):
    first = report()
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True}):
        assert report() == first
        assert matplotlib.rcParams["font.size"] == 30


def test_saved_plots_stand_alone(run, report):
    names = (r"strong $\oops$ <b>", "_middling #1f62b5", "weak 模型")
    models = [part for name in names for part in ("-m", name)]
    run(*models, "--judge", "builtin:lexical", "--price", "1,2")
    run("-m", names[0], "--max-history", 10, "--label", "short", "--price", "1,2")
    plots = saved_plots(report("--plots", "figures"))
    assert list(plots) == [
        "precision-recall",
        "groundedness-specificity",
        "spread",
        "failure-reasons",
        "domains",
        "history-length",
        "history-shown",
        "cost",
    ]
    [caveat] = Board("", "builtin:lexical", "").caveats
    for name, svg in plots.items():
        assert Path(f"figures/{name}.svg").read_text(encoding="utf-8") == svg
        text = " ".join(" ".join(ElementTree.fromstring(svg).itertext()).split())
        assert caveat in text
        assert all(model in text for model in names[: 1 if name == "history-shown" else 3])
        assert "var(" not in svg


def test_whose_evidence_is_held(three, report, monkeypatch):
    def held(*arguments):
        page = report(*arguments)
        assert len(data_of(page)["users"]) == 4
        return sorted(evidence_of(page)), words(page)

    users, text = held("--user", "u2")
    assert users == ["u2"]
    assert "scores for all 4 users, and the evidence for 1 asked for by id." in text
    users, _ = held("--user", "u2", "--evidence-users", 2)
    assert len(users) == 3
    assert "u2" in users
    monkeypatch.setattr(explorer, "DEFAULT_BYTES", 1)
    users, text = held()
    assert len(users) == 1
    assert "the evidence for 1 picked" in text
    assert len(held("--evidence-users", "all")[0]) == 4


def test_the_most_telling_users_are_picked_first(run, report, server):
    def behave(call):
        if call.stage == "extract" and "clip 5." in call.work and call.model == "weak":
            return "[]"
        return "[]" if call.stage == "extract" and "clip 7." in call.work else None

    server.behave = behave
    run(*THREE, "-d", write_log("ten.csv", users=10))
    assert sorted(evidence_of(report("--evidence-users", 2))) == ["u5", "u7"]


@pytest.mark.parametrize("taxonomy", [(), ("--no-taxonomy",)])
def test_no_evidence_leaves_out_all_private_text(run, report, server, taxonomy):
    Path("secret-folder").mkdir()
    rows = [
        (f"secret-user{u}", f"secret-id{u}{t}{n}", f"secret{t} secret-text", "explicit_positive")
        for u in range(4)
        for t in "abc"
        for n in range(3)
    ]
    log = write_rows("secret-folder/secret-log.csv", rows)

    def behave(call):
        if call.model == "weak" and "secret-id0" in call.work:
            return "secret-reply"
        if call.model == "weak" and "secret-id1" in call.work:
            return error(500, "secret-error")
        return None

    server.behave = behave
    write_oracle({"secret-user2": [1, 2]})
    Path("oracle.json").rename("secret-oracle.json")
    where = ("-d", log, "--base-url", f"{server.root}/secret-url/v1")
    server_only = ("--judge-base-url", where[-1])
    run(*where, *server_only, "-m", "strong", "--judge", "judge", "--seed", 1)
    run(
        *where,
        *server_only,
        *THREE,
        *taxonomy,
        "--seed",
        42,
        "--oracle",
        "secret-oracle.json",
        exit_code=3,
    )

    shared = everything_in(report()).lower()
    for part in ("user0", "id0a0", "text", "reply", "error", "log", "oracle"):
        assert f"secret-{part}" in shared
    assert "secreta videos" in shared
    assert "secret-folder" not in shared and "secret-url" not in shared

    page = report("--no-evidence")
    assert "secret" not in everything_in(page).lower()
    assert "127.0.0.1" not in page
    assert [user["id"] for user in data_of(page)["users"]] == ["#1", "#2", "#3", "#4"]
    assert len(table_rows(page, 'class="ranking"')) == 3

    front = report("--no-evidence", "--summary")
    assert "a private log" in front
    assert "secret" not in front + everything_in(Path("report-board-2.html").read_text("utf-8"))


def test_a_store_with_several_boards(three, run, cli, report):
    run(*THREE, "--no-judge")
    result = cli("report", "--results-db", "r.db", "--json")
    assert json.loads(result.stdout)["board"] == 2
    assert "--board N picks another:\n  1: log" in result.stderr
    page = Path("report.html").read_text(encoding="utf-8")
    assert "--board 1 log, 3 models" in words(page)
    assert "groundedness-specificity" not in saved_plots(page)
    assert table_rows(page, 'class="ranking"')[0].endswith("0.889 0.353–0.956 1.000 0.800 4")
    assert data_of(page)["ranked_by"] == "ig_f1"
    assert data_of(report("--board", 1))["ranked_by"] == "score"


def test_a_board_that_nobody_is_scored_on_still_shows_its_evidence(run, report):
    run("-m", "strong", "--judge", "judge")
    page = report()
    assert "Need 3 models to build oracle, have 1. Run 2 more." in page
    assert saved_plots(page) == {}
    assert len(evidence_of(page)) == 4


def test_is_sample_is_given_as_the_reason_for_no_test(run, explain, report):
    run(*THREE, "--is-sample", 1, "--mapper", "mapper")
    reasons = [one["retrieval"]["summary"] for one in explain("strong")["interests"]]
    assert reasons.count("Not tested, since --is-sample 1 did not draw its category.") == 3
    assert "no interest in its category is verified" in explain("weak", text=True)
    text = words(report())
    assert "measured on a seeded sample of at most 1 of each profile's verified categories" in text
    assert "by mapper, and recall" in text


def test_the_evidence_test_alone_claims_no_taste_test(run, report, explain):
    run("-m", "weak", "--judge", "judge")
    page = report()
    assert verdict_of(page).startswith("There is no lift, since the taste test was not made.")
    assert table_rows(page, 'class="cards early"') == ["weak 0.333 1.000 4"]
    assert "hid" not in paragraph_of(page)
    assert "Taste test" not in words(page)
    assert [explain("weak")[key] for key in ("held_out", "taste", "why_no_taste")] == [None] * 3


def test_rates_that_are_all_zero_are_left_out(report):
    write_board({name: scoring(0.5) for name in "abc"})
    assert "How the runs went" not in report()


def test_backticks_mark_our_commands_and_stay_text_in_a_label(report):
    write_board({**{name: scoring(0.5) for name in "abc"}, "`late`": {"v": [good(1)]}})
    page = report()
    assert "No scored user yet: `late`." in page
    assert "<code>late" not in page
    assert wording.command_parts("`a` and `audit judge`.") == ["`a` and ", "audit judge", "."]


def test_the_paragraph_says_who_was_evaluated_and_what_does_not_compare(run, report):
    run(*THREE, "-m", "control:random", "-n", 3)
    run("-m", "strong", "--repeats", 2, "--temperature", 1, "--label", "warm", "-n", 3)
    page = report()
    assert paragraph_of(page).startswith(
        "We evaluated 4 systems and 1 control on a sample of 3 of the 4 users of log."
    )
    assert "do not compare with those in the GISTBench paper" in paragraph_of(page)
    assert "Controls are built to understand nobody" in paragraph_of(page)
    assert "4 models and 1 control · 3 scored users" in words(page)
    run(*THREE, "--seed", 7)
    paragraph = paragraph_of(report())
    assert paragraph.startswith("We evaluated 3 systems on all 4 users of log.")
    assert "ontrol" not in paragraph


def test_every_control_is_explained_under_its_label(three, run, report):
    assert wording.CONTROLS.keys() == CONTROLS.keys()
    assert "Built to understand nobody" not in report()
    run("-m", "control:random", "--label", "Dice")
    for page in (report(), report("--summary")):
        assert "Dice Names drawn from the taxonomy" in words(page)


def test_each_users_unverified_interests_are_counted_by_reason(three, report):
    assert data_of(report())["users"][0]["unverified"] == [
        {},
        {"any": 1, "judged_irrelevant": 1},
        {"any": 2, "invented_ids": 1, "too_few_positives": 1},
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-o", "r.db"), "already in use"),
        (("-o", "."), "is a folder"),
        (("--plots", "log.csv"), "not a writable folder"),
        (("--user", "u9"), "no result for the user 'u9'"),
        (("--user", "u0", "--no-evidence"), "leaves out every user"),
        (("--evidence-users", "-1"), "neither a whole number nor 'all'"),
        (("--user", "u0", "--summary"), "a user of one board"),
        (("--board", 7), "has no board 7"),
    ],
)
def test_bad_input_writes_nothing(three, cli, arguments, message):
    assert message in cli("report", "--results-db", "r.db", *arguments, exit_code=2).stderr
    assert not Path("report.html").exists()
