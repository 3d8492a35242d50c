"""Send calls through the Batch API, so that to the stages they are only very slow calls."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Final, TypeVar

from openai.types import Batch

from gistbench.client.cache import CallCache, OpenBatch, call_key
from gistbench.client.calls import Body, Failure, Fault, Reply, Request
from gistbench.client.dialect import Dialect
from gistbench.client.http import RequestFailedError, SdkClient
from gistbench.client.reasoning import json_answer
from gistbench.records.events import Event, Kind, warn
from gistbench.text import plural

log = logging.getLogger(__name__)

T = TypeVar("T")

QUIET_SECONDS = 0.75
FIRST_POLL_SECONDS = 0.5
LONGEST_POLL_SECONDS = 60.0
_FAILED_POLLS_IN_A_ROW = 20
MOST_REQUESTS = 50_000
MOST_BYTES = 190_000_000  # the limit is 200 MB
_ENDED = ("completed", "failed", "expired", "cancelled")

_PATH: Final = "/v1/chat/completions"


_OVER_QUOTA = "token_limit_exceeded"


class BatchApi:
    """The requests of the Batch API. Each raises `RequestFailedError` when it fails."""

    def __init__(self, client: SdkClient) -> None:
        self._client = client
        self._sdk = client.sdk

    def input_line(self, custom_id: str, body: Body) -> bytes:
        body = {name: value for name, value in body.items() if name != "stream"}
        body["model"] = self._client.address.deployment or body["model"]
        request = {"custom_id": custom_id, "method": "POST", "url": _PATH, "body": body}
        return json.dumps(request).encode() + b"\n"

    async def upload(self, lines: bytes) -> str:
        """The id of a new input file."""

        async def send(headers: dict[str, Any]) -> str:
            file = ("gistbench.jsonl", lines)
            made = await self._sdk.files.create(file=file, purpose="batch", extra_headers=headers)
            return made.id

        return await self._request(send)

    async def delete(self, file_id: str) -> None:
        """Take users' histories off the service, if it lets us. The replies matter more."""
        with suppress(RequestFailedError):
            await self._request(lambda sent: self._sdk.files.delete(file_id, extra_headers=sent))

    async def create(self, file_id: str) -> str:
        """The id of a new batch."""

        async def send(headers: dict[str, Any]) -> str:
            batch = await self._sdk.batches.create(
                input_file_id=file_id,
                endpoint=_PATH,
                completion_window="24h",
                extra_headers=headers,
            )
            return batch.id

        return await self._request(send)

    async def find(self, file_id: str) -> str | None:
        """The id of the batch that was made from this file, if one was."""

        async def send(headers: dict[str, Any]) -> str | None:
            async for batch in self._sdk.batches.list(limit=100, extra_headers=headers):
                if batch.input_file_id == file_id:
                    return batch.id
            return None

        return await self._request(send)

    async def ended(self, batch_id: str) -> Batch | None:
        """The batch, if it has ended."""

        async def send(headers: dict[str, Any]) -> Batch | None:
            batch = await self._sdk.batches.retrieve(batch_id, extra_headers=headers)
            return batch if batch.status in _ENDED else None

        return await self._request(send)

    async def sees(self, file_id: str) -> bool:
        """Whether this key can read a file, and so belongs to the account that uploaded it."""

        async def send(headers: dict[str, Any]) -> bool:
            files = self._sdk.files.with_streaming_response
            async with files.content(file_id, extra_headers=headers):
                return True

        try:
            return await self._request(send)
        except RequestFailedError:
            return False

    async def outcomes(self, batch: Batch) -> dict[str, Reply | Failure]:
        """What an ended batch gave, by custom id. Its lines come in any order."""

        async def send(headers: dict[str, Any]) -> dict[str, Reply | Failure]:
            found: dict[str, Reply | Failure] = {}
            for file_id in filter(None, (batch.error_file_id, batch.output_file_id)):
                content = await self._sdk.files.content(file_id, extra_headers=headers)
                found.update(self._read_lines(content.text))
            return found

        return await self._request(send)

    def why_missing(self, batch: Batch) -> Failure:
        """The failure of the requests for which an ended batch has no line."""
        errors = batch.errors and batch.errors.data
        return self._line_failure(errors[0].to_dict() if errors else f"batch {batch.status}")

    async def close(self) -> None:
        await self._client.close()

    def _read_lines(self, text: str) -> Iterator[tuple[str, Reply | Failure]]:
        for line in filter(str.strip, text.split("\n")):
            result = json.loads(line)
            if response := result.get("response"):
                text = json.dumps(response["body"])
                outcome = self._client.outcome(response["status_code"], {}, text)
            else:
                outcome = self._line_failure(result.get("error"))
            yield (
                result["custom_id"],
                replace(outcome, batched=True) if isinstance(outcome, Reply) else outcome,
            )

    def _line_failure(self, error: object) -> Failure:
        """An error without a status is transient, unless its words say otherwise."""
        failure = self._client.outcome(200, {}, json.dumps({"error": error or "no response"}))
        assert isinstance(failure, Failure)
        return replace(failure, message=failure.message.removeprefix("HTTP 200: "), status=0)

    async def _request(self, send: Callable[[dict[str, Any]], Awaitable[T]]) -> T:
        try:
            return await self._client.request("batch", send)
        except RequestFailedError as error:
            failure = error.failure
        except (ValueError, LookupError, AttributeError):  # the SDK does not check a 200
            failure = Failure(Fault.TRANSIENT, "a response made no sense")
        # No call was made, and no other form of a call would help.
        fault = Fault.FATAL if failure.fault is Fault.REJECTED else failure.fault
        message = f"the Batch API: {failure.message}"
        raise RequestFailedError(replace(failure, fault=fault, message=message, billed=None))


