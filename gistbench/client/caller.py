"""One call to a model: the cache first, then attempts until one succeeds. The only retry layer."""

import asyncio
import logging
import random
import time
from collections.abc import Sequence

from gistbench.client.cache import CallCache, call_key
from gistbench.client.calls import (
    Body,
    CallFailedError,
    ContextOverflowError,
    Failure,
    Fault,
    Link,
    Reply,
    Request,
)
from gistbench.client.dialect import Dialect
from gistbench.client.limiter import Limiter, Limits
from gistbench.client.meter import Meter, account, usage_of
from gistbench.client.prices import Price
from gistbench.errors import EndpointError, GistbenchError, IncompleteError
from gistbench.records.board import Sampling

log = logging.getLogger(__name__)

FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 30.0
LONGEST_RATE_LIMIT_WAIT_SECONDS = 600.0
"""The longest that one call waits out rate limits, in all."""

_FAILURES_BEFORE_FIRST_REPLY = 3
_FAILED_CALLS_IN_A_ROW = 16


class Caller:
    """Gets one model's replies from one endpoint."""

    def __init__(
        self,
        model: str,
        where: str,
        *,
        link: Link,
        dialect: Dialect,
        limiter: Limiter,
        limits: Limits,
        meter: Meter,
        price: Price | None,
    ) -> None:
        self.model = model
        self.link = link
        self.dialect = dialect
        self.price = price
        self.served_models: set[str] = set()
        self.suspected_truncations = 0
        self._who = f"{model} at {where}"
        self._limiter = limiter
        self._retries = limits.retries
        self._meter = meter
        self._has_answered = False
        self._failed_in_a_row = 0

    async def call(self, request: Request) -> Reply | Failure:
        """The reply, or the failure of a prompt that a content filter turned away."""
        failures, waited = 0, 0.0
        while True:
            sent, outcome, pause = await self._attempt(request, failures)
            if isinstance(outcome, Reply):
                self.dialect.learn_from_reply(sent, outcome)
                if outcome.is_conclusive or self.dialect.body(request) == sent:
                    return outcome
                continue
            log.debug("%s, %s: %s", self._who, request.stage, outcome.message)
            if outcome.fault is Fault.FILTERED:
                return outcome
            self.dialect.learn_from_failure(sent, outcome)
            if outcome.fault is Fault.REROUTED or self.dialect.body(request) != sent:
                continue
            failures += 1
            waited += max(pause, FIRST_BACKOFF_SECONDS)
            self._raise_unless_worth_retrying(request.stage, outcome, failures, waited)
            self._meter.check()
            self._meter.retries += 1
            if outcome.fault is not Fault.RATE_LIMITED:
                await asyncio.sleep(pause)

    async def _attempt(
        self, request: Request, failures: int
    ) -> tuple[Body, Reply | Failure, float]:
        """The body sent, what came of it, and the seconds to pause before another attempt."""
        limiter, payer = self._limiter, account.get()
        await limiter.acquire((payer.priority if payer else 0) + request.yields_to)
        try:
            self._meter.check()
            window, began = limiter.per_replica.window, time.monotonic()
            await limiter.tokens.take(request.estimated_tokens)
            await limiter.calls.take(1)
            body = self.dialect.body(request)
            with self._meter.reserving(request, self.model, self.price):
                outcome = await self.link.post(request.stage, body)
            seconds = time.monotonic() - began
            if isinstance(outcome, Reply):
                log.debug("%s, %s: answered in %.2f s", self._who, request.stage, seconds)
                self._note_reply(request, outcome)
                if limiter.crowded:
                    limiter.per_replica.answered(window, seconds)
                return body, outcome, 0.0
            if outcome.fault in (Fault.OVERLOADED, Fault.RATE_LIMITED):
                limiter.per_replica.overloaded(window)
            pause = _pause_seconds(outcome, failures)
            if outcome.fault is Fault.RATE_LIMITED and pause <= LONGEST_RATE_LIMIT_WAIT_SECONDS:
                await asyncio.sleep(
                    pause
                )  # holding its slot, or the next call would meet the limit
            return body, outcome, pause
        finally:
            limiter.release()

    def _note_reply(self, request: Request, reply: Reply) -> None:
        self._has_answered, self._failed_in_a_row = True, 0
        self._meter.charge(request, reply, self.model, self.price)
        if reply.served_model:
            self.served_models.add(reply.served_model)
        if reply.input_tokens is None:
            return
        estimate = request.estimated_tokens
        self._limiter.tokens.correct(reply.input_tokens + (reply.output_tokens or 0) - estimate)
        if _looks_cut(estimate, reply.input_tokens):
            self.suspected_truncations += 1
            if self.suspected_truncations == 1:
                log.warning(
                    "%s counted %d tokens in a prompt of about %d, so it may be cutting prompts "
                    "silently. Raise its context window (for Ollama, OLLAMA_CONTEXT_LENGTH) or "
                    "lower --chunk-size, then run with --fresh.",
                    *(self._who, reply.input_tokens, estimate),
                )

    def _raise_unless_worth_retrying(
        self, stage: str, failure: Failure, failures: int, waited: float
    ) -> None:
        fault, said = failure.fault, f"{self._who}, stage {stage}: {failure.message.rstrip('.')}."
        if fault is Fault.OVERFLOW:
            raise ContextOverflowError(said)
        if fault is Fault.FATAL:
            advice = "Check the key, the model's name, the base URL and the account's quota."
            raise self._meter.stop(EndpointError(f"{said} {advice}"))
        if waited > LONGEST_RATE_LIMIT_WAIT_SECONDS:
            advice = f"That is a wait of {waited:,.0f} s or more. Run again later to go on."
            raise self._meter.stop(IncompleteError(f"{said} {advice}"))
        if fault is Fault.UNREACHABLE and not self._has_answered:
            if failures >= min(_FAILURES_BEFORE_FIRST_REPLY, self._retries + 1):
                advice = "Check the base URL, and that the server is running."
                raise self._meter.stop(EndpointError(f"{said} {advice}"))
        elif fault is Fault.REJECTED or (
            fault is not Fault.RATE_LIMITED and failures > self._retries
        ):
            self._failed_in_a_row += 1
            hopeless = fault is Fault.REJECTED and not self._has_answered
            if hopeless and self._failed_in_a_row >= _FAILURES_BEFORE_FIRST_REPLY:
                raise self._meter.stop(EndpointError(f"{said} It has accepted no request."))
            if self._failed_in_a_row >= _FAILED_CALLS_IN_A_ROW:
                advice = "Calls keep failing. Run again when the endpoint has recovered."
                raise self._meter.stop(IncompleteError(f"{said} {advice}"))
            raise CallFailedError(said)


