"""A real model's recorded replies, through the whole pipeline. `recording.py` records them."""

import json

import pytest

from gistbench.records.taxonomy import Taxonomy
from gistbench.tests.replay.recording import DOMAINS, MODEL, command, replaying
from gistbench.tests.stores import findings_of, query, tastes


@pytest.fixture
def replay(cli, server):
    def invoke(role):
        server.behave = replaying(role)
        return cli(*command(role, server.url, "r.db"))

    return invoke


def test_a_real_profiler(replay):
    replay("profiler")
    label = f"{MODEL}[max_tokens=512]"
    assert query("SELECT finished, failed_chunks FROM results") == [(1, 0)] * 3
    found = findings_of(label, "user_1")
    assert list(found) == ["Hiking", "Sourdough", "Dog Training", "Astronomy", "BreadBaking"]
    # It cited two dog videos, and two on other subjects.
    kept = {cited.object_id for cited in found["Dog Training"].citations if cited.relevant}
    assert kept == {"v016", "v029"}
    assert found["Astronomy"].verified
    assert found["BreadBaking"].invented_ids == ["v031"]  # another user's video
    assert not found["BreadBaking"].verified
    # It named the first of these three times.
    likes = json.loads(tastes()[label, "user_2"][0])
    assert likes == ["salsa verde", "birria tacos", "pick and roll"]


def test_a_real_judge_takes_a_user_through_every_stage(replay, server):
    replay("judge")
    stages = {call.stage for call in server.calls}
    assert stages == {"relevance", "categorize", "shortlist", "retrieve", "holdout"}
    assert query("SELECT finished, unjudged FROM results") == [(1, 0)]
    *verified, cats = findings_of("baseline:keywords", "user_3").values()
    assert [finding.verified for finding in verified] == [True] * 3
    assert cats.verified is False  # it picked none of four videos of cats
    names = Taxonomy.from_csv(DOMAINS).id_to_name
    assert (names[cats.category], names[verified[0].category]) == ("Animals", "Games")
    assert [finding.specificity.correct for finding in verified] == [2, 3, 3]
