"""The commands that docs/own-data.md gives for personal exports run as they are written."""

import json
from datetime import datetime, timezone
from pathlib import Path

import pytest

from gistbench.data.rows import signal_counts
from gistbench.download import open_dataset
from gistbench.tests.data import exports
from gistbench.tests.data.logs import save
from gistbench.tests.test_docs import commands

COMMANDS = {line[2]: line for line in commands("docs/own-data.md") if line[0] == "run"}
NEWEST = "Poker story 59: 東京"
DAY, MINUTE, SECOND = "2023-03-02", "2023-03-02 20:15", "2023-03-02 20:15:30"
RATED = {"explicit_positive": 40, "explicit_negative": 20}
# The newest row's id, text and time, and the count of each signal.
EXPECTED = {
    "ratings.csv": ("tt0000059", f"{NEWEST} | 1999 | Poker, Drama", DAY, RATED),
    "letterboxd/ratings.csv": ("https://films.test/59", f"{NEWEST} | 1999", DAY, RATED),
    "NetflixViewingHistory.csv": (NEWEST, NEWEST, DAY, {"implicit_positive": 60}),
    "ViewingActivity.csv": (NEWEST, NEWEST, SECOND, {"implicit_positive": 72}),
    "my_spotify_data.zip": (
        "spotify:track:59",
        f"{NEWEST} | Poker Trio",
        SECOND,
        {"implicit_positive": 40, "implicit_negative": 20},
    ),
    "Spotify Account Data": (
        NEWEST,
        f"{NEWEST} | Poker Trio",
        MINUTE,
        {"implicit_positive": 60},
    ),
    "watch-history.json": (
        "https://videos.test/watch?v=59",
        f"Watched {NEWEST} | Poker TV",
        SECOND,
        {"implicit_positive": 60},
    ),
}


@pytest.fixture(autouse=True)
def saved(isolated):
    exports.save_all()


def log_flags(path):
    return COMMANDS[path][3 : COMMANDS[path].index("-m")]


@pytest.mark.parametrize("path", sorted(EXPECTED.keys() | COMMANDS.keys()))
def test_an_export_is_read_and_run(cli, server, path):
    cli("convert", "log", path, "-o", "out.parquet", *log_flags(path))
    dataset = open_dataset("out.parquet")
    row = dataset.history("me").engagements[0]
    id_, text, time, signals = EXPECTED[path]
    seconds = datetime.fromisoformat(time).replace(tzinfo=timezone.utc).timestamp()
    assert (row.object_id, row.object_text, row.interaction_time) == (id_, text, seconds)
    assert signal_counts(dataset.rows) == signals

    result = cli(*COMMANDS[path], "--judge", "strong", "--base-url", server.url)
    assert "baseline:keywords" in result.stdout
    assert "relevance" in {call.stage for call in server.calls}


def test_a_takeout_without_ads_needs_no_other_command(cli):
    *records, _ad = json.loads(Path("watch-history.json").read_bytes())
    save(json.dumps(records), "no-ads.json")
    report = cli("inspect", "no-ads.json", "--json", *log_flags("watch-history.json"))
    assert json.loads(report.stdout)["signals"] == {"implicit_positive": 60}
