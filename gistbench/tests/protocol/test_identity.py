"""A name alone never identifies a model or a judge, in any store or cache."""

import json
from functools import partial
from pathlib import Path

import pytest

import gistbench
from gistbench.data import load_dataset
from gistbench.errors import InputError
from gistbench.steps.pipeline import run_benchmark
from gistbench.store import ResultsStore
from gistbench.tests.standin import Call, StandIn, answer, completion
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, query


def playing(model):
    """Whatever a call names, `model` answers it."""
    return lambda call: answer(Call(call.stage, {**call.body, "model": model}, {}, ""))


def served_as(name, model):
    return lambda call: completion(call, answer(call), model=name) if call.model == model else None


@pytest.fixture
def run(run):
    return partial(run, *EVIDENCE_ONLY)


@pytest.fixture
def other():
    with StandIn() as standin:
        yield standin


@pytest.fixture
def at_other(run, server, other):
    """Run at the other server, with the judge where it was."""
    return partial(run, "--base-url", other.url, "--judge-base-url", server.url)


def test_a_namesake_under_a_new_label_is_asked_and_counts_as_a_model(run, at_other, other, scores):
    other.behave = playing("weak")
    run("-m", "strong", "-m", "middling", "--judge", "judge")
    at_other("-m", "strong", "--label", "tiny")
    assert len(other.calls) == 4
    run("-m", "strong", "-m", "middling", "-m", "weak", "--judge", "judge", "--results-db", "2.db")
    assert scores()["tiny"]["score"] == scores("2.db")["weak"]["score"] < 1


def test_a_namesake_is_a_model_of_its_own_to_audits_and_exports(run, at_other, other, cli):
    other.behave = playing("weak")
    run("-m", "strong", "-m", "middling", "--judge", "judge")
    at_other("-m", "strong", "--label", "tiny")
    audit = json.loads(cli("audit", "oracle", "--results-db", "r.db", "--json").stdout)
    assert [one["model"] for one in audit["left_out"]] == ["middling", "strong", "tiny"]
    assert [step["models"] for step in audit["growth"]] == [1, 2, 3]
    assert "distinct models" not in cli("export", "--results-db", "r.db", "-o", "tables").stderr


def test_precision_counts_a_namesake_towards_a_users_three_models(run, at_other, other):
    run("-m", "strong", "--judge", "judge", "-n", 2)
    at_other("-m", "strong", "--label", "tiny", "-n", 2)
    assert "leaves out 2 users" in run("-m", "middling", "--precision", 0.1).stderr


@pytest.mark.parametrize("flags", [(), ("--seed", 7), ("-n", 1)])
def test_a_stored_name_at_a_new_url_is_refused_before_any_call(run, at_other, other, flags):
    run(*THREE)
    shown = at_other("-m", "strong", *flags, exit_code=2).stderr
    assert "--same-model" in shown
    assert "--fresh" in shown
    assert not other.calls


def test_a_server_that_has_moved_pays_for_nothing_twice_and_is_said_once(run, server, other):
    run(*THREE)
    run(*THREE, "--base-url", other.url, "--same-model")
    run(*THREE, "--base-url", other.url, "--test-set-size", 40)
    assert {call.stage for call in other.calls} <= {"retrieve"}


def test_a_move_keeps_the_replies_of_its_own_label_alone(run, at_other, server, other, scores):
    other.behave = playing("weak")
    run(*THREE)
    at_other("-m", "strong", "--label", "tiny")
    with StandIn() as third:
        moved = ("--base-url", third.url, "--judge-base-url", server.url, "--same-model")
        run(*THREE, *moved, "--seed", 2)
        run("-m", "strong", "--label", "new", *moved, "--seed", 2, exit_code=0)
    assert scores()["strong"]["score"] == 1


def test_fresh_replaces_the_results_and_the_old_url_is_then_the_stranger(
    run, at_other, other, scores
):
    other.behave = playing("weak")
    run(*THREE)
    at_other("-m", "strong", "--fresh")
    assert scores()["strong"]["score"] == scores()["weak"]["score"]
    at_other("-m", "strong")
    run("-m", "strong", exit_code=2)


