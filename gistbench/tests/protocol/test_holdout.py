"""The taste test's split: what is hidden, what is tested, and who is grouped with whom."""

import random
from collections import Counter

import pandas as pd
import pytest

from gistbench.data import Dataset, load_dataset
from gistbench.data.holdout import Holdout
from gistbench.records.engagement import SIGNALS
from gistbench.records.taste import Group
from gistbench.run.groups import choose_groups
from gistbench.tests.known_tastes import KnownTastes

LIKE, WATCH, SKIP, DISLIKE = SIGNALS
COLUMNS = ["user_id", "object_id", "object_text", "interaction_type", "interaction_time"]


def dataset_of(rows):
    return Dataset.from_frame(pd.DataFrame(rows, columns=COLUMNS[: len(rows[0])]), "log")


def visible_ids(rows, share, user="u"):
    return list(Holdout(dataset_of(rows), share).visible_history(user).objects)


def test_an_object_is_hidden_by_its_newest_row_with_all_its_rows():
    times = [("old", 1), ("a", 2), ("b", 3), ("tie-first", 4), ("tie-second", 4), ("old", 9)]
    rows = [("u", id_, "text", LIKE, time) for id_, time in times]
    assert visible_ids(rows, 0.59) == ["tie-first", "b", "a"]  # floor(0.59 x 5) = 2
    assert visible_ids(rows, 0.19) == ["old", "tie-second", "tie-first", "b", "a"]


def test_the_share_is_exact():
    assert len(visible_ids([("u", str(n), "text", LIKE, n) for n in range(100)], 0.29)) == 71


def test_without_times_the_share_is_random_whatever_the_order_of_the_rows(caplog):
    rows = [("u", str(n), "text", LIKE) for n in range(50)]
    with caplog.at_level("INFO", "gistbench"):
        kept = set(map(int, visible_ids(rows, 0.2)))
    assert "no times" in caplog.text
    assert len(kept) == 40
    assert kept not in (set(range(40)), set(range(10, 50)))
    assert kept == set(map(int, visible_ids(rows[::-1], 0.2)))


def test_the_newest_50_of_each_signal_are_tested():
    tastes = KnownTastes(users=2, rows_each=600)
    tested = Holdout(dataset_of(tastes.rows), 0.35).test(["u0", "u1"])["u0"]
    for signal in (LIKE, SKIP):
        own = [id_ for user, id_, _, kind, _ in tastes.rows if (user, kind) == ("u0", signal)]
        assert [item.object_id for item in tested if item.signal == signal] == own[:-51:-1]


def test_an_object_is_tested_with_the_signal_that_speaks_for_it():
    stream = random.Random(0)
    rows = [
        ("u", str(stream.randrange(400)), "text", stream.choice(SIGNALS), n) for n in range(900)
    ]
    dataset = dataset_of(rows)
    objects = list(dataset.history("u").objects.values())
    hidden, taken = objects[: len(objects) * 9 // 10], Counter()
    expected = []
    for row in hidden:
        taken[row.interaction_type] += 1
        if taken[row.interaction_type] <= 50:
            expected.append((row.object_id, row.interaction_type))
    tested = Holdout(dataset, 0.9).test(["u"])["u"]
    assert [(item.object_id, item.signal) for item in tested] == expected
    assert len(expected) < len(hidden)


def test_an_item_knows_the_mates_who_can_see_it():
    rows = [("a", id_, "text", LIKE, time) for time, id_ in enumerate("wxyz")]
    rows += [("b", id_, "text", LIKE, time) for time, id_ in enumerate("zvxy")]
    test = Holdout(dataset_of(rows), 0.5).test(["a", "b"])
    assert [(item.object_id, item.seen_by) for item in test["a"]] == [("z", ("b",)), ("y", ())]
    assert [(item.object_id, item.seen_by) for item in test["b"]] == [("y", ()), ("x", ("a",))]


def test_convert_writes_the_visible_part_and_says_how_to_score_it(cli):
    tastes = KnownTastes(users=4, rows_each=150)
    result = cli("convert", "log", tastes.write(), "--holdout", 0.2, "-o", "visible.csv")
    assert "run -d tastes.csv --holdout 0.2" in result.stderr
    written = set(load_dataset("visible.csv").object_id)
    assert written == {id_ for _, id_, _, _, time in tastes.rows if time <= 120}


def split_of(hidden_signals):
    """Each user has these hidden signals, and as many older likes."""
    rows = [
        (user, f"{user}-{time}", "text", signal, time)
        for user, signals in hidden_signals.items()
        for time, signal in enumerate([LIKE] * len(signals) + signals)
    ]
    return Holdout(dataset_of(rows), 0.5)


def test_users_are_ordered_by_their_pairs_of_different_grades_for_each_item():
    holdout = split_of(
        {
            "half": [LIKE, SKIP],  # 1 / 2
            "none": [LIKE] * 9,
            "most": [LIKE, WATCH, SKIP, DISLIKE],  # 6 / 4
            "long": [LIKE] * 19 + [SKIP],  # 19 / 20
            "even": [LIKE, LIKE, SKIP, SKIP],  # 4 / 4
        }
    )
    assert holdout.by_evidence(1) == (["most", "even", "long", "half"], ["none"])


def test_in_a_log_of_one_signal_they_are_ordered_by_their_items():
    assert split_of({"a": [LIKE], "b": [LIKE] * 3}).by_evidence(1) == (["b", "a"], [])


def test_ties_follow_the_seed():
    holdout = split_of({f"u{n}": [LIKE, SKIP] for n in range(20)})
    assert holdout.by_evidence(1) == holdout.by_evidence(1) != holdout.by_evidence(2)


@pytest.fixture
def ordered():
    """23 users, of whom u00 has most evidence and u22 least."""
    return split_of({f"u{n:02}": [LIKE, SKIP] * (30 - n) for n in range(23)})


def users(*numbers):
    return tuple(f"u{n:02}" for n in numbers)


def test_a_run_takes_whole_groups_from_the_top(ordered):
    first, second = Group(1, users(*range(5))), Group(2, users(*range(5, 10)))
    assert choose_groups(ordered, 1, [], 14) == [first, second]
    assert choose_groups(ordered, 1, [first], 14) == [first, second]
    assert len(choose_groups(ordered, 1, [], 0)) == 4


def test_listed_users_form_groups_only_where_they_have_none(ordered):
    stored = [Group(1, users(*range(5))), Group(2, users(*range(5, 10)))]
    listed = users(0, 1, 2, 3, 4, 5, 6, 11, 13, 15, 17, 19, 21)
    new = Group(3, users(11, 13, 15, 17, 19))
    assert choose_groups(ordered, 1, stored, 0, listed) == [stored[0], new]
    rest = Group(4, users(10, 12, 14, 16, 18))
    assert choose_groups(ordered, 1, [*stored, new], 0) == [*stored, rest, new]


def test_under_five_users_are_tested_alone(ordered):
    assert choose_groups(ordered, 1, [], 2) == [Group(None, users(0)), Group(None, users(1))]
