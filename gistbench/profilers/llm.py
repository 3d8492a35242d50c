"""A language model as a profiler."""

import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gistbench.client.calls import Chat, ContextOverflowError, Reply, Request
from gistbench.client.tasks import together
from gistbench.prompts.extraction import extraction_request, taste_request
from gistbench.prompts.layout import asked_again
from gistbench.prompts.replies import read_interests, read_taste
from gistbench.records.board import Board, Entry
from gistbench.records.engagement import History
from gistbench.records.evidence import EMPTY, NO_ANSWER, REFUSED, Extraction, Interest
from gistbench.records.taste import TasteProfile
from gistbench.seeds import digest
from gistbench.text import one_line

RE_ASKS = 1


class FreshIds:
    """A history under ids that say nothing, such as `k48213`, and the way back to the real ones.

    An object's fresh id is a hash of its own and the seed, so a log that gains a row keeps them.
    """

    _SHAPE = re.compile(r"\b[a-z]\d{5}\b")

    def __init__(self, history: History, seed: int) -> None:
        self._hidden = {one_line(id_) for id_ in history.objects}
        self._real: dict[str, str] = {}
        for real in sorted(history.objects):
            fresh = self._drawn(seed, real)
            while fresh in self._real or fresh in self._hidden:
                fresh = self._drawn(seed, real, fresh)
            self._real[fresh] = real
        renamed = {real: fresh for fresh, real in self._real.items()}
        rows = [replace(row, object_id=renamed[row.object_id]) for row in history.engagements]
        self.history = History(history.user_id, rows)

    def restored(self, extraction: Extraction) -> Extraction:
        """The extraction with the real ids, in its citations and in its prose."""
        interests = [
            Interest(
                interest.name,
                [self._citation(id_) for id_ in interest.item_ids],
                self._prose(interest.evidence_excerpt),
                self._prose(interest.brief_rationale),
            )
            for interest in extraction.interests
        ]
        return replace(extraction, interests=interests, reply=self._prose(extraction.reply))

    def _citation(self, cited: str) -> str:
        """A real id was never shown, so it is marked, and counts as invented."""
        bare = one_line(cited).removeprefix("[").removesuffix("]")
        if not self._hidden.isdisjoint((bare, one_line(cited))):
            return f"{cited} (not shown)"
        return self._real.get(bare, cited)

    def _prose(self, text: str) -> str:
        return self._SHAPE.sub(lambda found: self._real.get(found[0], found[0]), text)

    @staticmethod
    def _drawn(*seed: object) -> str:
        letter, digits = divmod(int(digest("fresh id", *seed), 16), 100_000)
        return f"{string.ascii_lowercase[letter % 26]}{digits:05}"


def chunk_requests(
    history: History, entry: Entry, board: Board, object_name: str
) -> Iterator[Request]:
    for chunk in history.chunks(entry.chunk_size):
        yield extraction_request(chunk, board.rule, object_name, entry.prompt)


def taste_question(
    visible: History, rows: int, entry: Entry, board: Board, object_name: str
) -> Request:
    """The taste test's one call, which shows the newest `rows`."""
    shown = visible.newest(rows)
    if entry.rename_ids:
        shown = FreshIds(shown, board.seed).history
    return taste_request(shown.engagements, board.rule, object_name, entry.taste_prompt)


class LLMProfiler:
    """Shows the model the history a chunk at a time, with no constrained decoding."""

    def __init__(self, chat: Chat, entry: Entry, board: Board, object_name: str) -> None:
        self._chat = chat
        self._entry, self._board, self._object_name = entry, board, object_name

    async def profile(self, history: History) -> Sequence[Extraction]:
        if not self._entry.rename_ids:
            return await self._profile(history)
        ids = FreshIds(history, self._board.seed)
        return [ids.restored(extraction) for extraction in await self._profile(ids.history)]

    async def _profile(self, history: History) -> Sequence[Extraction]:
        requests = list(chunk_requests(history, self._entry, self._board, self._object_name))
        try:
            extractions = await together(map(self._extract, requests))
        except ContextOverflowError as error:
            raise ContextOverflowError(
                f"{error} A chunk of user {history.user_id}'s history does not fit. Lower "
                f"--chunk-size from {self._entry.chunk_size}, or give the server more context."
            ) from None
        if all(extraction.failure in NO_ANSWER for extraction in extractions):
            # The fault may be the account's or the server's, and must not outlast it in the cache.
            asked = [asked_again(one, times) for one in requests for times in range(RE_ASKS + 1)]
            await self._chat.forget(asked)
        return extractions

    async def _extract(self, request: Request) -> Extraction:
        for times in range(RE_ASKS + 1):
            reply = await self._chat.ask(asked_again(request, times))
            if extraction := read_interests(reply.text):
                return replace(extraction, truncated=extraction.truncated or reply.truncated)
        failure = _why_unusable(reply, "interest", "array of interests")
        said = reply.text or reply.discarded
        return Extraction(failure=failure, reply=said, truncated=reply.truncated)

    async def taste(self, visible: History, row_limit: int | None) -> TasteProfile:
        """Where the rows overflow the context, their limit is halved until they fit."""
        limit = row_limit or self._entry.taste_rows
        while True:
            request = taste_question(visible, limit, self._entry, self._board, self._object_name)
            try:
                return replace(await self._ask_taste(request), row_limit=limit)
            except ContextOverflowError as error:
                shown = min(limit, len(visible.engagements))
                if shown <= 1:
                    raise ContextOverflowError(
                        f"{error} Not even one row of user {visible.user_id}'s history fits. "
                        "Shorten the items' text, or give the server more context."
                    ) from None
                while limit >= shown:
                    limit //= 2

    async def _ask_taste(self, request: Request) -> TasteProfile:
        asked = [asked_again(request, times) for times in range(RE_ASKS + 1)]
        for one in asked:
            reply = await self._chat.ask(one)
            if profile := read_taste(reply.text):
                return replace(profile, truncated=profile.truncated or reply.truncated)
        if reply.refused or reply.is_empty:  # as in extraction, it may not be the model's fault
            await self._chat.forget(asked)
        failure = _why_unusable(reply, "name", "likes or dislikes")
        said = reply.text or reply.discarded
        return TasteProfile(failure=failure, reply=said, truncated=reply.truncated)


def _why_unusable(reply: Reply, part: str, whole: str) -> str:
    if reply.refused:
        return REFUSED
    if reply.truncated:
        return f"cut off before a whole {part}"
    return f"no {whole}" if reply.text.strip() else EMPTY