def test_replicas_are_one_endpoint(run, server, other):
    run(*THREE, "--base-url", server.url, "--base-url", other.url)
    calls = len(server.calls) + len(other.calls)
    run(*THREE, "--base-url", other.url, "--seed", 42, "--max-backing", 5)
    run(*THREE, "--base-url", other.url, "--no-taxonomy")
    assert len(server.stages("extract") + other.stages("extract")) == 12
    assert len(server.calls) + len(other.calls) >= calls


def test_shards_may_have_servers_of_their_own(run, cli, other, scores):
    run(*THREE, "--shard", "1/2")
    run(*THREE, "--shard", "2/2", "--base-url", other.url)
    run(*THREE, "--shard", "1/2", "--results-db", "1.db")
    run(*THREE, "--shard", "2/2", "--base-url", other.url, "--results-db", "2.db")
    cli("merge", "1.db", "2.db", "--results-db", "all.db")
    assert scores("all.db") == scores()


def test_a_new_label_for_the_same_settings_and_url_must_say_which_it_is(run, server, scores):
    run(*THREE)
    server.behave = lambda call: playing("weak")(call) if call.stage == "extract" else None
    assert "--fresh" in run("-m", "strong", "--label", "tiny", exit_code=2).stderr
    run("-m", "strong", "--label", "tiny", "--fresh")
    assert scores()["tiny"]["score"] == scores()["weak"]["score"]


def test_a_judge_at_a_new_url_is_refused(run, other):
    run(*THREE)
    for flags in ((), ("--seed", 7)):
        shown = run(*THREE, "--judge-base-url", other.url, *flags, exit_code=2).stderr
        assert "The judge judge was at" in shown
    assert not other.calls


@pytest.mark.parametrize("change", ["url", "name"])
def test_fresh_with_another_judge_leaves_no_verdict_of_the_old_one(
    run, server, other, scores, change
):
    run(*THREE)
    flags = ("--judge", "judge", "--judge-base-url", other.url) if change == "url" else ()
    server.behave = served_as("judge-2", "judge")
    assert "run these again too" in run("-m", "strong", *flags, "--fresh").stderr
    assert query("SELECT COUNT(*) FROM results WHERE NOT stale") == [(4,)]
    server.calls.clear()
    run(*THREE, *flags)
    assert not server.stages("extract")
    assert {model["users"] for model in scores().values()} == {4}


def test_fresh_maps_the_names_again_unless_another_entry_uses_them(run, server):
    run("-m", "strong", "--judge", "judge")
    run("-m", "strong", "--fresh")
    assert len(server.stages("categorize")) > len({one.key for one in server.stages("categorize")})


def test_a_judge_served_under_another_name_stops_the_run(run, server, scores):
    run(*THREE)
    before = scores()
    server.behave = served_as("judge-mini", "judge")
    predictions = ("-m", "baseline:keywords")
    assert "now served as judge-mini" in run(*predictions, exit_code=1).stderr
    assert scores() == before
    assert b"judge-mini" not in Path("r.db.cache").read_bytes()
    run(*predictions, "--same-model")


def test_shards_of_judges_with_other_served_names_do_not_merge(run, cli, server):
    run(*THREE, "--shard", "1/2", "--results-db", "1.db")
    server.behave = served_as("judge-mini", "judge")
    run(*THREE, "--shard", "2/2", "--results-db", "2.db")
    shown = cli("merge", "1.db", "2.db", "--results-db", "all.db", exit_code=2).stderr
    assert "judge judged one as judge and the other as judge-mini" in shown


def test_a_gateway_that_falls_back_stops_a_first_run(run, server, scores):
    def fall_back(call):
        if call.model == "strong" and len([c for c in server.calls if c.model == "strong"]) > 1:
            return completion(call, "[]", model="tiny")
        return None

    server.behave = fall_back
    assert "now served as tiny" in run(*THREE, "--concurrency", 1, exit_code=1).stderr
    server.behave = lambda call: None
    run(*THREE)
    assert scores()["strong"]["score"] == 1


def test_the_machines_cache_knows_the_endpoint(cli, server, other):
    def examine(standin, *flags):
        cli("audit", "judge", "--exam", "--judge", "default", "--base-url", standin.url, *flags)

    examine(server)
    with StandIn() as moved:
        examine(moved, "--same-model")
    examine(other)
    assert [len(one.calls) for one in (server, moved, other)] == [9, 0, 9]


