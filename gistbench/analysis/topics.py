"""Why one entry beats another: the gap between them, shared out among topics."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from gistbench.lift import score_taste
from gistbench.metrics import METRICS
from gistbench.records.taste import TasteResult
from gistbench.records.taxonomy import Taxonomy, category_name
from gistbench.scoring import BoardScores
from gistbench.stats import SAME
from gistbench.text import name_key

RECALL = "ig_recall"


class TopicGap(NamedTuple):
    """A topic's part of the mean of A - B in a `metric`. The parts of all topics add up to it.

    `only_a` counts the users for whom A alone has the topic, or has more of it, and `only_b` B's.
    """

    metric: str
    topic: str
    difference: float
    only_a: int
    only_b: int


class _Part(NamedTuple):
    topic: str
    difference: float
    is_a: bool


def topic_gaps(
    scores: BoardScores, a: str, b: str, taxonomy: Taxonomy | None, top: int
) -> list[TopicGap]:
    """For each test that both took, the `top` topics that A gains most by, and loses most by."""
    gaps = []
    for metric in (scores.taste_metric, RECALL):
        ours, theirs = scores.user_values(a, metric), scores.user_values(b, metric)
        users = [user for user in ours if user in theirs]
        if metric == RECALL:
            parts = [part for user in users for part in _of_recall(scores, a, b, user, taxonomy)]
        elif scores.is_of_taste(metric):
            parts = [part for user in users for part in _of_taste(scores, a, b, user)]
        else:
            continue
        ranked = sorted(_summed(metric, parts, len(users)), key=lambda gap: -gap.difference)
        gaps += [gap for gap in ranked if gap.difference > SAME][:top]
        gaps += reversed([gap for gap in reversed(ranked) if gap.difference < -SAME][:top])
    return gaps


def _summed(metric: str, parts: list[_Part], users: int) -> Iterator[TopicGap]:
    by_topic = defaultdict(list)
    for part in sorted(parts):
        by_topic[name_key(part.topic)].append(part)
    for own in by_topic.values():
        sides, difference = Counter(p.is_a for p in own), sum(p.difference for p in own) / users
        yield TopicGap(metric, own[0].topic, difference, sides[True], sides[False])


def _of_recall(
    scores: BoardScores, a: str, b: str, user: str, taxonomy: Taxonomy | None
) -> Iterator[_Part]:
    """Recall is a sum over categories, so each one's part is exact."""
    ours, theirs = (
        {category: score.groundedness for category, score in scores.profiles[one][user].items()}
        for one in (a, b)
    )
    oracle, size = scores.oracle[user], scores.oracle_size(user)
    for category in ours.keys() | theirs.keys():
        gap = ours.get(category, 0) - theirs.get(category, 0)
        if gap and size and (isinstance(oracle, int) or category in oracle):
            yield _Part(category_name(category, taxonomy), gap / size, gap > 0)


def _of_taste(scores: BoardScores, a: str, b: str, user: str) -> Iterator[_Part]:
    """The judge rules on whole lists, so a list's part goes equally to the names that differ.

    A list's part is what taking A's in place of B's gains, over both choices of the other list.
    """
    test = scores.taste.tests[scores.taste.group_of[user]]
    ours, theirs = (scores.taste.entries[label].results[user] for label in (a, b))

    def value(likes: TasteResult, dislikes: TasteResult) -> float:
        mixed = score_taste(user, test, replace(likes, about_dislikes=dislikes.about_dislikes))
        return float(getattr(mixed, METRICS[scores.taste_metric].field))

    both, our_likes, our_dislikes, neither = (
        value(*pair) for pair in product((ours, theirs), repeat=2)
    )
    gains = {
        "likes": (both - our_dislikes + our_likes - neither) / 2,
        "dislikes": (both - our_likes + our_dislikes - neither) / 2,
    }
    for side, gain in gains.items():
        of_a, of_b = (
            {name_key(name): name for name in getattr(result.profile, side)}
            for result in (ours, theirs)
        )
        differing = of_a.keys() ^ of_b.keys()
        for key in differing:
            yield _Part(f"{side} {(of_a | of_b)[key]}", gain / len(differing), key in of_a)
