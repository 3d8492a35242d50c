"""Why A beats B: the topics of `compare`, and `explain` with two models."""

import json

import pytest

from gistbench.tests.standin import taste as true_taste
from gistbench.tests.stores import query


def topics(cli, metric, *names):
    pair = json.loads(cli("compare", *names, "--metric", metric, "--top", 999, "--json").stdout)
    return pair["difference"], [topic for topic in pair["topics"] if topic["metric"] == metric]


@pytest.mark.parametrize("metric", ["lift", "ig_recall"])
def test_the_topics_add_up_to_the_gap(gistbench, cli, metric):
    gistbench("run", "-m", "strong", "-m", "middling", "-m", "weak", "--judge", "j", "-n", 10)
    gap, found = topics(cli, metric, "strong", "weak")
    assert sum(topic["difference"] for topic in found) == pytest.approx(gap)
    assert gap > 0 and len(found) > 5
    assert "gains and loses most" in cli("compare", "strong", "weak").stdout


def test_the_one_topic_that_a_model_is_blind_to_is_named(taste, cli, server):
    def behave(call):
        if call.model != "blind":
            return None
        lists = true_taste(call)
        return json.dumps({**lists, "likes": [n for n in lists["likes"] if n != "Chess videos"]})

    server.behave = behave
    taste("-m", "strong", "-m", "blind")
    gap, [topic] = topics(cli, "lift", "strong", "blind")
    assert (topic["topic"], topic["only_b"]) == ("likes Chess videos", 0)
    assert topic["difference"] == pytest.approx(gap)


def test_explain_sets_two_models_side_by_side(taste, cli):
    taste("-m", "strong", "-m", "weak")
    both = ("explain", "-m", "strong", "-m", "weak", "--user", "u0")
    a, b = json.loads(cli(*both, "--json").stdout)["models"]
    shown = cli(*both).stdout
    [lifts] = (line.split() for line in shown.splitlines() if line.startswith("Lift"))
    assert lifts[1:] == [f"{one['taste']['steps'][0]['value']:+.3f}" for one in (a, b)]
    assert "Where they differ" in shown and b["taste"]["likes"][0] in shown
    assert "Where they differ" not in cli(*both, "--brief").stdout
    cli(*both, "--interest", 1, exit_code=2)


def test_side_by_side_tells_a_failure_from_a_zero(run, cli, server):
    server.behave = lambda call: "Pardon?" if call.stage == "relevance" else None
    run("-m", "strong", "--judge", "judge", "--skip-exam", "--only", "evidence", exit_code=3)
    server.behave = lambda call: None
    run("-m", "weak", "--only", "evidence", "-n", 1)
    [(finished,)] = query("SELECT user_id FROM results WHERE finished")
    other = "u0" if finished != "u0" else "u1"
    both = ("-m", "strong", "-m", "weak", "--results-db", "r.db")
    lines = cli("explain", *both, "--user", other).stdout.splitlines()
    [unjudged] = (line for line in lines if line.startswith("Unjudged"))
    assert unjudged.endswith("n/a")
    assert not any(line.startswith("Not verified") for line in lines)