@pytest.mark.parametrize(
    "flags",
    [
        ("--temperature", 0.8, "--extra-body", '{"temperature": 0}'),
        ("--max-tokens", 900, "--extra-body", '{"max_completion_tokens": 5}'),
        ("--judge-reasoning-effort", "low", "--judge-extra-body", '{"reasoning_effort": "high"}'),
    ],
)
def test_an_extra_body_may_not_overrule_a_flag(run, server, flags):
    assert "Give only one" in run(*THREE, *flags, exit_code=2).stderr
    assert not server.calls


# In Python


class Nameless:
    """Profiles with this `skill`, and judges."""

    def __init__(self, skill):
        self.skill, self.calls = skill, 0

    def chat(self, messages, temperature=0.0, max_tokens=4096):
        self.calls += 1
        is_profile = "engagement history" in messages[0]["content"]
        body = {"model": self.skill, "messages": messages}
        return answer(Call("extract" if is_profile else "relevance", body, {}, ""))


class Named(Nameless):
    model = "default"


def precision_of(results):
    return dict(results.leaderboard().set_index("model").ig_precision)


@pytest.fixture
def evaluate(log):
    options = {"judge": "builtin:lexical", "only": "evidence", "results_db": "r.db"}
    return partial(gistbench.evaluate, log, **options)


@pytest.mark.parametrize("kind", [Named, Nameless])
def test_two_clients_get_their_own_replies(evaluate, kind):
    twins = {"a": kind("strong"), "b": kind("strong")}
    assert precision_of(evaluate({**twins, "c": kind("weak")}))["c"] < 0.5
    assert [client.calls for client in twins.values()] == [4, 4]


def test_a_named_client_is_resumed_and_its_namesake_refused(evaluate):
    evaluate({"a": Named("strong")})
    evaluate({"a": (again := Named("strong"))})
    evaluate({"a": again})
    assert again.calls == 0
    with pytest.raises(InputError, match="same_model=True"):
        evaluate({"a": Named("weak")})
    assert precision_of(evaluate({"a": Named("weak")}, fresh=True))["a"] < 0.5


def test_a_nameless_client_is_asked_again_and_leaves_nothing_of_another(evaluate):
    evaluate({"a": Nameless("strong")})
    results = evaluate({"a": Nameless("weak")}, num_users=2)
    assert precision_of(results)["a"] < 0.5
    assert query("SELECT COUNT(*) FROM results WHERE NOT stale") == [(2,)]


def test_nameless_judges_of_one_class_share_no_board(log):
    frame, judge = load_dataset(log), Nameless("one")
    with ResultsStore("r.db") as store:
        for model, own in (("keywords", judge), ("clusters", judge), ("keywords", Nameless("two"))):
            options = {"judge_client": own, "use_taxonomy": False, "results_store": store}
            run_benchmark(Named(model), frame, ["u0"], model_name=model, only="evidence", **options)
    assert query("SELECT COUNT(*) FROM boards") == [(2,)]


def naming(topic):
    def profile(history):
        ids = history.object_id[history.object_text.str.contains(topic)]
        return [{"interest": topic, "item_ids": ids}] if len(ids) else []

    return profile


def test_an_edited_function_outdates_users_whom_the_run_leaves_out(evaluate):
    evaluate({"mine": naming("chess")})
    evaluate({"mine": naming("chess")}, num_users=1)
    assert query("SELECT COUNT(*) FROM results WHERE stale") == [(0,)]

    def edited(history):
        return naming("chess" if history.user_id[0] == "u0" else "#")(history)

    evaluate({"mine": edited}, num_users=1)  # the sample is u0, whose profile is as it was
    assert query("SELECT user_id FROM results WHERE NOT stale") == [("u0",)]


def test_a_function_on_a_short_history_is_an_entry_of_its_own(evaluate):
    evaluate({"mine": naming("#")})
    results = evaluate({"mine": naming("#")}, max_history=3)
    assert sorted(results.leaderboard().model) == ["mine", "mine[history=3]"]
    cited = results.interests().groupby("model").item_ids.apply(lambda ids: max(map(len, ids)))
    assert cited["mine[history=3]"] == 3 < cited["mine"]
