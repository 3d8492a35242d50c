"""One call to a model: attempts until one succeeds. The only retry layer.

`Negotiation` chooses the form of each attempt (its cap, schema and the like), and calls back here
to send it over a `Link`: plain HTTP, the Batch API, or a Python caller's client.
"""

import asyncio
import logging
import random
import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from gistbench.client.calls import (
    CallFailedError,
    ContextOverflowError,
    Failure,
    Fault,
    Link,
    Reply,
    Request,
    is_local,
)
from gistbench.client.dialect import Dialect, Form, ServerQuirks
from gistbench.client.limiter import Limiter
from gistbench.client.meter import Meter, account
from gistbench.client.negotiation import LOWEST_CAP, Negotiation, SharedTrials, harmless
from gistbench.client.prices import Price
from gistbench.client.reply_checks import ReplyChecks
from gistbench.errors import EndpointError, GistbenchError, IncompleteError

if TYPE_CHECKING:
    from gistbench.client.batch import BatchLink

log = logging.getLogger(__name__)

FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 30.0
LONGEST_RATE_LIMIT_WAIT_SECONDS = 600.0
QUOTA_REFILL_SECONDS = 70.0
"""A quota that is still empty this long after the last reply is not one by the minute."""

_FAILURES_BEFORE_FIRST_REPLY = 3
_FAILED_CALLS_IN_A_ROW = 16
_QUIET_RATE_LIMITS = 3
_QUIET_WAIT_SECONDS = 5.0
_NOTICE_SECONDS = 60.0
_POLL_SECONDS = 0.1
_MAY_BE_TOO_LARGE = (
    " A one-line prompt is accepted, so this request may be larger than the limit ever allows. "
    "If it stops here again, lower --chunk-size or --max-tokens (for a judge, --judge-max-tokens)."
)
_RETRIED = (Fault.TRANSIENT, Fault.UNREACHABLE, Fault.OVERLOADED)


