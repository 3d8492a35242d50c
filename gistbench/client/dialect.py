"""The request body that one model takes, and what has been learned about its server."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from gistbench.client.calls import Body, Messages, Request
from gistbench.client.keys import reveal_secrets
from gistbench.client.services import (
    OPENROUTER,
    bills_cache_writes,
    explicit_caching,
    is_openai,
    refuse_ignored_settings,
    routing,
)
from gistbench.records.board import Sampling
from gistbench.records.events import Event, Kind, record

log = logging.getLogger(__name__)

CHANGES = {
    "schema_bounds": "rejects the bounds in a JSON schema, so they are left out",
    "schema": "does not answer under a JSON schema, so plain replies are parsed",
    "stream_options": "rejects stream_options, so its usage may be unknown",
    "store": "rejects `store`, so its own setting decides whether calls are logged",
    "prompt_cache": "rejects explicit prompt caching, so it caches as it likes",
    "cap_parameter": "takes max_completion_tokens in place of max_tokens",
    "system": "rejects a system message, so its text opens the user's message",
    "top_p": "takes temperature 0 only with top_p 1, so that is sent",
    "temperature": "rejects the temperature, so it samples at its own default",
}
"""The changes that can be made to a body, mildest first, each with the words that report it."""

SCHEMA_CHANGES = ("schema_bounds", "schema")

_BASIC_KEYWORDS = ("type", "properties", "items", "required", "additionalProperties")
_CALLS_BEFORE_DROPPING_A_SCHEMA = 3


@dataclass
class ServerQuirks:
    """What a server has shown so far. The call cache stores it under these field names.

    `dropped` and `accepted` hold names of `CHANGES`: those that are needed, and those that are
    known not to be. A name that ends in `:stage` is for that stage alone. The caps are by stage.
    `adaptations` says it all in words.
    """

    cap_parameter: str = "max_tokens"  # the only one that Ollama and DeepSeek obey
    dropped: list[str] = field(default_factory=list)
    schema_works: bool = False
    adaptations: list[str] = field(default_factory=list)
    accepted: list[str] = field(default_factory=list)
    raised_caps: dict[str, int] = field(default_factory=dict)
    lowered_caps: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Form:
    """One way to put a request: its output cap, if it has one, and the `CHANGES` made to it."""

    cap: int | None
    changes: frozenset[str] = frozenset()

    def changed(self, *changes: str) -> "Form":
        return replace(self, changes=self.changes.union(changes))

    def capped(self, cap: int | None) -> "Form":
        return replace(self, cap=cap)


class Dialect:
    """Builds one model's bodies. What it changes in them never reaches a cache key or a label."""

    def __init__(
        self,
        model: str,
        sampling: Sampling,
        host: str | None,
        *,
        stream: bool = False,
        batch: bool = False,
    ) -> None:
        """`host` is None for a caller's own client or a local model, which take no schema."""
        self.model = model
        self.sampling = sampling
        self.quirks = ServerQuirks(dropped=[] if host else ["schema"])
        self._extra_body: Body = reveal_secrets(sampling.extra_body)
        self.provider: str | None = None
        self.is_routed = host == OPENROUTER
        self._is_openai = host is not None and is_openai(host, model)
        refuse_ignored_settings(host or "", model, sampling)
        self._stream = stream and not batch
        self._batch = batch
        self._schema_failures: Counter[str] = Counter()

    def first_form(self, request: Request) -> Form:
        """The form that is most likely to be accepted."""
        quirks, stage = self.quirks, request.stage
        changes = {c for c in CHANGES if c in quirks.dropped or f"{c}:{stage}" in quirks.dropped}
        if quirks.cap_parameter != "max_tokens":
            changes.add("cap_parameter")
        cap = max(request.default_max_tokens, quirks.raised_caps.get(stage, 0))
        cap = min(cap, quirks.lowered_caps.get(stage, cap))
        chosen = None if "cap" in quirks.dropped else cap
        return Form(self.sampling.max_tokens or chosen, frozenset(changes))

    def body(self, request: Request, form: Form) -> Body:
        sampling, changes = self.sampling, form.changes
        messages = folded(request.messages) if "system" in changes else request.messages
        # Some gateways stream unless they are told not to.
        body: Body = {"model": self.model, "messages": messages, "stream": self._stream}
        if self._stream and "stream_options" not in changes:
            body["stream_options"] = {"include_usage": True}
        if "temperature" not in changes:
            body["temperature"] = sampling.temperature
        if form.cap:
            body["max_completion_tokens" if "cap_parameter" in changes else "max_tokens"] = form.cap
        if sampling.reasoning_effort:
            body["reasoning_effort"] = sampling.reasoning_effort
        if request.schema and "schema" not in changes:
            schema = _unbounded(request.schema) if "schema_bounds" in changes else request.schema
            shape = {"name": request.stage, "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        if self._is_openai and "store" not in changes:  # or a project's logging may keep histories
            body["store"] = False
        may_cache = self._is_openai and changes.isdisjoint(("prompt_cache", "system"))
        if may_cache and bills_cache_writes(self.model):
            body |= explicit_caching(request)
        if self.is_routed:  # which would otherwise drop the middle of a long prompt
            body["plugins"] = [{"id": "context-compression", "enabled": False}]
        body |= self._extra_body
        if (self.is_routed or self.provider) and isinstance(own := body.get("provider", {}), dict):
            body["provider"] = routing(self.provider, own)
        if "top_p" in changes and body.get("temperature") == 0:  # where top_p has no effect
            body["top_p"] = 1
        return body

    def possible_changes(self, request: Request, form: Form) -> list[str]:
        """The changes that would give another body, mildest first."""
        body = self.body(request, form)
        return [change for change in CHANGES if self.body(request, form.changed(change)) != body]

    def learn(self, request: Request, first: Form, accepted: Form) -> None:
        """Remember the form that worked, for a call that began with the `first`."""
        quirks, stage = self.quirks, request.stage
        for change in sorted(accepted.changes - first.changes):
            self._adopt(change, stage)
        self._note_accepted(request, accepted)
        if accepted.cap is None and first.cap and "cap" not in quirks.accepted:
            _add(quirks.dropped, "cap")
            self.report("cannot fit the output cap, so none is sent")
        elif accepted.cap and first.cap and accepted.cap < first.cap:
            quirks.lowered_caps[stage] = max(quirks.lowered_caps.get(stage, 0), accepted.cap)
            self.report("cannot fit the output cap, so it is lowered")

    def suspect(self, request: Request, change: str) -> None:
        """Note a change that an error names. A run in batches may quit before it is proved."""
        if self._batch and change not in SCHEMA_CHANGES:
            self._adopt(change, request.stage)

    def learn_higher_cap(self, request: Request, cap: int, *, for_thinking: bool) -> None:
        """Remember the cap with which a reply that was cut off is asked for again."""
        quirks, stage = self.quirks, request.stage
        if stage in quirks.lowered_caps:
            quirks.lowered_caps[stage] = max(quirks.lowered_caps[stage], cap)
        if for_thinking:
            quirks.raised_caps[stage] = max(quirks.raised_caps.get(stage, 0), cap)
            self.report(f"spent its output cap on thinking, so it is now {cap:,} tokens")

    def report(self, adaptation: str, kind: Kind | None = None) -> None:
        """Say it once. With a `kind`, it is a warning, and an event of every run that meets it."""
        message = f"{self.model} {adaptation}."
        if kind:
            record(Event(kind, message, model=self.model))
        if adaptation not in self.quirks.adaptations:
            self.quirks.adaptations.append(adaptation)
            log.log(logging.WARNING if kind else logging.INFO, "%s", message)

    def _adopt(self, change: str, stage: str) -> None:
        self.report(CHANGES[change])
        if change == "cap_parameter":
            self.quirks.cap_parameter = "max_completion_tokens"
        elif change in SCHEMA_CHANGES:
            self._note_schema_failure(change, stage)
        else:
            _add(self.quirks.dropped, change)

    def _note_accepted(self, request: Request, form: Form) -> None:
        accepted = self.quirks.accepted
        if form.cap:
            _add(accepted, "cap")
        for change in CHANGES.keys() - form.changes - set(SCHEMA_CHANGES):
            _add(accepted, change)
        if request.schema and "schema" not in form.changes:
            self.quirks.schema_works = True
            for change in set(SCHEMA_CHANGES) - form.changes:
                _add(accepted, f"{change}:{request.stage}")

    def _note_schema_failure(self, change: str, stage: str) -> None:
        """One prompt can fail under a schema that suits the rest, so one failure proves little."""
        if f"{change}:{stage}" in self.quirks.accepted:
            return
        is_general = change == "schema" and not self.quirks.schema_works
        scope = change if is_general else f"{change}:{stage}"
        self._schema_failures[scope] += 1
        if self._schema_failures[scope] >= _CALLS_BEFORE_DROPPING_A_SCHEMA:
            _add(self.quirks.dropped, scope)


def _add(names: list[str], name: str) -> None:
    if name not in names:
        names.append(name)


def folded(messages: Messages) -> Messages:
    """The messages with the system's text at the start of the user's."""
    if len(messages) < 2 or messages[0]["role"] != "system":
        return messages
    system, user, *rest = messages
    return [{**user, "content": f"{system['content']}\n\n{user['content']}"}, *rest]


def _unbounded(schema: dict[str, Any]) -> dict[str, Any]:
    """A schema's shape alone, without such keywords as `maxItems` and `enum`."""
    shape = {keyword: value for keyword, value in schema.items() if keyword in _BASIC_KEYWORDS}
    if "items" in shape:
        shape["items"] = _unbounded(shape["items"])
    if "properties" in shape:
        shape["properties"] = {name: _unbounded(of) for name, of in shape["properties"].items()}
    return shape
