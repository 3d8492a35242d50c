"""What rating would cost, from its real prompts and a guess at the replies."""

from collections.abc import Iterable

from gistbench.citations.llm_judge import ATTRIBUTE, EDIT, attribute_request, batches, edit_request
from gistbench.citations.records import Response
from gistbench.client.calls import CHARACTERS_PER_TOKEN, Reply
from gistbench.client.meter import usage_of
from gistbench.client.prices import Price
from gistbench.records.usage import Ledger, new_ledger

_TOKENS_PER_STATEMENT = {ATTRIBUTE: 15, EDIT: 50}

ASSUMPTIONS = (
    f"Calls are counted, and their prompts measured at {CHARACTERS_PER_TOKEN} characters a token. "
    f"A statement's source is taken to be {_TOKENS_PER_STATEMENT[ATTRIBUTE]} tokens of reply and "
    f"its edits {_TOKENS_PER_STATEMENT[EDIT]}, with no re-asks, reasoning tokens or discounts. "
    "Rated profiles are left out, but replies in the call cache are not."
)


def estimate(responses: Iterable[Response], judge: str, price: Price | None) -> Ledger:
    ledger = new_ledger()
    for response in responses:
        questions = [edit_request] if response.is_interest else [attribute_request, edit_request]
        for wanted in batches(response):
            for request in (question(response, wanted) for question in questions):
                written = len(wanted) * _TOKENS_PER_STATEMENT[request.stage]
                reply = Reply("", input_tokens=request.estimated_tokens, output_tokens=written)
                ledger[request.stage, judge] += usage_of(reply, price)
    return ledger
