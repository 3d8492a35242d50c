"""Somebody else's failure is neither scored nor cached, so the same command later mends it."""

import json
from functools import partial

import pytest

from gistbench.tests.known_tastes import KnownTastes
from gistbench.tests.standin import (
    answer,
    completion,
    cut_off,
    error,
    exam_answer,
    write_log,
    write_rows,
)
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, found, query, result_of

ONE = ("-m", "strong", "--judge", "judge")


@pytest.fixture
def mended(run, server):
    """Run with a fault, and then without. That must end as if there had never been one."""

    def check(fault, *options, exit_code=1):
        run(*options, "--results-db", "sound.db")
        server.behave = fault
        shown = run(*options, exit_code=exit_code).stderr
        server.behave = lambda call: None
        run(*options)
        assert found() == found("sound.db")
        return " ".join(shown.split())

    return check


def counted(call, text, prompt_tokens, completion_tokens=9, **fields):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    return completion(call, text, usage=usage, **fields)


def tokens(call):
    return sum(len(message["content"]) for message in call.body["messages"]) // 4


# Empty replies


@pytest.mark.parametrize("model", ["strong", "judge"])
@pytest.mark.parametrize("after", [0, 3])
def test_a_server_whose_replies_are_empty_stops_the_run(mended, server, model, after):
    seen = []

    def fault(call):
        seen.extend([call] * (call.model == model))
        return counted(call, "", 99, 1) if call.model == model and len(seen) > after else None

    assert "empty, even to a one-line prompt" in mended(fault, *ONE)


def test_a_server_that_answers_no_history_stops_the_run(mended):
    def fault(call):
        return (
            counted(call, " ", tokens(call), 1) if call.model == "strong" and call.items else None
        )

    assert "answered with nothing" in mended(fault, *ONE)


def test_a_reply_for_which_nothing_was_generated_leaves_its_user_unfinished(mended):
    def fault(call):
        return completion(call, "") if "[chess-0-0]" in call.work else None

    assert "nothing was generated" in mended(fault, *ONE, exit_code=3)


def test_a_model_that_ends_one_reply_at_once_has_failed_itself(run, server):
    server.behave = lambda call: (
        counted(call, "", tokens(call), 1) if "[chess-0-0]" in call.work else None
    )
    run(*ONE, *EVIDENCE_ONLY)
    assert [failure.reason for failure in result_of("strong", "u0").failures] == ["empty reply"]


# Prompts that are cut


@pytest.fixture
def long_histories(log):
    KnownTastes(users=2, rows_each=100).write(log)


@pytest.mark.parametrize("window", [700, 1024, 1026])
@pytest.mark.parametrize("model", ["strong", "judge"])
def test_a_server_that_cuts_prompts_stops_the_run(mended, long_histories, window, model):
    def fault(call):
        is_cut = call.model == model and tokens(call) > window
        return counted(call, "[]", window) if is_cut else None

    shown = mended(fault, *ONE, *EVIDENCE_ONLY, "--pool-size", 20)
    assert f"cuts prompts to {window:,} tokens" in shown
    assert "OLLAMA_CONTEXT_LENGTH" in shown
    assert "--chunk-size" in shown


