"""What a run would cost, worked out from its real prompts and from stated guesses."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gistbench.client.calls import CHARACTERS_PER_TOKEN, Chat
from gistbench.client.prices import Price
from gistbench.client.tasks import run_sync
from gistbench.data import Dataset
from gistbench.profilers.llm import FreshIds, chunk_requests, taste_question
from gistbench.prompts.mapping import categorize_request
from gistbench.prompts.picking import (
    holdout_request,
    relevance_request,
    retrieve_request,
    shortlist_request,
)
from gistbench.records.board import SELF_JUDGE, Board, Entry, is_llm
from gistbench.records.engagement import History
from gistbench.records.outcome import UserJob
from gistbench.records.taste import MOST_NAMES
from gistbench.records.usage import Usage, total
from gistbench.run.jobs import Estimate, priced_usage
from gistbench.run.plan import ChatKey, Plan, Role
from gistbench.run.precision import MIN_USERS
from gistbench.run.prepare import PreparedRun
from gistbench.run.rehearsal import Rehearsal, RehearsedChat, rehearsing
from gistbench.run.settings import RunSettings
from gistbench.steps.specificity import SHORTLIST_CHARACTERS, shortlist_blocks
from gistbench.steps.taste import taste_blocks
from gistbench.steps.taxonomy import NAMES_PER_CALL
from gistbench.store.boards import board_id_of
from gistbench.store.database import Database
from gistbench.store.results import Renewal, known_categories
from gistbench.store.taste import row_limit
from gistbench.text import plural

ROWS_PER_INTEREST = 19
FEWEST_INTERESTS = 3
CITATIONS_PER_INTEREST = 6
SHARE_CHECKED = 0.8
SHARE_TESTED = 0.75
TOKENS_PER_INTEREST = 130
TOKENS_PER_TASTE = 120
USERS_MEASURED = 200
INTERESTS_PER_CATEGORY = 1.5
SCORE_DEVIATION = 0.1
SUGGESTED_IS_SAMPLE = 10
SUGGESTED_PRECISION = 0.02

ASSUMPTIONS = (
    f"Calls for profiles are counted, and their prompts measured at {CHARACTERS_PER_TOKEN} "
    f"characters a token on up to {USERS_MEASURED} users. The rest assumes one interest for every "
    f"{ROWS_PER_INTEREST} rows (at least {FEWEST_INTERESTS}), each {TOKENS_PER_INTEREST} tokens "
    f"long with {CITATIONS_PER_INTEREST} citations; {SHARE_CHECKED:.0%} of them checked for "
    f"relevance and {SHARE_TESTED:.0%} tested, {INTERESTS_PER_CATEGORY:g} to a category; "
    f"{MOST_NAMES} likes and {MOST_NAMES} dislikes; and no re-asks, reasoning tokens or prefix "
    "caching. Finished users are left out, and so are the replies that the call cache has for a "
    "sample of the others."
)

_TOKENS_PER_MAPPING = 33
_TOKENS_PER_VERDICT = 20
_OUTPUT_TOKENS = {  # for each call, and for each item that it lists
    "extract": (0, TOKENS_PER_INTEREST / ROWS_PER_INTEREST),
    "taste": (TOKENS_PER_TASTE, 0),
    "categorize": (0, _TOKENS_PER_MAPPING),
    "relevance": (_TOKENS_PER_VERDICT, 0),
    "retrieve": (_TOKENS_PER_VERDICT, 0),
    "shortlist": (0, 1),
    "holdout": (0, 1),
}
_MOST_ROWS_REHEARSED, _FEWEST_USERS_REHEARSED = 100_000, 20
_NAME = "An interest of some words"
_FREE = "a judge that is not paid for"


class _Line(NamedTuple):
    """What one stage takes for one user."""

    stage: str
    calls: float
    input_tokens: float
    output_tokens: float


def estimate_run(
    run: PreparedRun, db: Database | None, cache: Path | None, *, with_savings: bool = True
) -> Estimate:
    """The cost of what is left to do. `db` is the store, if it exists already."""
    pending = run.pending(db)
    estimate = _less_the_cache(run, db, cache, pending)
    if estimate.usage and with_savings:
        estimate.notes += _savings(run, pending, total(estimate.usage.values()))
    return estimate


def estimate_study(
    runs: Sequence[PreparedRun], db: Database | None, cache: Path | None
) -> Estimate:
    """The cost of what is left of several runs."""
    pending = [run.pending(db) for run in runs]
    users, boards = plural(sum(map(len, pending)), "user"), plural(len(runs), "board")
    estimate = Estimate(f"{users} on {boards}", ASSUMPTIONS)
    for run, own in zip(runs, pending, strict=True):
        part = _less_the_cache(run, db, cache, own)
        estimate.cached += part.cached
        for (stage, model), usage in part.usage.items():
            estimate.add(stage, model, part.prices[model], usage)
    if len({run.plan.board.seed for run in runs}) > 1:
        estimate.notes.append(
            "Where seeds share a user, a model at temperature 0 is asked once, so it may cost less."
        )
    return estimate


def _less_the_cache(
    run: PreparedRun, db: Database | None, cache: Path | None, pending: Mapping[str, UserJob]
) -> Estimate:
    """What a sample of the jobs would ask for, scaled up. Where nothing is cached, the guess."""
    guess = _estimate(run, run.plan.board, pending)
    if not (guess.usage and cache and cache.exists()):
        return guess
    users = sample_of(list(pending), run.plan.dataset)
    with rehearsing(run.settings.engine, cache) as rehearsal:
        chats = run_sync(_rehearse(run, db, [pending[user] for user in users], rehearsal))
    if not rehearsal.reused:
        return guess

    def share_unknown(entry: Entry) -> float:
        """The share of the entry's rows for which it has yet to name interests."""
        lacking = chats[entry.label].lacking.get("extract") if entry.label in chats else None
        own = (user for user in users if entry.label in pending[user].evidence)
        return lacking.items / sum(_rows(run.plan, entry, user) for user in own) if lacking else 0

    estimate = _estimate(run, run.plan.board, pending, share_unknown)
    add_lacking(estimate, rehearsal, len(pending) / len(users), guess.prices)
    return estimate


