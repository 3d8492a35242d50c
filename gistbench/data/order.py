"""Which of a user's rows is the newer, where their times are equal."""

from typing import Literal

import numpy as np

from gistbench.data.rows import Array

Direction = Literal["oldest first", "newest first", "neither"]

_SORTED_SHARE = 0.9  # exports have a few late arrivals, and parts that overlap


def direction_of(users: Array, times: Array) -> Direction:
    """Which way a file runs, by the steps in time from each row of a user to that user's next."""
    timed = np.flatnonzero(~np.isnan(times))
    by_user = timed[np.argsort(users[timed], kind="stable")]
    steps = np.diff(times[by_user])[np.diff(users[by_user]) == 0]
    later, earlier = int((steps > 0).sum()), int((steps < 0).sum())
    if later == earlier or max(later, earlier) < _SORTED_SHARE * (later + earlier):
        return "neither"
    return "oldest first" if later > earlier else "newest first"


def history_order(users: Array, times: Array, direction: Direction) -> Array:
    """The rows' positions by user, newest first. Untimed rows come last, in file order."""
    rows = np.arange(len(times))
    if direction == "oldest first":
        untimed = np.isnan(times)
        rows = np.concatenate([rows[~untimed][::-1], rows[untimed]])
    order: Array = rows[np.lexsort((-times[rows], users[rows]))]  # stable, and puts NaN last
    return order
