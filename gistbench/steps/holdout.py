"""The held-out stage: does a profile cover what the user liked next, more than what they skipped?

The judge gets the interests' names and no citations, so what a model cites cannot move the result.
"""

from collections.abc import Iterator, Sequence

from gistbench.client.tasks import together
from gistbench.judges.base import Judge
from gistbench.records.evidence import Counters, Finding
from gistbench.records.holdout import (
    GROUPS,
    GroupCount,
    HeldOutCounts,
    HeldOutItem,
    HeldOutResult,
    HeldOutTest,
)
from gistbench.sampling import id_hashes, split_into_blocks
from gistbench.text import name_key

INTERESTS_PER_CALL = 50
ITEMS_PER_CALL = 80
NAME_CHARACTERS = 80
ITEM_CHARACTERS = 200


async def measure_holdout(
    findings: Sequence[Finding], test: HeldOutTest, seed: int, judge: Judge, counters: Counters
) -> HeldOutResult:
    """Ask which of the test's items are about any interest, verified or not."""
    invented = (id_.strip("[] ") for finding in findings for id_ in finding.invented_ids)
    hidden_cited = sorted(test.hidden_ids.intersection(invented))
    questions = list(holdout_questions([finding.name for finding in findings], test, seed))
    answers = await together(
        judge.covered(names, [item.text[:ITEM_CHARACTERS] for item in items])
        for names, items in questions
    )
    selected: set[HeldOutItem] = set()
    for (_, items), answer in zip(questions, answers, strict=True):
        counters.count_question(answer)
        selected.update(items[position] for position in answer or ())
    if not test.is_measurable or None in answers:
        return HeldOutResult(None, [], hidden_cited)
    counts = {
        group: GroupCount(test.size(group), sum(item.group == group for item in selected))
        for group in GROUPS
    }
    selected_ids = sorted(item.object_id for item in selected)
    return HeldOutResult(HeldOutCounts(**counts), selected_ids, hidden_cited)


def holdout_questions(
    names: Sequence[str], test: HeldOutTest, seed: int
) -> Iterator[tuple[list[str], list[HeldOutItem]]]:
    """The names and the items of each call. The groups are shuffled together."""
    if not test.is_measurable:
        return
    ordered = sorted({name[:NAME_CHARACTERS] for name in names}, key=lambda n: (name_key(n), n))
    hashes = id_hashes(item.object_id for item in test.items)
    for block in split_into_blocks(hashes, ITEMS_PER_CALL, ITEMS_PER_CALL, "holdout blocks", seed):
        for start in range(0, len(ordered), INTERESTS_PER_CALL):
            yield ordered[start : start + INTERESTS_PER_CALL], [test.items[at] for at in block]
