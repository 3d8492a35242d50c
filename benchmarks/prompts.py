"""Trials of the prompts on a real model, one stage at a time.

    python -m benchmarks.prompts TRIAL --base-url URL --model NAME

TRIAL is one of:

    tastes                  How many of the mock's twelve tastes extraction names.
    rows LOG --user ID      What extraction finds in a user's newest 100 rows.
    labels FILE [--taxonomy FILE] [--part 2/3]
                            `audit judge --labels`, here on the second of every three interests.
                            Tune a prompt on one part, and report on another.

Replies are kept in the cache folder, so nothing is asked twice.
"""

import argparse
import asyncio
import json
import re

from gistbench.audits.asking import Asker
from gistbench.audits.label_files import MappingLabels, read_labels
from gistbench.audits.labels import ask_labels
from gistbench.client.calls import Chat
from gistbench.client.engine import Engine, EngineSettings
from gistbench.client.limiter import Limits
from gistbench.data import Dataset
from gistbench.download import open_dataset
from gistbench.files import cache_folder
from gistbench.judges.llm import LLMJudge
from gistbench.official import named_taxonomy
from gistbench.profilers.llm import LLMProfiler
from gistbench.records.board import Board, Entry, Sampling
from gistbench.records.evidence import Finding, UserResult
from gistbench.records.rule import EvidenceRule
from gistbench.run.connections import Endpoint
from gistbench.run.jobs import Progress
from gistbench.serialising import as_json
from gistbench.steps.extraction import extract

ROWS = 100
TASTES = {
    "user_1": ["hik", "bread|sourdough", "dog|pupp", "astronom|space"],
    "user_2": ["basketball|nba", "hip.?hop|rap", "mexican|taco", "strength|lifting|gym"],
    "user_3": ["chess", "cat", "plant", "watercolor|painting"],
}
"""Each mock user's tastes, as patterns of the names that count."""


async def findings_of(chat: Chat, dataset: Dataset, user: str) -> list[Finding]:
    rule = EvidenceRule(dataset.config.signals)
    board = Board(dataset.digest, chat.name, "none", rule=rule)
    profiler = LLMProfiler(chat, Entry(chat.name), board, dataset.config.object_name)
    result = UserResult()
    await extract(profiler, dataset.history(user), ROWS, result)
    return result.findings


async def tastes(chat: Chat, given: argparse.Namespace) -> None:
    mock, named = open_dataset("mock"), 0
    for user, patterns in TASTES.items():
        names = ", ".join(f.name for f in await findings_of(chat, mock, user))
        named += sum(bool(re.search(pattern, names, re.IGNORECASE)) for pattern in patterns)
        print(f"{user}: {names}")
    print(f"Named {named} of {sum(map(len, TASTES.values()))} tastes.")


async def rows(chat: Chat, given: argparse.Namespace) -> None:
    for finding in await findings_of(chat, open_dataset(given.file), given.user):
        print(f"{finding.name} ({len(finding.invented_ids)} invented ids)")
        for cited in finding.citations:
            print(f"    {cited.signal}: {cited.text}")


async def labels(chat: Chat, engine: Engine, given: argparse.Namespace) -> None:
    first, step = map(int, given.part.split("/"))
    read = read_labels(given.file, named_taxonomy(given.taxonomy) if given.taxonomy else None)
    if isinstance(read, MappingLabels):
        read = MappingLabels(read.taxonomy, read.labels[first - 1 :: step])
    else:
        interests = list(dict.fromkeys(pair.interest for pair in read))[first - 1 :: step]
        read = [pair for pair in read if pair.interest in interests]
    asker = Asker(engine, LLMJudge(chat), Progress("label"))
    print(json.dumps(as_json(await ask_labels(read, asker)), indent=2))


async def run_trial(given: argparse.Namespace) -> None:
    settings = EngineSettings(Limits(concurrency=1, timeout_seconds=3600))
    async with Engine(settings, cache_folder() / "prompt-trials.cache") as engine:
        sampling = Sampling(max_tokens=given.max_tokens)
        chat = Endpoint([given.base_url]).connect(engine, given.model, sampling)
        if given.trial == "tastes":
            await tastes(chat, given)
        elif given.trial == "rows":
            await rows(chat, given)
        else:
            await labels(chat, engine, given)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trial", choices=["tastes", "rows", "labels"])
    parser.add_argument("file", nargs="?")
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--max-tokens", type=int)
    parser.add_argument("--user")
    parser.add_argument("--taxonomy")
    parser.add_argument("--part", default="1/1")
    given = parser.parse_args()
    if given.trial != "tastes" and not given.file:
        parser.error(f"{given.trial} needs a file")
    if given.trial == "rows" and not given.user:
        parser.error("rows needs --user")
    asyncio.run(run_trial(given))


if __name__ == "__main__":
    main()
