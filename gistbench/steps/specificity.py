"""Stage 3: is an interest sharp enough to find its own items among distractors?"""

import random
from collections.abc import Sequence

from gistbench.client.tasks import together
from gistbench.judges.base import Judge
from gistbench.records.board import Board
from gistbench.records.engagement import Item
from gistbench.records.evidence import Counters, Finding, RetrievalTest, Specificity
from gistbench.seeds import seeded
from gistbench.text import name_key

SHORTLIST_BLOCK = 200
SHORTLIST_CHARACTERS = 200


async def measure_specificity(
    findings: Sequence[Finding],
    user_id: str,
    pool: Sequence[Item],
    board: Board,
    judge: Judge,
    counters: Counters,
) -> None:
    """Test each interest whose category has a verified one, since no other enters the score."""
    judged = [finding for finding in findings if not finding.left_out]
    verified = [finding for finding in judged if finding.verified]
    if not verified:
        return
    names = sorted((finding.name for finding in verified), key=name_key)
    kept, removed = await _shortlist(names, pool, judge, counters)
    categories = {finding.category for finding in verified}

    async def test(finding: Finding) -> None:
        if not finding.citations:
            finding.specificity = Specificity(0, 0, 0)
            return
        # The model is not in the seed: the same interest gets the same test, whoever named it.
        rng = seeded("test", board.seed, user_id, name_key(finding.name))
        items, answers = _build_test(finding, kept, removed, board, rng)
        chosen = await judge.retrieve(finding.name, [item.text for item in items], len(answers))
        counters.count_question(chosen)
        shown, picks = [item.object_id for item in items], None
        if chosen is not None:
            picks = [shown[position] for position in dict.fromkeys(chosen)][: len(answers)]
            finding.specificity = Specificity(len({*picks} & {*answers}), len(picks), len(answers))
        finding.test = RetrievalTest(shown, answers, picks)

    await together(test(finding) for finding in judged if finding.category in categories)


async def _shortlist(
    names: Sequence[str], pool: Sequence[Item], judge: Judge, counters: Counters
) -> tuple[list[Item], list[Item]]:
    """Split the pool into the objects kept, and those removed for overlapping these interests."""
    blocks = [pool[n : n + SHORTLIST_BLOCK] for n in range(0, len(pool), SHORTLIST_BLOCK)]
    answers = await together(
        judge.overlapping(names, [item.text[:SHORTLIST_CHARACTERS] for item in block])
        for block in blocks
    )
    kept: list[Item] = []
    removed: list[Item] = []
    for block, answer in zip(blocks, answers, strict=True):
        counters.count_question(answer)
        overlapping = set(answer or ())
        for position, item in enumerate(block):
            (removed if position in overlapping else kept).append(item)
    counters.pool_shown, counters.pool_removed = len(pool), len(removed)
    return kept, removed


def _build_test(
    finding: Finding, kept: list[Item], removed: list[Item], board: Board, rng: random.Random
) -> tuple[list[Item], list[str]]:
    """The shuffled test, and the ids of the cited items in it."""
    cited = {citation.object_id: citation.text for citation in finding.citations}
    answers = rng.sample(list(cited), min(board.max_backing, len(cited)))
    items = [Item(id_, cited[id_]) for id_ in answers]
    for source in (kept, removed):  # removed objects return only where too few were kept
        if room := board.test_set_size - len(items):
            drawn = rng.sample(source, min(room + len(cited), len(source)))
            items += [item for item in drawn if item.object_id not in cited][:room]
    rng.shuffle(items)
    return items, answers