async def _rehearse(
    run: PreparedRun, db: Database | None, jobs: Sequence[UserJob], rehearsal: Rehearsal
) -> dict[str, RehearsedChat]:
    """Take the jobs through the stages. Returns the prompted entries' models, by label."""
    plan = run.plan
    chats: dict[str, RehearsedChat] = {}
    category_ids = list(plan.taxonomy.id_to_name) if plan.taxonomy else []
    board_id = board_id_of(db, plan.board)
    judges = filter(None, (run.settings.judge, run.settings.mapper))
    if plan.board.judge != SELF_JUDGE and not any(one.makes_calls for one in judges):
        # An embedded judge would take as long as in the run, and only the models are paid for.
        prompted = [entry for entry in plan.entries if plan.is_prompted(entry)]
        plan = replace(plan, entries=prompted, board=replace(plan.board, judge=_FREE, mapper=None))

    def connect(key: ChatKey) -> Chat:
        name, connection, earlier = run.find(key)
        chat = rehearsal.chat(name, connection, key.sampling, earlier, category_ids)
        if key.role is Role.MODEL:
            chats.setdefault(key.name, chat)
        return chat

    pipeline = plan.build_pipeline(connect)
    since = run.settings.engine.fresh_since
    limits = {one: row_limit(db, board_id, one, since) for one in plan.labels if db and board_id}
    for job in jobs:
        user = job.user_id
        evidence, taste = (
            [one for one in own if one in plan.labels] for own in (job.evidence, job.taste)
        )
        known = {}
        if db and board_id:
            known = known_categories(db, board_id, user, Renewal(plan.labels, since))
        test = plan.holdout.test(run.group_of[user].members) if plan.holdout and taste else {}
        await pipeline.evaluate(UserJob(user, evidence, taste, known, test, limits))
    return chats