class BatchLink:
    """Gathers one model's calls until no more arrive, submits them, and waits for the results.

    A call's custom id is its cache key, and a batch is noted in the cache before it is created. So
    a later run waits for a call that is in an open batch, and never submits it again. The dialect
    is noted with it, or a run that quits after each round would never learn the server's quirks.
    """

    def __init__(self, api: BatchApi, dialect: Dialect, cache: CallCache, *, fresh: bool) -> None:
        cache.load_quirks(dialect)
        self._api, self._dialect, self._cache = api, dialect, cache
        self._model = dialect.model
        self._waiting: dict[str, asyncio.Future[Reply | Failure]] = {}
        self._lines: dict[str, bytes] = {}
        self._unwatched = cache.open_batches(self._model)
        self.is_resuming = bool(self._unwatched)
        self._fresh = fresh
        self._submitted = {key: 0 for batch in self._unwatched for key in batch.keys}  # bytes
        self._most_queued_bytes = float("inf")  # stands for the quota of queued tokens
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_gathering = False

    async def post(self, request: Request, body: Body) -> Reply | Failure:
        key = call_key(self._model, request.messages, self._dialect.sampling).hex()
        self._waiting[key] = asyncio.get_running_loop().create_future()
        self._lines[key] = self._api.input_line(key, body)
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

    def save_quirks(self) -> None:
        self._cache.save_quirks(self._dialect)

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
            self._submitted.update((key, len(self._lines[key])) for key in keys)
            self._start(self._submit(keys, b"".join(self._lines[key] for key in keys)))

    def _next_wave(self) -> list[str]:
        room = min(MOST_BYTES, self._most_queued_bytes - sum(self._submitted.values()))
        keys: list[str] = []
        size = 0
        for key, line in self._lines.items():
            if key not in self._submitted and not self._waiting[key].done():
                size += len(line)
                if len(keys) >= MOST_REQUESTS or (size > room and (keys or self._submitted)):
                    break
                keys.append(key)
        return keys

    async def _submit(self, keys: list[str], lines: bytes) -> None:
        try:
            batch = OpenBatch(await self._api.upload(lines), None, keys)
        except RequestFailedError as error:
            self._settle(keys, {}, error.failure)
            return
        self.save_quirks()
        self._cache.save_batch(self._model, batch)
        try:
            batch = batch._replace(id=await self._api.create(batch.file_id))
        except RequestFailedError as error:
            if 0 < error.failure.status < 500:
                self._cache.close_batch(batch)
                self._settle(keys, {}, self._allowing_for_quota(error.failure))
                return
            # It may have been created all the same, which `_watch` finds out.
        else:
            self._cache.save_batch(self._model, batch)
            log.info(
                "Submitted %s for %s as %s. You may quit: the same command collects it.",
                plural(len(keys), "call"),
                self._model,
                batch.id,
            )
        await self._watch(batch)

    async def _watch(self, batch: OpenBatch) -> None:
        seconds, failures = FIRST_POLL_SECONDS, 0
        while True:
            try:
                if await self._collect(batch):
                    return
                failures = 0
            except RequestFailedError as error:
                failures += 1
                if error.failure.status == 404:
                    await self._lose(batch)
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
            await self._lose(batch)
            return True
        if not (state := await self._api.ended(batch_id)):
            return False
        outcomes = await self._api.outcomes(state)
        self._cache.put(
            {
                bytes.fromhex(key): replace(
                    reply, text=json_answer(reply.text, truncated=reply.truncated)
                )
                for key in batch.keys
                if isinstance(reply := outcomes.get(key), Reply) and self._is_final(reply)
            }
        )
        self._cache.close_batch(batch)
        await self._api.delete(batch.file_id)
        if outcomes:
            self._most_queued_bytes *= 2  # the quota may have been taken up by others
        self._settle(batch.keys, outcomes, self._allowing_for_quota(self._api.why_missing(state)))
        return True

    def _is_final(self, reply: Reply) -> bool:
        """False for a reply that its call will ask for again: with more room, or with no schema."""
        if reply.truncated:
            return self._dialect.sampling.max_tokens is not None
        return not reply.is_empty

    def _allowing_for_quota(self, failure: Failure) -> Failure:
        """If a batch failed because too many tokens were queued, go on in smaller waves."""
        if _OVER_QUOTA not in failure.message:
            return failure
        if len(self._submitted) == 1:
            return replace(failure, fault=Fault.RATE_LIMITED)
        if queued := sum(self._submitted.values()):  # an earlier run's batch has no known size
            self._most_queued_bytes = min(self._most_queued_bytes, queued / 2)
        log.info("The queue's quota refused a batch. Going on in smaller waves.")
        return replace(failure, fault=Fault.REROUTED)

    async def _lose(self, batch: OpenBatch) -> None:
        """Send again the calls of a batch that is not found, unless another key might find it."""
        if self._fresh or await self._api.sees(batch.file_id):
            message = f"A batch of {self._model} is gone, so its calls are sent again."
            warn(Event(Kind.BATCH_LOST, message, model=self._model))
            self._cache.close_batch(batch)
            self._settle(batch.keys, {}, Failure(Fault.TRANSIENT, "a batch was lost"))
            return
        words = (
            f"this key cannot see the open batch {batch.id or batch.file_id}. Use the key and URL "
            "that submitted it, or give --fresh to abandon it"
        )
        self._settle(batch.keys, {}, Failure(Fault.FATAL, words))

    def _settle(
        self, keys: list[str], outcomes: dict[str, Reply | Failure], otherwise: Failure
    ) -> None:
        for key in keys:
            self._submitted.pop(key, None)
            if (waiter := self._waiting.get(key)) and not waiter.done():
                waiter.set_result(outcomes.get(key, otherwise))
        self._gather()  # there is room for calls that were held back
