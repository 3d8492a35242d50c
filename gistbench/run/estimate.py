"""What a run would cost, worked out from its real prompts and from stated guesses."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from gistbench.client.calls import CHARACTERS_PER_TOKEN
from gistbench.client.prices import BATCH_SHARE, Price
from gistbench.profilers.llm import chunk_requests
from gistbench.prompts import judging
from gistbench.records.board import SELF_JUDGE, Entry
from gistbench.records.engagement import History
from gistbench.records.usage import Ledger, Usage, new_ledger
from gistbench.run.plan import Plan, is_llm
from gistbench.steps.specificity import SHORTLIST_BLOCK, SHORTLIST_CHARACTERS
from gistbench.steps.taxonomy import NAMES_PER_CALL

ROWS_PER_INTEREST = 19
FEWEST_INTERESTS = 3
CITATIONS_PER_INTEREST = 6
SHARE_CHECKED = 0.8
SHARE_TESTED = 0.75
TOKENS_PER_INTEREST = 130
USERS_MEASURED = 200

ASSUMPTIONS = (
    f"Extraction calls are counted, and their prompts measured at {CHARACTERS_PER_TOKEN} "
    f"characters a token on up to {USERS_MEASURED} users. The rest assumes one interest for every "
    f"{ROWS_PER_INTEREST} rows (at least {FEWEST_INTERESTS}), each {TOKENS_PER_INTEREST} tokens "
    f"long with {CITATIONS_PER_INTEREST} citations; {SHARE_CHECKED:.0%} of them checked for "
    f"relevance and {SHARE_TESTED:.0%} tested; and no re-asks, reasoning tokens or prefix caching. "
    "Finished users are left out, but replies in the call cache are not."
)

_NAME = "An interest of some words"
_Line = tuple[str, float, float, float]  # stage, calls, input tokens, output tokens


def estimate(
    plan: Plan,
    pending: Mapping[str, Sequence[str]],
    price_of: Callable[[str], Price | None],
    *,
    batch: bool,
) -> Ledger:
    """The usage of the `pending` labels of each user."""
    sums: defaultdict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    for entry in plan.entries:
        users = [user for user, labels in pending.items() if entry.label in labels]
        rows = [min(plan.dataset.history_length(u), entry.max_history or math.inf) for u in users]
        judge = entry.model if plan.board.judge == SELF_JUDGE else plan.board.judge
        measured = users[:: math.ceil(len(users) / USERS_MEASURED) or 1]
        for user in measured:
            history = plan.dataset.history(user).newest(entry.max_history)
            for stage, *amounts in _user_lines(plan, entry, history, judged=is_llm(judge)):
                line = sums[stage, entry.model if stage == "extract" else judge]
                line[:] = (
                    held + amount * len(users) / len(measured)
                    for held, amount in zip(line, amounts, strict=True)
                )
        if users and plan.calls(entry.model):
            sums["extract", entry.model][0] = sum(math.ceil(n / entry.chunk_size) for n in rows)
    ledger = new_ledger()
    for (stage, model), amounts in sums.items():
        calls, given, written = map(round, amounts)
        price = price_of(model)
        dollars, unpriced = (price.of(given, written), 0) if price else (0.0, calls)
        dollars *= BATCH_SHARE if batch else 1
        ledger[stage, model] = Usage(calls, given, 0, written, 0, dollars, unpriced)
    return ledger


def _user_lines(plan: Plan, entry: Entry, history: History, *, judged: bool) -> Iterator[_Line]:
    board, pool = plan.board, [item.text for item in plan.pool]
    interests = max(len(history.engagements) / ROWS_PER_INTEREST, FEWEST_INTERESTS)
    if plan.calls(entry.model):
        chunks = chunk_requests(history, entry, board.rule, plan.dataset.config.object_name)
        tokens = [request.estimated_tokens for request in chunks]
        yield "extract", len(tokens), sum(tokens), interests * TOKENS_PER_INTEREST
    if judged and plan.taxonomy:
        calls = math.ceil(interests / NAMES_PER_CALL)
        request = judging.categorize_request([_NAME] * round(interests / calls), plan.taxonomy)
        yield "categorize", calls, calls * request.estimated_tokens, interests * 12
    if judged and board.use_judge:
        cited = [row.object_text for row in history.engagements[:CITATIONS_PER_INTEREST]]
        checked, tested = interests * SHARE_CHECKED, interests * SHARE_TESTED
        request = judging.relevance_request(_NAME, cited)
        yield "relevance", checked, checked * request.estimated_tokens, checked * 20
        calls = math.ceil(len(pool) / SHORTLIST_BLOCK)
        block = [text[:SHORTLIST_CHARACTERS] for text in pool[:SHORTLIST_BLOCK]]
        request = judging.shortlist_request([_NAME] * round(tested), block)
        yield "shortlist", calls, calls * request.estimated_tokens, len(pool)
        request = judging.retrieve_request(_NAME, pool[: board.test_set_size], board.max_backing)
        yield "retrieve", tested, tested * request.estimated_tokens, tested * 20
