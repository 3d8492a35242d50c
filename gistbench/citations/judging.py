"""Put responses to a judge of citations, or estimate what that would cost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from gistbench.citations.embedded_judge import EmbeddedCitationJudge
from gistbench.citations.llm_judge import (
    ATTRIBUTE,
    EDIT,
    LLMCitationJudge,
    attribute_request,
    batches,
    edit_request,
)
from gistbench.citations.ratings import RatedResponse, SystemRating, Weights, rate_response
from gistbench.citations.records import Response, StatementVerdict
from gistbench.client.calls import CHARACTERS_PER_TOKEN
from gistbench.client.engine import Engine, EngineSettings
from gistbench.client.tasks import run_jobs, together
from gistbench.embeddings.topics import minilm_matcher
from gistbench.judges.registry import BUILT_IN_JUDGES, MINILM, built_in_judge
from gistbench.records.citation_rating import Rater
from gistbench.run.jobs import Estimate, Progress, Unjudged, priced_usage
from gistbench.run.settings import JudgeSettings


class CitationJudge(Protocol):
    """Each method gives an answer for every statement, which is None where it is unjudged."""

    async def attribute(self, response: Response) -> list[str | None]:
        """Where each statement comes from: one of `SOURCES`."""

    async def edit(self, response: Response) -> list[StatementVerdict | None]:
        """The edits that each statement's citations need, and their grade before those."""


def make_citation_judge(judge: JudgeSettings, engine: Engine) -> CitationJudge:
    name = judge.require_one()
    if name == MINILM:  # ratings have their own version, which uses no category profiles
        return EmbeddedCitationJudge(minilm_matcher())
    if name in BUILT_IN_JUDGES:
        return EmbeddedCitationJudge(built_in_judge(name).matcher)
    return LLMCitationJudge(judge.connection.connect(engine, name, judge.sampling))


def why_incomplete(progress: Progress, summaries: Sequence[SystemRating]) -> str | None:
    """Why `cite` must be run again. What a failed call left unjudged is not the judge's fault."""
    if progress.unfinished:
        return progress.why_incomplete()
    return progress.why_incomplete(
        Unjudged(one.unjudged, one.statements, "statement", one.name) for one in summaries
    )


@dataclass(frozen=True)
class Judging:
    """A judge at work. `weights` are those that `rater` names."""

    engine: Engine
    judge: CitationJudge
    rater: Rater
    weights: Weights
    progress: Progress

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
    judge, progress = judging.judge, judging.progress
    rated: dict[tuple[str, str], RatedResponse] = {}

    async def work(job: tuple[str, Response]) -> None:
        name, response = job
        blank = [None] * len(response.statements)
        rated[name, response.id] = judging.rate(response, blank, blank)
        with progress.job():
            answers: list[Any] = await together([judge.attribute(response), judge.edit(response)])
            rated[name, response.id] = judging.rate(response, *answers)

    jobs = [(name, response) for name, responses in systems.items() for response in responses]
    progress.total = len(jobs)
    await run_jobs(judging.engine, jobs, work)
    return {name: [rated[name, r.id] for r in responses] for name, responses in systems.items()}


_TOKENS_PER_STATEMENT = {ATTRIBUTE: 15, EDIT: 50}

ASSUMPTIONS = (
    f"Calls are counted, and their prompts measured at {CHARACTERS_PER_TOKEN} characters a token. "
    f"A statement's source is taken to be {_TOKENS_PER_STATEMENT[ATTRIBUTE]} tokens of reply and "
    f"its edits {_TOKENS_PER_STATEMENT[EDIT]}, with no re-asks, reasoning tokens or discounts. "
    "Rated profiles are left out, but replies in the call cache are not."
)


def estimate_rating(
    responses: Iterable[Response], subject: str, judge: JudgeSettings, engine: EngineSettings
) -> Estimate:
    estimate = Estimate(subject, ASSUMPTIONS)
    if not judge.makes_calls:
        return estimate
    name, price = judge.require_one(), judge.price(engine)
    for response in responses:
        questions = [edit_request] if response.is_interest else [attribute_request, edit_request]
        for wanted in batches(response):
            for request in (question(response, wanted) for question in questions):
                written = len(wanted) * _TOKENS_PER_STATEMENT[request.stage]
                usage = priced_usage(1, request.estimated_tokens, written, price)
                estimate.add(request.stage, name, price, usage)
    return estimate
