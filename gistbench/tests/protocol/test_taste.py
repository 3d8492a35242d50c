"""The taste test: lift, who is shown what, and what each kind of profiler and failure gives."""

import json
from itertools import product
from pathlib import Path
from statistics import fmean

import pytest

import gistbench
from gistbench.data import load_dataset
from gistbench.lift import score_taste
from gistbench.profilers.baselines.methods import LocalProfiler
from gistbench.prompts.replies import read_taste
from gistbench.records.engagement import SIGNALS
from gistbench.records.taste import HiddenItem, TasteProfile, TasteResult
from gistbench.run.plan import BUILT_IN_PROFILERS
from gistbench.steps.pipeline import run_benchmark
from gistbench.tests.known_tastes import DISLIKED, LOVED, TOPICS, KnownTastes
from gistbench.tests.standin import error, write_rows
from gistbench.tests.stores import query

LIKE, WATCH, SKIP, DISLIKE = SIGNALS
ROWS, VISIBLE = 100, 65


@pytest.fixture
def tastes():
    return KnownTastes(users=10, rows_each=ROWS)


@pytest.fixture
def run(cli, server, tastes):
    """`run` on the log of known tastes."""
    tastes.write()

    def invoke(*arguments, exit_code=0):
        fixed = ("-d", "tastes.csv", "--results-db", "r.db", "--base-url", server.url)
        judge = () if "--judge" in arguments else ("--judge", "judge")
        return cli("run", *fixed, *judge, "--pool-size", 40, *arguments, exit_code=exit_code)

    return invoke


@pytest.fixture
def taste(run):
    return lambda *arguments, **options: run("--only", "taste", *arguments, **options)


def board(cli):
    return json.loads(cli("score", "--results-db", "r.db", "--json").stdout)["boards"][0]


def lists(name, profiles, holdout=("--holdout", 0.35)):
    """Write each user's profile as predictions, and return the options that score them."""
    lines = [json.dumps({"user_id": user, **profile}) for user, profile in profiles.items()]
    Path(f"{name}.jsonl").write_text("\n".join(lines))
    return ("-m", name, "--predictions", f"{name}.jsonl", *holdout)


def truth(tastes, likes=LOVED, dislikes=DISLIKED):
    return {
        user: {
            "likes": [topic for topic in own if own[topic] == likes],
            "dislikes": [topic for topic in own if own[topic] == dislikes],
        }
        for user, own in tastes.tastes.items()
    }


def visible_ids(tastes):
    return {id_ for _, id_, _, _, time in tastes.rows if time <= VISIBLE}


# The figures


def test_a_worked_example():
    def items(*rows):
        return [HiddenItem(id_, "", signal, tuple(seen_by)) for id_, signal, seen_by in rows]

    test = {
        "v": items(("a", LIKE, ""), ("b", WATCH, ""), ("c", SKIP, "u"), ("d", DISLIKE, "")),
        "u": items(("e", LIKE, ""), ("f", LIKE, "v"), ("g", SKIP, ""), ("h", WATCH, "")),
    }
    result = TasteResult(TasteProfile(), frozenset("acfg"), frozenset("cd"))
    # s is 1 for a, f and g, -1 for d, and 0 for the rest. Of v's six pairs, only b and c tie.
    # Without c, all three are right. Of u's without f, e and h tie, and g is above both.
    lift, taste_auc, identity_auc, coverage = score_taste("v", test, result)
    assert taste_auc == pytest.approx(0.5 + 5 / 6 / 2)
    assert lift == pytest.approx(3 / 3 / 2 - -2 / 3 / 2)
    assert (coverage, identity_auc) == (1 / 2, 0.5 + (1 / 2 - 0 / 2) / 2)


