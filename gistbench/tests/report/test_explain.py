"""`gistbench explain`, against figures worked out by hand."""

import json
from pathlib import Path

import pytest

from gistbench.analysis.verdicts import rule_checks
from gistbench.records.engagement import SIGNALS
from gistbench.records.rule import EvidenceRule
from gistbench.tests.report.pages import rate_citations
from gistbench.tests.standin import error, write_rows
from gistbench.tests.stores import THREE, predict, write_oracle


def named(explanation):
    return {interest["name"]: interest for interest in explanation["interests"]}


def working(explanation):
    return {
        step["name"]: (step["working"], step["value"] and round(step["value"], 3))
        for step in explanation["steps"]
    }


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((0, 2, 0, 0), [("2 implicit positives, needs 3", False)]),
        ((1, 0, 0, 0), [("1 explicit positive, needs 2", False)]),
        ((0, 0, 0, 0), [("no positives, needs 2 explicit", False)]),
        ((1, 1, 0, 0), [("1 explicit positive and 1 implicit positive, needs 2 explicit", False)]),
        (
            (1, 2, 0, 0),
            [
                (
                    "1 explicit positive and 2 implicit positives, needs 1 explicit and 2 implicit",
                    True,
                )
            ],
        ),
        (
            (0, 3, 4, 2),
            [
                ("3 implicit positives, needs 3", True),
                ("4 implicit negatives, at most 3 allowed", False),
                ("2 explicit negatives, at most 2 allowed", True),
            ],
        ),
    ],
)
def test_the_count_is_set_against_the_nearest_clause(counts, expected):
    checks = rule_checks(dict(zip(SIGNALS, counts, strict=True)), EvidenceRule())
    assert [(check.text, check.met) for check in checks] == expected


def test_a_score_is_traced_to_its_items(three, explain, server):
    server.stop()
    Path("log.csv").unlink()
    explanation = explain("middling")
    assert working(explanation) == {
        "IG_P": ("2 / 3", 0.667),
        "IG_R": ("2 / 4", 0.5),
        "IG_F1": ("HM(0.667, 0.500)", 0.571),
        "IS": ("2 / 2", 1.0),
        "Score": ("HM(0.571, 1.000)", 0.727),
    }
    assert sorted(c["found_by"]["strong"] for c in explanation["missed"]) == [
        ["Chess videos"],
        ["Tennis videos"],
    ]
    baking, _, knitting = explanation["interests"]
    assert baking["items"][0] == {
        "object_id": "baking-0-0",
        "signal": "explicit_positive",
        "text": "#baking clip 0.0",
        "relevant": True,
        "retrieved": True,
    }
    assert baking["retrieval"]["summary"] == "The judge found 5 of 5 cited items in a test of 50."
    assert knitting["summary"] == "Not verified: evidence judged irrelevant"
    assert [item["relevant"] for item in knitting["items"]] == [False] * 6
    assert knitting["retrieval"]["summary"].startswith("Not tested, since no interest")

    text = " ".join(explain("middling", text=True).split())
    assert "2 of 3 interests verified. Score 0.727." in text
    assert "[tennis-0-1] implicit positive, irrelevant #tennis clip 0.1" in text
    assert "no positives, needs 2 explicit: not met" in text
    assert "strong: Chess videos" in text


def test_every_explained_score_is_the_leaderboards(three, explain, cli):
    cli("score", "--results-db", "r.db", "-o", "rows.json")
    rows = json.loads(Path("rows.json").read_text())
    assert len(rows) == 12
    for row in rows:
        assert explain(row["model"], row["user_id"])["steps"][-1]["value"] == row["harmonic_mean"]


def test_too_few_and_invented_citations_and_wrong_picks(run, explain, server):
    def distracted(call):
        if call.stage == "retrieve":
            other = next(n for n, text in call.items if "#chess" not in text)
            chess = [n for n, text in call.items if "#chess" in text]
            return json.dumps({"items": [other, *chess]})
        return None

    server.behave = distracted
    profile = {
        "Baking videos": ["baking-0-1", "baking-0-2"],
        "Rowing videos": ["nowhere"],
        "Chess videos": ["chess-0-0", "chess-0-1", "chess-0-2", "chess-0-3"],
    }
    run(*predict({"u0": profile}), "--judge", "judge")
    baking, rowing, chess = explain("mine")["interests"]
    assert baking["checks"] == [{"text": "2 implicit positives, needs 3", "met": False}]
    assert baking["note"].startswith("The judge was not asked")
    assert (rowing["invented_ids"], rowing["reason"]) == (["nowhere"], "invented_ids")
    assert chess["retrieval"]["score"] == 0.75
    assert sorted(item["retrieved"] for item in chess["items"]) == [False, True, True, True]
    [pick] = chess["retrieval"]["wrong_picks"]
    assert pick["text"] in explain("mine", text=True)


