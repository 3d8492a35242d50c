"""What particular services are told."""

import json
from itertools import cycle

import pytest
from openai.types.chat import ChatCompletionContentPartTextParam
from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from gistbench.tests.standin import answer, completion, error
from gistbench.tests.stores import EVIDENCE_ONLY, last_run, result_of


@pytest.fixture
def at(run, monkeypatch):
    """A run whose calls go to the stand-in, in the dialect of another host."""

    def invoke(host, *flags, **checks):
        monkeypatch.setattr("gistbench.client.address.Address.host", host)
        return run(*flags, **checks)

    return invoke


def in_plain_text(call):
    """Keep the body as it was sent, and give the stand-in the text of its parts."""
    call.sent = json.loads(json.dumps(call.body))
    for message in call.body["messages"]:
        if isinstance(message["content"], list):
            message["content"] = "".join(part["text"] for part in message["content"])


def test_a_recent_openai_model_caches_only_what_calls_share(run, server):
    server.behave = in_plain_text
    run("-m", "gpt-5.6-luna", "--judge", "gpt-6-sol")
    prefixes = {}
    for call in server.calls:
        assert call.sent["prompt_cache_options"] == {"mode": "explicit"}
        assert call.sent.keys() - {"stream"} <= CompletionCreateParamsBase.__annotations__.keys()
        contents = [message["content"] for message in call.sent["messages"]]
        [(marked, *_)] = (content for content in contents if isinstance(content, list))
        assert marked.keys() == ChatCompletionContentPartTextParam.__annotations__.keys()
        prefixes.setdefault(call.stage, []).append(marked["text"])
    assert len(set(prefixes["extract"])) == len(set(prefixes["categorize"])) == 1
    assert all(text.startswith("[0] ") and "Interest" not in text for text in prefixes["shortlist"])
    assert len(set(prefixes["shortlist"])) * 4 == len(prefixes["shortlist"])  # each of four users


@pytest.mark.parametrize(("model", "store"), [("gpt-5.5", False), ("gpt-oss-20b", None)])
def test_only_openai_is_told_not_to_log(run, server, model, store):
    run("-m", model, "-n", 1)
    assert {call.body.get("store") for call in server.calls} == {store}
    assert not any("prompt_cache_options" in call.body for call in server.calls)


def test_a_gateway_that_rejects_either_field_still_works(run, server):
    def strict(call):
        unknown = {"store", "prompt_cache_options"} & call.body.keys()
        return error(400, f"Unknown parameter: {min(unknown)}") if unknown else None

    server.behave = strict
    run("-m", "gpt-5.6-luna")
    assert result_of("gpt-5.6-luna", "u0").finished


def test_an_entry_keeps_to_one_of_openrouters_providers(at, server):
    providers = cycle(["Alpha", "Beta"])

    def route(call):
        [provider] = call.body["provider"].get("order") or [next(providers)]
        return completion(call, answer(call), provider=provider)

    server.behave = route
    for users in (2, 4):
        at("openrouter.ai", "-m", "strong", "--judge", "builtin:lexical", "-n", users)
    first, *later = (call.body["provider"] for call in server.calls)
    assert first == {"require_parameters": True}
    assert later == [{**first, "order": ["Alpha"], "allow_fallbacks": False}] * len(later)
    assert last_run()["observations"]["strong"]["served_as"] == ["strong via Alpha"]


@pytest.mark.parametrize(
    ("host", "flags"),
    [
        ("api.anthropic.com", ("--reasoning-effort", "low")),
        ("api.deepseek.com", ("--temperature", 1)),
    ],
)
def test_a_setting_that_the_service_ignores_is_refused(at, server, host, flags):
    assert "ignores the" in at(host, "-m", "strong", *flags, exit_code=2).stderr
    assert not server.calls


def test_deepseek_takes_a_temperature_once_it_does_not_think(at, server):
    unthinking = ("--extra-body", '{"thinking": {"type": "disabled"}}', "--temperature", 1)
    at("api.deepseek.com", "-m", "strong", "--judge", "builtin:lexical", "-n", 1, *unthinking)
    assert {call.body["temperature"] for call in server.calls} == {1}


def test_a_loop_that_ollama_aborts_is_the_models_failure(run, server):
    aborted = {"finish": None, "usage": {"prompt_tokens": 0, "completion_tokens": 0}}
    server.behave = lambda call: (
        completion(call, "", **aborted) if "[chess-0-0]" in call.work else None
    )
    run("-m", "strong", "--judge", "judge", *EVIDENCE_ONLY)
    result = result_of("strong", "u0")
    assert result.finished and [failure.reason for failure in result.failures] == ["empty reply"]
