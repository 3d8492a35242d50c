"""Find, by trying, a form of one request that the server accepts and answers in full.

Services word their errors in too many ways to list. So an error's words only choose what is tried
first, and the cause is whatever made the difference. A rejected request is not billed.

What other calls have learned decides where a call starts, and never where it ends. So neither the
concurrency nor a resume changes a reply.
"""

import asyncio
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol

from gistbench.client.calls import CHARACTERS_PER_TOKEN, Failure, Fault, Reply, Request
from gistbench.client.dialect import SCHEMA_CHANGES, Dialect, Form
from gistbench.client.reasoning import json_answer
from gistbench.client.responses import says
from gistbench.records.events import Kind

LOWEST_CAP = 512
HIGHEST_CAP = 32_768
CAP_GROWTH = 4
SMALLEST_WINDOW = 500
PROBE_CAP = 16
REJECTIONS = (Fault.OVERFLOW, Fault.REJECTED, Fault.FILTERED)
_LOWEST_CAP_FOR_THINKING = 8192
_NEAR_THE_CAP = 0.9
_SPARE_TOKENS = 64
_FILLER = " the"  # one token in any vocabulary
_CLIPPED_CHARACTERS = 1000

_ABOUT_THE_SCHEMA = "response_format|schema|grammar|structured output|json_validate"
_HINTS = {
    change: re.compile(pattern, re.IGNORECASE)
    for change, pattern in {
        "schema_bounds": _ABOUT_THE_SCHEMA,
        "schema": _ABOUT_THE_SCHEMA,
        "stream_options": "stream_options",
        "store": r"\bstore\b",
        "prompt_cache": "prompt_cache",
        "cap_parameter": "(unsupported|not supported).*max_tokens|max_tokens.*(un|not )supported",
        "system": "(system|developer).{0,3}(role|message|prompt|instruction)|roles must alternate",
        "top_p": "top_p",
        "temperature": "temperature",
    }.items()
}
_ABOUT_SIZE = re.compile("token|length|context|exceed|too (long|large|big|many)", re.IGNORECASE)
_ABOUT_CONTENT = re.compile(
    "moderation|flagged|filter|safety|policy|inappropriate|sensitive|prohibited",
    re.IGNORECASE,
)
# Some servers quote the whole request in an error, and so name parameters that they do not mind.
_ECHOED_KEY = re.compile(r"""["']\w+\\?["']\s*:""")
_HARMLESS = [{"role": "user", "content": "Reply with only this JSON: []"}]


class Send(Protocol):
    """Sends a request, with retries, and returns the form used with what came of it.

    With no `form`, the dialect's first is taken once the call has a slot. A `trial` is one that
    looks for the cause of an error: it skips the Batch API.
    """

    async def __call__(
        self, request: Request, form: Form | None, *, trial: bool, retry: bool
    ) -> tuple[Form, Reply | Failure]: ...


@dataclass
class SharedTrials:
    """What one model's calls share. They take turns at the trials that may be billed.

    `overflows` has the shortest prompt proved too long, by stage and by the error's wording.
    `longest_accepted` is in the server's own tokens.
    """

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    overflows: dict[tuple[str, str], int] = field(default_factory=dict)
    longest_accepted: int = SMALLEST_WINDOW


