"""Groups for the taste test, with profiles that know nothing about their own users.

Topics differ in how often they are shown and how well they are liked, and items in quality. Users
have real tastes, lenient or harsh grading, and histories of unequal length that overlap.
"""

from collections.abc import Callable
from statistics import fmean

import numpy as np
from numpy.random import Generator

from gistbench.lift import score_taste
from gistbench.records.engagement import SIGNALS
from gistbench.records.taste import GROUP_SIZE, GroupTest, HiddenItem, TasteProfile, TasteResult
from gistbench.stats import Array

TOPICS, ITEMS = 40, 2000
SIGNAL_CUTS = [1.2, 0, -1.5]


class World:
    def __init__(self, rng: Generator) -> None:
        self.rng = rng
        frequency = 1 / np.arange(1, TOPICS + 1)
        self.topic_of = rng.choice(TOPICS, ITEMS, p=frequency / frequency.sum())
        self.appeal = rng.normal(0, 0.6, TOPICS)
        self.quality = self.appeal[self.topic_of] + rng.normal(0, 0.6, ITEMS)
        fame = np.exp(self.quality + rng.normal(0, 1, ITEMS))
        self.chance_shown = fame / fame.sum()

    def taste(self) -> Array:
        return self.rng.normal(0, 0.6, TOPICS)

    def group(self) -> GroupTest:
        rng, hidden, visible = self.rng, {}, {}
        for user in map(str, range(GROUP_SIZE)):
            count = rng.integers(15, 100)
            shown = rng.choice(ITEMS, 3 * count, replace=False, p=self.chance_shown)
            items, visible[user] = shown[:count], set(shown[count:].tolist())
            liking = self.quality[items] + self.taste()[self.topic_of[items]]
            liking += rng.normal(rng.normal(-0.7, 0.4), 1, count)
            hidden[user] = zip(items.tolist(), np.digitize(liking, SIGNAL_CUTS), strict=True)
        return {
            user: [
                HiddenItem(
                    str(item), "", SIGNALS[at], tuple(m for m in visible if item in visible[m])
                )
                for item, at in own
            ]
            for user, own in hidden.items()
        }

    def result(self, guesses: Array, names: int) -> TasteResult:
        """The topics guessed best and worst, as an exact judge would match them."""
        order = guesses.argsort()
        likes, dislikes = (
            frozenset(map(str, np.flatnonzero(np.isin(self.topic_of, topics)).tolist()))
            for topics in (order[-names:], order[:names])
        )
        return TasteResult(TasteProfile(), likes, dislikes)


PROFILES: dict[str, Callable[[World], TasteResult]] = {
    "Random topics": lambda world: world.result(world.taste(), 5),
    "One of each": lambda world: world.result(world.taste(), 1),
    "The crowd's": lambda world: world.result(world.appeal + world.taste() / 4, 5),
    "Another user's": lambda world: world.result(world.appeal + world.taste(), 5),
}


def group_lifts(groups: int) -> dict[str, list[float]]:
    """For each kind of profile, the lift of so many groups. Its true mean is 0."""
    world = World(np.random.default_rng(0))
    lifts: dict[str, list[float]] = {name: [] for name in PROFILES}
    for _ in range(groups):
        test = world.group()
        for name, profile in PROFILES.items():
            scores = (score_taste(user, test, profile(world)).lift for user in test)
            lifts[name].append(fmean(lift for lift in scores if lift is not None))
    return lifts
