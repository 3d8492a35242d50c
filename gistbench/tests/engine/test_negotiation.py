"""Errors whose cause is found by trying, and replies that were cut off or hold a draft."""

import json
import zlib
from functools import partial

import pytest
from aiohttp import web

from gistbench.client import OpenAIClient
from gistbench.client.address import Address
from gistbench.client.calls import Request
from gistbench.client.engine import Engine, EngineSettings
from gistbench.client.tasks import run_sync
from gistbench.prompts.layout import messages, object_schema
from gistbench.records.board import Sampling
from gistbench.tests.standin import answer, completion, error
from gistbench.tests.stores import EVIDENCE_ONLY, evidence, last_run, query, result_of

ONE = ("-m", "strong", "--judge", "judge")


@pytest.fixture
def run(run):
    return partial(run, *EVIDENCE_ONLY)


@pytest.fixture
def clean(run, server):
    """The evidence of a run on one user that met no trouble."""
    run(*ONE, "-n", 1, "--results-db", "clean.db")
    server.calls.clear()
    return evidence("clean.db")


def ask(server, *requests):
    """The replies to requests that are put one after another."""

    async def in_turn():
        async with Engine(EngineSettings()) as engine:
            chat = engine.connect("judge", Address(server.url), Sampling())
            return [await chat.ask(request) for request in requests]

    return run_sync(in_turn())


def question(number=0, **fields):
    return Request("relevance", messages("Pick.", ['Interest: "a"', f"[{number}] a"]), **fields)


def has_system(call):
    return call.body["messages"][0]["role"] == "system"


def cap(call):
    return call.body.get("max_tokens") or call.body.get("max_completion_tokens") or 10**6


def wrapped_by_openrouter(words):
    raw = json.dumps({"error": {"message": words}})
    return error(400, "Provider returned error", code=400, metadata={"raw": raw})