def test_a_name_that_is_too_long_is_not_blamed_on_its_citations(run, explain):
    cited = ["chess-0-0", "chess-0-1", "chess-0-2"]
    run(*predict({"u0": {"Chess": cited, "Chess " * 9: cited}}), "--judge", "judge")
    stuffed = explain("mine")["interests"][1]
    assert (stuffed["reason"], stuffed["checks"]) == ("name_too_long", [])
    assert stuffed["note"].startswith("A name of over 8 words")
    assert stuffed["retrieval"]["summary"] == "A name that is too long is not tested, and scores 0."


def test_a_user_who_waits_for_an_oracle(run, explain):
    run("-m", "strong", "-m", "weak", "--judge", "judge")
    explanation = explain("weak")
    assert (explanation["status"], explanation["steps"]) == ("waiting", [])
    [note] = explanation["notes"]
    assert note.startswith("Not scored yet. Need 3 models to build oracle, have 2. Run 1 more.")
    assert len(explanation["missed"]) == 3


def test_failed_calls_are_not_a_zero(run, explain, server):
    def behave(call):
        if call.model == "weak" and "chess-0-0" in call.work:
            return error(500, "down")
        if call.stage == "relevance" and "clip 1." in call.work:
            return "I would rather not say."
        return None

    server.behave = behave
    run(*THREE, exit_code=3)
    missing, unfinished = explain("weak"), explain("strong", "u1")
    assert (missing["status"], missing["steps"]) == ("missing", [])
    assert (unfinished["status"], unfinished["steps"]) == ("unfinished", [])
    assert {interest["status"] for interest in unfinished["interests"]} == {"left_out"}
    assert all(not interest["checks"] for interest in unfinished["interests"])
    assert "not a zero" in explain("strong", "u1", text=True)
    assert "left out" in explain("strong", "u1", "--brief", text=True)
    assert "not a zero" in explain("weak", "u0", "--brief", text=True)


def test_unjudged_questions_are_left_out_of_the_arithmetic(run, explain, server):
    failing = {("relevance", "Chess videos"), ("retrieve", "Tennis videos")}
    server.behave = lambda call: (
        "Hmm." if call.interests and (call.stage, call.interests[0]) in failing else None
    )
    run(*THREE, exit_code=3)
    explanation = explain("strong")
    interests = named(explanation)
    assert interests["Chess videos"]["summary"].startswith("Left out of the score")
    assert interests["Tennis videos"]["retrieval"]["summary"].endswith("left out of S_c.")
    assert working(explanation)["IG_P"] == ("3 / 3", 1.0)
    assert working(explanation)["IS"] == ("2 / 2", 1.0)
    assert "left 2 of" in explanation["notes"][0]


def test_a_failed_chunk_shows_the_reply(run, explain, server):
    server.behave = lambda call: "Sorry, [bold]no[/bold]." if call.model == "weak" else None
    run(*THREE)
    assert explain("weak")["failed_chunks"] == [
        {"chunk": 1, "reason": "no array of interests", "reply": "Sorry, [bold]no[/bold]."}
    ]
    assert working(explain("weak"))["Score"] == ("HM(0.000, 0.000)", 0.0)
    assert "Sorry, [bold]no[/bold]." in explain("weak", text=True)
    assert "Chunk 1 added no interests" in explain("weak", "u0", "--brief", text=True)


def test_without_a_judge_or_a_taxonomy(run, explain):
    run(*THREE, "--no-judge", "--no-taxonomy")
    explanation = explain("middling")
    knitting = named(explanation)["Knitting videos"]
    assert (knitting["status"], knitting["category"]) == ("verified", "knitting videos")
    assert knitting["note"] == "With no judge, the citations are taken at their word."
    assert working(explanation)["IG_R"] == ("3 / 5", 0.6)
    assert working(explanation)["Score"] == ("not measured", None)
    assert "IG_F1 0.750." in explain("middling", text=True)


