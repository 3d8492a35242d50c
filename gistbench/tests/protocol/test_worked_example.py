"""One user's score, worked out by hand and asserted through the command line."""

import json
from pathlib import Path

import pytest

from gistbench.tests.standin import write_rows
from gistbench.tests.stores import findings_of, predict, write_oracle

CATEGORIES = {"Chess openings": 1, "Chess endgames": 1, "Surfing": 2, "Opera": 3, "Jazz piano": 4}


def rows(name, signal, count):
    return [("u", f"{name}{n}", f"{name} item {n}", signal) for n in range(count)]


@pytest.fixture
def example(run, server):
    write_rows(
        "log.csv",
        rows("chess", "implicit_positive", 4)
        + rows("surfing", "explicit_positive", 2)
        + rows("jazz", "implicit_positive", 3)
        + rows("filler", "implicit_negative", 60),
    )
    Path("t.csv").write_text(
        "category_id,category_name\n" + "".join(f"{n},C{n}\n" for n in range(1, 7))
    )

    def judge(call):
        if call.stage == "categorize":
            named = {n: json.loads(name) for n, name in call.items}
            pairs = [{"interest": n, "category": CATEGORIES[name]} for n, name in named.items()]
            return json.dumps({"mappings": pairs})
        if call.stage == "retrieve" and call.interests == ["Surfing"]:
            position = {text: n for n, text in call.items}
            wrong = next(n for n, text in call.items if text.startswith("filler"))
            return f"{position['surfing item 0']}, {wrong}, {position['surfing item 1']}"
        return "NONE" if call.stage == "retrieve" and "endgames" in call.work else None

    server.behave = judge
    profile = {
        "Chess openings": ["chess0", "chess1", "chess2", "chess3"],  # verified; 4 of 4 found
        "Chess endgames": ["chess0", "made-up"],  # too few; 0 of 1 found
        "Surfing": ["surfing0", "surfing1"],  # verified; 1 of the first 2 picks is right
        "Opera": ["jazz0", "jazz1", "jazz2"],  # judged irrelevant
        "Jazz piano": ["jazz0", "jazz1", "jazz2"],  # verified; 3 of 3 found
    }

    def score(*options):
        fixed = (*predict({"u": profile}), "--judge", "judge", "-o", "out.json")
        run(*fixed, *options)
        [row] = json.loads(Path("out.json").read_text())
        return row

    return score


def test_against_a_frozen_oracle(example):
    # G = 1/2, 1, 0, 1 and S = 1/2, 1/2, -, 1. Category 4 is not in the oracle, so adds no recall.
    row = example("--taxonomy", "t.csv", *write_oracle({"u": [1, "2", 5, 6]}), "--freeze-oracle")
    assert row == {
        "user_id": "u",
        "dataset": "log",
        "model": "mine",
        "ig_precision": 2.5 / 4,
        "ig_recall": 1.5 / 4,
        "ig_normalized": 15 / 32,
        "is_normalized": pytest.approx(2 / 3),
        "harmonic_mean": pytest.approx(60 / 109),
        "oracle_count": 4,
        "lift": None,
        "taste_group": None,
        "taste_auc": None,
        "identity_auc": None,
        "coverage": None,
    }


def test_the_file_is_united_with_the_stores_oracle(example):
    row = example("--taxonomy", "t.csv", *write_oracle({"u": [1, 2, 5, 6]}))
    assert (row["oracle_count"], row["ig_recall"]) == (5, 2.5 / 5)


@pytest.mark.parametrize(
    ("ids", "frozen", "count", "recall"),
    [([7, 8, 9, 10, 11, 12], (), 6, 3 / 6), ([7], (), 3, 1.0), ([7], ("--freeze-oracle",), 1, 1.0)],
)
def test_only_sizes_are_used_where_ids_could_mean_anything(example, ids, frozen, count, recall):
    row = example("--no-taxonomy", *write_oracle({"u": ids}), *frozen)
    assert (row["oracle_count"], row["ig_recall"], row["ig_precision"]) == (count, recall, 3 / 5)


def test_without_a_judge_citations_are_believed_and_is_is_not_measured(example, server):
    row = example("--taxonomy", "t.csv", *write_oracle({"u": [1, 2, 3, 4]}), "--no-judge")
    assert (row["ig_normalized"], row["is_normalized"], row["harmonic_mean"]) == (
        3.5 / 4,
        None,
        None,
    )
    assert {call.stage for call in server.calls} == {"categorize"}


def test_calls_that_cannot_change_the_score_are_not_made(example, server):
    example("--taxonomy", "t.csv", *write_oracle({"u": [1]}))

    def asked(stage):
        return sorted(name for call in server.stages(stage) for name in call.interests)

    assert asked("relevance") == ["Chess openings", "Jazz piano", "Opera", "Surfing"]
    assert set(asked("shortlist")) == {"Chess openings", "Jazz piano", "Surfing"}
    assert asked("retrieve") == ["Chess endgames", "Chess openings", "Jazz piano", "Surfing"]


def test_the_evidence_is_stored(example):
    example("--taxonomy", "t.csv", *write_oracle({"u": [1]}))
    found = findings_of("mine", "u")
    assert found["Chess endgames"].invented_ids == ["made-up"]
    assert [(c.text, c.relevant) for c in found["Opera"].citations] == [
        (f"jazz item {n}", False) for n in range(3)
    ]
    surfing = found["Surfing"].test
    assert (len(surfing.items), sorted(surfing.answers)) == (50, ["surfing0", "surfing1"])
    assert [pick[:6] for pick in surfing.picks] == ["surfin", "filler"]
