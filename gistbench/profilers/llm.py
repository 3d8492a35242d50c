"""A language model as a profiler."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gistbench.client.calls import Chat, ContextOverflowError, Reply, Request
from gistbench.client.tasks import together
from gistbench.prompts import prompts_of
from gistbench.prompts.layout import asked_again
from gistbench.prompts.replies import read_interests
from gistbench.records.board import Board, Entry
from gistbench.records.engagement import History
from gistbench.records.evidence import REFUSED, Extraction

RE_ASKS = 1


def chunk_requests(
    history: History, entry: Entry, board: Board, object_name: str
) -> Iterator[Request]:
    prompts = prompts_of(board.protocol)
    for start in range(0, len(history.engagements), entry.chunk_size):
        chunk = history.engagements[start : start + entry.chunk_size]
        yield prompts.extraction_request(chunk, board.rule, object_name, entry.prompt)


class LLMProfiler:
    """Shows the model the history a chunk at a time, with no constrained decoding."""

    def __init__(self, chat: Chat, entry: Entry, board: Board, object_name: str) -> None:
        self._chat = chat
        self._entry, self._board, self._object_name = entry, board, object_name

    async def profile(self, history: History) -> Sequence[Extraction]:
        requests = list(chunk_requests(history, self._entry, self._board, self._object_name))
        try:
            extractions = await together(map(self._extract, requests))
        except ContextOverflowError as error:
            raise ContextOverflowError(
                f"{error} A chunk of user {history.user_id}'s history does not fit. Lower "
                f"--chunk-size from {self._entry.chunk_size}, or give the server more context."
            ) from None
        if all(extraction.failure == REFUSED for extraction in extractions):
            # The fault may be the account's, so these refusals must not outlast it in the cache.
            asked = [asked_again(one, times) for one in requests for times in range(RE_ASKS + 1)]
            await self._chat.forget(asked)
        return extractions

    async def _extract(self, request: Request) -> Extraction:
        for times in range(RE_ASKS + 1):
            reply = await self._chat.ask(asked_again(request, times))
            if extraction := read_interests(reply.text):
                return replace(extraction, truncated=extraction.truncated or reply.truncated)
        said = reply.text or reply.discarded
        return Extraction(failure=_why_unusable(reply), reply=said, truncated=reply.truncated)


def _why_unusable(reply: Reply) -> str:
    if reply.refused:
        return REFUSED
    if reply.truncated:
        return "cut off before a whole interest"
    return "no array of interests" if reply.text.strip() else "empty reply"
