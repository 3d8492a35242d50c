"""A log of many blocks is read as a row-by-row reader would read it."""

import random

import pytest

from gistbench.tests.data.logs import csv_text, load

ROWS = 40_000


def histories(rows):
    dataset = load(csv_text(rows))
    return {
        user: [
            (row.object_id, row.object_text, row.interaction_time)
            for row in dataset.history(user).engagements
        ]
        for user in dataset.user_ids
    }


def by_hand(rows):
    expected = {}
    for user, object_id, text, _, time in sorted(rows, key=lambda row: -(row[4] or 0)):
        expected.setdefault(user, []).append((object_id, text, time))
    return expected


@pytest.fixture
def rows():
    """Five-digit serial ids, each object with one text, and times that tie or are missing."""
    draw = random.Random(1).randrange
    objects = (str(10_000 + draw(500)) for _ in range(ROWS))
    return [
        [str(9_900 + draw(300)), id_, f"text {id_}", "implicit_positive", draw(20) or None]
        for id_ in objects
    ]


@pytest.mark.parametrize(
    ("column", "odd_one"),
    [(1, "0"), (1, "010001"), (1, "999999999"), (1, "+10001"), (0, "09900"), (2, "retitled")],
)
def test_one_odd_cell_among_regular_ones_is_kept(rows, column, odd_one):
    rows[-5][column] = odd_one
    assert histories(rows) == by_hand(rows)


def test_the_digest_does_not_depend_on_the_size_of_a_block(rows, monkeypatch):
    digest = load(csv_text(rows)).digest
    monkeypatch.setattr("gistbench.files.delimited.BLOCK_BYTES", 50_000)
    assert load(csv_text(rows)).digest == digest
