"""Read an HTTP response as a reply or as one kind of failure, whichever service sent it."""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import Any

from gistbench.client.calls import Failure, Fault, Messages, Reply
from gistbench.client.reasoning import final_answer, opens_with_reasoning
from gistbench.client.services import VIA
from gistbench.text import encodable, one_line

UNKNOWN_USAGE = Reply("")
"""What is billed for an attempt that was abandoned while the server may have been working on it."""

_MOST_TOKENS = 10**8
_MOST_DOLLARS = 10**4
_ERROR_CHARACTERS = 20_000
_UNSEEN_TOKENS = 64  # of a chat template, beyond one for each byte of the text
_GATEWAY_TIMEOUTS = (504, 524)

# Finish reasons.
_CUT = re.compile("length|max.*token|limit|context", re.IGNORECASE)
_FILTERED = re.compile(
    "filter|safety|recitation|prohibited|blocklist|spii|refusal|sensitive|guardrail", re.IGNORECASE
)
_BROKEN = re.compile("error|abort|cancel|insufficient|timeout", re.IGNORECASE)

# An error's `code` or `type`. The first row that matches decides.
_CODES = [
    (fault, re.compile(pattern, re.IGNORECASE))
    for fault, pattern in [
        (
            Fault.FATAL,
            "invalid_api_key|model_not_found|DeploymentNotFound|credit_balance|budget_exceeded"
            "|(spend|usage|billing_hard)_limit|arrearage",
        ),
        (Fault.OUT_OF_QUOTA, "insufficient_quota"),
        (Fault.OVERFLOW, "context_length|context_size|context_window"),
        (Fault.FILTERED, "content_?filter|content_?policy|ResponsibleAIPolicy|data_?inspection"),
    ]
]

# The few wordings that overrule a status. The rest is found by trying: see `negotiation`.
_WORDINGS = [
    (fault, statuses, re.compile(pattern, re.IGNORECASE))
    for fault, statuses, pattern in [
        (
            Fault.FATAL,
            {200, 400},
            r"Unexpected endpoint|credit balance|api.key.{0,20}(not valid|invalid)"
            r"|model.{0,80}(not found|not exist)|(unknown|invalid|not a valid) model",
        ),
        (Fault.OVERLOADED, {500}, "Context size has been exceeded"),
        (
            Fault.OVERFLOW,
            {200, 400, 422, 429, 500},
            "context.length|context window|request too large|prompt is too long",
        ),
        (Fault.FILTERED, {400}, "^Content Exists Risk"),
        (Fault.REJECTED, {500}, "response_format|json_schema|grammar"),
    ]
]

_STATUSES = {
    **dict.fromkeys([*range(400, 500), 501], Fault.REJECTED),
    **dict.fromkeys([401, 402, 403, 404, 405, 407, 410], Fault.FATAL),
    **dict.fromkeys([200, 409, 424, 425, 499, 500, *range(502, 600)], Fault.TRANSIENT),
    **dict.fromkeys([408, 498, 503, 529, *_GATEWAY_TIMEOUTS], Fault.OVERLOADED),
    413: Fault.OVERFLOW,
    429: Fault.RATE_LIMITED,
}


def read_response(
    status: int, headers: Mapping[str, str], text: str, sent: Messages | None = None
) -> Reply | Failure:
    """`headers` must find names in lower case. `sent` tells an error's own words from an echo."""
    body = _mapping(_json(text)) or _joined_stream(text)
    choice = _first_choice(body)
    error = body.get("error") or choice.get("error")
    billed = UNKNOWN_USAGE if status in _GATEWAY_TIMEOUTS else None
    if status == 200 and choice:
        reply, finish = _reply(body, choice), str(choice.get("finish_reason"))
        if _BROKEN.search(finish):
            error = error or f"the reply ended with {finish}"
        elif not error and ("message" in choice or reply.refused):
            prompt_was_read = _mapping(body.get("usage")).get("prompt_tokens") != 0
            if prompt_was_read or not reply.is_empty:
                return reply
            if choice.get("finish_reason") is None:  # as when Ollama aborts a model's loop
                return replace(reply, output_tokens=None)
            error = "an empty reply, to a prompt that was never read"
        billed = reply if reply.input_tokens or reply.text else None
    said = error or body or text.strip() or "an empty response"
    return replace(_failure(status, headers, said, sent or []), billed=billed)


