import json
from collections import Counter
from pathlib import Path

import pytest

from gistbench.data import load_dataset
from gistbench.tests.data.logs import csv_text, save

TOPICS = {"sourdough baking": 12, "alpine climbing": 12, "modal jazz": 3}


def private_log(topics=TOPICS, heavy=20):
    """Each text ends in its user's number, so that a synthetic row can be traced."""
    users = [topic for topic, count in topics.items() for _ in range(count)]
    return [
        [f"u{user}", f"o{user}-{n}", f"{topic} {user}" + "!" * n, signal, n]
        for user, topic in enumerate(users)
        for n in range(heavy if user == 0 else 20)
        for signal in ["implicit_negative" if n % 4 == 0 else "explicit_positive"]
    ]


@pytest.fixture
def synthesize(cli):
    def run(rows, *flags):
        result = cli("synthesize", save(csv_text(rows)), "-o", "out.csv", "--json", *flags)
        assert "not a formal privacy guarantee" in result.stderr
        return json.loads(result.stdout), load_dataset("out.csv")

    return run


def largest_share(made):
    givers = made.object_text.str.extract(r"(\d+)")[0].groupby(made.user_id)
    return max(max(Counter(group).values()) / len(group) for _, group in givers)


def test_histories_come_from_cohorts_of_like_users(synthesize):
    report, made = synthesize(private_log())
    assert sum(report["cohort_sizes"]) == made.user_id.nunique() == 27
    assert len(report["cohort_sizes"]) == 2
    assert min(report["cohort_sizes"]) >= 10
    for _, texts in made.groupby("user_id").object_text:
        assert not (texts.str.contains("baking").any() and texts.str.contains("climbing").any())
    assert report["real"]["signal_shares"]["implicit_negative"] == 0.25
    skipped = (made.interaction_type == "implicit_negative").mean()
    assert report["synthetic"]["signal_shares"]["implicit_negative"] == skipped
    assert skipped == pytest.approx(0.25, abs=0.06)
    assert report["synthetic"]["history_lengths"]["median"] == 20
    assert report["largest_share"] == largest_share(made)


def test_no_id_or_time_is_left(synthesize):
    rows = private_log()
    _, made = synthesize(rows)
    assert "interaction_time" not in made
    assert {*made.user_id, *made.object_id}.isdisjoint(id_ for row in rows for id_ in row[:2])
    assert not made.duplicated(["user_id", "object_id"]).any()


def test_a_heavy_user_cannot_fill_a_history(synthesize):
    report, made = synthesize(private_log(heavy=600), "--max-share", 0.2)
    assert report["largest_share"] == largest_share(made) == 0.2


def test_the_seed_decides_and_row_order_does_not(synthesize):
    files = []
    for rows, seed in ((private_log(), 1), (private_log()[::-1], 1), (private_log(), 2)):
        assert synthesize(rows, "--seed", seed, "-n", 5)[1].user_id.nunique() == 5
        files.append(Path("out.csv").read_bytes())
    assert files[0] == files[1] != files[2]


def test_rare_objects_can_be_left_out(synthesize):
    common = [[f"u{u}", n, f"hit {n}", "explicit_positive", 0] for u in range(27) for n in range(9)]
    report, made = synthesize(private_log() + common, "--min-object-users", 2)
    assert made.object_text.str.startswith("hit").all()
    assert report["single_user_rows"] == 0


@pytest.mark.parametrize(
    ("users", "flags", "message"),
    [(9, [], "a cohort needs at least 10"), (12, ["--min-cohort", 5], "must be 10 or more")],
)
def test_a_small_cohort_is_never_written(cli, users, flags, message):
    log = save(csv_text(private_log({"jazz": users})))
    assert message in cli("synthesize", log, "-o", "out.csv", *flags, exit_code=2).stderr
    assert not Path("out.csv").exists()


def test_the_report_sets_real_beside_synthetic(cli):
    text = cli("synthesize", "-d", save(csv_text(private_log())), "-o", "out.parquet").stdout
    assert ["Median", "history", "20", "20"] in [line.split() for line in text.splitlines()]
