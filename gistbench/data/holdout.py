"""`--holdout`: hide each user's newest objects, and make a test of them."""

import logging
from bisect import bisect_left
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gistbench.data.dataset import Dataset
from gistbench.data.layout import OBJECT, SIGNAL, TIME
from gistbench.data.rows import Array
from gistbench.records.engagement import EXPLICIT, History
from gistbench.records.taste import TESTED_PER_SIGNAL, GroupTest, HiddenItem
from gistbench.sampling import id_hashes, salted

log = logging.getLogger(__name__)


class Holdout:
    """A dataset split in two. A profile that is tested for taste sees no user's hidden rows.

    The split depends on the rows and `share` alone, not on a run's seed. So the file that
    `convert log --holdout` writes is the visible part of every run with that share.
    """

    def __init__(self, whole: Dataset, share: float) -> None:
        self._whole, self.share, self.user_ids = whole, share, whole.user_ids
        objects, object_of_row = _distinct_objects(whole)
        is_hidden = _hidden(objects, share)
        self._is_hidden_row = is_hidden[object_of_row]
        hidden = objects[is_hidden].sort_values(["user", "age"], kind="stable")
        self._tested = hidden.groupby(["user", "signal"]).head(TESTED_PER_SIGNAL)

    @cached_property
    def visible(self) -> Dataset:
        """A copy of most of the rows, for a profiler that learns from the whole dataset."""
        return self._whole.part(~self._is_hidden_row)

    def visible_history(self, user_id: str) -> History:
        is_hidden = self._is_hidden_row[self._whole.positions(user_id)]
        rows = zip(self._whole.history(user_id).engagements, is_hidden, strict=True)
        return History(user_id, [row for row, hidden in rows if not hidden])

    def hidden_ids(self, user_id: str) -> set[str]:
        positions = self._whole.positions(user_id)
        return set(self._whole.rows[OBJECT].array[positions[self._is_hidden_row[positions]]])

    def by_evidence(self, seed: int) -> tuple[list[str], list[str]]:
        """The users with w > 0, highest first, and then the others who have a tested item.

        w is the pairs of different grades among a user's tested items, for each such item. In a
        log of one signal it is the number of those items. A seeded hash breaks ties.
        """
        counts = self._tested.groupby(["user", "signal"]).size()
        items, same = counts.groupby("user").sum(), (counts**2).groupby("user").sum()
        weights = (
            items if self._whole.has_one_signal else (items**2 - same) / 2 / items
        ).to_numpy()
        users = [self._whole.user_ids[at] for at in items.index]
        order = np.lexsort((salted(id_hashes(users), "taste groups", seed), -weights))
        ranked = [users[at] for at in order]
        with_evidence = int((weights > 0).sum())
        return ranked[:with_evidence], ranked[with_evidence:]

    def test(self, members: Sequence[str]) -> GroupTest:
        """Each member's newest hidden objects of each signal, the newest first."""
        objects = {user: self._whole.history(user).objects for user in members}
        visible = {user: objects[user].keys() - self.hidden_ids(user) for user in members}
        return {
            user: [
                HiddenItem(
                    id_,
                    objects[user][id_].object_text,
                    objects[user][id_].interaction_type,
                    seen_by=tuple(mate for mate in members if id_ in visible[mate]),
                )
                for id_ in self._tested_ids(user)
            ]
            for user in members
        }

    def _tested_ids(self, user_id: str) -> list[str]:
        user = bisect_left(self._whole.user_ids, user_id)
        start, end = self._tested["user"].searchsorted([user, user + 1])
        codes = self._tested["object"].iloc[start:end]
        return list(self._whole.rows[OBJECT].cat.categories[codes])


_IN_USE: WeakValueDictionary[tuple[int, float], Holdout] = WeakValueDictionary()


def hold_out(dataset: Dataset, share: float) -> Holdout:
    """The dataset's split, which the runs of a study share."""
    key = (id(dataset), share)  # a split keeps its dataset alive, so the id cannot be reused
    if (holdout := _IN_USE.get(key)) is None:
        holdout = _IN_USE[key] = Holdout(dataset, share)
    return holdout


def _distinct_objects(dataset: Dataset) -> tuple[pd.DataFrame, NDArray[np.intp]]:
    """A row for each object of each user, and which of them each row of the dataset belongs to.

    `user` is a position in `user_ids`. `signal` is the one that `History.objects` gives. `age` is 0
    for a user's newest object.
    """
    spans = [dataset.positions(user_id) for user_id in dataset.user_ids]
    order = np.concatenate(spans)
    users = np.repeat(np.arange(len(spans)), [len(span) for span in spans])
    codes = dataset.rows[OBJECT].array.codes[order]
    sorted_object_of_row, pairs = pd.factorize(users * dataset.object_count + codes)
    object_of_row = np.empty_like(sorted_object_of_row)
    object_of_row[order] = sorted_object_of_row

    # Where several rows write to one object, the last counts: the newest, and then an explicit one.
    signal_of_row = dataset.rows[SIGNAL].array.codes
    signals = np.empty(len(pairs), signal_of_row.dtype)
    oldest_first, is_explicit = order[::-1], dataset.rows[SIGNAL].isin(EXPLICIT).to_numpy()
    for rows in (oldest_first, oldest_first[is_explicit[oldest_first]]):
        signals[object_of_row[rows]] = signal_of_row[rows]

    user, object_ = np.divmod(pairs, dataset.object_count)
    times = np.empty(len(pairs))
    times[object_of_row[oldest_first]] = dataset.rows[TIME].to_numpy()[oldest_first]
    by_user = np.searchsorted(user, np.arange(1, len(spans)))
    histories = zip(
        dataset.user_ids, np.split(object_, by_user), np.split(times, by_user), strict=True
    )
    age = np.concatenate([_ages(dataset, *history) for history in histories])
    if np.isnan(times).all():
        log.info("%s has no times, so a random share of each history is held out.", dataset.name)
    columns = {"user": user, "object": object_, "signal": signals, "age": age}
    return pd.DataFrame(columns, copy=False), object_of_row


def _ages(dataset: Dataset, user_id: str, objects: Array, times: Array) -> Array:
    """The rank of each of a user's objects, which come newest first.

    Where the file's order says nothing about time, as when it is sorted by id, a hash breaks ties.
    """
    is_untimed = np.isnan(times)
    if dataset.direction != "neither" and not is_untimed.all():
        return np.arange(len(objects))
    hashes = salted(dataset.object_hashes[objects], "hidden", user_id)
    if not is_untimed.all():
        hashes[is_untimed] = 0  # what came before the first time keeps its order, as in MIND
    return np.lexsort((hashes, -times)).argsort()


def _hidden(objects: pd.DataFrame, share: float) -> NDArray[np.bool_]:
    """Which objects are among the newest floor(share x distinct objects) of their user."""
    exact_share = Fraction(str(share))  # as a float, 0.29 x 100 falls short of 29
    users = objects["user"].to_numpy()
    quotas = np.array([int(exact_share * count) for count in np.bincount(users).tolist()])
    is_hidden: NDArray[np.bool_] = objects["age"].to_numpy() < quotas[users]
    return is_hidden
