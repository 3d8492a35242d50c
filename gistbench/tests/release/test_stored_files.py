"""Files that the release wrote open, score the same, and resume without a repeated call."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from gistbench.embeddings import load_minilm
from gistbench.errors import DownloadError
from gistbench.tests.release import scenarios
from gistbench.tests.release.recordings import assert_as_released, differences, recorded

FIXTURES = Path(__file__).with_name("fixtures")
STAGES = {"extract", "relevance", "categorize", "shortlist", "retrieve"}


@pytest.fixture
def replay(tmp_path):
    """Run a scenario on a copy of the fixtures, and check that it sees what the release saw."""
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)

    def run(scenario):
        with scenarios.Server() as server:
            seen = scenario(server)
        assert_as_released(seen, recorded(scenario.__name__))
        return seen

    return run


def named(*functions):
    return pytest.mark.parametrize("scenario", functions, ids=lambda function: function.__name__)


def counted(requests):
    return Counter(request for stage in requests.values() for request in stage)


@named(
    scenarios.score,
    scenarios.score_against_the_oracle_file,
    scenarios.export,
    scenarios.explain,
    scenarios.rescore_in_python,
)
def test_a_store_reads_as_it_did(replay, scenario):
    replay(scenario)


@named(
    scenarios.repeat_the_finished_board,
    scenarios.repeat_the_finished_board_in_python,
    scenarios.repeat_the_citation_ratings,
)
def test_finished_work_makes_no_call(replay, scenario):
    assert replay(scenario)["requests"] == {}


@named(scenarios.resume_the_unfinished_board, scenarios.resume_the_unfinished_board_in_python)
def test_a_stopped_run_repeats_no_call_and_ends_as_an_unbroken_one(replay, scenario):
    seen, unbroken = replay(scenario), recorded("unbroken_run")
    assert not counted(seen["requests"]) & counted(recorded("paid_before_the_stop"))
    assert_as_released(seen["users"], unbroken["users"])


def test_the_stopped_run_has_replies_that_only_its_cache_holds(replay):
    Path("results.db.cache").unlink()
    with scenarios.Server() as server:
        seen = scenarios.resume_the_unfinished_board(server)
    paid = counted(recorded("paid_before_the_stop"))
    assert 0 < len(counted(seen["requests"]) & paid) < len(paid)


def test_more_users_get_the_releases_requests_at_every_stage(replay):
    assert set(replay(scenarios.extend_the_finished_board)["requests"]) == {*STAGES, "edit"}


def test_a_board_keeps_its_own_settings(replay):
    replay(scenarios.extend_the_tuned_board)


def test_what_was_learned_of_a_server_is_not_learned_again(replay):
    assert replay(scenarios.extend_the_batched_board)["temperatures"] == [None]


def test_the_lexical_judge_scores_the_demo_as_it_did(replay):
    replay(scenarios.extend_the_lexical_demo)


@pytest.mark.minilm
def test_minilm_scores_the_demo_as_it_did(replay):
    try:
        load_minilm()
    except DownloadError as error:
        pytest.skip(str(error))
    replay(scenarios.extend_the_minilm_demo)


def test_a_large_log_keeps_its_digest_and_its_samples(replay):
    replay(scenarios.read_a_large_log)


def test_records_are_still_written_with_the_releases_field_names():
    for name in ("log.csv", "prompt.txt"):
        shutil.copy(FIXTURES / name, name)
    with scenarios.Server() as server:
        scenarios.write_results(server)
    written = scenarios.stored_fields()
    for record, fields in recorded("stored_fields").items():
        assert set(fields) <= set(written[record]), record


@pytest.mark.parametrize(
    ("now", "count"),
    [
        ({"scores": [0.5, None], "requests": {}, "note": "Reworded.", "added": 1}, 0),
        ({"scores": [0.5001, 0], "requests": {}, "note": "Old."}, 2),
        ({"scores": [0.5], "requests": {"extract": ["a"]}, "note": None}, 3),
        ({}, 3),
    ],
)
def test_the_comparison_allows_only_new_keys_and_new_wording(now, count):
    released = {"scores": [0.5, None], "requests": {}, "note": "Old."}
    assert len(list(differences(now, released))) == count