def says(pattern: re.Pattern[str], words: str, sent: Messages) -> bool:
    """Whether an error's words match, other than where they may be quoting the prompt."""
    matches = {match[0] for match in pattern.finditer(words)}
    return any(all(match not in str(message["content"]) for message in sent) for match in matches)


def _reply(body: dict[str, Any], choice: dict[str, Any]) -> Reply:
    message, usage = _mapping(choice.get("message")), _mapping(body.get("usage"))
    content, has_thinking_part = _content(message)
    finish = str(choice.get("finish_reason"))
    refused = bool(message.get("refusal") or _FILTERED.search(finish))
    metered = _metered(body, usage)
    visible_bytes = len(content.encode(errors="replace"))
    thought = (
        has_thinking_part
        or any(value for name, value in message.items() if name.startswith(("reason", "think")))
        or _mapping(usage.get("completion_tokens_details")).get("reasoning_tokens")
        or (metered.output_tokens or 0) > (_count(usage.get("completion_tokens")) or math.inf)
        or (metered.output_tokens or 0) > visible_bytes + _UNSEEN_TOKENS
        or opens_with_reasoning(content)
    )
    served = [name for key in ("model", "provider") if isinstance(name := body.get(key), str)]
    return replace(
        metered,
        text="" if refused else encodable(final_answer(content)),
        truncated=not refused and bool(_CUT.search(finish)),
        refused=refused,
        served_model=encodable(VIA.join(filter(None, served)))[:200],
        thought=bool(thought),
    )


def _content(message: dict[str, Any]) -> tuple[str, bool]:
    """A message's text, and whether it also has parts of another type, such as thinking."""
    content = message.get("content")
    if not isinstance(content, list):
        return content if isinstance(content, str) else "", False
    parts = [_mapping(part) for part in content]
    texts = [str(part.get("text", "")) for part in parts if part.get("type") == "text"]
    return "".join(texts), len(texts) < len(parts)


def _metered(body: dict[str, Any], usage: dict[str, Any]) -> Reply:
    """A reply with only its usage. A figure that cannot be true is unknown."""
    prompt = _mapping(usage.get("prompt_tokens_details"))
    cached = (
        prompt.get("cached_tokens")
        or usage.get("prompt_cache_hit_tokens")
        or _mapping(body.get("timings")).get("cache_n")
    )
    cache_write = prompt.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
    given = _count(usage.get("prompt_tokens")) or None  # no prompt is really empty
    written, total = _count(usage.get("completion_tokens")), _count(usage.get("total_tokens"))
    if given and total and total >= given:  # Gemini counts thinking in the total alone
        written = max(written or 0, total - given)
    dollars = _dollars(usage.get("cost"))
    if usage.get("is_byok"):  # OpenRouter's cost is then only its fee, and the provider bills too
        upstream = _dollars(_mapping(usage.get("cost_details")).get("upstream_inference_cost"))
        dollars = None if upstream is None else upstream + (dollars or 0.0)
    tier = body.get("service_tier")
    return Reply(
        "",
        input_tokens=given,
        cached_tokens=_count(cached) or 0,
        cache_write_tokens=_count(cache_write) or 0,
        output_tokens=written,
        dollars=dollars,
        service_tier=encodable(tier)[:20] if isinstance(tier, str) and tier != "default" else "",
    )


