"""Rows of one time follow the file's direction, and the split never follows a sort by id."""

import pytest

from gistbench.data.holdout import Holdout
from gistbench.tests.data.logs import contents, csv_text, load

SEEN = "implicit_positive"


def episodes(days, user="a"):
    return [[user, f"ep{at:02}", "text", SEEN, day] for at, day in enumerate(days)]


def hidden(rows, share=0.2):
    return Holdout(load(csv_text(rows)), share).hidden_ids("a")


def test_a_file_and_its_reverse_are_one_log():
    rows = episodes([1] * 3 + [2] * 7)
    assert [row[1] for row in contents(load(csv_text(rows)))] == [row[1] for row in rows[::-1]]
    assert load(csv_text(rows)).digest == load(csv_text(rows[::-1])).digest
    assert hidden(rows) == hidden(rows[::-1]) == {"ep08", "ep09"}


def test_a_changed_mind_is_the_later_row():
    rows = [*episodes([1, 2]), ["a", "ep01", "text", "implicit_negative", 2]]
    for order in (rows, rows[::-1]):
        objects = load(csv_text(order)).history("a").objects
        assert objects["ep01"].interaction_type == "implicit_negative"


def test_a_user_of_one_day_follows_the_other_users():
    assert hidden(episodes([5] * 10) + episodes([1, 2, 3], "b")) == {"ep08", "ep09"}


def test_a_late_arrival_does_not_undo_the_direction():
    assert hidden(episodes([2, 1, *range(3, 16), *[20] * 5]), 0.1) == {"ep18", "ep19"}


def test_the_visible_part_keeps_the_direction_of_the_whole():
    split = Holdout(load(csv_text(episodes([1] * 8 + [2] * 2))), 0.2)
    assert split.visible.history("a") == split.visible_history("a")


def test_untimed_rows_stay_newest_first():
    rows = episodes(["", "", 1, 2])
    assert [row[1] for row in contents(load(csv_text(rows)))] == ["ep03", "ep02", "ep00", "ep01"]
    assert hidden(episodes([""] * 19 + [1])) == {"ep19", "ep00", "ep01", "ep02"}


@pytest.mark.parametrize("days", [[1] * 60, [1, 2] * 30])
def test_without_a_direction_the_split_does_not_depend_on_the_sorting(days):
    rows = episodes(days)
    latest = [row[1] for row in rows if row[4] == max(days)]
    ids = hidden(rows)
    assert ids == hidden(rows[::-1])
    assert len(ids) == 12
    assert ids < set(latest)
    assert ids not in (set(latest[:12]), set(latest[-12:]))
