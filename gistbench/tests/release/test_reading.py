"""Files that a release wrote open whole, with the figures that it gave."""

from contextlib import closing
from pathlib import Path

import pytest

from gistbench.client.cache import CallCache
from gistbench.client.dialect import Dialect
from gistbench.records.board import Sampling
from gistbench.store.database import Database
from gistbench.tests.release import reading, version1
from gistbench.tests.release.recordings import FIXTURES, copy_fixtures, differences, replay
from gistbench.tests.release.session import STORE, printed, query

CASES = [
    *((scenario, 1, "version1") for scenario in version1.SCENARIOS),
    *(
        (scenario, version, f"reading_version{version}")
        for version, scenarios in reading.SCENARIOS.items()
        for scenario in scenarios
    ),
]


@pytest.mark.parametrize(
    ("scenario", "version", "folder"), CASES, ids=[f"{s.__name__}-{v}" for s, v, _ in CASES]
)
def test_a_store_reads_as_it_did(scenario, version, folder):
    replay(scenario, version, folder)


def test_a_merged_store_has_every_figure_of_the_released_one():
    copy_fixtures(4)
    printed("merge", "results.db", "--results-db", "merged.db")
    merged, released = printed("score", "--results-db", "merged.db"), printed("score", *STORE)
    for board in released["boards"]:  # a merge leaves such results behind
        board["caveats"] = [one for one in board["caveats"] if "out of date" not in one]
    assert merged == released


@pytest.mark.parametrize("version", FIXTURES)
def test_an_upgraded_store_has_the_schema_of_a_new_one(version):
    copy_fixtures(version)
    printed("score", *STORE)
    Database("new.db", create=True).close()
    for sql in ("PRAGMA user_version", "SELECT sql FROM sqlite_master ORDER BY name"):
        assert query("results.db", sql) == query("new.db", sql)


@pytest.mark.parametrize("version", FIXTURES)
def test_every_record_of_a_released_call_cache_can_be_read(version):
    copy_fixtures(version)
    keys = query("results.db.cache", "SELECT key FROM replies")
    dialect = Dialect("picky", Sampling(), "127.0.0.1")
    with closing(CallCache(Path("results.db.cache"))) as cache:
        assert keys and all(map(cache.get, keys))
        cache.load_quirks(dialect)
    assert "temperature" in dialect.quirks.dropped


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
