"""Record a real model's replies on the mock dataset, for `test_replay.py`.

    python -m gistbench.tests.replay.recording judge --base-url URL
    python -m gistbench.tests.replay.recording profiler --base-url URL

Serve SmolLM3-3B at the URL, as docs/real-models.md says. Record again after any change to the
protocol's requests, and then correct the values that the tests expect.
"""

import argparse
import json
import tempfile
from pathlib import Path

import aiohttp

from gistbench.cli import main as gistbench
from gistbench.seeds import digest
from gistbench.tests.standin import StandIn, completion, error

MODEL = "SmolLM3-3B"
DOMAINS = str(Path(__file__).with_name("domains.csv"))  # the default taxonomy's, as a short one
RUNS = {
    "judge": ("-m", "baseline:keywords", "--judge", MODEL, "-n", "1", "--taxonomy", DOMAINS),
    "profiler": ("-m", MODEL, "--max-tokens", "512", "--judge", "builtin:lexical"),
}


def command(role, url, store):
    fixed = ("-d", "mock", "--base-url", url, "--results-db", store)
    return ["run", *fixed, *RUNS[role]]


def file_of(role):
    return Path(__file__).with_name(f"{role}.jsonl")


def request_id(call):
    return digest(call.key)[:16]


def replaying(role):
    """A stand-in's behaviour: the recorded reply, or an error for a request that has none."""
    lines = file_of(role).read_text(encoding="utf-8").splitlines()
    recorded = {reply["request"]: reply for reply in map(json.loads, lines)}

    def behave(call):
        if reply := recorded.get(request_id(call)):
            return completion(call, reply["text"], finish=reply["finish"])
        return error(401, f"This {call.stage} request was never recorded. See recording.py.")

    return behave


def record(role, base_url):
    replies = {}

    async def forward(call):
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session:
            response = await session.post(
                f"{base_url}/chat/completions",
                json=call.body,
                headers={"X-GISTBench-Stage": call.stage},
                raise_for_status=True,
            )
            body = await response.json()
        [choice] = body["choices"]
        replies[call.stage, request_id(call)] = {
            "stage": call.stage,
            "request": request_id(call),
            "text": choice["message"]["content"],
            "finish": choice["finish_reason"],
        }
        return body

    with StandIn() as server, tempfile.TemporaryDirectory() as folder:
        server.behave = forward
        arguments = [*command(role, server.url, f"{folder}/r.db"), "--timeout", "3600"]
        arguments += ["--concurrency", "1"]
        gistbench(arguments, standalone_mode=False)
    lines = [json.dumps(replies[key]) + "\n" for key in sorted(replies)]
    file_of(role).write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("role", choices=list(RUNS))
    parser.add_argument("--base-url", required=True)
    given = parser.parse_args()
    record(given.role, given.base_url)