def test_a_run_gives_the_lift_of_a_plain_count_of_pairs(taste, tastes, scores):
    profiles = truth(tastes)
    taste(*lists("truth", profiles), "-o", "users.json")
    rows = json.loads(Path("users.json").read_text())

    def order(profile, user):
        def stance(text):
            topic = text.split()[0][1:]
            return (topic in profile["likes"]) - (topic in profile["dislikes"])

        hidden = [row for row in tastes.rows if row[0] == user and row[4] > VISIBLE]
        liked, skipped = ([stance(r[2]) for r in hidden if r[3] == kind] for kind in (LIKE, SKIP))
        return fmean((i > j) - (i < j) for i, j in product(liked, skipped)) / 2

    for row in rows:
        user, profile = row["user_id"], profiles[row["user_id"]]
        group = [one["user_id"] for one in rows if one["taste_group"] == row["taste_group"]]
        of_mates = fmean(order(profile, mate) for mate in group if mate != user)
        assert row["lift"] == pytest.approx(order(profile, user) - of_mates)
        assert row["taste_auc"] == pytest.approx(0.5 + order(profile, user))
    found = scores()["truth"]
    assert found["lift"] == pytest.approx(fmean(row["lift"] for row in rows))
    assert (found["lift_users"], len(rows), found["score"]) == (10, 10, None)
    assert found["lift"] > 0.25


