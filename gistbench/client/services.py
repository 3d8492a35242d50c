"""What particular services must be told, or they would cost more, keep data or mix models."""

import re

from gistbench.client.calls import Body, Request
from gistbench.errors import InputError
from gistbench.records.board import Sampling

OPENROUTER = "openrouter.ai"
VIA = " via "
"""Joins a served model's name to its provider's, where a router has several."""

_OPENAI_HOST = re.compile(r"(.*\.)?(api\.openai\.com|openai\.azure\.com)")
_OPENAI_MODEL = re.compile(r"gpt-\d|o\d(-|$)")
_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")
_FIRST_TO_BILL_CACHE_WRITES = (5, 6)


def is_openai(host: str, model: str) -> bool:
    """Whether calls end at OpenAI, perhaps through a gateway."""
    return bool(_OPENAI_HOST.fullmatch(host) or _OPENAI_MODEL.match(model))


def bills_cache_writes(model: str) -> bool:
    version = _GPT_VERSION.match(model)
    return bool(version and (int(version[1]), int(version[2] or 0)) >= _FIRST_TO_BILL_CACHE_WRITES)


def explicit_caching(request: Request) -> Body:
    """Write to the prompt cache only what other calls share, and not the whole prompt."""
    messages: list[Body] = [dict(message) for message in request.messages]
    ending, length = messages[0], len(messages[0]["content"]) * (len(messages) > 1)
    if request.shared_characters:
        ending, length = messages[-1], request.shared_characters
    if length:
        shared, rest = ending["content"][:length], ending["content"][length:]
        marked = {"type": "text", "text": shared, "prompt_cache_breakpoint": {"mode": "explicit"}}
        ending["content"] = [marked, {"type": "text", "text": rest}] if rest else [marked]
    return {"messages": messages, "prompt_cache_options": {"mode": "explicit"}}


def routing(provider: str | None, given: Body) -> Body:
    """OpenRouter's `provider`: one that obeys every setting, and only this one once it is known."""
    pinned = {"order": [provider], "allow_fallbacks": False} if provider else {}
    return {"require_parameters": True} | given | pinned


def refuse_ignored_settings(host: str, model: str, sampling: Sampling) -> None:
    """Entries whose labels differ in a setting that is ignored would be one system."""
    if host == "api.anthropic.com" and sampling.reasoning_effort:
        raise InputError(
            f"Anthropic's OpenAI-compatible endpoint ignores the reasoning effort of {model}. Give "
            """an extra body such as '{"thinking": {"type": "enabled", "budget_tokens": 2000}}'."""
        )
    thinks = sampling.extra_body.get("thinking") != {"type": "disabled"}
    if host == "api.deepseek.com" and sampling.temperature and thinks:
        raise InputError(
            f"DeepSeek ignores the temperature while {model} thinks. Leave it out, or give the "
            """extra body '{"thinking": {"type": "disabled"}}'."""
        )
