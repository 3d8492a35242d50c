"""What is still asked as the release asked it, and what its call caches still serve."""

from gistbench.records.board import PROTOCOL_VERSION
from gistbench.tests.release import citing, version4
from gistbench.tests.release.recordings import assert_as_released, copy_fixtures, recorded
from gistbench.tests.release.session import LOG, Server, run


def test_cite_makes_the_releases_requests_and_gives_its_ratings():
    with Server() as server:
        seen = citing.rate_a_file(server)
    assert_as_released(seen, recorded("rate_a_file"))
    assert set(seen["requests"]) == {"attribute", "edit"}


def test_a_released_call_cache_serves_them_all():
    copy_fixtures(4)
    with Server() as server:
        seen = citing.rate_a_file(server)
    assert_as_released(seen, {**recorded("rate_a_file"), "requests": {}})


def test_what_was_learned_of_a_server_is_not_learned_again():
    """The released cache says that this server rejects a temperature, so none is sent."""
    copy_fixtures(4)
    with Server() as server:
        run(server, *LOG, *version4.BATCHED, "-n", 3, "--protocol", PROTOCOL_VERSION)
    lines = [line for batch in server.batches.values() for line in server.lines(batch)]
    assert [line["body"].get("temperature") for line in lines] == [None] * 3


def test_records_are_still_written_with_the_releases_field_names():
    with Server() as server:
        version4.write_files(server)
    written = version4.stored_fields()
    written["RunDetails"].append("warnings")  # which migration 5 has moved to `events`
    written["Lessons"].append("least_cap")  # which is dropped when it is read
    for record, fields in recorded("stored_fields").items():
        assert set(fields) <= set(written[record]), record
