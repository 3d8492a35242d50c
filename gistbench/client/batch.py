"""Send calls through the Batch API, so that to the stages they are only very slow calls."""

import asyncio
import json
import logging
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Final

import openai
from openai.types import Batch

from gistbench.client.address import Address, ambient_headers
from gistbench.client.cache import CallCache, OpenBatch, call_key
from gistbench.client.calls import Body, Failure, Fault, Reply
from gistbench.client.dialect import Dialect
from gistbench.client.http import STAGE_HEADER, failure_at, outcome_at
from gistbench.text import plural

log = logging.getLogger(__name__)

QUIET_SECONDS = 0.75
FIRST_POLL_SECONDS = 0.5
LONGEST_POLL_SECONDS = 60.0
_FAILED_POLLS_IN_A_ROW = 20
MOST_REQUESTS = 50_000
MOST_BYTES = 190_000_000  # the limit is 200 MB
_ENDED = ("completed", "failed", "expired", "cancelled")

_PATH: Final = "/v1/chat/completions"


class BatchApiError(Exception):
    """A request to the Batch API itself failed."""

    def __init__(self, failure: Failure, status: int | None = None) -> None:
        self.failure = replace(failure, message=f"the Batch API: {failure.message}")
        self.status = status


def over_quota(batch: Batch) -> bool:
    """Whether the batch failed because too many tokens were queued."""
    errors = (batch.errors and batch.errors.data) or []
    return any(error.code == "token_limit_exceeded" for error in errors)


def input_line(custom_id: str, body: Body) -> bytes:
    request = {"custom_id": custom_id, "method": "POST", "url": _PATH, "body": body}
    return json.dumps(request).encode() + b"\n"


class BatchApi:
    """Every method raises `BatchApiError` when its request fails."""

    def __init__(self, address: Address, model: str, timeout_seconds: float) -> None:
        self._address = address
        self._sdk = openai.AsyncOpenAI(
            api_key="unused",
            base_url=address.base_for(model),
            default_query=address.query,
            max_retries=0,
            timeout=timeout_seconds,
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )
        # The SDK sends the environment's secrets anywhere, unless each is removed by name.
        removed = dict.fromkeys([*ambient_headers(), "Authorization"], openai.omit)
        self._sent: dict[str, Any] = {
            "extra_headers": {**removed, **address.headers, STAGE_HEADER: "batch"}
        }

    async def upload(self, lines: bytes) -> str:
        """The id of a new input file."""
        with self._requesting():
            file = ("gistbench.jsonl", lines)
            return (await self._sdk.files.create(file=file, purpose="batch", **self._sent)).id

    async def create(self, file_id: str) -> str:
        """The id of a new batch."""
        with self._requesting():
            batch = await self._sdk.batches.create(
                input_file_id=file_id, endpoint=_PATH, completion_window="24h", **self._sent
            )
            return batch.id

    async def find(self, file_id: str) -> str | None:
        """The id of the batch that was made from this file, if one was."""
        with self._requesting():
            async for batch in self._sdk.batches.list(limit=100, **self._sent):
                if batch.input_file_id == file_id:
                    return batch.id
        return None

    async def ended(self, batch_id: str) -> Batch | None:
        """The batch, if it has ended."""
        with self._requesting():
            batch = await self._sdk.batches.retrieve(batch_id, **self._sent)
            return batch if batch.status in _ENDED else None

    async def outcomes(self, batch: Batch) -> dict[str, Reply | Failure]:
        """What an ended batch gave, by custom id. Its lines come in any order."""
        found: dict[str, Reply | Failure] = {}
        with self._requesting():
            for file_id in filter(None, (batch.error_file_id, batch.output_file_id)):
                content = await self._sdk.files.content(file_id, **self._sent)
                found.update(self._read_lines(content.text))
        return found

    def why_missing(self, batch: Batch) -> Failure:
        """The failure of the requests for which an ended batch has no line."""
        errors = batch.errors and batch.errors.data
        return self._line_failure(errors[0].to_dict() if errors else f"batch {batch.status}")

    async def close(self) -> None:
        await self._sdk.close()

    def _read_lines(self, text: str) -> Iterator[tuple[str, Reply | Failure]]:
        for line in filter(str.strip, text.split("\n")):
            result = json.loads(line)
            if response := result.get("response"):
                outcome = outcome_at(
                    self._address, response["status_code"], {}, json.dumps(response["body"])
                )
            else:
                outcome = self._line_failure(result.get("error"))
            yield (
                result["custom_id"],
                replace(outcome, batched=True) if isinstance(outcome, Reply) else outcome,
            )

    def _line_failure(self, error: object) -> Failure:
        """An error without a status is transient, unless its words say otherwise."""
        failure = outcome_at(self._address, 200, {}, json.dumps({"error": error or "no response"}))
        assert isinstance(failure, Failure)
        return replace(failure, message=failure.message.removeprefix("HTTP 200: "))

    @contextmanager
    def _requesting(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            status, response = error.status_code, error.response
            failure = outcome_at(self._address, status, response.headers, response.text)
            assert isinstance(failure, Failure)
            raise BatchApiError(failure, status) from None
        except openai.APIConnectionError as error:
            words = f"cannot connect: {error.__cause__ or error}"
            raise BatchApiError(failure_at(self._address, Fault.UNREACHABLE, words)) from None
        except (ValueError, LookupError, AttributeError):  # the SDK does not check a 200
            raise BatchApiError(Failure(Fault.TRANSIENT, "a response made no sense")) from None


class BatchLink:
    """Gathers one model's calls until no more arrive, submits them, and waits for the results.

    A call's custom id is its cache key, and a batch is noted in the cache before it is created. So
    a later run waits for a call that is in an open batch, and never submits it again. The dialect
    is noted with it, or a run that quits after each round would never learn the server's quirks.
    """

    def __init__(self, api: BatchApi, dialect: Dialect, cache: CallCache) -> None:
        cache.load_quirks(dialect)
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
        room = min(MOST_REQUESTS, self._most_submitted - len(self._submitted))
        keys: list[str] = []
        size = 0
        for key, line in self._lines.items():
            if key not in self._submitted and not self._waiting[key].done():
                size += len(line)
                if len(keys) >= room or (keys and size > MOST_BYTES):
                    break
                keys.append(key)
        return keys

    async def _submit(self, keys: list[str], lines: bytes) -> None:
        try:
            batch = OpenBatch(await self._api.upload(lines), None, keys)
        except BatchApiError as error:
            self._settle(keys, {}, error.failure)
            return
        self._cache.save_quirks(self._dialect)
        self._cache.save_batch(self._model, batch)
        try:
            batch = batch._replace(id=await self._api.create(batch.file_id))
        except BatchApiError as error:
            if error.status and error.status < 500:
                self._cache.close_batch(batch)
                self._settle(keys, {}, error.failure)
                return
            # It may have been created all the same, which `_watch` finds out.
        else:
            self._cache.save_batch(self._model, batch)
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
        if over_quota(state) and len(self._submitted) > 1:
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
