"""`--holdout`: hide each user's newest objects, and make a test of them."""

import logging
from fractions import Fraction
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gistbench.data.dataset import Dataset
from gistbench.data.layout import OBJECT, SIGNAL, TIME
from gistbench.data.loading import Log
from gistbench.records.engagement import POSITIVE
from gistbench.records.holdout import (
    LIKED,
    MOST_PER_GROUP,
    OTHERS,
    PASSED_OVER,
    HeldOutItem,
    HeldOutTest,
)
from gistbench.sampling import draw, draw_weighted, salted

log = logging.getLogger(__name__)


class Holdout:
    """A dataset split in two. Profilers get `visible`, which has no user's hidden rows.

    The split depends on the rows and `share` alone, not on a run's seed. So the file that
    `convert log --holdout` writes is the visible part of every run with that share.
    """

    def __init__(self, whole: Dataset, share: float) -> None:
        self._whole = whole
        self._is_hidden = _hidden_rows(whole, share)
        self.visible = Dataset(
            Log(whole.rows[~self._is_hidden]),
            whole.name,
            whole.config,
            source=whole.source,
            revision=whole.revision,
        )

    def test(self, user_id: str, seed: int) -> HeldOutTest:
        """Up to 100 each of the user's hidden positives and negatives, and of what others liked."""
        whole = self._whole
        positions, history = whole.positions(user_id), whole.history(user_id)
        rows = zip(history.engagements, self._is_hidden[positions], strict=True)
        hidden = {row.object_id for row, is_hidden in rows if is_hidden}
        liked = {id_ for id_ in hidden if history.objects[id_].interaction_type in POSITIVE}
        items = [
            HeldOutItem(id_, history.objects[id_].object_text, group)
            for group, ids in ((LIKED, liked), (PASSED_OVER, hidden - liked))
            for id_ in draw(sorted(ids), MOST_PER_GROUP, "holdout", seed, user_id)
        ]
        weights = self._times_liked.copy()
        weights[whole.rows[OBJECT].array.codes[positions]] = 0
        drawn = draw_weighted(whole.object_hashes, weights, MOST_PER_GROUP, "others", seed, user_id)
        items += [HeldOutItem(id_, text, OTHERS) for id_, text in sorted(whole.objects_at(drawn))]
        return HeldOutTest(items, frozenset(hidden))

    @cached_property
    def _times_liked(self) -> NDArray[np.int64]:
        """The number of positive rows of each object."""
        rows = self._whole.rows
        liked = rows[OBJECT].array.codes[rows[SIGNAL].isin(POSITIVE).to_numpy()]
        return np.bincount(liked, minlength=self._whole.object_count)


_IN_USE: WeakValueDictionary[tuple[int, float], Holdout] = WeakValueDictionary()


def hold_out(dataset: Dataset, share: float) -> Holdout:
    """The dataset's split. The runs of a study share one, which is a copy of most of its rows."""
    key = (id(dataset), share)  # a split keeps its dataset alive, so the id cannot be reused
    if (holdout := _IN_USE.get(key)) is None:
        holdout = _IN_USE[key] = Holdout(dataset, share)
    return holdout


def _hidden_rows(dataset: Dataset, share: float) -> NDArray[np.bool_]:
    """Which rows belong to the newest floor(share x distinct objects) objects of their user."""
    exact_share = Fraction(str(share))  # as a float, 0.29 x 100 falls short of 29
    timed = dataset.rows[TIME].notna().any()
    if not timed:
        log.info("%s has no times, so a random share of each history is held out.", dataset.name)
    objects = dataset.rows[OBJECT].array.codes
    is_hidden = np.zeros(len(objects), bool)
    for user_id in dataset.user_ids:
        positions = dataset.positions(user_id)
        ordered = pd.unique(objects[positions])  # by each object's newest row
        if not timed:
            ordered = ordered[salted(dataset.object_hashes[ordered], "hidden", user_id).argsort()]
        hidden = ordered[: int(exact_share * len(ordered))]
        is_hidden[positions] = np.isin(objects[positions], hidden)
    return is_hidden
