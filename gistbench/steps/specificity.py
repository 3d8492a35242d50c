"""Stage 3: is an interest sharp enough to find its own items among distractors?"""

from collections.abc import Sequence
from itertools import islice

from gistbench.client.tasks import together
from gistbench.judges.base import Judge
from gistbench.records.board import Board
from gistbench.records.engagement import Item
from gistbench.records.evidence import NAME_TOO_LONG, Counters, Finding, RetrievalTest, Specificity
from gistbench.records.taxonomy import Category
from gistbench.sampling import draw, id_hashes, shuffled, split_into_blocks
from gistbench.seeds import digest
from gistbench.text import name_key

SHORTLIST_CHARACTERS = 200

_BLOCK_SIZE, _LARGEST_BLOCK = 32, 200


class _Distractors:
    """Part of the pool, with the hashes that every test of one user draws from."""

    def __init__(self, items: list[Item]) -> None:
        self.items = items
        self.hashes = id_hashes(item.object_id for item in items)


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
    kept, removed = await _shortlist(names, shortlist_blocks(pool, board), judge, counters)
    categories = _tested_categories(verified, user_id, board)

    async def test(finding: Finding) -> None:
        if not finding.citations or finding.reason == NAME_TOO_LONG:
            finding.specificity = Specificity(0, 0, 0)
            return
        # The model is not in the seed: the same interest gets the same test, whoever named it.
        seed = ("test", board.seed, user_id, name_key(finding.name))
        items, answers = _build_test(finding, kept, removed, board, seed)
        chosen = await judge.retrieve(finding.name, [item.text for item in items], len(answers))
        counters.count_question(chosen)
        shown, picks = [item.object_id for item in items], None
        if chosen is not None:
            picks = [shown[position] for position in dict.fromkeys(chosen)][: len(answers)]
            finding.specificity = Specificity(len({*picks} & {*answers}), len(picks), len(answers))
        finding.test = RetrievalTest(shown, answers, picks)

    await together(test(finding) for finding in judged if finding.category in categories)


def _tested_categories(verified: Sequence[Finding], user_id: str, board: Board) -> set[Category]:
    """The verified categories, or under --is-sample the same few of them for every model."""
    categories = {f.category for f in verified if f.category is not None}
    order = sorted(categories, key=lambda one: digest("is-sample", board.seed, user_id, one))
    return set(order[: board.is_sample])


def shortlist_blocks(pool: Sequence[Item], board: Board) -> list[Sequence[Item]]:
    """The pool, in the blocks that the judge is asked about."""
    hashes = id_hashes(item.object_id for item in pool)
    blocks = split_into_blocks(hashes, _BLOCK_SIZE, _LARGEST_BLOCK, "pool", board.seed)
    return [[pool[at] for at in block] for block in blocks]


async def _shortlist(
    names: Sequence[str], blocks: list[Sequence[Item]], judge: Judge, counters: Counters
) -> tuple[_Distractors, _Distractors]:
    """Split the pool into the objects kept, and those removed for overlapping these interests."""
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
    counters.pool_shown, counters.pool_removed = len(kept) + len(removed), len(removed)
    return _Distractors(kept), _Distractors(removed)


def _build_test(
    finding: Finding,
    kept: _Distractors,
    removed: _Distractors,
    board: Board,
    seed: tuple[object, ...],
) -> tuple[list[Item], list[str]]:
    """The shuffled test, and the ids of the cited items in it."""
    cited = {citation.object_id: citation.text for citation in finding.citations}
    answers = draw(list(cited), board.max_backing, "answers", *seed)
    texts = {id_: cited[id_] for id_ in answers}
    for source in (kept, removed):  # removed objects return only where too few were kept
        if room := board.test_set_size - len(texts):
            drawn = (source.items[at] for at in shuffled(source.hashes, "distractors", *seed))
            texts.update(islice((item for item in drawn if item.object_id not in cited), room))
    # Another seed, since the distractors' hashes are the lowest, and would give the answers away.
    order = draw(list(texts), len(texts), "order", *seed)
    return [Item(id_, texts[id_]) for id_ in order], answers
