"""What a run would cost, worked out from its real prompts and from stated guesses."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gistbench.client.calls import CHARACTERS_PER_TOKEN
from gistbench.client.prices import BATCH_SHARE
from gistbench.profilers.llm import FreshIds, chunk_requests
from gistbench.prompts.mapping import categorize_request
from gistbench.prompts.picking import (
    holdout_request,
    relevance_request,
    retrieve_request,
    shortlist_request,
)
from gistbench.records.board import SELF_JUDGE, Board, Entry, is_llm
from gistbench.records.engagement import History
from gistbench.records.usage import Usage, total
from gistbench.run.jobs import Estimate, priced_usage
from gistbench.run.plan import Plan
from gistbench.run.precision import MIN_USERS
from gistbench.run.prepare import PreparedRun
from gistbench.steps.holdout import ITEM_CHARACTERS, holdout_questions
from gistbench.steps.specificity import SHORTLIST_CHARACTERS, shortlist_blocks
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
INTERESTS_PER_CATEGORY = 1.5
SCORE_DEVIATION = 0.1
SUGGESTED_IS_SAMPLE = 10
SUGGESTED_PRECISION = 0.02

ASSUMPTIONS = (
    f"Extraction calls are counted, and their prompts measured at {CHARACTERS_PER_TOKEN} "
    f"characters a token on up to {USERS_MEASURED} users. The rest assumes one interest for every "
    f"{ROWS_PER_INTEREST} rows (at least {FEWEST_INTERESTS}), each {TOKENS_PER_INTEREST} tokens "
    f"long with {CITATIONS_PER_INTEREST} citations; {SHARE_CHECKED:.0%} of them checked for "
    f"relevance and {SHARE_TESTED:.0%} tested, {INTERESTS_PER_CATEGORY:g} to a category; and no "
    "re-asks, reasoning tokens or prefix caching. "
    "Finished users are left out, but replies in the call cache are not."
)

_TOKENS_PER_MAPPING = 33
_NAME = "An interest of some words"


class _Line(NamedTuple):
    """What one stage takes for one user."""

    stage: str
    calls: float
    input_tokens: float
    output_tokens: float


def estimate_run(run: PreparedRun, db: Database | None) -> Estimate:
    """The cost of what is left to do. `db` is the store, if it exists already."""
    pending = run.pending(db, run.user_ids)
    estimate = _estimate(run, run.plan.board, pending)
    if estimate.usage:
        estimate.notes += _savings(run, pending, total(estimate.usage.values()))
    return estimate


def estimate_study(runs: Sequence[PreparedRun], db: Database | None) -> Estimate:
    """The cost of what is left of several runs."""
    pending = [run.pending(db, run.user_ids) for run in runs]
    users, boards = plural(sum(map(len, pending)), "user"), plural(len(runs), "board")
    estimate = Estimate(f"{users} on {boards}", ASSUMPTIONS)
    for run, own in zip(runs, pending, strict=True):
        part = _estimate(run, run.plan.board, own)
        for (stage, model), usage in part.usage.items():
            estimate.add(stage, model, part.prices[model], usage)
    if len({run.plan.board.seed for run in runs}) > 1:
        estimate.notes.append(
            "Where seeds share a user, a model at temperature 0 is asked once, so it may cost less."
        )
    return estimate


def _estimate(run: PreparedRun, board: Board, pending: Mapping[str, list[str]]) -> Estimate:
    """The usage of the `pending` labels of each user, under this board's settings."""
    settings, engine = run.settings, run.settings.engine
    estimate = Estimate(plural(len(pending), "user"), ASSUMPTIONS)
    for entry in run.plan.entries:
        users = [user for user, labels in pending.items() if entry.label in labels]
        model = run.model(entry.label)
        judge = model if board.judge == SELF_JUDGE else settings.judge
        called = {"extract": model, "categorize": settings.mapper or judge}
        for line in _entry_lines(run.plan, board, entry, users):
            asked = called.get(line.stage, judge)
            if asked.name and is_llm(asked.name):
                price = engine.price(asked.name, asked.connection.address)
                amounts = round(line.calls), round(line.input_tokens), round(line.output_tokens)
                usage = priced_usage(*amounts, price, batch=engine.batch)
                estimate.add(line.stage, asked.name, price, usage)
    return estimate


