"""Send calls through the Batch API, so that to the stages they are only very slow calls."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

from gistbench.client import batch_api
from gistbench.client.batch_api import BatchApi, BatchApiError, input_line
from gistbench.client.cache import CallCache, OpenBatch, call_key
from gistbench.client.calls import Body, Failure, Fault, Reply
from gistbench.client.dialect import Dialect
from gistbench.text import plural

log = logging.getLogger(__name__)

QUIET_SECONDS = 0.75
FIRST_POLL_SECONDS = 0.5
LONGEST_POLL_SECONDS = 60.0
_FAILED_POLLS_IN_A_ROW = 20


class BatchLink:
    """Gathers one model's calls until no more arrive, submits them, and waits for the results.

    A call's custom id is its cache key, and a batch is noted in the cache before it is created. So
    a later run waits for a call that is in an open batch, and never submits it again. The dialect
    is noted with it, or a run that quits after each round would be taught the same lesson for ever.
    """

    def __init__(self, api: BatchApi, dialect: Dialect, cache: CallCache) -> None:
        cache.recall_lessons(dialect)
        self._api, self._dialect, self._cache = api, dialect, cache
        self._model = dialect.model
        self._waiting: dict[str, asyncio.Future[Reply | Failure]] = {}
        self._lines: dict[str, bytes] = {}
        self._unwatched = cache.open_batches(self._model)
        self._submitted = {key for batch in self._unwatched for key in batch.keys}
        self._most_submitted = float("inf")  # lowered when the queued-token quota refuses a batch
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_gathering = False

    async def post(self, stage: str, body: Body) -> Reply | Failure:
        key = call_key(self._model, body["messages"], self._dialect.sampling).hex()
        self._waiting[key] = asyncio.get_running_loop().create_future()
        self._lines[key] = input_line(key, body)
        self._gather()
        try:
            return await self._waiting[key]
        finally:
            del self._waiting[key], self._lines[key]

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._api.close()

    def _gather(self) -> None:
        if not self._is_gathering:
            self._is_gathering = True
            self._start(self._submit_when_quiet())

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                for waiter in self._waiting.values():
                    if not waiter.done():
                        waiter.set_exception(error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(ended)

    async def _submit_when_quiet(self) -> None:
        seen = -1
        while seen != len(self._waiting):
            seen = len(self._waiting)
            await asyncio.sleep(QUIET_SECONDS)
        self._is_gathering = False
        while self._unwatched:
            batch = self._unwatched.pop()
            log.info("Collecting an earlier batch of %s.", plural(len(batch.keys), "call"))
            self._start(self._watch(batch))
        while keys := self._next_wave():
            self._submitted.update(keys)
            self._start(self._submit(keys, b"".join(self._lines[key] for key in keys)))

    def _next_wave(self) -> list[str]:
        room = min(batch_api.MOST_REQUESTS, self._most_submitted - len(self._submitted))
        keys: list[str] = []
        size = 0
        for key, line in self._lines.items():
            if key not in self._submitted and not self._waiting[key].done():
                size += len(line)
                if len(keys) >= room or (keys and size > batch_api.MOST_BYTES):
                    break
                keys.append(key)
        return keys

    async def _submit(self, keys: list[str], lines: bytes) -> None:
        try:
            batch = OpenBatch(await self._api.upload(lines), None, keys)
        except BatchApiError as error:
            self._settle(keys, {}, error.failure)
            return
        self._cache.note_lessons(self._dialect)
        self._cache.note_batch(self._model, batch)
        try:
            batch = batch._replace(id=await self._api.create(batch.file_id))
        except BatchApiError as error:
            if error.status and error.status < 500:
                self._cache.close_batch(batch)
                self._settle(keys, {}, error.failure)
                return
            # It may have been created all the same, which `_watch` finds out.
        else:
            self._cache.note_batch(self._model, batch)
            log.info(
                "Submitted %s for %s as %s. You may quit: the same command collects it.",
                *(plural(len(keys), "call"), self._model, batch.id),
            )
        await self._watch(batch)

    async def _watch(self, batch: OpenBatch) -> None:
        seconds, failures = FIRST_POLL_SECONDS, 0
        while True:
            try:
                if await self._collect(batch):
                    return
                failures = 0
            except BatchApiError as error:
                failures += 1
                if error.status == 404:
                    log.warning("Batch %s is gone, so its calls are sent again.", batch.id)
                    self._cache.close_batch(batch)
                    self._settle(batch.keys, {}, Failure(Fault.TRANSIENT, "a batch was lost"))
                    return
                if error.failure.fault is Fault.FATAL or failures >= _FAILED_POLLS_IN_A_ROW:
                    # The batch stays open, and the run stops, so that nothing is submitted twice.
                    self._settle(batch.keys, {}, Failure(Fault.FATAL, error.failure.message))
                    return
            await asyncio.sleep(seconds)
            seconds = min(seconds * 1.5, LONGEST_POLL_SECONDS)

    async def _collect(self, batch: OpenBatch) -> bool:
        """If the batch has ended, cache its replies and give each call its outcome."""
        if not (batch_id := batch.id or await self._api.find(batch.file_id)):
            self._cache.close_batch(batch)
            self._settle(batch.keys, {}, Failure(Fault.TRANSIENT, "a batch could not be created"))
            return True
        if not (state := await self._api.ended(batch_id)):
            return False
        outcomes = await self._api.outcomes(state)
        for key in batch.keys:
            if isinstance(reply := outcomes.get(key), Reply) and reply.is_conclusive:
                self._cache.put(bytes.fromhex(key), reply)
        self._cache.close_batch(batch)
        if batch_api.over_quota(state) and len(self._submitted) > 1:
            self._most_submitted = min(self._most_submitted, len(self._submitted) // 2)
            log.info("The queue's quota refused a batch. Going on in smaller waves.")
            self._settle(batch.keys, outcomes, Failure(Fault.REROUTED, "over the queue's quota"))
        else:
            self._settle(batch.keys, outcomes, self._api.why_missing(state))
        return True

    def _settle(
        self, keys: list[str], outcomes: dict[str, Reply | Failure], otherwise: Failure
    ) -> None:
        self._submitted.difference_update(keys)
        for key in keys:
            if (waiter := self._waiting.get(key)) and not waiter.done():
                waiter.set_result(outcomes.get(key, otherwise))
        self._gather()  # there is room for calls that were held back