@pytest.mark.parametrize("count", [lambda n: n // 3, lambda n: 10, lambda n: 1024])
def test_a_server_that_only_counts_differently_goes_on(run, server, long_histories, count):
    options = (*ONE, *EVIDENCE_ONLY, "--pool-size", 20)
    run(*options, "--results-db", "sound.db")
    sound = len(server.calls)
    server.behave = lambda call: counted(call, answer(call), count(tokens(call)))
    run(*options)
    assert found() == found("sound.db")
    assert len(server.calls) - 2 * sound <= 5


# A window that leaves too little room


@pytest.mark.parametrize("flags", [(), ("--max-tokens", 2000)])
def test_a_reply_that_ends_far_below_its_cap_is_an_overflow(mended, server, flags):
    def fault(call):
        if call.stage != "extract":
            return None
        if (room := 760 - tokens(call)) < 1:
            return error(400, "This model's maximum context length is 760 tokens.")
        return counted(call, answer(call)[: 2 * room], tokens(call), room, finish="length")

    shown = mended(fault, *ONE, *EVIDENCE_ONLY, *flags)
    assert "room for only" in shown
    assert "--chunk-size" in shown


def test_a_reply_that_ends_early_with_room_to_spare_is_only_cut(run, server):
    server.behave = lambda call: (
        completion(call, answer(call)[:-30], finish="length") if call.stage == "extract" else None
    )
    run(*ONE, *EVIDENCE_ONLY)
    assert result_of("strong", "u0").counters.truncated_chunks == 1


def test_a_reply_that_fills_its_cap_is_the_models(run, server):
    server.behave = lambda call: (
        cut_off(call, answer(call)[:-30]) if call.stage == "extract" else None
    )
    run(*ONE, *EVIDENCE_ONLY)
    assert result_of("strong", "u0").counters.truncated_chunks == 1


# Judges


def picking(reply_to):
    """A judge that words its picks in another way."""

    def behave(call):
        if call.model == "judge" and call.stage != "categorize":
            return json.dumps(reply_to(json.loads(answer(call)).get("items", []), len(call.items)))
        return None

    return behave


UNFIT = {
    "nothing": lambda picks, count: {"items": []},
    "from 1": lambda picks, count: {"items": [pick + 1 for pick in picks]},
    "a mask": lambda picks, count: {"items": [int(n in picks) for n in range(count)]},
    "another key": lambda picks, count: {"irrelevant_items": sorted({*range(count)} - {*picks})},
}


@pytest.mark.parametrize("only", ["evidence", "taste"])
@pytest.mark.parametrize("reply_to", UNFIT.values(), ids=UNFIT)
def test_an_unfit_judge_stops_the_run_and_nothing_of_it_is_kept(mended, server, reply_to, only):
    write_log(users=10)
    shown = mended(picking(reply_to), *THREE, "--only", only)
    assert "judge failed the exam" in shown
    assert "--skip-exam" in shown
    profiles = [call for call in server.calls if call.stage in ("extract", "taste")]
    assert len(profiles) <= 2 * len({call.key for call in profiles}) + 4  # but for those in flight


def test_skip_exam_keeps_its_verdicts(run, server, scores):
    write_log(users=10)
    server.behave = picking(UNFIT["nothing"])
    run(*THREE, *EVIDENCE_ONLY, "--skip-exam")
    assert {model["ig_precision"] for model in scores().values()} == {0}


def test_an_able_judge_that_rightly_picks_nothing_passes_and_goes_on(run, server):
    write_log(users=10)
    server.behave = lambda call: exam_answer(call) or picking(UNFIT["nothing"])(call)
    assert "sits the exam" in run(*THREE, *EVIDENCE_ONLY).stderr
    assert query("SELECT COUNT(*) FROM results WHERE finished") == [(30,)]


def test_an_able_judge_sits_no_exam(run, server):
    write_log(users=10)
    run(*THREE)
    assert not any(map(exam_answer, server.calls))


def test_mappings_numbered_from_1_are_read_by_their_names(run, server):
    def from_1(call):
        if call.stage != "categorize":
            return None
        mappings = json.loads(answer(call))["mappings"]
        names = [json.loads(name) for _, name in call.items]
        shifted = [
            {**m, "interest": m["interest"] + 1, "name": n}
            for m, n in zip(mappings, names, strict=True)
        ]
        return json.dumps({"mappings": shifted})

    run(*ONE, "--results-db", "sound.db")
    server.behave = from_1
    run(*ONE)
    assert found() == found("sound.db")


# The default judge


def test_several_language_models_need_a_judge(run, server):
    assert "--judge" in run("-m", "strong", "-m", "weak", exit_code=2).stderr
    assert not server.calls
    run("-m", "strong", "-m", "baseline:keywords", "--repeats", 2, "-n", 1)
    run("-m", "strong", "-m", "weak", "--judge", "self", "-n", 1)


TITLES = {
    "pl": ["Jak upiec domowy chleb na zakwasie", "Najlepsze otwarcia szachowe dla początkujących"],
    "ru": ["Как испечь домашний хлеб на закваске", "Лучшие шахматные дебюты для начинающих"],
    "de": ["Wie man zu Hause ein Sauerteigbrot backt", "Die besten Eröffnungen für Anfänger"],
}


@pytest.mark.parametrize("language", TITLES)
def test_the_default_embedded_judge_refuses_a_language_that_it_cannot_read(run, language):
    texts = enumerate(f"{title} {n}" for title in TITLES[language] for n in range(4))
    write_rows("log.csv", [("u", str(n), text, "explicit_positive") for n, text in texts])
    baseline = partial(run, "-m", "baseline:keywords")
    shown = " ".join(baseline(exit_code=2).stderr.split())
    assert f"'{language}'" in shown
    assert "--judge builtin:multilingual" in shown
    baseline("--judge", "builtin:lexical")
