"""Keep an unfit judge's verdicts out of the store and the cache.

A judge that counts from 1, or that picks nothing, still replies in valid JSON. So a run stores
nothing until its judge has shown otherwise, which an able one does with its first verdict. One that
looks unfit sits the exam, as a study's judge does before anything else.
"""

import asyncio
import logging
from collections.abc import Sequence

from gistbench.client.calls import CallFailedError, Chat, ContextOverflowError, Reply, Request
from gistbench.errors import EndpointError, IncompleteError
from gistbench.judges.exam import ExamResult, RetractableChat, examine
from gistbench.prompts.picking import items_in
from gistbench.prompts.replies import read_items, read_picks
from gistbench.records.outcome import EVIDENCE, TASTE, UserOutcome
from gistbench.records.taxonomy import NO_TAXONOMY
from gistbench.run.plan import Plan
from gistbench.steps.stages import Pipeline

log = logging.getLogger(__name__)

FIRST_VERDICTS = 20
_WATCHED_STAGES = ("relevance", "holdout")
_PICKS_PAST_THE_END = 2


class Probation:
    """Watches a run's first verdicts, and holds its outcomes back meanwhile.

    `plans` are those of all the runs that share the judge, whose stages decide what it must pass.
    """

    def __init__(self, plans: Sequence[Plan], *, is_over: bool) -> None:
        self.is_over = is_over
        self._failure: EndpointError | None = None
        self._plans = plans
        self._chats: list[RetractableChat] = []
        self._held: list[UserOutcome] = []
        self._verdicts = self._unusable = self._with_picks = self._past_the_end = 0
        self._exam = asyncio.Lock()

    def watching(self, chat: Chat) -> Chat:
        self._chats.append(watched := _WatchedChat(chat, self))
        return watched

    def note_reply(self, request: Request, reply: Reply) -> None:
        is_settled = self.is_over or self._looks_unfit or self._exam.locked()
        if is_settled or request.stage not in _WATCHED_STAGES:
            return
        picks = read_picks(reply.text) or []
        if request.schema:  # which a second asking has not
            self._verdicts += 1
            self._unusable += read_items(reply.text, items_in(request)) is None
        self._with_picks += bool(picks)
        self._past_the_end += items_in(request) in picks
        counts_from_0 = 0 in picks and not self._unusable  # the mask of one item can be [0]
        self.is_over = (counts_from_0 or self._verdicts >= FIRST_VERDICTS) and not self._looks_unfit

    @property
    def _looks_unfit(self) -> bool:
        is_of_no_use = not self._with_picks or 2 * self._unusable > self._verdicts
        has_seen_enough = self._verdicts >= FIRST_VERDICTS
        return (is_of_no_use and has_seen_enough) or self._past_the_end >= _PICKS_PAST_THE_END

    async def screen(self, pipeline: Pipeline, outcome: UserOutcome | None) -> list[UserOutcome]:
        """The outcomes that may be stored now. None says that no more are coming."""
        self._held += [outcome] if outcome else []
        if self._looks_unfit:
            await self.examine(pipeline)
        if outcome and not self.is_over:
            return []
        held, self._held = self._held, []
        return held

    async def examine(self, pipeline: Pipeline) -> None:
        """Stop the run if the judge fails a kind of question that it would be asked."""
        async with self._exam:
            _, _, judge, mapper = next(iter(pipeline.models.values()))
            if self._failure:
                raise self._failure
            if self.is_over or not judge:
                return
            board = pipeline.board
            log.info("%s sits the exam.", board.judge_label)
            try:
                result = await examine(judge, mapper)
            except (CallFailedError, ContextOverflowError) as error:
                problem = f"{board.judge_label} could not finish the exam. {error}"
                raise IncompleteError(f"{problem} Run again, or give --skip-exam.") from None
            grades = [one for one in result.grades if any(_asks(p, one.stage) for p in self._plans)]
            if failures := ExamResult(grades).failures(board.judge_label, board.mapper):
                self._failure = EndpointError(
                    f"{failures[0]} None of its verdicts were kept. To use it all the same, give "
                    "--skip-exam (in a study, skip_exam = true under [judge])."
                )
                raise self._failure
            self.is_over = True

    async def forget_if_failed(self) -> None:
        if self._failure:
            for chat in self._chats:
                await chat.retract()


class _WatchedChat(RetractableChat):
    def __init__(self, chat: Chat, probation: Probation) -> None:
        super().__init__(chat)
        self._probation = probation

    async def ask(self, request: Request) -> Reply:
        if self._probation.is_over:
            return await self._chat.ask(request)
        reply = await super().ask(request)
        self._probation.note_reply(request, reply)
        return reply


def _asks(plan: Plan, stage: str) -> bool:
    if stage == "holdout":
        return TASTE in plan.tests
    is_used = plan.board.taxonomy != NO_TAXONOMY if stage == "categorize" else plan.board.use_judge
    return is_used and EVIDENCE in plan.tests