QUIRKS = {
    "system": (has_system, lambda: error(400, "System role not supported"), "system"),
    "system, unnamed": (has_system, lambda: error(422, "Vorlage fehlerhaft"), "system"),
    "system, wrapped": (has_system, lambda: wrapped_by_openrouter("No system role"), "system"),
    "system, as a 500": (has_system, lambda: error(500, "System role not supported"), "system"),
    "SGLang's cap": (
        lambda call: cap(call) > 1024,
        lambda: error(
            400, "3437 tokens from the input messages and 4096 tokens for the completion"
        ),
        "lowered",
    ),
    "Groq's cap": (
        lambda call: cap(call) > 1024,
        lambda: error(413, "Request too large for model on tokens per minute (TPM)"),
        "lowered",
    ),
    "cap, unnamed": (lambda call: cap(call) < 10**6, lambda: error(400, "No"), "none is sent"),
    "Groq's schema": (
        lambda call: "response_format" in call.body,
        lambda: error(400, "Failed to generate JSON", code="json_validate_failed"),
        "schema",
    ),
    "Mistral's top_p": (
        lambda call: call.body.get("temperature") == 0 and call.body.get("top_p") != 1,
        lambda: error(400, "top_p must be 1 when using greedy sampling."),
        "top_p",
    ),
    "two at once, unnamed": (
        lambda call: has_system(call) or "response_format" in call.body,
        lambda: error(400, "Invalid argument"),
        "system",
    ),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_rejected_form_is_found_and_remembered(run, server, clean, quirk):
    rejects, rejection, adaptation = QUIRKS[quirk]
    server.behave = lambda call: rejection() if rejects(call) else None
    run(*ONE, "-n", 1, "--retries", 1)
    assert evidence() == clean
    who = "strong" if adaptation == "lowered" else "judge"  # a judge's caps are low already
    adapted = " ".join(last_run()["observations"][who]["adaptations"])
    assert adaptation in adapted
    assert "rejects the temperature" not in adapted
    server.calls.clear()
    ask(server, *(question(n, schema=object_schema()) for n in range(6)))
    assert not any(map(rejects, server.calls[-3:]))


def test_a_stray_error_changes_no_later_call(server):
    server.behave = lambda call: error(400, "Hiccup") if len(server.calls) == 1 else None
    ask(server, question(0), question(1))
    assert has_system(server.calls[-1])
    assert (server.calls[-1].body["temperature"], cap(server.calls[-1])) == (0, 4096)


def test_a_schema_keeps_its_shape_when_only_its_bounds_are_rejected(server):
    server.behave = lambda call: error(400, "No") if "maxItems" in str(call.body) else None
    unbounded = {"type": "array", "items": {"type": "integer"}}
    ask(server, question(schema=object_schema(items={**unbounded, "maxItems": 3})))
    sent = server.calls[-1].body["response_format"]["json_schema"]["schema"]
    assert sent == object_schema(items=unbounded)


OVERFLOWS = [
    (400, "The decoder prompt is longer than the maximum model length of 4096"),
    (422, "Input validation error: `inputs` must have less than 4096 tokens"),
    (400, "The input token count exceeds the maximum number of tokens allowed"),
    (400, "`inputs` tokens + `max_new_tokens` must be <= 4097"),
    (400, "Eingabe zu umfangreich"),
    (500, "Sequence too long for this slot"),
    (500, "Internal Server Error"),
]


@pytest.mark.parametrize(("status", "words"), OVERFLOWS)
def test_an_overflow_in_any_words_splits_the_list(run, server, clean, status, words):
    most = {"relevance": 2, "shortlist": 30, "categorize": 1}
    server.behave = lambda call: (
        error(status, words) if len(call.items) > most.get(call.stage, 99) else None
    )
    run(*ONE, "-n", 1, "--retries", 1)
    assert evidence() == clean


def test_an_outage_that_ends_during_the_trials_is_no_overflow(server):
    server.behave = lambda call: error(500, "Oops") if len(server.calls) <= 7 else None
    request = Request("relevance", messages("Pick.", ['Interest: "a"', "[0] a", "[1] b"]))
    [reply] = ask(server, request)
    assert json.loads(reply.text) == {"items": [0]}
    assert server.calls[-1].body == server.calls[0].body


@pytest.mark.parametrize(("most_items", "blames_size"), [(10, True), (-1, False)])
def test_a_rate_limit_that_never_clears_says_if_a_small_call_passes(
    run, server, monkeypatch, most_items, blames_size
):
    monkeypatch.setattr("gistbench.client.caller.LONGEST_RATE_LIMIT_WAIT_SECONDS", 0.3)
    server.behave = lambda call: error(429, "Nein") if len(call.items) > most_items else None
    printed = run(*ONE, "-n", 1, exit_code=3).stderr
    assert ("--chunk-size" in printed) == blames_size


def test_an_overflowing_chunk_in_unknown_words_names_the_flag(run, server):
    server.behave = lambda call: error(400, "Zu lang") if len(call.items) > 10 else None
    printed = run(*ONE, exit_code=1).stderr
    assert "Zu lang" in printed
    assert "--chunk-size" in printed


def test_an_error_that_quotes_an_item_is_neither_a_filter_nor_an_overflow(run, server, log):
    log.write_text(
        log.read_text().replace("#chess clip 0.0", "#chess context length in moderation")
    )
    server.behave = lambda call: (
        error(400, "Cannot parse: #chess context length in moderation")
        if call.stage == "extract" and "moderation" in call.work
        else None
    )
    run(*ONE, exit_code=3)
    assert query("SELECT COUNT(*) FROM results WHERE finished") == [(3,)]


@pytest.mark.parametrize(
    ("status", "words"), [(403, "Your IP address has been flagged"), (400, "Blocked by policy")]
)
@pytest.mark.parametrize("after_calls", [0, 1])
def test_a_ban_is_not_a_content_filter(run, server, status, words, after_calls):
    server.behave = lambda call: error(status, words) if len(server.calls) > after_calls else None
    assert words in run(*ONE, "--concurrency", 1, exit_code=1).stderr
    assert query("SELECT COUNT(*) FROM results WHERE finished") == [(0,)]


def test_a_gateway_shows_its_providers_reason(run, server):
    server.behave = lambda call: wrapped_by_openrouter("Region is closed")
    assert "Provider returned error: Region is closed" in run(*ONE, exit_code=1).stderr


def draft(call):
    wrong = [{"interest": "Draft", "item_ids": []}] if call.stage == "extract" else {"items": [0]}
    return json.dumps(wrong)


def bare(call):
    """The good reply in another shape than the draft's."""
    return (
        json.dumps(json.loads(answer(call))["items"]) if "items" in answer(call) else answer(call)
    )


@pytest.mark.parametrize(
    "form",
    [
        "[THINK]Maybe {draft}, or not.[/THINK]{answer}",
        "<scratch>Maybe {draft} and {{ so on</scratch>\n{answer}",
        "<|begin_of_musing|>{draft}<|end_of_musing|>{answer}",
        "Maybe {draft}.«/rumination»{answer}",
        "Maybe {draft}. No.\nFinal answer: {answer}",
    ],
)
def test_a_draft_in_any_reasoning_is_not_the_answer(run, server, clean, form):
    server.behave = lambda call: form.format(draft=draft(call), answer=bare(call))
    run(*ONE, "-n", 1)
    assert evidence() == clean


@pytest.mark.parametrize(
    "form", ["[THINK]{}", "<musing>So {}. But", "Let me see. {} Hmm, wait", "{}\nHmm, but wait"]
)
def test_reasoning_cut_off_after_a_draft_is_no_answer(server, form):
    server.behave = lambda call: completion(call, form.format(draft(call)), finish="length")
    [reply] = ask(server, question())
    assert (reply.text, reply.truncated) == ("", True)
    assert [cap(call) for call in server.calls] == [4096, 16384, 32768]


def test_prose_that_was_cut_off_reaches_a_python_caller(server):
    server.behave = lambda call: completion(call, "<p>Once</p> upon a", finish="length")
    assert OpenAIClient("m", base_url=server.url).chat(question().messages) == "<p>Once</p> upon a"


def test_a_runaway_is_asked_once_more_and_slows_no_other_call(server):
    runaway = '{"items": [' + "0, " * 500
    server.behave = lambda call: completion(call, runaway, finish="length")
    replies = ask(server, *(question(n, default_max_tokens=100) for n in range(2)))
    assert [reply.truncated for reply in replies] == [True, True]
    assert [cap(call) for call in server.calls] == [100, 400, 100, 400]


def in_total_tokens(reply):
    usage = reply["usage"]
    usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"] + 30


def in_a_thinking_part(reply):
    message = reply["choices"][0]["message"]
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Well"}]}
    message["content"] = [thinking, {"type": "text", "text": message["content"]}]


@pytest.mark.parametrize("add_thinking", [in_total_tokens, in_a_thinking_part])
def test_thinking_that_is_out_of_sight_raises_the_cap(run, server, clean, add_thinking):
    def think(call):
        if cap(call) > 20_000:
            return None
        reply = completion(call, answer(call)[:-20], finish="length")
        add_thinking(reply)
        return reply

    server.behave = think
    run(*ONE, "-n", 1)
    assert evidence() == clean


def cuts_some_replies(call):
    """One user's extraction thinks for 20,000 tokens. The others take 6,000, or 18,000."""
    if call.stage != "extract":
        is_long = zlib.crc32(call.work.encode()) % 4 == 0 and cap(call) < 1000
        return completion(call, answer(call)[:-3], finish="length") if is_long else None
    needed = {"0": 20_000, "1": 6000, "2": 18_000, "3": 6000}[call.items[0][0].split("-")[1]]
    is_cut = cap(call) < needed
    text = answer(call)[:-20] if is_cut else answer(call)
    if needed == 20_000:
        text = "<think>Well" if is_cut else f"<think>Well</think>{text}"
    usage = {"prompt_tokens": 900, "completion_tokens": min(needed, cap(call))}
    padded = text.replace("[", "[" + " " * needed, 1)
    return completion(call, padded, finish="length" if is_cut else "stop", usage=usage)


def test_neither_concurrency_nor_a_resume_changes_a_result(run, server):
    server.behave = cuts_some_replies
    for concurrency in (1, 8, 64):
        run(*ONE, "--concurrency", concurrency, "--results-db", f"{concurrency}.db")
    run(*ONE, "--concurrency", 1, "--max-calls", 4, exit_code=3)
    run(*ONE, "--concurrency", 1)
    assert evidence("1.db") == evidence("8.db") == evidence("64.db") == evidence()
    cut = [result_of("strong", f"u{n}").counters.truncated_chunks for n in range(4)]
    assert cut == [0, 0, 1, 0]


async def stream(call, text, *, whole=True):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(call.request)
    deltas = [{"delta": {"content": text[n : n + 9]}} for n in range(0, len(text), 9)]
    events = [{"choices": [choice]} for choice in deltas]
    if whole:
        events.append({"choices": [{"delta": {}, "finish_reason": "stop"}]})
        events.append({"choices": [], "usage": completion(call, text)["usage"]})
    lines = [": keep-alive", *(f"data: {json.dumps(event)}" for event in events)]
    await response.write("\r\n\r\n".join([*lines, "data: [DONE]" if whole else ""]).encode())
    return response


@pytest.mark.parametrize("flags", [(), ("--stream",)])
def test_a_stream_is_read_whether_or_not_it_was_asked_for(run, server, clean, flags):
    server.behave = lambda call: (
        stream(call, answer(call)) if server.calls[1:] else stream(call, "[]", whole=False)
    )
    run(*ONE, "-n", 1, *flags)
    assert evidence() == clean
    assert {call.body["stream"] for call in server.calls} == {bool(flags)}
    assert query("SELECT SUM(unmetered) FROM spending") == [(1,)]  # the one that broke off
