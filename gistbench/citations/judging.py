"""Put responses to a judge, and keep count of what it leaves undone."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from gistbench.citations.embedded_judge import EmbeddedCitationJudge
from gistbench.citations.llm_judge import LLMCitationJudge
from gistbench.citations.ratings import RatedResponse, Summary, Weights, rate_response
from gistbench.citations.records import Response, StatementVerdict
from gistbench.client.calls import CallFailedError
from gistbench.client.engine import Engine
from gistbench.client.tasks import run_jobs, together
from gistbench.embeddings.topics import lexical_matcher, minilm_matcher
from gistbench.records.board import Sampling
from gistbench.records.citation_rating import Rater
from gistbench.records.shortfall import (
    run_again,
    too_many_unjudged,
    unfinished_reason,
    unjudged_reason,
)
from gistbench.run.plan import Connect

log = logging.getLogger(__name__)

_MATCHERS = {"builtin:minilm": minilm_matcher, "builtin:lexical": lexical_matcher}


class CitationJudge(Protocol):
    """Each method gives an answer for every statement, which is None where it is unjudged."""

    async def attribute(self, response: Response) -> list[str | None]:
        """Where each statement comes from: one of `SOURCES`."""

    async def edit(self, response: Response) -> list[StatementVerdict | None]:
        """The edits that each statement's citations need, and their grade before those."""


def make_citation_judge(name: str, sampling: Sampling, connect: Connect) -> CitationJudge:
    if name in _MATCHERS:
        return EmbeddedCitationJudge(_MATCHERS[name]())
    return LLMCitationJudge(connect(name, sampling))


@dataclass
class Tally:
    """Progress, in responses or profiles. `failed` of those `done` lost a call."""

    noun: str
    total: int = 0
    done: int = 0
    earlier: int = 0
    failed: int = 0
    last_error: str = ""

    @contextmanager
    def job(self) -> Iterator[None]:
        """A failed call ends this job alone."""
        try:
            yield
        except CallFailedError as error:
            log.log(logging.DEBUG if self.failed else logging.WARNING, "%s", error)
            self.failed += 1
            self.last_error = str(error)
        self.done += 1

    def shortfall(self, summaries: Sequence[Summary]) -> str | None:
        """Why the command must be run again, if it must."""
        if self.failed:
            reason = unfinished_reason(self.failed, self.total, self.noun)
            return run_again([reason], self.last_error)
        return run_again(
            [
                unjudged_reason(summary.unjudged, summary.statements, "statement", summary.name)
                for summary in summaries
                if too_many_unjudged(summary.unjudged, summary.statements)
            ]
        )


@dataclass(frozen=True)
class Judging:
    """A judge at work. `weights` are those that `rater` names."""

    engine: Engine
    judge: CitationJudge
    rater: Rater
    weights: Weights
    tally: Tally

    def rate(
        self,
        response: Response,
        sources: Sequence[str | None],
        verdicts: Sequence[StatementVerdict | None],
    ) -> RatedResponse:
        return rate_response(response, sources, verdicts, self.rater.scenario, self.weights)


async def rate_systems(
    judging: Judging, systems: dict[str, list[Response]]
) -> dict[str, list[RatedResponse]]:
    """Every system's responses, in their order. One that lost a call is unjudged."""
    judge, tally = judging.judge, judging.tally
    rated: dict[tuple[str, str], RatedResponse] = {}

    async def work(job: tuple[str, Response]) -> None:
        name, response = job
        blank = [None] * len(response.statements)
        rated[name, response.id] = judging.rate(response, blank, blank)
        with tally.job():
            answers: list[Any] = await together([judge.attribute(response), judge.edit(response)])
            rated[name, response.id] = judging.rate(response, *answers)

    jobs = [(name, response) for name, responses in systems.items() for response in responses]
    tally.total = len(jobs)
    await run_jobs(judging.engine, jobs, work)
    return {name: [rated[name, r.id] for r in responses] for name, responses in systems.items()}