def sample_of(users: Sequence[str], dataset: Dataset, most: int = USERS_MEASURED) -> Sequence[str]:
    """Users who are evenly spread, and fewer where their histories are long."""
    rows_each = dataset.engagement_count / len(dataset.user_ids)
    count = min(most, max(_MOST_ROWS_REHEARSED / rows_each, _FEWEST_USERS_REHEARSED))
    return users[:: math.ceil(len(users) / count) or 1]


def add_lacking(
    estimate: Estimate, rehearsal: Rehearsal, scale: float, prices: Mapping[str, Price | None]
) -> None:
    """Add the calls that a rehearsal's models lacked, `scale` times."""
    estimate.cached = round(rehearsal.reused * scale)
    for chat in (chat for chat in rehearsal.chats if chat.name in prices):
        for stage, lacking in chat.lacking.items():
            per_call, per_item = _OUTPUT_TOKENS[stage]
            written = per_call * lacking.calls + per_item * lacking.items
            calls, given, written = (
                round(scale * n) for n in (lacking.calls, lacking.input_tokens, written)
            )
            price = prices[chat.name]
            usage = priced_usage(calls, given, written, price, batch=rehearsal.settings.batch)
            estimate.add(stage, chat.name, price, usage)


def _estimate(
    run: PreparedRun,
    board: Board,
    pending: Mapping[str, UserJob],
    share_unknown: Callable[[Entry], float] | None = None,
) -> Estimate:
    """A guess at the usage of the `pending` jobs, under this board's settings.

    With `share_unknown`, it has only the judging of that share of each entry's interests.
    """
    settings, engine = run.settings, run.settings.engine
    estimate = Estimate(plural(len(pending), "user"), ASSUMPTIONS)
    for entry in run.plan.entries:
        model = run.model(entry.label)
        judge = model if board.judge == SELF_JUDGE else settings.judge
        called = {"extract": model, "taste": model, "categorize": settings.mapper or judge}
        sampled = [job.user_id for job in pending.values() if entry.label in job.evidence]
        tested = [job.user_id for job in pending.values() if entry.label in job.taste]
        lines = [
            *_evidence_lines(run.plan, board, entry, sampled),
            *_taste_lines(run, entry, tested),
        ]
        if share_unknown:
            share = share_unknown(entry)
            lines = [
                _Line(stage, *(share * amount for amount in amounts))
                for stage, *amounts in lines
                if share and stage not in ("extract", "taste", "holdout")
            ]
        for line in lines:
            asked = called.get(line.stage, judge)
            if asked.name and is_llm(asked.name):
                price = engine.price(asked.name, asked.connection.address)
                amounts = round(line.calls), round(line.input_tokens), round(line.output_tokens)
                usage = priced_usage(*amounts, price, batch=engine.batch)
                estimate.add(line.stage, asked.name, price, usage)
    return estimate


def _savings(run: PreparedRun, pending: Mapping[str, UserJob], whole: Usage) -> Iterator[str]:
    """What each of the options that lower the bill would save, unless it is in use."""
    board, settings = run.plan.board, run.settings
    guess = total(_estimate(run, board, pending).usage.values())

    def amount(share: float) -> str:
        if whole.cost:
            return f"about ${share * whole.cost:,.2f} ({share:.0%})"
        return f"about {share:.0%} of the tokens"

    def saved(other_board: Board, jobs: Mapping[str, UserJob], other: PreparedRun = run) -> float:
        rest = total(_estimate(other, other_board, jobs).usage.values())
        if guess.cost:
            return 1 - rest.dollars / guess.cost
        return 1 - rest.counted_tokens / guess.counted_tokens

    sampled_users = sum(bool(job.evidence) for job in pending.values())
    if sampled_users and board.use_judge and not board.is_sample:
        share = saved(replace(board, is_sample=SUGGESTED_IS_SAMPLE), pending)
        yield f"--is-sample {SUGGESTED_IS_SAMPLE} would save {amount(share)}, on another board."
    if sampled_users:
        of_evidence = saved(
            board, {user: replace(job, evidence=()) for user, job in pending.items()}
        )
        if any(job.taste for job in pending.values()):
            yield f"--only taste would save {amount(of_evidence)}, and give lift but no score."
        precision = settings.precision or SUGGESTED_PRECISION
        needed = max(math.ceil((1.96 * SCORE_DEVIATION / precision) ** 2), MIN_USERS)
        spared = min(max(len(run.user_ids) - needed, 0), sampled_users) / sampled_users
        yield (
            f"--precision {precision:g} would save {amount(spared * of_evidence)}: it takes about "
            f"{needed:,} users if scores have a standard deviation of {SCORE_DEVIATION:g}."
        )
    if not settings.engine.batch:
        in_batches = RunSettings.of(settings, engine=replace(settings.engine, batch=True))
        share = saved(board, pending, replace(run, settings=in_batches))
        saving = amount(share) if whole.cost else "about half of the cost"
        yield f"--batch would save {saving}, where the endpoint has the Batch API."


