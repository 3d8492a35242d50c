"""A language model as a judge."""

from collections.abc import Callable, Sequence
from functools import partial

from gistbench.client.calls import Chat, ContextOverflowError, Request
from gistbench.client.tasks import together
from gistbench.prompts import prompts_of, protocol2
from gistbench.prompts.layout import asked_again
from gistbench.prompts.replies import read_items, read_mappings
from gistbench.records.taxonomy import Taxonomy

RE_ASKS = 2


class LLMJudge:
    """Asks again after an unusable reply, and splits a list that overflows the context.

    The replies to a question that ends unjudged are forgotten, so that a later run asks afresh.
    """

    def __init__(self, chat: Chat, protocol: int) -> None:
        self._prompts = prompts_of(protocol)
        self._chat = chat

    async def relevant(self, interest: str, texts: Sequence[str]) -> list[int] | None:
        return await self._filter(partial(self._prompts.relevance_request, interest), texts)

    async def overlapping(self, interests: Sequence[str], texts: Sequence[str]) -> list[int] | None:
        return await self._filter(partial(self._prompts.shortlist_request, interests), texts)

    async def covered(self, interests: Sequence[str], texts: Sequence[str]) -> list[int] | None:
        return await self._filter(partial(protocol2.holdout_request, interests), texts)

    async def retrieve(self, interest: str, texts: Sequence[str], k: int) -> list[int] | None:
        try:
            return await self._pick(self._prompts.retrieve_request(interest, texts, k), len(texts))
        except ContextOverflowError as error:  # the best of each half are not the best of all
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

    async def _filter(
        self, question: Callable[[Sequence[str]], Request], texts: Sequence[str]
    ) -> list[int] | None:
        """A verdict on each text by itself, so that halves give the same answer as the whole."""
        try:
            return await self._pick(question(texts), len(texts))
        except ContextOverflowError as error:
            if len(texts) == 1:
                raise _too_long(
                    error, "A single item", "Shorten the items' text, or give"
                ) from None
        half = len(texts) // 2
        first, second = await together(
            self._filter(question, p) for p in (texts[:half], texts[half:])
        )
        if first is None or second is None:
            return None
        return first + [half + position for position in second]

    async def _pick(self, request: Request, count: int) -> list[int] | None:
        asked = []
        for times in range(RE_ASKS + 1):
            asked.append(asked_again(request, times))
            reply = await self._chat.ask(asked[-1])
            picks = read_items(reply.text, count)
            # A bare list that was cut off looks whole.
            if picks is not None and (not reply.truncated or "}" in reply.text):
                return picks
        await self._chat.forget(asked)
        return None

    async def _map(self, names: Sequence[str], taxonomy: Taxonomy) -> list[int | None]:
        """Each re-ask lists only the names that still lack a category."""
        mapped: dict[str, int] = {}
        useless = []
        for times in range(RE_ASKS + 1):
            missing = [name for name in names if name not in mapped]
            request = asked_again(self._prompts.categorize_request(missing, taxonomy), times)
            reply = await self._chat.ask(request)
            found = read_mappings(reply.text, len(missing), taxonomy.id_to_name)
            mapped |= {missing[position]: category for position, category in found.items()}
            if len(found) == len(missing):
                break
            useless += [] if found else [request]
        else:
            await self._chat.forget(useless)
        return [mapped.get(name) for name in names]


def _too_long(error: Exception, what: str, remedy: str) -> ContextOverflowError:
    return ContextOverflowError(f"{error} {what} does not fit. {remedy} the judge more context.")