def _joined_stream(text: str) -> dict[str, Any]:
    """The server-sent events of a streamed completion as one body. Empty if it is no stream."""
    events = [line[5:].strip() for line in text.split("\n") if line.startswith("data:")]
    if not events:
        return {}
    body: dict[str, Any] = {}
    message: dict[str, Any] = {}
    choice: dict[str, Any] = {}
    pieces = []
    for event in (_mapping(_json(event)) for event in events):
        step = _first_choice(event)
        delta = _mapping(step.get("delta"))
        piece, has_thinking_part = _content(delta)
        pieces.append(piece)
        for whole, part in ((body, event), (choice, step), (message, delta)):
            whole.update((name, value) for name, value in part.items() if value)
        if has_thinking_part:
            message["reasoning"] = True
    if not choice.get("finish_reason") and "[DONE]" not in events:
        body.setdefault("error", "the stream ended before the reply did")
    return body | {"choices": [choice | {"message": message | {"content": "".join(pieces)}}]}


def _failure(status: int, headers: Mapping[str, str], error: object, sent: Messages) -> Failure:
    layers = list(_error_layers(error))
    if status == 200 and re.fullmatch("[45][0-9][0-9]", str(layers[0].get("code"))):
        status = int(layers[0]["code"])
    said = [str(text) for layer in layers if (text := layer.get("message") or layer.get("detail"))]
    words = one_line((": ".join(said) or str(error))[:_ERROR_CHARACTERS])
    if 300 <= status < 400:
        words = f"moved to {headers.get('location', 'another URL')}"
    labels = [layer.get(name) for layer in layers for name in ("code", "type")]
    codes = ", ".join(dict.fromkeys(c[:80] for c in labels if isinstance(c, str) and c))
    wait = _retry_after_seconds(headers)
    if status == 402 and wait is not None:
        fault = Fault.RATE_LIMITED
    elif "flagged_input" in _mapping(layers[0].get("metadata")):  # OpenRouter's moderation
        fault = Fault.FILTERED
    else:
        fault = _fault(status, codes, words, sent)
    parameter = next((str(layer["param"]) for layer in layers if layer.get("param")), "")
    message = f"HTTP {status}: {words}" + (f" ({codes})" if codes else "")
    return Failure(fault, encodable(message), parameter, wait, status)


def _fault(status: int, codes: str, words: str, sent: Messages) -> Fault:
    if status == 401:
        return Fault.FATAL
    for fault, pattern in _CODES:
        if pattern.search(codes):
            return fault
    for fault, statuses, pattern in _WORDINGS:
        if status in statuses and says(pattern, words, sent):
            return fault
    return _STATUSES.get(status, Fault.FATAL)


def _error_layers(error: object) -> Iterator[dict[str, Any]]:
    """An error, then those that it wraps: a gateway passes on its provider's, often as text."""
    for _ in range(4):
        if isinstance(error, str):
            error = _json(error) or error
        if isinstance(error, list) and error:  # Gemini
            error = error[0]
        if isinstance(_mapping(error).get("error"), dict):
            error = _mapping(error)["error"]
        layer = error if isinstance(error, dict) else {"message": error}
        yield layer
        raw = _mapping(layer.get("metadata")).get("raw")
        if not (error := raw or layer.get("innererror") or layer.get("error")):
            return


def _retry_after_seconds(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(headers[name]) / per_second
        except (KeyError, ValueError):
            continue
        if not math.isnan(seconds):
            return max(seconds, 0.0)
    try:
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0.0)
    except (KeyError, ValueError, OverflowError):
        return None


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _first_choice(body: dict[str, Any]) -> dict[str, Any]:
    choices = body.get("choices")
    return _mapping(choices[0]) if isinstance(choices, list) and choices else {}


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _count(value: Any) -> int | None:
    return int(value) if type(value) in (int, float) and 0 <= value <= _MOST_TOKENS else None


def _dollars(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value <= _MOST_DOLLARS else None
