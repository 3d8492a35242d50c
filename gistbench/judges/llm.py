"""A language model as a judge."""

from collections.abc import Callable, Sequence
from functools import partial

from gistbench.client.calls import Chat, ContextOverflowError, Request
from gistbench.client.tasks import together
from gistbench.prompts.layout import asked_again
from gistbench.prompts.mapping import categorize_request, category_spellings, narrowed_request
from gistbench.prompts.picking import (
    holdout_request,
    relevance_request,
    retrieve_request,
    shortlist_request,
)
from gistbench.prompts.replies import read_guesses, read_items, read_mappings
from gistbench.records.taxonomy import Taxonomy

RE_ASKS = 2

_Question = Callable[[Sequence[str]], Request]
"""Builds a request about some texts."""


class LLMJudge:
    """Asks again after an unusable reply, and splits a list that overflows the context.

    The replies to a question that ends unjudged are forgotten, so that a later run asks afresh.
    """

    def __init__(self, chat: Chat) -> None:
        self._chat = chat

    async def relevant(self, interest: str, texts: Sequence[str]) -> list[int] | None:
        return await self._filter(partial(relevance_request, interest), texts)

    async def overlapping(self, interests: Sequence[str], texts: Sequence[str]) -> list[int] | None:
        return await self._filter(partial(shortlist_request, interests), texts)

    async def covered(self, interests: Sequence[str], texts: Sequence[str]) -> list[int] | None:
        return await self._filter(partial(holdout_request, interests), texts)

    async def retrieve(self, interest: str, texts: Sequence[str], k: int) -> list[int] | None:
        try:
            return await self._pick(retrieve_request(interest, texts, k), len(texts))
        except ContextOverflowError as error:
            # The best of each half are not the best of all, so the test cannot be split.
            raise _too_long(error, "A retrieval test", "Lower --test-set-size, or give") from None

    async def categorize(self, names: Sequence[str], taxonomy: Taxonomy) -> list[int | None]:
        try:
            return await self._map(names, taxonomy)
        except ContextOverflowError as error:
            if len(names) == 1:
                remedy = "Use a smaller --taxonomy or --no-taxonomy, or give"
                raise _too_long(error, "The list of categories", remedy) from None
        half = len(names) // 2
        parts = await together(self.categorize(p, taxonomy) for p in (names[:half], names[half:]))
        return parts[0] + parts[1]

    async def _filter(self, question: _Question, texts: Sequence[str]) -> list[int] | None:
        """A verdict on each text by itself, so that halves give the same answer as the whole."""
        try:
            return await self._pick(question(texts), len(texts))
        except ContextOverflowError as error:
            if len(texts) == 1:
                remedy = "Shorten the items' text, or give"
                raise _too_long(error, "A single item", remedy) from None
        half = len(texts) // 2
        first, second = await together(
            self._filter(question, part) for part in (texts[:half], texts[half:])
        )
        if first is None or second is None:
            return None
        return first + [half + position for position in second]

    async def _pick(self, request: Request, count: int) -> list[int] | None:
        asked = []
        for times in range(RE_ASKS + 1):
            asked.append(asked_again(request, times))
            picks = read_items(await self._answer(asked[-1]), count)
            if picks is not None:
                return picks
        await self._chat.forget(asked)
        return None

    async def _map(self, names: Sequence[str], taxonomy: Taxonomy) -> list[int | None]:
        """Each re-ask lists only the names that still lack a category.

        Where the judge answered in its own words, it is shown the categories that have those words.
        """
        ids_by_name = category_spellings(taxonomy)
        mapped: dict[str, int] = {}
        guesses: dict[str, str] = {}
        useless = []
        for times in range(RE_ASKS + 1):
            missing = [name for name in names if name not in mapped]
            if any(name in guesses for name in missing):
                words = [guesses.get(name, "") for name in missing]
                narrowed = narrowed_request(missing, words, taxonomy)
                request = asked_again(narrowed, times - 1)
            else:
                request = asked_again(categorize_request(missing, taxonomy), times)
            answer = await self._answer(request)
            found = read_mappings(answer, missing, taxonomy.id_to_name, ids_by_name)
            mapped |= {missing[position]: category for position, category in found.items()}
            if len(found) == len(missing):
                break
            for position, guess in read_guesses(answer, missing).items():
                guesses.setdefault(missing[position], guess)
            useless += [] if found else [request]
        else:
            await self._chat.forget(useless)
        return [mapped.get(name) for name in names]

    async def _answer(self, request: Request) -> str:
        """The reply's text, or none if it was cut off: what looks whole in it may be a draft."""
        reply = await self._chat.ask(request)
        return "" if reply.truncated else reply.text


def _too_long(error: Exception, what: str, remedy: str) -> ContextOverflowError:
    return ContextOverflowError(f"{error} {what} does not fit. {remedy} the judge more context.")
