"""The rules of each stage."""

import asyncio
import json

import pytest

from gistbench.records.engagement import DATASET_CONFIGS, SIGNALS, Engagement, History
from gistbench.records.evidence import Interest
from gistbench.records.rule import EvidenceRule
from gistbench.steps.extraction import merge_interests
from gistbench.tests.standin import answer, write_rows
from gistbench.tests.stores import findings_of, predict, query, result_of

EP, IP, IN, EN = SIGNALS
JUDGED = ("--judge", "judge")


def items(name, signal, count, user="u"):
    return [(user, f"{name}-{signal}-{n}", f"{name} {signal} {n}", signal) for n in range(count)]


def names_in(call):
    return [json.loads(name) for _, name in call.items]


def ids(rows):
    return [row[1] for row in rows]


@pytest.mark.parametrize(
    ("counts", "holds"),
    [
        ((2, 0, 0, 0), True),
        ((0, 3, 0, 0), True),
        ((1, 2, 3, 2), True),
        ((1, 1, 0, 0), False),
        ((0, 2, 0, 0), False),
        ((9, 9, 4, 0), False),
        ((9, 9, 0, 3), False),
    ],
)
def test_the_rule(counts, holds):
    assert EvidenceRule().holds(dict(zip(SIGNALS, counts, strict=True))) is holds


def test_clauses_for_absent_signals_fall_away():
    rule = EvidenceRule(DATASET_CONFIGS["mind"].signals)
    assert rule.describe() == "at least 2 explicit_positive; and at most 3 implicit_negative"


def test_the_prompt_states_the_rule_that_verification_uses(run, server):
    run("-m", "strong", *JUDGED, "--threshold", "min-implicit=7", "--threshold", "mixed-implicit=5")
    assert "at least 7 implicit_positive" in server.stages("extract")[0].work
    verified = {name: finding.verified for name, finding in findings_of("strong", "u0").items()}
    assert [name for name, holds in verified.items() if holds] == ["Tennis videos"]  # 1 + 5 items


def test_an_object_has_one_signal_explicit_first_then_latest():
    newest_first = [("a", IN), ("a", EP), ("a", EN), ("b", IN), ("b", IP)]
    history = History("u", [Engagement("u", id_, "", signal) for id_, signal in newest_first])
    assert {id_: row.interaction_type for id_, row in history.objects.items()} == {"a": EP, "b": IN}


def test_one_object_watched_three_times_is_one_piece_of_evidence(run):
    write_rows("log.csv", [("u", "a", "chess", IP, time) for time in range(3)])
    run(*predict({"u": {"Chess": ["a", "a", "a"]}}), *JUDGED)
    assert findings_of("mine", "u")["Chess"].reason == "too_few_positives"


def test_chunks_are_cut_from_the_oldest_row_and_show_the_newest_first(run, server):
    times = {"a": 9, "b": 100, "c": 20, "d": 20}
    write_rows("log.csv", [("u", id_, f"chess\n{id_}", IP, time) for id_, time in times.items()])
    run("-m", "strong", *JUDGED, "--chunk-size", 3)
    assert sorted(call.work.partition("\n\n")[0] for call in server.stages("extract")) == [
        "[b] implicit_positive - chess b",
        "\n".join(f"[{id_}] implicit_positive - chess {id_}" for id_ in "cda"),
    ]
    body = server.stages("extract")[0].body
    assert body["temperature"] == 0
    assert "response_format" not in body


def test_ten_more_rows_repeat_one_extraction_call_a_user(run, server):
    def extractions_with(rows_each):
        rows = [(u, f"{u}{n}", f"chess {n}", IP, n) for u in "uv" for n in range(rows_each)]
        write_rows("log.csv", rows)
        server.calls.clear()
        run("-m", "strong", *JUDGED, "--chunk-size", 50)
        return len(server.stages("extract"))

    assert extractions_with(230) == 10
    assert extractions_with(240) == 2


def test_names_merge_and_invented_ids_are_dropped():
    history = History("u", [Engagement("u", id_, "", IP) for id_ in ("007", "7", "a\tb")])
    mentions = [Interest("Hip  Hop", ["7", "07"]), Interest("hip hop ", ["[007]", "7", "a b"])]
    [finding] = merge_interests(mentions, history)
    assert finding.name == "Hip Hop"
    assert [cited.object_id for cited in finding.citations] == ["007", "7", "a\tb"]
    assert finding.invented_ids == ["07"]


def test_each_unverified_interest_has_its_reason(run):
    liked, skipped, disliked = items("chess", IP, 3), items("chess", IN, 4), items("chess", EN, 3)
    other = items("jazz", IN, 4)
    write_rows("log.csv", liked + skipped + disliked + other)
    profile = {
        "Chess a": [*ids(liked[:2]), "x"],
        "Chess b": ids(liked[:2]),
        "Opera": ids(liked),
        "Chess c": ids(liked + skipped),
        "Chess d": ids(liked + disliked),
        "Chess e": ids(liked + other),  # negatives that are not about it do not count
    }
    run(*predict({"u": profile}), *JUDGED)
    assert [finding.reason for finding in findings_of("mine", "u").values()] == [
        "invented_ids",
        "too_few_positives",
        "judged_irrelevant",
        "implicit_negatives",
        "explicit_negatives",
        None,
    ]