class _FailedError(Exception):
    """The call has ended without a reply."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Negotiation:
    """One call's attempts. `form` is the form that was accepted last."""

    def __init__(
        self, request: Request, dialect: Dialect, trials: SharedTrials, send: Send, *, retries: int
    ) -> None:
        self._may_probe_outage = retries > 0  # with --retries 0, a plain 500 just fails
        self._request, self._dialect, self._trials, self._send = request, dialect, trials, send
        self._may_change_cap = dialect.sampling.max_tokens is None
        self.form = Form(None)
        self._rejected: set[Form] = set()
        self._rejection_status = 0  # set where a server's own error is treated as a rejection

    async def outcome(self) -> Reply | Failure:
        try:
            return await self._with_room(await self._first_reply())
        except _FailedError as error:
            return error.failure

    async def _first_reply(self) -> Reply:
        first, outcome = await self._send(self._request, None, trial=False, retry=True)
        self.form = first
        if isinstance(outcome, Failure):
            reply = await self._after_failure(first, outcome)
        else:
            reply = self._read(outcome)
        if reply.is_empty and "schema" in self._dialect.possible_changes(self._request, self.form):
            reply = await self._first_accepted([self.form.changed("schema")]) or reply
        self._dialect.learn(self._request, first, self.form)
        return reply

    # Replies that were cut off

    async def _with_room(self, reply: Reply) -> Reply:
        """Raise the cap of a cut reply: once if it shows no reasoning, else up to `HIGHEST_CAP`."""
        if self._may_change_cap:
            plain_ceiling = min(self._request.default_max_tokens * CAP_GROWTH, HIGHEST_CAP)
            is_long = reply.truncated or _output_tokens(reply) > plain_ceiling
            if is_long and not reply.thought and (self.form.cap or 0) > plain_ceiling:
                # It had this much room only because another call's thinking raised the cap first.
                reply = await self._first_accepted([self.form.capped(plain_ceiling)]) or reply
            while reply.truncated and (forms := self._roomier_forms(reply, plain_ceiling)):
                if cap := forms[0].cap:
                    self._dialect.learn_higher_cap(self._request, cap, for_thinking=reply.thought)
                if not (longer := await self._first_accepted(forms)):
                    break
                reply = longer
        if reply.truncated and self._lacked_room(reply) and await self._filled_the_window(reply):
            words = f"the prompt leaves room for only {_output_tokens(reply):,} tokens of reply"
            raise _FailedError(Failure(Fault.OVERFLOW, words))
        if reply.truncated and reply.thought:
            self._dialect.report(
                "spent its output cap on thinking or other prose, and did not finish its answer. "
                "Raise --max-tokens or, if it reasons, lower --reasoning-effort (for a judge, the "
                "same flags after --judge-)",
                Kind.UNFINISHED_THINKING,
            )
        return reply

    def _lacked_room(self, reply: Reply) -> bool:
        """Whether a cut reply ended short of the cap that the model is due."""
        due = self._dialect.sampling.max_tokens or self._request.default_max_tokens
        if reply.thought:
            due = max(due, self.form.cap or 0)
        if spent := reply.output_tokens or self.form.cap:
            return spent < due * _NEAR_THE_CAP
        return _output_tokens(reply) < min(due, LOWEST_CAP)

    async def _filled_the_window(self, reply: Reply) -> bool:
        """A server may shrink the cap unasked. If so, a longer prompt gets no room at all."""
        given, written = reply.input_tokens, reply.output_tokens
        if not (given and written) or written >= (self.form.cap or math.inf) * _NEAR_THE_CAP:
            return True
        async with self._trials.turn:
            if given + written >= self._trials.longest_accepted:
                longer = padded(self._request, 2 * written + _SPARE_TOKENS)
                form = self.form.capped(PROBE_CAP)
                _, outcome = await self._send(longer, form, trial=True, retry=True)
                if isinstance(outcome, Failure):
                    if outcome.fault not in REJECTIONS:
                        raise _FailedError(outcome)
                elif not outcome.truncated or _output_tokens(outcome) >= min(PROBE_CAP, written):
                    self._trials.longest_accepted = outcome.input_tokens or 0
            return given + written >= self._trials.longest_accepted

    def _roomier_forms(self, reply: Reply, plain_ceiling: int) -> list[Form]:
        """The next cap, then those to try if it is rejected, and last of all no cap."""
        spent, ceiling = self.form.cap, HIGHEST_CAP if reply.thought else plain_ceiling
        if spent is None:
            return []
        spent = max(spent, reply.output_tokens or 0)  # an earlier run's batch may have had more
        if spent >= ceiling:
            return []
        wanted = max(spent * CAP_GROWTH, _LOWEST_CAP_FOR_THINKING if reply.thought else 0)
        caps = _halvings(min(wanted, ceiling), down_to=spent + 1)
        return [self.form.capped(cap) for cap in (*caps, None)]

    # Requests that were rejected

    async def _after_failure(self, form: Form, failure: Failure) -> Reply:
        if failure.fault is Fault.FATAL and failure.status == 403:
            raise _FailedError(await self._filter_or_ban(form, failure))
        is_server_error = failure.fault is Fault.TRANSIENT and failure.status in (200, 500)
        if is_server_error and (self._hints(form, failure) or self._says(_ABOUT_SIZE, failure)):
            self._rejection_status = failure.status  # it has outlasted its retries
        elif is_server_error and self._may_be_overflow:
            outcome = await self._overflow_or_outage(form, failure)
            if isinstance(outcome, Reply):
                return outcome
            failure = outcome
        elif not self._is_rejection(failure):
            raise _FailedError(failure)
        self._rejected.add(form)

        form, outcome = await self._follow_hints(form, failure)
        if isinstance(outcome, Reply):
            return outcome
        failure = outcome
        if failure.fault is Fault.REJECTED:  # once more, lest a stray error change later calls
            self._rejected.discard(form)
        if reply := await self._first_accepted(self._mild_forms(form, failure), trial=True):
            return reply
        if failure.fault is Fault.OVERFLOW:
            raise _FailedError(failure)
        async with self._trials.turn:
            learned = form.changed(*self._dialect.first_form(self._request).changes)
            if learned == form:
                return await self._search(form, failure)
        outcome = await self._try(learned)
        return (
            outcome if isinstance(outcome, Reply) else await self._after_failure(learned, outcome)
        )

    async def _follow_hints(self, form: Form, failure: Failure) -> tuple[Form, Reply | Failure]:
        """Make each change that an error names, and keep it if the next error no longer does."""
        tried: set[str] = set()
        while change := next((c for c in self._hints(form, failure) if c not in tried), None):
            tried.add(change)
            self._dialect.suspect(self._request, change)
            outcome = await self._try(form.changed(change))
            if isinstance(outcome, Reply):
                return form, outcome
            if change not in self._hints(form, outcome):
                form, failure = form.changed(change), outcome
        return form, failure

    def _mild_forms(self, form: Form, failure: Failure) -> Iterator[Form]:
        """Forms that leave the question as it is: less of a schema, a lower cap, no cap."""
        yield form
        if failure.fault is not Fault.OVERFLOW:
            possible = self._dialect.possible_changes(self._request, form)
            yield from (form.changed(change) for change in possible if change in SCHEMA_CHANGES)
        if self._may_change_cap and form.cap:
            yield from map(form.capped, _halvings(form.cap // 2, down_to=LOWEST_CAP))
            if "cap" in self._dialect.quirks.accepted or failure.fault is Fault.OVERFLOW:
                yield form.capped(None)

    async def _search(self, form: Form, failure: Failure) -> Reply:
        """Try each change that has not been ruled out, then all at once, then another prompt."""
        accepted = self._dialect.quirks.accepted
        possible = self._dialect.possible_changes(self._request, form)
        suspects = [change for change in possible if change not in accepted]
        plainest = form.changed(*suspects)
        if self._may_change_cap:
            plainest = plainest.capped(LOWEST_CAP if "cap" in accepted else None)
        singles = [*(form.changed(change) for change in suspects), form.capped(plainest.cap)]
        singles.sort(key=lambda single: "temperature" in single.changes - form.changes)
        if reply := await self._first_accepted(singles, trial=True):
            return reply
        if not (reply := await self._first_accepted([plainest], trial=True)):
            raise _FailedError(await self._blame_prompt(plainest, failure))
        for change in reversed(suspects):  # several were needed: take back each that was not
            without = replace(self.form, changes=self.form.changes - {change})
            if self._dialect.body(self._request, without) == self._body():
                self.form = without
            else:
                reply = await self._first_accepted([without], trial=True) or reply
        if self.form.cap != form.cap:
            reply = await self._first_accepted([self.form.capped(form.cap)], trial=True) or reply
        return reply

    async def _blame_prompt(self, form: Form, failure: Failure) -> Failure:
        """With every form rejected, the cause is the prompt's length, its content, or neither."""
        if self._is_known_overflow(failure):
            return replace(failure, fault=Fault.OVERFLOW)
        if not await self._accepts(replace(self._request, messages=_HARMLESS), form):
            return failure if self._rejection_status else replace(failure, fault=Fault.FATAL)
        if too_long := await self._shortest_overflow(form):
            self._trials.overflows[self._wording(failure)] = too_long.estimated_tokens
            return replace(failure, fault=Fault.OVERFLOW)
        if self._says(_ABOUT_CONTENT, failure):
            return replace(failure, fault=Fault.FILTERED)
        return failure

    async def _shortest_overflow(self, form: Form) -> Request | None:
        """A part of the request that is rejected though both of its halves are accepted.

        None if the rejection follows one item of ordinary length.
        """
        request = self._request
        while halves := _halves(request):
            for half in halves:
                if not await self._accepts(half, form):
                    request = half
                    break
            else:
                return request
        is_cause = _can_shrink(request) and await self._accepts(_clipped(request), form)
        return request if is_cause else None

    @property
    def _may_be_overflow(self) -> bool:
        return self._may_probe_outage and not self._rejection_status and _can_shrink(self._request)

    async def _overflow_or_outage(self, form: Form, failure: Failure) -> Reply | Failure:
        """The overflow behind a server's error that gives no hint, or a late reply.

        An outage that ends during the trials looks the same, so the request must then fail all its
        retries again. No other form is tried until it has. Any other cause ends the call.
        """
        self._rejection_status = failure.status
        async with self._trials.turn:
            if self._is_known_overflow(failure):
                return replace(failure, fault=Fault.OVERFLOW)
            is_up = await self._accepts(harmless(self._request), form)
            if not is_up or not (too_long := await self._shortest_overflow(form)):
                raise _FailedError(failure)
            _, outcome = await self._send(self._request, form, trial=False, retry=True)
            if isinstance(outcome, Reply):
                self._rejection_status = 0
                return self._read(outcome)
            if outcome.status != failure.status:
                raise _FailedError(outcome)
            self._trials.overflows[self._wording(failure)] = too_long.estimated_tokens
            return replace(failure, fault=Fault.OVERFLOW)

    def _is_known_overflow(self, failure: Failure) -> bool:
        shortest = self._trials.overflows.get(self._wording(failure))
        return shortest is not None and self._request.estimated_tokens >= shortest

    def _wording(self, failure: Failure) -> tuple[str, str]:
        return self._request.stage, re.sub(r"\S*\d\S*", "", failure.message)

    async def _filter_or_ban(self, form: Form, failure: Failure) -> Failure:
        """A 403 is a content filter's only if it says so, and a harmless prompt is accepted."""
        probe = harmless(self._request)
        if self._says(_ABOUT_CONTENT, failure) and await self._accepts(probe, form):
            return replace(failure, fault=Fault.FILTERED)
        return failure

    # Single attempts

    async def _try(self, form: Form, *, trial: bool = False) -> Reply | Failure:
        """The reply or the rejection. Any other failure ends the call."""
        retry = not self._rejection_status
        _, outcome = await self._send(self._request, form, trial=trial, retry=retry)
        if isinstance(outcome, Reply):
            self.form = form
            return self._read(outcome)
        if not self._is_rejection(outcome):
            raise _FailedError(outcome)
        self._rejected.add(form)
        return outcome

    async def _first_accepted(self, forms: Iterable[Form], *, trial: bool = False) -> Reply | None:
        for form in forms:
            if form not in self._rejected:
                outcome = await self._try(form, trial=trial)
                if isinstance(outcome, Reply):
                    return outcome
        return None

    async def _accepts(self, probe: Request, form: Form) -> bool:
        _, outcome = await self._send(probe, form, trial=True, retry=not self._rejection_status)
        if isinstance(outcome, Failure) and not self._is_rejection(outcome):
            raise _FailedError(outcome)
        return isinstance(outcome, Reply)

    def _body(self) -> dict[str, object]:
        return self._dialect.body(self._request, self.form)

    def _read(self, reply: Reply) -> Reply:
        """The reply without any draft. One that was cut off before its answer was thinking."""
        if not self._request.expects_json:
            return reply
        text = json_answer(reply.text, truncated=reply.truncated)
        if text != reply.text or (reply.truncated and not text):
            discarded = "" if text else reply.text[:_CLIPPED_CHARACTERS]
            return replace(reply, text=text, thought=True, discarded=discarded)
        return reply

    def _is_rejection(self, failure: Failure) -> bool:
        is_same_error = failure.status == self._rejection_status != 0
        return is_same_error or failure.fault in (Fault.REJECTED, Fault.OVERFLOW)

    def _hints(self, form: Form, failure: Failure) -> list[str]:
        if failure.fault is Fault.OVERFLOW:
            return []
        possible = self._dialect.possible_changes(self._request, form)
        return [change for change in possible if self._says(_HINTS[change], failure)]

    def _says(self, pattern: re.Pattern[str], failure: Failure) -> bool:
        words = _ECHOED_KEY.sub("", failure.message)
        return bool(pattern.search(failure.parameter)) or says(
            pattern, words, self._request.messages
        )


def padded(request: Request, tokens: int) -> Request:
    """A longer prompt. It opens differently, for a server that counts only uncached tokens."""
    *shared, last = request.messages
    longer = {**last, "content": f"{_FILLER * tokens}\n{last['content']}"}
    return replace(request, messages=[*shared, longer])


def harmless(request: Request) -> Request:
    """A one-line request of the same stage, which any server that is up should accept."""
    return replace(request, messages=_HARMLESS, schema=None)


def _output_tokens(reply: Reply) -> int:
    return reply.output_tokens or len(reply.text) // CHARACTERS_PER_TOKEN


def _halvings(cap: int, *, down_to: int) -> Iterator[int]:
    while cap >= down_to:
        yield cap
        cap //= 2


def _halves(request: Request) -> list[Request]:
    """The request with each half of its list: the lines of the last message that open with `[`."""
    *shared, last = request.messages
    lines = last["content"].split("\n")
    items = [number for number, line in enumerate(lines) if line.startswith("[")]
    if len(items) < 2:
        return []
    halves = []
    for left_out in (set(items[len(items) // 2 :]), set(items[: len(items) // 2])):
        content = "\n".join(line for number, line in enumerate(lines) if number not in left_out)
        halves.append(replace(request, messages=[*shared, {**last, "content": content}]))
    return halves


def _can_shrink(request: Request) -> bool:
    """Whether it has a list to halve, or a text of more than ordinary length."""
    is_long = _clipped(request).estimated_tokens < request.estimated_tokens / 2
    return is_long or bool(_halves(request))


def _clipped(request: Request) -> Request:
    clipped = [{**one, "content": one["content"][:_CLIPPED_CHARACTERS]} for one in request.messages]
    return replace(request, messages=clipped)