def test_one_list_for_all_gives_exactly_0_though_it_orders_items(cli, server, scores):
    # Everyone rates chess best and golf worst, and the users' objects overlap.
    rows = []
    for user, n in product(range(10), range(40)):
        item = (7 * user + n) % 60
        signal = SIGNALS[min(item % 3 + (user + n) % 4 // 2, 3)]
        rows.append((f"u{user}", item, f"#{['chess', 'jazz', 'golf'][item % 3]} {item}", signal, n))
    crowd = {f"u{user}": {"likes": ["Chess"], "dislikes": ["Golf"]} for user in range(10)}
    fixed = ("-d", write_rows("log.csv", rows), "--results-db", "r.db", "--base-url", server.url)
    cli("run", *fixed, "--judge", "judge", *lists("crowd", crowd))
    found = scores()["crowd"]
    assert (found["lift"], found["lift_ci"]) == (0, [0, 0])
    assert found["taste_auc"] > 0.7
    assert query("SELECT COUNT(*) > 0 FROM taste_items WHERE seen_by != '[]'") == [(1,)]


def test_exchanging_the_lists_negates_lift_without_a_call(taste, tastes, server, scores):
    taste(*lists("truth", truth(tastes)))
    server.calls.clear()
    taste(*lists("opposite", truth(tastes, DISLIKED, LOVED)))
    assert scores()["opposite"]["lift"] == -scores()["truth"]["lift"] < 0
    assert not server.calls


# Who is shown what


def test_a_default_run_makes_both_tests_and_only_the_score_sees_hidden_rows(run, server, tastes):
    run("-m", "weak")

    def shown(stage):
        return {id_ for call in server.stages(stage) for id_, _ in call.items}

    assert shown("taste") == visible_ids(tastes)
    assert shown("extract") == {row[1] for row in tastes.rows}
    assert len(server.stages("taste")) == 10


@pytest.mark.parametrize(
    ("flags", "stages"),
    [
        (("--only", "taste"), {"taste", "holdout"}),
        (("--only", "evidence"), set()),
        (("--holdout", 0), set()),
        (("--no-judge",), set()),
    ],
)
def test_either_test_can_be_left_out(run, server, flags, stages):
    run("-m", "weak", "-n", 1, *flags)
    asked = {call.stage for call in server.calls}
    assert asked & {"taste", "holdout"} == stages
    assert ("extract" in asked) != bool(stages)


def test_the_tests_share_a_board_and_a_larger_run_only_adds_groups(run, server, scores):
    run("-m", "weak", "--only", "taste", "-n", 9)
    first = query("SELECT * FROM taste_users")
    run("-m", "weak", "--only", "evidence", "-n", 1)
    run("-m", "weak", "--only", "taste")
    assert set(first) < set(query("SELECT * FROM taste_users"))
    assert (len(first), len(server.stages("taste")), scores()["weak"]["lift_users"]) == (5, 10, 10)
    assert query("SELECT COUNT(*) FROM boards") == [(1,)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--precision", 0.1), "governs the evidence test"),
        (("--holdout", 0), "needs the taste test"),
        (("--no-judge",), "needs the taste test"),
        (("--holdout", 0.001), "Nobody can take the taste test"),
    ],
)
def test_what_cannot_go_with_it_is_refused(taste, server, flags, message):
    assert message in taste("-m", "weak", *flags, exit_code=2).stderr
    assert not server.calls


@pytest.mark.parametrize("model", BUILT_IN_PROFILERS)
def test_no_hidden_row_reaches_a_baseline_or_a_control(model, run, tastes, monkeypatch):
    read = set()
    ask = LocalProfiler.taste

    def spy(self, history, row_limit):
        dataset = self.context.dataset
        for seen in (history, *map(dataset.history, dataset.user_ids)):
            read.update(seen.objects)
        read.update(item.object_id for item in self.context.background)
        return ask(self, history, row_limit)

    monkeypatch.setattr(LocalProfiler, "taste", spy)
    run("-m", model, "--judge", "builtin:lexical", "-n", 1)
    assert read == visible_ids(tastes)


@pytest.mark.parametrize(
    ("flags", "rows"), [(("--chunk-size", 10), 30), (("--max-history", 12), 12)]
)
def test_the_prompt_shows_the_newest_visible_rows(taste, server, flags, rows):
    taste("-m", "weak", "-n", 1, *flags)
    [call] = server.stages("taste")
    times = [int(id_.partition("-")[2]) for id_, _ in call.items]
    assert times == list(range(VISIBLE, VISIBLE - rows, -1))


def test_ids_can_be_renamed_and_the_prompt_replaced(taste, cli, server, scores):
    Path("same.txt").write_text(cli("prompt", "--taste").stdout)
    taste("-m", "weak", "-n", 1)
    taste("-m", "weak", "-n", 1, "--taste-prompt", "same.txt")
    assert len(server.stages("taste")) == 1
    Path("mine.txt").write_text("Be brief.")
    taste("-m", "weak", "-n", 1, "--taste-prompt", "mine.txt", "--rename-ids")
    call = server.stages("taste")[-1]
    assert call.body["messages"][0]["content"] == "Be brief."
    assert not any("-" in id_ for id_, _ in call.items)
    assert any(label.startswith("weak[taste-prompt=mine@") for label in scores())


def test_a_group_shares_its_blocks_which_give_nothing_away(taste, server):
    taste("-m", "weak", "-m", "middling", "-n", 5)
    calls = server.stages("holdout")
    blocks = {tuple(call.items) for call in calls}
    assert sum(map(len, blocks)) == 5 * (ROWS - VISIBLE)
    assert not any(word in call.key for call in calls for word in ("positive", "like"))
    owners = [text.split()[1].partition(".")[0] for _, text in calls[0].items]
    assert len(set(owners)) == 5 and owners != sorted(owners)


def test_an_overflow_halves_the_rows_for_the_whole_entry(taste, server, cli):
    def overflow_for_one_user(call):
        if call.stage == "taste" and len(call.items) > 40 and call.items[0][0].startswith("u3-"):
            return error(400, "The maximum context length is exceeded.")
        return None

    server.behave = overflow_for_one_user
    taste("-m", "weak", "--concurrency", 1)
    last = {call.items[0][0]: len(call.items) for call in server.stages("taste")}
    assert list(last.values()) == [300 // 8] * 10
    found = board(cli)
    assert found["models"][0]["lift_users"] == 10
    assert any("only 37 rows" in caveat for caveat in found["caveats"])
    server.calls.clear()
    taste("-m", "weak")
    assert not server.calls


def test_the_estimate_counts_the_calls_that_are_made(taste, server, tastes):
    profiles = {user: {"likes": [user], "dislikes": [f"not {user}"]} for user in tastes.tastes}
    server.behave = lambda call: (
        json.dumps(profiles[call.items[0][0].partition("-")[0]]) if call.stage == "taste" else None
    )
    lines = [line.split() for line in taste("-m", "weak", "--dry-run").stdout.splitlines()]
    estimated = {line[0]: int(line[2]) for line in lines if line[:1] in (["taste"], ["holdout"])}
    taste("-m", "weak", "--skip-exam")
    assert estimated == {stage: len(server.stages(stage)) for stage in ("taste", "holdout")}


# Replies


@pytest.mark.parametrize(
    ("reply", "likes", "dislikes"),
    [
        ('{"likes": ["Go", " go", "Jazz"], "dislikes": ["Golf"]}', ["Go", "Jazz"], ["Golf"]),
        ('```json\n{"profile": {"Likes": ["Go"], "Dislikes": []}}\n```', ["Go"], []),
        ('{"likes": ["Go"], "dislikes": ["Golf", "Ope', ["Go"], ["Golf"]),
        ('{"likes": ["Go", "Go", "G', ["Go"], []),
        ('{"likes": [{"name": "Go", "why": "wins"}, "..."]}', ["Go"], []),
        ('{"likes": ["a b c d e f g h i", "a b c d e f g h"]}', ["a b c d e f g h"], []),
        (json.dumps({"likes": TOPICS}), TOPICS[:10], []),
        ('Draft: {"likes": ["Go"]}\n{"likes": ["Jazz"]}', ["Jazz"], []),
        ('{"likes": [], "dislikes": []}', [], []),
    ],
)
def test_a_reply_is_read_fairly(reply, likes, dislikes):
    profile = read_taste(reply)
    assert (list(profile.likes), list(profile.dislikes)) == (likes, dislikes)


@pytest.mark.parametrize("reply", ["", "They like chess.", '["Chess"]', '{"likes": ["Che'])
def test_an_unusable_reply_is_not_an_empty_one(reply):
    assert read_taste(reply) is None


# Failures


def test_an_unusable_profile_has_no_lift_and_is_counted(taste, server, scores):
    server.behave = lambda call: "They like chess."
    taste("-m", "weak")
    found = scores()["weak"]
    assert (found["lift"], found["lift_users"], found["taste_failure_rate"]) == (0, 10, 1)
    assert {call.stage for call in server.calls} == {"taste"}


def test_an_entry_has_no_standing_until_it_is_finished(run, server, scores, cli):
    def fail_one_user(call):
        is_it = call.stage == "taste" and call.items[0][0].startswith("u3-")
        return error(500, "Oops") if is_it and call.model == "strong" else None

    server.behave = fail_one_user
    command = ("-m", "strong", "-m", "weak", "--retries", 0, "--is-sample", 1)
    assert "1 of its 10 users" in " ".join(run(*command, exit_code=3).stdout.split())
    found = scores()
    assert (found["strong"]["lift"], found["strong"]["taste_auc"]) == (None, None)
    assert (found["strong"]["unfinished_users"], found["weak"]["lift_users"]) == (0, 10)
    server.behave, server.calls[:] = lambda call: None, []
    run(*command)
    assert (len(server.stages("taste")), server.stages("extract")) == (1, [])
    assert scores()["strong"]["lift"] > scores()["weak"]["lift"] > 0
    assert board(cli)["caveats"] == []


def test_a_smaller_run_gives_a_standing_after_a_larger_one_stopped(taste, scores):
    taste("-m", "weak", "--concurrency", 1, "--max-calls", 40, exit_code=3)
    assert scores()["weak"]["lift"] is None
    taste("-m", "weak", "-n", 5)
    assert scores()["weak"]["lift_users"] == 5


def test_an_item_that_the_judge_cannot_read_spoils_no_other(taste, server, scores):
    def choke(call):
        return "Hm." if call.stage == "holdout" and " 0.100\n" in call.work else None

    taste("-m", "strong")
    server.behave = choke
    taste("-m", "strong", "--label", "again", "--fresh")
    assert set(query("SELECT unjudged FROM taste_results WHERE entry_id = 2")) == {(0,), (2,)}
    found = scores()
    assert found["again"]["lift"] == pytest.approx(found["strong"]["lift"], abs=0.005)
    assert found["again"]["taste_unjudged_rate"] == pytest.approx(1 / 350)


def test_a_judge_that_reads_nothing_gives_no_standing_and_is_not_asked_about_each_item(
    taste, server, scores
):
    server.behave = lambda call: "Hm." if call.stage == "holdout" else None
    assert "unjudged" in taste("-m", "weak", "-n", 5, "--skip-exam", exit_code=3).stderr
    assert scores()["weak"]["lift"] is None
    blocks, lists_judged, asks = 4, 10, 3
    assert len(server.stages("holdout")) <= blocks * lists_judged * asks * 8
    server.behave, server.calls[:] = lambda call: None, []
    taste("-m", "weak", "-n", 5)
    assert {call.stage for call in server.calls} == {"holdout"}
    assert scores()["weak"]["lift_users"] == 5


def test_under_five_users_there_is_no_lift_until_there_are_more(taste, server, scores):
    assert "There is no lift" in taste("-m", "strong", "-n", 4).stdout
    found = scores()["strong"]
    assert (found["lift"], found["taste_auc_users"]) == (None, 4)
    assert found["taste_auc"] > 0.6 and found["coverage"] > 0.3
    taste("-m", "strong", "-n", 5)
    assert (scores()["strong"]["lift_users"], len(server.stages("taste"))) == (5, 5)


def test_a_log_of_one_signal_measures_recognising_a_feed(cli, server, scores):
    rows = [
        (f"u{u}", f"{u}-{n}", f"#{TOPICS[u]} {n}", WATCH, n) for u in range(10) for n in range(9)
    ]
    fixed = ("-d", write_rows("log.csv", rows), "--results-db", "r.db", "--base-url", server.url)
    shown = cli("run", *fixed, "-m", "weak", "--judge", "judge", "--only", "taste").stdout
    assert "recognises a user's feed" in " ".join(shown.split())
    found = scores()["weak"]
    assert (found["lift"], found["taste_auc"], found["identity_auc"]) == (None, None, 1)


# Profiles made elsewhere


def cited(tastes, time):
    return {
        user: {"interests": [{"interest": own["likes"][0], "item_ids": [f"{user}-{time}"]}]}
        for user, own in truth(tastes).items()
    }


def test_a_file_has_lift_only_on_the_users_word_for_what_it_saw(run, tastes, scores, cli):
    assert "--holdout 0.35" in run(*lists("mine", cited(tastes, 1), holdout=())).stderr
    assert scores()["mine"]["lift"] is None
    assert any("convert log --holdout" in caveat for caveat in board(cli)["caveats"])
    run(*lists("mine", cited(tastes, 1)))
    assert scores()["mine"]["lift"] > 0
    assert not any("convert log" in caveat for caveat in board(cli)["caveats"])


def test_a_file_that_cites_a_hidden_object_has_no_lift(run, tastes, scores):
    run(*lists("mine", cited(tastes, 1)))
    assert "cite hidden objects" in run(*lists("mine", cited(tastes, ROWS))).stderr
    assert (scores()["mine"]["lift"], scores()["mine"]["ig_precision"]) == (None, 0)


def test_a_file_of_likes_alone_takes_no_part_in_the_oracle(run, tastes, server):
    refusal = run(*lists("mine", truth(tastes), holdout=()), exit_code=2).stderr
    assert "give --holdout 0.35" in refusal
    run(*lists("mine", truth(tastes)))
    assert query("SELECT COUNT(*) FROM results") == [(0,)]
    assert {call.stage for call in server.calls} == {"holdout"}


def test_a_user_with_likes_alone_is_missing_from_the_evidence_test(run, tastes):
    profiles = {**cited(tastes, 1), "u3": {"likes": ["Chess"]}}
    assert "lacks 1 user, who will score 0: u3" in run(*lists("mine", profiles)).stderr
    assert query("SELECT user_id FROM results WHERE failed_chunks") == [("u3",)]


def test_listed_users_who_are_grouped_with_others_are_told_why_there_is_no_lift(run, taste):
    taste("-m", "strong")
    Path("users.txt").write_text("u1\nu2\n")
    assert "no whole group" in run("-m", "weak", "--users", "users.txt").stderr
    taste("-m", "weak", "--users", "users.txt", exit_code=2)


def test_an_edited_file_replaces_its_results(taste, tastes, scores):
    taste(*lists("mine", truth(tastes)))
    before = scores()["mine"]["lift"]
    taste(*lists("mine", truth(tastes, DISLIKED, LOVED)))
    assert scores()["mine"]["lift"] == -before


def test_a_function_gets_every_visible_history_before_any_whole_one(tastes):
    lengths = []

    def knows(rows):
        lengths.append(len(rows))
        return {"interests": [], **truth(tastes)[rows.user_id[0]]}

    models = {"one": knows, "other": knows}
    results = gistbench.evaluate(tastes.write(), models, judge="builtin:lexical", pool_size=40)
    assert lengths == [VISIBLE] * 20 + [ROWS] * 20
    assert results.leaderboard().lift.min() > 0.2


def test_run_benchmark_returns_users_without_a_score_only_when_asked(tastes):
    df, users = load_dataset(tastes.write()), [f"u{n}" for n in range(5)]
    options = {"judge_client": "builtin:lexical", "pool_size": 40}
    assert run_benchmark("baseline:keywords", df, users[:1], **options) == []
    rows = run_benchmark("baseline:keywords", df, users, only="taste", **options)
    assert [(row.user_id, row.taste_group, row.harmonic_mean) for row in rows] == [
        (user, 1, None) for user in users
    ]
    assert fmean(row.lift for row in rows) > 0
