"""Read an HTTP response as a reply or as one kind of failure, whichever service sent it."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from gistbench.client.calls import Failure, Fault, Reply
from gistbench.client.reasoning import final_answer, opens_with_reasoning
from gistbench.text import encodable, one_line

_ANY_STATUS = range(1000)

# The first row whose statuses and pattern both match decides. A status alone can mislead: 429 is
# also an empty quota, 403 also moderation, and 500 also a full context.
_SIGNS = [
    (fault, statuses, re.compile(pattern, re.IGNORECASE))
    for fault, statuses, pattern in [
        (Fault.FATAL, {401}, ""),
        (
            Fault.FATAL,
            _ANY_STATUS,
            "insufficient_quota|credit_balance_exhausted|spend_limit_exceeded|usage_limit_exceeded"
            "|invalid_api_key|model_not_found|DeploymentNotFound|Unexpected endpoint"
            "|account (is|was|has been) (flagged|suspended|deactivated)",
        ),
        (Fault.OVERLOADED, {500}, "Context size has been exceeded"),
        (
            Fault.OVERFLOW,
            _ANY_STATUS,
            "context.length|exceed_context_size|context window|request too large"
            "|prompt is too long",
        ),
        (Fault.OVERFLOW, {413}, ""),
        (
            Fault.FILTERED,
            {200, 400, 403},
            "content_filter|ResponsibleAIPolicy|Content Exists Risk|moderation|flagged",
        ),
        (
            Fault.FATAL,
            {200, 400},
            "model.{0,80}(not found|not exist)|(unknown|invalid|not a valid) model"
            "|api.key.{0,20}(not valid|invalid)",
        ),
        (Fault.RATE_LIMITED, {429}, ""),
        (Fault.OVERLOADED, {408, 503, 504, 529}, ""),
        (Fault.REJECTED, {400, 422, 501}, ""),
        (Fault.REJECTED, {500}, "response_format|json_schema|grammar"),
        (Fault.TRANSIENT, {200, 409, 425, *range(500, 600)}, ""),
    ]
]


def read_response(status: int, headers: Mapping[str, str], text: str) -> Reply | Failure:
    """`headers` must find names in lower case."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = None
    body = _mapping(document)
    choices = body.get("choices")
    choice = _mapping(choices[0]) if isinstance(choices, list) and choices else {}
    error = body.get("error") or choice.get("error")
    broken = choice.get("finish_reason") in ("error", "insufficient_system_resource")
    if status == 200 and "message" in choice and not error and not broken:
        reply = _reply(body, choice)
        prompt_was_read = _mapping(body.get("usage")).get("prompt_tokens") != 0
        if prompt_was_read or reply.is_conclusive or reply.truncated:
            return reply
        error = "an empty reply, to a prompt that was never read"
    return _failure(status, headers, error or body or text.strip() or "an empty response")


def _reply(body: dict[str, Any], choice: dict[str, Any]) -> Reply:
    message, usage = _mapping(choice["message"]), _mapping(body.get("usage"))
    content = message.get("content")
    if isinstance(content, list):
        parts = [_mapping(part) for part in content]
        content = "".join(str(part.get("text", "")) for part in parts if part.get("type") == "text")
    content = content if isinstance(content, str) else ""
    thought = (
        _mapping(usage.get("completion_tokens_details")).get("reasoning_tokens")
        or message.get("reasoning")
        or message.get("reasoning_content")
        or opens_with_reasoning(content)
    )
    cached = (
        _mapping(usage.get("prompt_tokens_details")).get("cached_tokens")
        or usage.get("prompt_cache_hit_tokens")
        or _mapping(body.get("timings")).get("cache_n")
    )
    refused = bool(message.get("refusal")) or choice.get("finish_reason") == "content_filter"
    cost = usage.get("cost")
    return Reply(
        text="" if refused else encodable(final_answer(content)),
        truncated=choice.get("finish_reason") == "length",
        refused=refused,
        input_tokens=_count(usage.get("prompt_tokens")) or None,  # no prompt is really empty
        cached_tokens=_count(cached) or 0,
        output_tokens=_count(usage.get("completion_tokens")),
        dollars=cost if isinstance(cost, int | float) else None,
        served_model=encodable(str(body.get("model") or "")),
        thought=bool(thought),
    )


def _failure(status: int, headers: Mapping[str, str], error: object) -> Failure:
    details = _mapping(error)
    if status == 200 and str(details.get("code")).isdecimal():
        status = int(details["code"])
    words = str(details.get("message") or details.get("detail") or error)
    if 300 <= status < 400:
        words = f"moved to {headers.get('location', 'another URL')}"
    wait, evidence = _retry_after_seconds(headers), str(error)
    fault = next(
        (fault for fault, statuses, sign in _SIGNS if status in statuses and sign.search(evidence)),
        Fault.RATE_LIMITED if status == 402 and wait is not None else Fault.FATAL,
    )
    message = f"HTTP {status}: {encodable(one_line(words))}"
    return Failure(fault, message, str(details.get("param") or ""), wait)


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
    except (KeyError, ValueError):
        return None


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and value >= 0 else None
