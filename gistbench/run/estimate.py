"""What a run would cost, worked out from its real prompts and from stated guesses."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gistbench.client.calls import CHARACTERS_PER_TOKEN
from gistbench.profilers.llm import chunk_requests
from gistbench.prompts import prompts_of
from gistbench.records.board import NO_JUDGE, SELF_JUDGE, Entry, is_llm
from gistbench.records.engagement import History
from gistbench.run.jobs import Estimate, priced_usage
from gistbench.run.plan import Plan
from gistbench.run.prepare import PreparedRun
from gistbench.steps.specificity import SHORTLIST_BLOCK, SHORTLIST_CHARACTERS
from gistbench.steps.taxonomy import NAMES_PER_CALL
from gistbench.store.database import Database
from gistbench.text import plural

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


class _Line(NamedTuple):
    """What one stage takes for one user."""

    stage: str
    calls: float
    input_tokens: float
    output_tokens: float


def estimate_run(run: PreparedRun, db: Database | None) -> Estimate:
    """The cost of what is left to do. `db` is the store, if it exists already."""
    plan, engine = run.plan, run.settings.engine
    pending = run.pending(db, run.user_ids)
    estimate = Estimate(plural(len(pending), "user"), ASSUMPTIONS)
    for entry in plan.entries:
        users = [user for user, labels in pending.items() if entry.label in labels]
        model = run.model(entry.label)
        judge = model if plan.board.judge == SELF_JUDGE else run.settings.judge
        for line in _entry_lines(plan, entry, users, judged=is_llm(judge.name or NO_JUDGE)):
            asked = model if line.stage == "extract" else judge
            name = asked.name or NO_JUDGE
            price = engine.price(name, asked.connection.address)
            amounts = round(line.calls), round(line.input_tokens), round(line.output_tokens)
            estimate.add(line.stage, name, price, priced_usage(*amounts, price, batch=engine.batch))
    return estimate


def _entry_lines(plan: Plan, entry: Entry, users: list[str], *, judged: bool) -> Iterator[_Line]:
    """Each stage's total over `users`, scaled up from a sample of them."""
    measured = users[:: math.ceil(len(users) / USERS_MEASURED) or 1]
    by_stage: defaultdict[str, list[_Line]] = defaultdict(list)
    for user in measured:
        history = plan.dataset.history(user).newest(entry.max_history)
        for line in _user_lines(plan, entry, history, judged=judged):
            by_stage[line.stage].append(line)
    for stage, lines in by_stage.items():
        scale = len(users) / len(measured)
        calls = scale * sum(line.calls for line in lines)
        if stage == "extract":  # these can be counted exactly
            rows = (
                min(plan.dataset.history_length(u), entry.max_history or math.inf) for u in users
            )
            calls = sum(math.ceil(count / entry.chunk_size) for count in rows)
        input_tokens = scale * sum(line.input_tokens for line in lines)
        yield _Line(stage, calls, input_tokens, scale * sum(line.output_tokens for line in lines))


def _user_lines(plan: Plan, entry: Entry, history: History, *, judged: bool) -> Iterator[_Line]:
    board, pool = plan.board, [item.text for item in plan.pool]
    prompts = prompts_of(board.protocol)
    interests = max(len(history.engagements) / ROWS_PER_INTEREST, FEWEST_INTERESTS)
    if plan.is_prompted(entry):
        chunks = chunk_requests(history, entry, board, plan.dataset.config.object_name)
        tokens = [request.estimated_tokens for request in chunks]
        yield _Line("extract", len(tokens), sum(tokens), interests * TOKENS_PER_INTEREST)
    if judged and plan.taxonomy:
        calls = math.ceil(interests / NAMES_PER_CALL)
        request = prompts.categorize_request([_NAME] * round(interests / calls), plan.taxonomy)
        yield _Line("categorize", calls, calls * request.estimated_tokens, interests * 12)
    if judged and board.use_judge:
        cited = [row.object_text for row in history.engagements[:CITATIONS_PER_INTEREST]]
        checked, tested = interests * SHARE_CHECKED, interests * SHARE_TESTED
        request = prompts.relevance_request(_NAME, cited)
        yield _Line("relevance", checked, checked * request.estimated_tokens, checked * 20)
        calls = math.ceil(len(pool) / SHORTLIST_BLOCK)
        block = [text[:SHORTLIST_CHARACTERS] for text in pool[:SHORTLIST_BLOCK]]
        request = prompts.shortlist_request([_NAME] * round(tested), block)
        yield _Line("shortlist", calls, calls * request.estimated_tokens, len(pool))
        request = prompts.retrieve_request(_NAME, pool[: board.test_set_size], board.max_backing)
        yield _Line("retrieve", tested, tested * request.estimated_tokens, tested * 20)