class Caller:
    """Gets one model's replies from one endpoint.

    Calls go by the `batch` link if there is one. The plain `link` then only finds out what the
    server accepts, where a batch would take a day to say.
    """

    def __init__(
        self,
        model: str,
        where: str,
        *,
        link: Link,
        batch: "BatchLink | None" = None,
        dialect: Dialect,
        limiter: Limiter,
        meter: Meter,
        price: Price | None,
    ) -> None:
        self.model = model
        self.dialect = dialect
        self.price = price
        self.batch = batch
        self.where = where
        self._who = f"{model} at {where}"
        self._link = link
        self._limiter = limiter
        self._meter = meter
        self._trials = SharedTrials()
        self._reply_checks = ReplyChecks()
        self._first_call = asyncio.Lock()
        self._takes_plain_calls = True
        self._has_answered = False
        self._failed_in_a_row = 0
        self._rate_limits_in_a_row = 0
        self._noticed_at: dict[str, float] = {}

    async def call(self, request: Request) -> Reply | Failure:
        """The reply, or the failure of a prompt that a content filter turned away."""
        plain_reply = await self._before_batching(self.batch, request) if self.batch else None
        outcome = plain_reply or await self._negotiate(request, self.batch or self._link)
        if isinstance(outcome, Reply):
            self._has_answered, self._failed_in_a_row = True, 0
        elif outcome.fault is Fault.FILTERED:
            self._notice("%s filtered a prompt: %s", outcome.message)
        else:
            raise self._error(request.stage, outcome)
        return outcome

    async def close(self) -> None:
        await self._link.close()
        if self.batch:
            await self.batch.close()

    async def _before_batching(self, batch: "BatchLink", request: Request) -> Reply | None:
        """Make a model's first call a plain one, so that no batch is built on a rejected form."""
        quirks = self.dialect.quirks
        async with self._first_call:
            knows_schema = quirks.schema_works or "schema" in quirks.dropped
            is_known = knows_schema if request.schema else quirks != ServerQuirks()
            if is_known or not self._takes_plain_calls or batch.is_resuming:
                return None
            outcome = await self._negotiate(request, self._link)
            if isinstance(outcome, Reply):
                batch.save_quirks()
                return outcome
            if outcome.fault not in (Fault.FILTERED, Fault.OVERFLOW):
                self._takes_plain_calls = False  # as with Azure's deployments for batches
            return None

    async def _negotiate(self, request: Request, link: Link) -> Reply | Failure:
        send = partial(self._send, link)
        retries = self._limiter.limits.retries
        negotiation = Negotiation(request, self.dialect, self._trials, send, retries=retries)
        outcome = await negotiation.outcome()
        if isinstance(outcome, Failure) or is_local(self.model):  # which has no server to suspect
            return outcome
        return await self._reply_checks.failure(request, negotiation.form, outcome, send) or outcome

    async def _send(
        self, link: Link, request: Request, form: Form | None, *, trial: bool, retry: bool
    ) -> tuple[Form, Reply | Failure]:
        """Attempts with one form, until an outcome that another attempt would not change."""
        link = self._link if trial and self._takes_plain_calls else link
        failures, rate_limits, waited = 0, 0, 0.0
        while True:
            sent, outcome, pause = await self._attempt(link, request, form, failures + rate_limits)
            if isinstance(outcome, Reply):
                return sent, outcome
            log.debug("%s, %s: %s", self._who, request.stage, outcome.message)
            if outcome.fault is Fault.REROUTED:
                continue
            if outcome.fault is Fault.RATE_LIMITED:
                rate_limits += 1
            elif outcome.fault in _RETRIED and retry and failures < self._retries(outcome):
                failures += 1
            else:
                return sent, outcome
            waited += max(pause, FIRST_BACKOFF_SECONDS)
            if waited > LONGEST_RATE_LIMIT_WAIT_SECONDS:
                advice = f"That is a wait of {waited:,.0f} s or more. Run again later to go on."
                has_kept_trying = rate_limits > _QUIET_RATE_LIMITS and link is self._link
                if has_kept_trying and await self._takes_a_small_call(request, sent):
                    advice += _MAY_BE_TOO_LARGE
                said = self._said(request.stage, outcome)
                raise self._meter.stop(IncompleteError(f"{said} {advice}"))
            self._meter.check()
            self._meter.retries += 1
            if outcome.fault is not Fault.RATE_LIMITED:
                await asyncio.sleep(pause)

    async def _takes_a_small_call(self, request: Request, form: Form) -> bool:
        """Whether a rate limit that has not cleared lets a small call through.

        A busy account's limit does that too, so it is no proof of an overflow: splitting the
        request would let timing change a result.
        """
        small = form.capped(form.cap and min(form.cap, LOWEST_CAP))
        _, outcome, _ = await self._attempt(self._link, harmless(request), small, 0)
        return isinstance(outcome, Reply)

    def _retries(self, failure: Failure) -> int:
        retries = self._limiter.limits.retries
        if failure.fault is Fault.UNREACHABLE and not self._has_answered:
            return min(retries, _FAILURES_BEFORE_FIRST_REPLY - 1)
        return retries

    async def _attempt(
        self, link: Link, request: Request, form: Form | None, failures: int
    ) -> tuple[Form, Reply | Failure, float]:
        """The form sent, what came of it, and the seconds to pause before another attempt."""
        limiter, payer = self._limiter, account.get()
        await limiter.acquire((payer.priority if payer else 0) + request.yields_to)
        try:
            self._meter.check()
            window, began = limiter.per_replica.window, time.monotonic()
            form = form or self.dialect.first_form(request)
            await limiter.pace(request.estimated_tokens, form.cap)
            body, batched = self.dialect.body(request, form), link is self.batch
            async with self._meter.reserving(
                request, body, self.model, self.price, batched=batched
            ):
                with limiter.awaiting_reply():
                    outcome = await link.post(request, body)
            if isinstance(outcome, Reply):
                seconds = time.monotonic() - began
                log.debug("%s, %s: answered in %.2f s", self._who, request.stage, seconds)
                self._note_reply(request, outcome)
                limiter.answered(window, seconds)
                return form, outcome, 0.0
            if outcome.billed:
                self._note_abandoned(request, outcome.billed, outcome.message)
            if outcome.fault is Fault.OUT_OF_QUOTA:
                outcome = replace(outcome, fault=await self._quota_fault())
            if outcome.fault in (Fault.OVERLOADED, Fault.RATE_LIMITED):
                limiter.per_replica.overloaded(window)
            pause = _pause_seconds(outcome, failures)
            if outcome.fault is Fault.RATE_LIMITED and pause <= LONGEST_RATE_LIMIT_WAIT_SECONDS:
                self._rate_limits_in_a_row += 1
                if self._rate_limits_in_a_row > _QUIET_RATE_LIMITS or pause >= _QUIET_WAIT_SECONDS:
                    self._notice("Waiting for the rate limit of %s: %s", outcome.message)
                # It keeps its slot meanwhile, or the next call would meet the same limit.
                await asyncio.sleep(pause)
            return form, outcome, pause
        finally:
            limiter.release()

    async def _quota_fault(self) -> Fault:
        """One code means an empty account at OpenAI, and this minute's quota at Alibaba."""
        limiter = self._limiter
        while limiter.last_answered is None and limiter.awaited:
            await asyncio.sleep(_POLL_SECONDS)
        last = limiter.last_answered
        is_recent = last is not None and time.monotonic() - last < QUOTA_REFILL_SECONDS
        return Fault.RATE_LIMITED if is_recent else Fault.FATAL

    def _note_abandoned(self, request: Request, billed: Reply, words: str) -> None:
        self._meter.charge(request, billed, self.model, self.price)
        self._notice(
            "An attempt at %s ended without its reply, and is counted since it may be billed: %s. "
            "If a gateway cuts idle connections, give --stream.",
            words.rstrip("."),
        )

    def _notice(self, message: str, words: str) -> None:
        """Say something at most once a minute."""
        now = time.monotonic()
        if now - self._noticed_at.get(message, -_NOTICE_SECONDS) >= _NOTICE_SECONDS:
            self._noticed_at[message] = now
            log.info(message, self._who, words)

    def _note_reply(self, request: Request, reply: Reply) -> None:
        self._rate_limits_in_a_row = 0
        self._meter.charge(request, reply, self.model, self.price)
        if reply.input_tokens is not None:
            surplus = reply.input_tokens - request.estimated_tokens
            self._limiter.correct(surplus, reply.output_tokens or 0)

    def _said(self, stage: str, failure: Failure) -> str:
        return f"{self._who}, stage {stage}: {failure.message.rstrip('.')}."

    def _error(self, stage: str, failure: Failure) -> GistbenchError:
        """The error of a call that has failed for good. It stops the run if others would too."""
        fault, said, stop = failure.fault, self._said(stage, failure), self._meter.stop
        if fault is Fault.OVERFLOW:
            return ContextOverflowError(said)
        if fault is Fault.UNSOUND:
            return stop(EndpointError(f"{said} Then the same command goes on."))
        if fault is Fault.FATAL:
            advice = "Check the key, the model's name, the base URL and the account's quota."
            return stop(EndpointError(f"{said} {advice}"))
        if fault is Fault.UNREACHABLE and not self._has_answered:
            advice = "Check the base URL and any proxy, and that the server is running."
            return stop(EndpointError(f"{said} {advice}"))
        self._failed_in_a_row += 1
        never_accepted = fault is Fault.REJECTED and not self._has_answered
        if never_accepted and self._failed_in_a_row >= _FAILURES_BEFORE_FIRST_REPLY:
            return stop(EndpointError(f"{said} It has accepted no request."))
        if self._failed_in_a_row >= _FAILED_CALLS_IN_A_ROW:
            advice = "Calls keep failing. Run again when the endpoint has recovered."
            return stop(IncompleteError(f"{said} {advice}"))
        return CallFailedError(said)


def _pause_seconds(failure: Failure, failures: int) -> float:
    if failure.retry_after_seconds is not None:
        return failure.retry_after_seconds
    ceiling = min(FIRST_BACKOFF_SECONDS * 2.0 ** min(failures, 16), LONGEST_BACKOFF_SECONDS)
    return random.uniform(ceiling / 2, ceiling)
