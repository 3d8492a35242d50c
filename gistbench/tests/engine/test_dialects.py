"""Servers differ in what they take, and in where they want it."""

from functools import partial

import pytest

from gistbench.client.address import Address
from gistbench.client.calls import Request
from gistbench.client.dialect import Dialect, Form
from gistbench.records.board import Sampling
from gistbench.tests.standin import answer, completion, cut_off, error
from gistbench.tests.stores import EVIDENCE_ONLY, evidence, last_run, result_of

ONE = ("-m", "strong", "--judge", "judge")


@pytest.fixture
def run(run):
    return partial(run, *EVIDENCE_ONLY)


def reasoning_model(call):
    if "max_tokens" in call.body:
        words = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        return error(400, words, param="max_tokens", code="unsupported_parameter")
    if "temperature" in call.body:
        return error(400, "Unsupported value: only 1 is supported.", param="temperature")
    if call.body["max_completion_tokens"] < 8000:
        return completion(call, None, finish="length")
    return f"<think>Is it [9]?</think>{answer(call)}"


def thinks_past_the_cap(cut_short):
    """Part of the answer fits under the first cap, so the reply is not empty."""

    def behave(call):
        if call.body["max_tokens"] > 8000:
            return None
        return cut_short(completion(call, answer(call)[:-20], finish="length"))

    return behave


def with_message(**fields):
    return lambda reply: reply["choices"][0]["message"].update(fields) or reply


def with_usage(**fields):
    return lambda reply: reply["usage"].update(fields) or reply


def echoing_the_request(call):
    request = {name: value for name, value in call.body.items() if name != "messages"}
    return error(422, f"Extra inputs are not permitted, input: {request}")


def small_window(call):
    words = (
        "The maximum context length is 4096 tokens (900 in the messages, 4096 in the completion)"
    )
    return error(400, words) if "max_tokens" in call.body else None


def under_a_schema(behave):
    return lambda call: behave(call) if "response_format" in call.body else None


@pytest.mark.parametrize(
    ("behave", "adapted"),
    [
        (reasoning_model, ["max_completion_tokens", "temperature", "thinking"]),
        *(
            (thinks_past_the_cap(cut_short), ["thinking"])
            for cut_short in (
                with_usage(completion_tokens_details={"reasoning_tokens": 2000}),
                with_message(reasoning_content="Well"),
                with_message(content='<think>Well</think>[{"interest"'),
                with_message(content="Well, item [1] may fit. " * 99),
            )
        ),
        (small_window, ["output cap"]),
        (under_a_schema(echoing_the_request), ["schema"]),
        (
            under_a_schema(lambda call: error(400, "response_format type is unavailable")),
            ["schema"],
        ),
        (under_a_schema(lambda call: error(422, "Unprocessable")), ["schema"]),
        (under_a_schema(lambda call: completion(call, "")), ["schema"]),
        (under_a_schema(lambda call: completion(call, "{" + " " * 99, finish="length")), []),
    ],
)
def test_adapting_is_recorded_and_changes_neither_results_nor_labels(run, server, behave, adapted):
    run(*ONE, "--results-db", "plain.db")
    server.behave = behave
    run(*ONE)
    assert evidence() == evidence("plain.db")
    recorded = " ".join(last_run()["observations"]["judge"]["adaptations"])
    assert all(word in recorded for word in adapted)
    assert ("temperature" in recorded) == ("temperature" in adapted)


def test_the_judge_gets_a_strict_schema(run, server):
    run(*ONE, "-n", 1)
    shape = server.stages("relevance")[0].body["response_format"]["json_schema"]
    assert (shape["strict"], shape["schema"]["required"]) == (True, ["items"])


def test_a_cap_that_the_user_set_is_kept_and_named(run, server):
    server.behave = lambda call: cut_off(call, "<think>Well")
    assert "Raise --max-tokens" in run(*ONE, "-n", 1, "--max-tokens", 50).stderr
    assert [call.body["max_tokens"] for call in server.calls] == [50, 50]


def test_a_truncated_extraction_is_kept_and_counted(run, server):
    server.behave = lambda call: (
        completion(call, answer(call)[:-20], finish="length") if call.stage == "extract" else None
    )
    run(*ONE)
    result = result_of("strong", "u0")
    assert (len(result.findings), result.counters.truncated_chunks) == (3, 1)


def test_a_models_sampling_does_not_reach_the_judge(run, server):
    run(*ONE, "-n", 1, "--reasoning-effort", "high", "--extra-body", '{"top_k": 1}')
    model, judge = server.stages("extract")[0].body, server.stages("relevance")[0].body
    assert (model["reasoning_effort"], model["top_k"]) == ("high", 1)
    assert not {"reasoning_effort", "top_k"} & set(judge)


def test_openrouter_is_told_not_to_compress():
    body = Dialect("m", Sampling(), "openrouter.ai").body(Request("extract", []), Form(None))
    assert body["plugins"] == [{"id": "context-compression", "enabled": False}]


@pytest.mark.parametrize(
    ("given", "path", "header"),
    [
        ("/openai/v1/", "/openai/v1/chat/completions", "Authorization"),
        ("/v1/chat/completions", "/v1/chat/completions", "Authorization"),
        ("?api-version=v", "/openai/deployments/strong/chat/completions?api-version=v", "api-key"),
        (
            "/openai/deployments/d/chat/completions?api-version=v",
            "/openai/deployments/d/chat/completions?api-version=v",
            "api-key",
        ),
    ],
)
def test_forms_of_a_url(run, server, given, path, header):
    run("-m", "strong", "-n", 1, "--base-url", server.root + given, "--api-key", "k-123")
    assert {call.path for call in server.calls} == {path}
    assert [name for name, value in server.calls[0].headers.items() if "k-123" in value] == [header]


def test_a_bare_azure_host_means_v1():
    assert (
        Address("https://x.openai.azure.com").base_for("m")
        == "https://x.openai.azure.com/openai/v1"
    )


def test_one_deployment_cannot_be_two_models(run, server):
    url = f"{server.root}/openai/deployments/d?api-version=v"
    assert "one deployment" in run(*ONE, "--base-url", url, exit_code=2).stderr
    assert not server.calls