def _savings(run: PreparedRun, pending: Mapping[str, list[str]], whole: Usage) -> Iterator[str]:
    """What each of the options that lower the bill would save, unless it is in use."""
    board, settings = run.plan.board, run.settings

    def amount(share: float) -> str:
        if whole.cost:
            return f"about ${share * whole.cost:,.2f} ({share:.0%})"
        return f"about {share:.0%} of the tokens"

    if board.use_judge and not board.is_sample:
        sampled = replace(board, is_sample=SUGGESTED_IS_SAMPLE)
        rest = total(_estimate(run, sampled, pending).usage.values())
        share = 1 - (rest.dollars / whole.cost if whole.cost else _tokens(rest) / _tokens(whole))
        yield f"--is-sample {SUGGESTED_IS_SAMPLE} would save {amount(share)}, on another board."
    precision = settings.precision or SUGGESTED_PRECISION
    needed = max(math.ceil((1.96 * SCORE_DEVIATION / precision) ** 2), MIN_USERS)
    spared = min(max(len(run.user_ids) - needed, 0), len(pending))
    yield (
        f"--precision {precision:g} would save {amount(spared / len(pending))}: it takes about "
        f"{needed:,} users if scores have a standard deviation of {SCORE_DEVIATION:g}."
    )
    if not settings.engine.batch:
        saved = amount(1 - BATCH_SHARE) if whole.cost else f"{1 - BATCH_SHARE:.0%} of the cost"
        yield f"--batch would save {saved}, where the endpoint has the Batch API."


def _tokens(usage: Usage) -> int:
    return usage.input_tokens + usage.output_tokens


def _entry_lines(plan: Plan, board: Board, entry: Entry, users: list[str]) -> Iterator[_Line]:
    """Each stage's total over `users`, scaled up from a sample of them."""
    measured = users[:: math.ceil(len(users) / USERS_MEASURED) or 1]
    by_stage: defaultdict[str, list[_Line]] = defaultdict(list)
    for user in measured:
        history = plan.visible.history(user).newest(entry.max_history)
        for line in _user_lines(plan, board, entry, history):
            by_stage[line.stage].append(line)
    for stage, lines in by_stage.items():
        scale = len(users) / len(measured)
        calls = scale * sum(line.calls for line in lines)
        if stage == "extract":  # these can be counted exactly
            rows = (
                min(plan.visible.history_length(u), entry.max_history or math.inf) for u in users
            )
            calls = sum(math.ceil(count / entry.chunk_size) for count in rows)
        input_tokens = scale * sum(line.input_tokens for line in lines)
        yield _Line(stage, calls, input_tokens, scale * sum(line.output_tokens for line in lines))


def _user_lines(plan: Plan, board: Board, entry: Entry, history: History) -> Iterator[_Line]:
    interests = max(len(history.engagements) / ROWS_PER_INTEREST, FEWEST_INTERESTS)
    if plan.is_prompted(entry):
        shown = FreshIds(history, board.seed).history if entry.rename_ids else history
        chunks = chunk_requests(shown, entry, board, plan.dataset.config.object_name)
        tokens = [request.estimated_tokens for request in chunks]
        yield _Line("extract", len(tokens), sum(tokens), interests * TOKENS_PER_INTEREST)
    if plan.taxonomy:
        calls = math.ceil(interests / NAMES_PER_CALL)
        request = categorize_request([_NAME] * round(interests / calls), plan.taxonomy)
        yield _Line(
            "categorize", calls, calls * request.estimated_tokens, interests * _TOKENS_PER_MAPPING
        )
    if not board.use_judge:
        return
    cited = [row.object_text for row in history.engagements[:CITATIONS_PER_INTEREST]]
    checked, verified = interests * SHARE_CHECKED, interests * SHARE_TESTED
    request = relevance_request(_NAME, cited)
    yield _Line("relevance", checked, checked * request.estimated_tokens, checked * 20)

    blocks = shortlist_blocks(plan.pool, board)
    texts = ([item.text[:SHORTLIST_CHARACTERS] for item in block] for block in blocks)
    requests = [shortlist_request([_NAME] * round(verified), block) for block in texts]
    yield _Line("shortlist", len(blocks), sum(r.estimated_tokens for r in requests), len(plan.pool))

    tested = min(verified, (board.is_sample or math.inf) * INTERESTS_PER_CATEGORY)
    test = [item.text for item in plan.pool[: board.test_set_size]]
    request = retrieve_request(_NAME, test, board.max_backing)
    yield _Line("retrieve", tested, tested * request.estimated_tokens, tested * 20)

    if plan.holdout:
        held_out = plan.holdout.test(history.user_id, board.seed)
        names = [f"{_NAME} {number}" for number in range(round(interests))]
        questions = list(holdout_questions(names, held_out, board.seed))
        requests = [
            holdout_request(some, [item.text[:ITEM_CHARACTERS] for item in items])
            for some, items in questions
        ]
        written = sum(len(items) for _, items in questions)
        yield _Line("holdout", len(requests), sum(r.estimated_tokens for r in requests), written)