def _scaled(users: Sequence[str], lines_of: Callable[[str], Iterable[_Line]]) -> Iterator[_Line]:
    """Each stage's total over `users`, scaled up from a sample of them."""
    measured = users[:: math.ceil(len(users) / USERS_MEASURED) or 1]
    by_stage: defaultdict[str, list[_Line]] = defaultdict(list)
    for user in measured:
        for line in lines_of(user):
            by_stage[line.stage].append(line)
    for stage, lines in by_stage.items():
        _, *columns = zip(*lines, strict=True)
        yield _Line(stage, *(sum(column) * len(users) / len(measured) for column in columns))


def _evidence_lines(plan: Plan, board: Board, entry: Entry, users: list[str]) -> Iterator[_Line]:
    def lines_of(user: str) -> Iterator[_Line]:
        return _user_lines(plan, board, entry, plan.dataset.history(user).newest(entry.max_history))

    chunks = sum(math.ceil(_rows(plan, entry, user) / entry.chunk_size) for user in users)
    for line in _scaled(users, lines_of):
        yield line._replace(calls=chunks) if line.stage == "extract" else line


def _rows(plan: Plan, entry: Entry, user: str) -> float:
    return min(plan.dataset.history_length(user), entry.max_history or math.inf)


def _taste_lines(run: PreparedRun, entry: Entry, users: list[str]) -> Iterator[_Line]:
    plan, board = run.plan, run.plan.board
    if not (holdout := plan.holdout):
        return

    @cache
    def judging(group: tuple[str, ...]) -> _Line:
        """Once for the likes, and once for the dislikes."""
        blocks = taste_blocks(holdout.test(group), board.seed)
        names = [_NAME] * MOST_NAMES
        requests = [holdout_request(names, [item.text for item in block]) for block in blocks]
        given, picks = sum(one.estimated_tokens for one in requests), sum(map(len, blocks))
        return _Line("holdout", 2 * len(blocks), 2 * given, 2 * picks)

    def lines_of(user: str) -> Iterator[_Line]:
        if plan.is_prompted(entry):
            visible = holdout.visible_history(user).newest(entry.max_history)
            noun = plan.dataset.config.object_name
            request = taste_question(visible, entry.taste_rows, entry, board, noun)
            yield _Line("taste", 1, request.estimated_tokens, TOKENS_PER_TASTE)
        yield judging(run.group_of[user].members)

    yield from _scaled(users, lines_of)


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
    yield _Line(
        "relevance", checked, checked * request.estimated_tokens, checked * _TOKENS_PER_VERDICT
    )

    blocks = shortlist_blocks(plan.pool, board)
    texts = ([item.text[:SHORTLIST_CHARACTERS] for item in block] for block in blocks)
    requests = [shortlist_request([_NAME] * round(verified), block) for block in texts]
    yield _Line("shortlist", len(blocks), sum(r.estimated_tokens for r in requests), len(plan.pool))

    tested = min(verified, (board.is_sample or math.inf) * INTERESTS_PER_CATEGORY)
    test = [item.text for item in plan.pool[: board.test_set_size]]
    request = retrieve_request(_NAME, test, board.max_backing)
    yield _Line("retrieve", tested, tested * request.estimated_tokens, tested * _TOKENS_PER_VERDICT)
