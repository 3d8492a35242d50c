"""What rating would cost, from its real prompts and a guess at the replies."""

from collections.abc import Iterable

from gistbench.citations.llm_judge import ATTRIBUTE, EDIT, attribute_request, batches, edit_request
from gistbench.citations.records import Response
from gistbench.client.calls import CHARACTERS_PER_TOKEN
from gistbench.client.engine import EngineSettings
from gistbench.run.jobs import Estimate, priced_usage
from gistbench.run.settings import JudgeSettings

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
