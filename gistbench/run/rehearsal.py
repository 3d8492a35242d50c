"""Go through a command's calls without making any, to find those that the call cache lacks."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

from gistbench.client.cache import CallCache, call_key
from gistbench.client.calls import Chat, Reply, Request
from gistbench.client.engine import EngineSettings
from gistbench.prompts.picking import items_in
from gistbench.records.board import Sampling
from gistbench.records.places import replicas_of
from gistbench.records.taste import MOST_NAMES
from gistbench.run.connections import Connection, place_of
from gistbench.run.origins import Continuation


@dataclass
class Lacking:
    """The calls of one stage and model that would be paid for, and the items that they list."""

    calls: int = 0
    input_tokens: int = 0
    items: int = 0


@dataclass
class Rehearsal:
    """Hands out models that answer from the cache, or else note the call and make up a reply.

    A made-up extraction has no interests, so what follows from one is for the caller to guess.
    """

    settings: EngineSettings
    cache: CallCache
    reused: int = 0
    chats: list["RehearsedChat"] = field(default_factory=list)

    def chat(
        self,
        name: str,
        connection: Connection,
        sampling: Sampling,
        earlier: Continuation | None = None,
        category_ids: Sequence[int] = (),
    ) -> "RehearsedChat":
        earlier = earlier or Continuation()
        source = "unknown"  # a local model's takes its weights to tell, and it costs nothing
        if connection.is_named and (place := place_of(connection, name)):
            moved_from = earlier.moved_from or (None if self.settings.same_model else ())
            source = self.cache.source(name, replicas_of(place), moved_from, remember=False)
        chat = RehearsedChat(self, name, sampling.drawn(source), earlier.since, category_ids)
        self.chats.append(chat)
        return chat


@contextmanager
def rehearsing(settings: EngineSettings, cache_path: Path | None) -> Iterator[Rehearsal]:
    """No cache is made, and one that cannot be written is of no use to a run."""
    usable = cache_path if cache_path and os.access(cache_path, os.W_OK) else None
    with closing(CallCache(usable, since=settings.fresh_since)) as cache:
        yield Rehearsal(settings, cache)


class RehearsedChat(Chat):
    """`lacking` is by stage."""

    def __init__(
        self,
        rehearsal: Rehearsal,
        name: str,
        sampling: Sampling,
        since: float,
        category_ids: Sequence[int],
    ) -> None:
        self.lacking: dict[str, Lacking] = {}
        self._rehearsal, self._name, self._sampling = rehearsal, name, sampling
        self._since, self._category_ids = since, category_ids
        self._asked: set[bytes] = set()

    @property
    def name(self) -> str:
        return self._name

    async def ask(self, request: Request) -> Reply:
        key = call_key(self._name, request.messages, self._sampling)
        is_new, items = key not in self._asked, items_in(request)
        self._asked.add(key)
        if reply := self._rehearsal.cache.get(key, self._since):
            self._rehearsal.reused += is_new
            return reply
        if is_new:
            lacking = self.lacking.setdefault(request.stage, Lacking())
            lacking.calls += 1
            lacking.input_tokens += request.estimated_tokens
            lacking.items += items
        return Reply(json.dumps(self._made_up(request.stage, items, key.hex()[:8])))

    async def forget(self, requests: Sequence[Request]) -> None:
        """A rehearsal changes nothing."""

    def _made_up(self, stage: str, items: int, word: str) -> object:
        match stage:
            case "extract":
                return []
            case "taste":
                return {
                    side: [f"The {side} {word} {n}" for n in range(MOST_NAMES)]
                    for side in ("likes", "dislikes")
                }
            case "categorize":
                mapped = zip(range(items), cycle(self._category_ids), strict=False)
                return {"mappings": [{"interest": n, "category": id_} for n, id_ in mapped]}
            case _:
                return {"items": list(range(items)) if stage == "relevance" else []}
