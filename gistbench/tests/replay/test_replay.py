"""A real model's recorded replies, through the whole pipeline. `recording.py` records them."""

import pytest

from gistbench.records.taxonomy import Taxonomy
from gistbench.tests.replay.recording import DOMAINS, MODEL, command, replaying
from gistbench.tests.stores import findings_of, query


@pytest.fixture
def replay(cli, server):
    def invoke(role):
        server.behave = replaying(role)
        return cli(*command(role, server.url, "r.db"))

    return invoke


def test_a_real_profiler(replay):
    replay("profiler")
    assert query("SELECT finished, failed_chunks FROM results") == [(1, 0)] * 3
    found = findings_of(f"{MODEL}[max_tokens=512]", "user_1")
    assert list(found) == ["Dog Training", "Astronomy", "BreadBaking"]
    # It cited two dog videos, one on sourdough and one on Ethereum.
    kept = {cited.object_id for cited in found["Dog Training"].citations if cited.relevant}
    assert kept == {"v016", "v029"}
    assert found["Astronomy"].verified
    assert found["BreadBaking"].invented_ids == ["v033"]  # another user's video
    assert not found["BreadBaking"].verified
    assert [list(findings_of(f"{MODEL}[max_tokens=512]", f"user_{n}")) for n in (2, 3)] == [
        ["Basketball", "Mexican Food", "Strength Training", "Hip Hop"],
        ["Chess", "Watercolor", "Cats", "Houseplants"],
    ]


def test_a_real_judge_takes_a_user_through_every_stage(replay, server):
    replay("judge")
    stages = {call.stage for call in server.calls}
    assert stages == {"relevance", "categorize", "shortlist", "retrieve", "holdout"}
    assert query("SELECT finished, unjudged FROM results") == [(1, 0)]
    found = findings_of("baseline:keywords", "user_3").values()
    assert [finding.verified for finding in found] == [True] * 4
    # It answered with names: Animals, Games, Home and Garden, and Arts and Crafts.
    names = Taxonomy.from_csv(DOMAINS).id_to_name
    categories = {finding.name: names[finding.category] for finding in found}
    assert (categories["Cats Videos"], categories["Chess Videos"]) == ("Animals", "Games")
    shares = [finding.specificity.correct / finding.specificity.backing for finding in found]
    assert sum(shares) / 4 == pytest.approx(0.546, abs=0.001)
