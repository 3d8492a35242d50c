"""Put responses to a judge of citations, or estimate what that would cost."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gistbench.citations.embedded_judge import EmbeddedCitationJudge
from gistbench.citations.llm_judge import (
    ATTRIBUTE,
    EDIT,
    LLMCitationJudge,
    attribute_request,
    batches,
    edit_request,
)
from gistbench.citations.ratings import RatedResponse, Weights, rate_response
from gistbench.citations.records import Response, StatementVerdict
from gistbench.citations.weights import weights_name
from gistbench.client.calls import CHARACTERS_PER_TOKEN
from gistbench.client.engine import Engine, EngineSettings
from gistbench.embeddings.topics import minilm_matcher
from gistbench.judges.base import MINILM
from gistbench.judges.registry import BUILT_IN_JUDGES, built_in_judge
from gistbench.records.citation_rating import Rater
from gistbench.run.engines import open_engine
from gistbench.run.jobs import Estimate, Progress, ShowProgress, priced_usage
from gistbench.run.settings import JudgeSettings


class CitationJudge(Protocol):
    """Each method gives an answer for every statement, which is None where it is unjudged."""

    async def attribute(self, response: Response) -> list[str | None]:
        """Where each statement comes from: one of `SOURCES`."""

    async def edit(self, response: Response) -> list[StatementVerdict | None]:
        """The edits that each statement's citations need, and their grade before those."""


@dataclass(frozen=True)
class RatingSettings:
    """Who rates and by what rules, and how the judge is called. `cache` is the call cache."""

    judge: JudgeSettings
    scenario: str
    weights: Weights
    engine: EngineSettings
    cache: Path | None

    @property
    def rater(self) -> Rater:
        return Rater(self.judge.label, self.scenario, weights_name(self.weights))

    def _connect(self, engine: Engine) -> CitationJudge:
        name = self.judge.require_one()
        if name == MINILM:  # ratings have their own version, which uses no category profiles
            return EmbeddedCitationJudge(minilm_matcher())
        if name in BUILT_IN_JUDGES:
            return EmbeddedCitationJudge(built_in_judge(name).matcher)
        return LLMCitationJudge(self.judge.connection.connect(engine, name, self.judge.sampling))

    def open_judge(
        self, progress: Progress, show_progress: ShowProgress
    ) -> AbstractAsyncContextManager[tuple[Engine, CitationJudge]]:
        return open_engine(self.engine, self.cache, self._connect, progress, show_progress)

    def rate(
        self,
        response: Response,
        sources: Sequence[str | None],
        verdicts: Sequence[StatementVerdict | None],
    ) -> RatedResponse:
        return rate_response(response, sources, verdicts, self.scenario, self.weights)


_TOKENS_PER_STATEMENT = {ATTRIBUTE: 15, EDIT: 50}

ASSUMPTIONS = (
    f"Calls are counted, and their prompts measured at {CHARACTERS_PER_TOKEN} characters a token. "
    f"A statement's source is taken to be {_TOKENS_PER_STATEMENT[ATTRIBUTE]} tokens of reply and "
    f"its edits {_TOKENS_PER_STATEMENT[EDIT]}, with no re-asks, reasoning tokens or discounts. "
    "Rated profiles are left out, but replies in the call cache are not."
)


def estimate_rating(
    responses: Iterable[Response], subject: str, settings: RatingSettings
) -> Estimate:
    estimate, judge = Estimate(subject, ASSUMPTIONS), settings.judge
    if not judge.makes_calls:
        return estimate
    name, price = judge.require_one(), judge.price(settings.engine)
    for response in responses:
        questions = [edit_request] if response.is_interest else [attribute_request, edit_request]
        for wanted in batches(response):
            for request in (question(response, wanted) for question in questions):
                written = len(wanted) * _TOKENS_PER_STATEMENT[request.stage]
                usage = priced_usage(1, request.estimated_tokens, written, price)
                estimate.add(request.stage, name, price, usage)
    return estimate
