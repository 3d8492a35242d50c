"""The taste test's judging: which of a group's hidden items are about a user's likes, or dislikes?

The judge learns neither whose an item is nor how it was received, nor which list it is asked about.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gistbench.client.tasks import together
from gistbench.judges.base import Judge
from gistbench.records.engagement import Item
from gistbench.records.taste import GroupTest, TasteProfile, TasteResult, judged_items
from gistbench.sampling import id_hashes, split_into_blocks
from gistbench.text import name_key

ITEMS_PER_CALL = 80
ITEM_CHARACTERS = 200


class _Verdicts(NamedTuple):
    about: frozenset[str]
    unjudged: int


async def judge_taste(
    profile: TasteProfile, test: GroupTest, seed: int, judge: Judge
) -> TasteResult:
    blocks = taste_blocks(test, seed)

    async def judge_list(names: Sequence[str]) -> _Verdicts:
        ordered = sorted(names, key=name_key)
        return _joined(await together(_judge(ordered, block, judge) for block in blocks if names))

    likes, dislikes = await together(map(judge_list, (profile.likes, profile.dislikes)))
    lists = bool(profile.likes) + bool(profile.dislikes)
    return TasteResult(
        profile,
        likes.about,
        dislikes.about,
        questions=lists * sum(map(len, blocks)),
        unjudged=likes.unjudged + dislikes.unjudged,
    )


def taste_blocks(test: GroupTest, seed: int) -> list[list[Item]]:
    """The items of each call. Every member and every entry gets the same, for prefix caches."""
    items = [Item(id_, text[:ITEM_CHARACTERS]) for id_, text in judged_items(test)]
    hashes = id_hashes(item.object_id for item in items)
    blocks = split_into_blocks(hashes, ITEMS_PER_CALL, ITEMS_PER_CALL, "holdout blocks", seed)
    return [[items[at] for at in block] for block in blocks]


async def _judge(names: Sequence[str], block: Sequence[Item], judge: Judge) -> _Verdicts:
    """A block that goes unjudged is asked again in halves, so that one item spoils no other."""
    picks = await judge.covered(names, [item.text for item in block])
    if picks is not None:
        return _Verdicts(frozenset(block[at].object_id for at in picks), 0)
    if half := len(block) // 2:
        first = await _judge(names, block[:half], judge)
        # A judge that answers about no part of two or more items would answer about no others.
        if first.unjudged < half or half == 1:
            return _joined([first, await _judge(names, block[half:], judge)])
    return _Verdicts(frozenset(), len(block))


def _joined(parts: Sequence[_Verdicts]) -> _Verdicts:
    about = frozenset(id_ for part in parts for id_ in part.about)
    return _Verdicts(about, sum(part.unjudged for part in parts))