def _pause_seconds(failure: Failure, failures: int) -> float:
    if failure.retry_after_seconds is not None:
        return failure.retry_after_seconds
    ceiling = min(FIRST_BACKOFF_SECONDS * 2.0 ** min(failures, 16), LONGEST_BACKOFF_SECONDS)
    return random.uniform(ceiling / 2, ceiling)


def _looks_cut(estimated_tokens: int, counted_tokens: int) -> bool:
    """Far fewer tokens than any tokenizer gives, or just what Ollama leaves of a long prompt."""
    if estimated_tokens < 1000:
        return False
    window_sized = any(counted_tokens in (2**n, 2**n + 2) for n in range(10, 19))
    return counted_tokens < estimated_tokens * (0.9 if window_sized else 0.5)


class CachedChat:
    """A `Chat`. A request that is already in flight is waited for, not sent again."""

    def __init__(self, caller: Caller, sampling: Sampling, cache: CallCache, meter: Meter) -> None:
        self.name = caller.model
        self.caller = caller
        self.sampling = sampling
        self._cache = cache
        self._meter = meter
        self._in_flight: dict[bytes, asyncio.Event] = {}

    async def ask(self, request: Request) -> Reply:
        key = call_key(self.name, request.messages, self.sampling)
        while duplicate := self._in_flight.get(key):
            await duplicate.wait()
        if reply := self._cache.get(key):
            self._meter.reused += 1
        else:
            outcome = await self._pay(key, request)
            if isinstance(outcome, Failure):
                return Reply("", refused=True)
            reply = outcome
        if payer := account.get():
            payer.usage[request.stage, self.name] += usage_of(reply, self.caller.price)
        return reply

    async def _pay(self, key: bytes, request: Request) -> Reply | Failure:
        self._in_flight[key] = asyncio.Event()
        try:
            outcome = await self.caller.call(request)
            if isinstance(outcome, Reply):
                self._keep(key, outcome)
            return outcome
        finally:
            self._in_flight.pop(key).set()

    def _keep(self, key: bytes, reply: Reply) -> None:
        try:
            self._cache.put(key, reply)
        except GistbenchError as error:  # nothing more may be bought that cannot be kept
            raise self._meter.stop(error) from None

    async def forget(self, requests: Sequence[Request]) -> None:
        self._cache.drop(call_key(self.name, r.messages, self.sampling) for r in requests)