@pytest.fixture
def chess(run):
    """Eight cited chess items, and other users' objects to draw distractors from."""

    def evaluate(others, *options, more=None):
        cited = items("chess", IP, 8)
        write_rows("log.csv", cited + others)
        profile = {"Chess": ids(cited), **(more or {})}
        run(*predict({"u": profile}), *JUDGED, *options)
        return findings_of("mine", "u")

    return evaluate


def test_picking_everything_does_not_win(chess, server):
    def pick_all_wrong_first(call):
        if call.stage == "retrieve":
            order = sorted(call.items, key=lambda item: item[1].startswith("chess"))
            return json.dumps({"items": [n for n, _ in order]})
        return None

    server.behave = pick_all_wrong_first
    assert chess(items("jazz", IP, 60, "v"))["Chess"].specificity == (0, 5, 5)


def test_a_repeated_pick_counts_once_and_fewer_picks_are_valid(chess, server):
    def repeat_one(call):
        if call.stage == "retrieve":
            return json.dumps({"items": json.loads(answer(call))["items"][:1] * 5})
        return None

    server.behave = repeat_one
    assert chess(items("jazz", IP, 60, "v"))["Chess"].specificity == (1, 1, 5)
    assert len(server.stages("retrieve")) == 1


def test_no_citation_is_a_distractor_even_if_the_shortlist_keeps_it(chess, server):
    server.behave = lambda call: "NONE" if call.stage == "shortlist" else None
    test = chess(items("jazz", IP, 45, "v"))["Chess"].test
    assert sorted(id_ for id_ in test.items if "chess" in id_) == sorted(test.answers)
    assert (len(test.items), len(test.answers)) == (50, 5)


def test_removed_objects_fill_a_short_test(chess):
    lookalikes = [("v", f"other{n}", f"chess other {n}", IP) for n in range(60)]
    test = chess(lookalikes + items("jazz", IP, 10, "v"))["Chess"].test
    assert (len(test.items), sum("jazz" in id_ for id_ in test.items)) == (50, 10)
    counters = result_of("mine", "u").counters
    assert (counters.pool_removed, counters.pool_shown) == (68, 78)


def test_unverified_interests_remove_nothing_and_uncited_ones_score_zero(chess):
    found = chess(items("jazz", IP, 60, "v"), more={"Jazz": [], "Chess again": ["made-up"]})
    assert result_of("mine", "u").counters.pool_removed == 8
    assert (found["Chess again"].specificity, found["Jazz"].specificity) == ((0, 0, 0), None)


def test_the_shortlist_sees_the_pool_in_blocks_of_cut_texts(chess, server):
    rows = [("v", f"o{n}", f"jazz {n} " + "x" * 300, IP) for n in range(500)]
    chess(rows, "--pool-size", 450)
    calls = server.stages("shortlist")
    sizes = [len(call.items) for call in calls]
    assert (len(sizes), sum(sizes)) == (16, 450)
    assert max(sizes) <= 200
    assert max(len(text) for call in calls for _, text in call.items) == 200


def test_names_are_mapped_sorted_and_forty_a_call(chess, server):
    chess([], more={f"Topic {n:02}": [] for n in reversed(range(59))})
    batches = sorted(map(names_in, server.stages("categorize")))
    assert batches == [
        ["Chess", *(f"Topic {n:02}" for n in range(39))],
        [f"Topic {n}" for n in range(39, 59)],
    ]


def test_a_name_keeps_its_category_for_later_models(run, server):
    run("-m", "weak", *JUDGED)
    before = findings_of("weak", "u0")["Baking videos"].category

    def fickle(call):
        if call.stage == "categorize":
            return json.dumps({"mappings": [{"interest": n, "category": 1} for n, _ in call.items]})
        return None

    server.behave = fickle
    run("-m", "strong")
    after = {name: finding.category for name, finding in findings_of("strong", "u0").items()}
    assert before != 1
    assert after == {
        "Baking videos": before,
        "Camping videos": 1,
        "Chess videos": 1,
        "Tennis videos": 1,
    }


def test_models_map_in_command_line_order_whoever_answers_first(run, server):
    async def slow_first_model(call):
        await asyncio.sleep(0.3 * (call.model == "weak"))

    server.behave = slow_first_model
    run("-m", "weak", "-m", "strong", *JUDGED, "-n", 1, "--seed", 1)
    first, second = map(names_in, server.stages("categorize"))
    assert "Rowing videos" in first
    assert (len(first), len(second), set(first) & set(second)) == (3, 3, set())


def test_without_a_taxonomy_names_are_the_categories(run, server):
    run("-m", "weak", *JUDGED, "--no-taxonomy", "-n", 1)
    assert not server.stages("categorize")
    assert ("rowing videos",) in query("SELECT category FROM interests")