def test_oracle_files(run, explain):
    run("-m", "strong", "--judge", "judge", *write_oracle({"u0": list(range(1, 9))}))
    sizes_only = explain("strong")
    assert working(sizes_only)["IG_R"] == ("4 / 8", 0.5)
    assert "Only the sizes of the oracle oracle.json" in sizes_only["notes"][0]
    assert {line["in_oracle"] for line in sizes_only["categories"]} == {None}

    options = (*write_oracle({"u0": [1]}), "--taxonomy", "default", "--freeze-oracle")
    frozen = explain("strong", "u0", *options)
    assert working(frozen)["IG_R"] == ("0 / 1", 0.0)
    assert [category["found_by"] for category in frozen["missed"]] == [{}]
    assert "the oracle file" in explain("strong", "u0", *options, text=True)


def test_a_control_says_that_it_feeds_no_oracle(three, run, explain):
    run("-m", "control:random")
    assert "never adds to it" in explain("control:random")["notes"][0]
    assert all("control:random" not in c["found_by"] for c in explain("weak")["missed"])


def test_an_imported_board_claims_no_count(three, cli, explain, report):
    cli("export", "--results-db", "r.db", "-o", "tables")
    Path("r.db").unlink()
    cli("import", "tables", "--results-db", "r.db")
    explanation = explain("middling")
    assert "imported" in explanation["notes"][0]
    assert working(explanation)["Score"] == ("HM(0.571, 1.000)", 0.727)
    knitting = named(explanation)["Knitting videos"]
    assert (knitting["summary"], knitting["checks"], knitting["items"]) == ("Not verified", [], [])
    assert "imported from the reference implementation" in report()


def test_citation_edits_are_shown(three, explain):
    rate_citations()
    text = " ".join(explain("middling", text=True).split())
    assert "CiteEval-Auto 0.600." in text
    assert "[baking-0-1] remove: misleading #baking clip 0.1" in text
    assert "[chess-0-0] add: a better item was missed #chess clip 0.0" in text
    assert "CiteEval" not in explain("strong", text=True)


def test_text_is_whole_and_stays_text(run, explain):
    text = "chess [red]x[/red] :smile: \x1b[2J " + "word " * 200 + "y" * 500 + " END"
    write_rows("odd.csv", [("007", f"[b]{n}", text, "explicit_positive") for n in range(3)])
    run(
        "-d",
        "odd.csv",
        *predict({"007": {"Chess [i]": ["[b]0", "[b]1", "[b]2"]}}),
        "--judge",
        "judge",
    )
    shown = explain("mine", "007", text=True)
    assert "\x1b" not in shown
    assert "Chess [i]" in shown
    assert "".join(shown.split()).count("".join(text.split()).replace("\x1b", r"\x1b")) == 3


def test_a_mistyped_name_gets_the_right_ones(three, cli):
    def fails(model, user, store="r.db"):
        return cli(
            "explain", "--results-db", store, "-m", model, "--user", user, exit_code=2
        ).stderr

    assert "Did you mean 'strong'?" in fails("strng", "u0")
    assert "It has 4 users: u0, u1, u2, u3." in fails("strong", "nobody")
    assert "There is no store" in fails("strong", "u0", "none.db")
    assert not Path("none.db").exists()


def test_the_brief_form_has_a_line_for_each_interest(three, explain):
    lines = [
        " ".join(line.split())
        for line in explain("middling", "u0", "--brief", text=True).splitlines()
    ]
    assert lines[5:8] == [
        "1 Baking videos yes 5 1.000",
        "2 Camping videos yes 4 1.000",
        "3 Knitting videos no: evidence judged irrelevant 6 n/a",
    ]
    text = " ".join(lines)
    assert "Precision (IG_P) 0.667, Recall (IG_R) 0.500, Groundedness (IG_F1) 0.571" in text
    assert "Categories missed:" in text
    assert "clip" not in text
    assert len(lines) < 20


def test_one_interest_is_shown_alone(three, explain, cli):
    text = explain("middling", "u0", "--interest", 3, text=True)
    assert "3. Knitting videos" in text
    assert "#tennis clip 0.1" in text
    assert "Baking" not in text
    command = ("explain", "--results-db", "r.db", "-m", "middling", "--user", "u0")
    assert "middling has 3 interests" in cli(*command, "--interest", 4, exit_code=2).stderr
    assert "holds everything" in cli(*command, "--brief", "--json", exit_code=2).stderr
