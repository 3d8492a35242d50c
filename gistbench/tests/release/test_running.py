"""Protocol 2 makes the release's requests, and its boards go on without a repeated call."""

from collections import Counter
from pathlib import Path

import pytest

from gistbench.tests.release import running, version4
from gistbench.tests.release.recordings import assert_as_released, copy_fixtures, recorded
from gistbench.tests.release.recordings import replay as replay_on
from gistbench.tests.release.session import Server

STAGES = {"extract", "relevance", "categorize", "shortlist", "retrieve", "holdout"}


def replay(scenario):
    return replay_on(scenario, 4, "running")


def named(*functions):
    return pytest.mark.parametrize("scenario", functions, ids=lambda function: function.__name__)


def counted(requests):
    return Counter(request for stage in requests.values() for request in stage)


def test_a_new_board_gets_the_releases_requests_at_every_stage():
    assert set(replay(running.start_a_held_out_board)["requests"]) == STAGES


@named(
    running.finish_the_failed_and_the_stale_user,
    running.rate_more_citations,
    running.extend_the_tuned_board,
)
def test_a_board_is_added_to_with_the_releases_requests(scenario):
    assert replay(scenario)["requests"]


def test_finished_work_makes_no_call():
    assert replay(running.repeat_finished_work)["requests"] == {}


@named(running.resume_the_stopped_run, running.resume_the_stopped_run_in_python)
def test_a_stopped_run_repeats_no_call_and_ends_as_an_unbroken_one(scenario):
    seen, unbroken = replay(scenario), recorded("running/run_without_a_stop")
    assert not counted(seen["requests"]) & counted(recorded("running/paid_before_the_stop"))
    assert_as_released(seen["scores"], unbroken["scores"])


def test_the_stopped_run_has_replies_that_only_its_cache_holds():
    copy_fixtures(4)
    Path("results.db.cache").unlink()
    with Server() as server:
        seen = running.resume_the_stopped_run(server)
    paid = counted(recorded("running/paid_before_the_stop"))
    assert 0 < len(counted(seen["requests"]) & paid) < len(paid)


def test_what_was_learned_of_a_server_is_not_learned_again():
    assert replay(running.extend_the_batched_board)["temperatures"] == [None]


def test_the_lexical_judge_scores_the_demo_as_it_did():
    replay(running.run_the_demo_with_the_lexical_judge)


@pytest.mark.minilm
def test_minilm_scores_the_demo_as_it_did():
    replay(running.run_the_demo_with_minilm)


def test_records_are_still_written_with_the_releases_field_names():
    with Server() as server:
        version4.write_files(server)
    written = version4.stored_fields()
    written["RunDetails"].append("warnings")  # which migration 5 has moved to `events`
    written["Lessons"].append("least_cap")  # which is dropped when it is read
    for record, fields in recorded("running/stored_fields").items():
        assert set(fields) <= set(written[record]), record
