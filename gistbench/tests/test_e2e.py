"""Against a real endpoint, named by GISTBENCH_E2E_BASE_URL (and _MODEL and _API_KEY).

CI serves SmolLM2-135M with llama-server. That model cannot do the task, which makes it a source of
really broken replies. The checks that rely on this are made only for it.
"""

import asyncio
import os
from pathlib import Path

import pytest

from gistbench.client.address import Address
from gistbench.client.engine import Engine, EngineSettings
from gistbench.judges.llm import LLMJudge
from gistbench.records.board import Sampling
from gistbench.tests.standin import write_rows
from gistbench.tests.stores import predict, query

URL = os.environ.get("GISTBENCH_E2E_BASE_URL")
MODEL = os.environ.get("GISTBENCH_E2E_MODEL", "smollm2-135m")
KEY = os.environ.get("GISTBENCH_E2E_API_KEY", "none")
CONTEXT_TOKENS = int(os.environ.get("GISTBENCH_E2E_CONTEXT", "4096"))
IS_TINY = MODEL == "smollm2-135m"

pytestmark = [pytest.mark.e2e, pytest.mark.skipif(not URL, reason="no GISTBENCH_E2E_BASE_URL")]
ENDPOINT = ("--base-url", URL, "--api-key", KEY, "--results-db", "r.db", "--concurrency", 1)
CHESS = [("u", f"c{n}", f"#chess opening {n}", "implicit_positive") for n in range(4)]
SURFING = [("u", f"s{n}", f"#surfing wave {n}", "implicit_negative") for n in range(4)]


def test_broken_replies_are_the_models_failures(cli):
    log = write_rows("log.csv", CHESS + SURFING)
    arguments = ("-d", log, "-m", MODEL, "--judge", "builtin:lexical", "--max-tokens", 48)
    result = cli("run", *arguments, *ENDPOINT)
    assert "Need 3 models" in result.stdout
    [(finished, chunks, failed)] = query("SELECT finished, chunks, failed_chunks FROM results")
    assert (finished, chunks) == (1, 1)
    assert query("SELECT DISTINCT input_tokens > 0, unmetered FROM spending") == [(1, 0)]
    if IS_TINY:
        assert failed == 1
        assert query("SELECT length(reply) > 0 FROM failures") == [(1,)]
        assert query("SELECT calls FROM spending WHERE stage = 'extract'") == [(2,)]
    assert "Paid for" not in cli("run", *arguments, *ENDPOINT).stderr


def test_a_judges_cut_replies_are_unjudged(cli):
    log = write_rows("log.csv", CHESS + SURFING)
    Path("t.csv").write_text("category_id,category_name\n701,Board games\n802,Water sports\n")
    mine = predict({"u": {"Chess openings": [row[1] for row in CHESS]}})
    options = ("--taxonomy", "t.csv", "--judge", MODEL, "--judge-max-tokens", 2)
    result = cli("run", "-d", log, *mine, *options, *ENDPOINT, exit_code=3)
    assert "unjudged" in result.stderr
    [(finished, unjudged)] = query("SELECT finished, unjudged FROM results")
    assert not finished
    assert unjudged > 0


def long_rows(count):
    """Rows that overflow the context together, by a tenth, and fit by halves."""
    words = " ".join(["chess"] * (CONTEXT_TOKENS * 11 // 10 // count))
    return [("u", f"c{n}", f"{words} {n}", "implicit_positive") for n in range(count)]


def test_an_overflowing_chunk_names_the_flag(cli):
    log = write_rows("log.csv", long_rows(10))
    arguments = ("-d", log, "-m", MODEL, "--judge", "builtin:lexical", "--max-tokens", 48)
    result = cli("run", *arguments, *ENDPOINT, exit_code=1)
    assert "Lower --chunk-size" in result.stderr
    assert query("SELECT * FROM results") == []


def test_an_overflowing_list_is_split_for_the_judge():
    async def ask():
        async with Engine(EngineSettings()) as engine:
            judge = LLMJudge(engine.connect(MODEL, Address(URL, KEY), Sampling(max_tokens=32)))
            await judge.relevant("Chess", [row[2] for row in long_rows(4)])
            return engine.meter.spent["relevance", MODEL]

    usage = asyncio.run(ask())
    assert usage.calls >= 2
    assert CONTEXT_TOKENS / 2 < usage.input_tokens / usage.calls < CONTEXT_TOKENS
