"""A language model as the judge of citations."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from gistbench.citations.prompts import attribute_request, edit_request
from gistbench.citations.records import Response, StatementVerdict
from gistbench.citations.replies import read_sources, read_verdicts
from gistbench.client.calls import Chat, ContextOverflowError, Request
from gistbench.client.tasks import together
from gistbench.judges.llm import RE_ASKS
from gistbench.prompts.layout import asked_again

T = TypeVar("T")
Question = Callable[[Response, Sequence[int]], Request]

STATEMENTS_PER_CALL = 25


def batches(response: Response) -> list[range]:
    """The statements' numbers, in groups small enough for a reply to fit the output cap."""
    numbers = range(1, len(response.statements) + 1)
    return [numbers[n - 1 : n - 1 + STATEMENTS_PER_CALL] for n in numbers[::STATEMENTS_PER_CALL]]


class LLMCitationJudge:
    """A citation judge that prompts an LLM, and asks again for statements missing from a reply.

    After three useless replies the rest are unjudged. Those replies are forgotten, so that a later
    run asks afresh.
    """

    def __init__(self, chat: Chat) -> None:
        self._chat = chat

    async def attribute(self, response: Response) -> list[str | None]:
        return await self._ask(response, attribute_request, read_sources)

    async def edit(self, response: Response) -> list[StatementVerdict | None]:
        read = partial(read_verdicts, passages=response.passages)
        return await self._ask(response, edit_request, read)

    async def _ask(
        self, response: Response, question: Question, read: Callable[[str], dict[int, T]]
    ) -> list[T | None]:
        async def answers(wanted: range) -> list[T | None]:
            found: dict[int, T] = {}
            useless: list[Request] = []
            while missing := [number for number in wanted if number not in found]:
                if len(useless) > RE_ASKS:
                    await self._chat.forget(useless)
                    break
                request = asked_again(question(response, missing), len(useless))
                replied = read((await self._chat.ask(request)).text)
                if new := {number: replied[number] for number in missing if number in replied}:
                    found |= new
                else:
                    useless.append(request)
            return [found.get(number) for number in wanted]

        try:
            parts = await together(map(answers, batches(response)))
        except ContextOverflowError as error:
            what, remedy = f"Response {response.id!r}", "Shorten its passages, or give"
            if response.is_interest:
                what, remedy = f"The interest {response.statements[0].text!r}", "Give"
            raise ContextOverflowError(
                f"{error} {what} does not fit with its passages, which must be judged together. "
                f"{remedy} the judge more context. The replies so far are kept."
            ) from None
        return [answer for part in parts for answer in part]
