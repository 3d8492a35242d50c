"""A simulated chat endpoint with a fixed number of slots, in a process of its own.

It is no model, and its scores mean nothing. It only gives the pipeline a realistic amount of work:
about 220 interests for a 4,200-row user, of which 57% verify. Half of the rest cite too few items,
and half are judged irrelevant. Names fall into 125 categories. A taste has ten likes and ten
dislikes, and each list covers half of the hidden items. Tokens are characters / 4.
"""

import asyncio
import json
import multiprocessing
import random
import re
import time
import urllib.request
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

from aiohttp import web

INTERESTS_PER_ROW = 220 / 4200
SHARE_VERIFIED = 0.57
CATEGORIES_USED = 125
CITATIONS = 6
NAMES_PER_LIST = 10

_ITEM = re.compile(r"^\[(\w+)\] (\S+)", re.MULTILINE)
_QUOTED_NAME = re.compile(r'^\S+ (".*")$', re.MULTILINE)


def answer(stage: str, work: str) -> object:
    rng = random.Random(zlib.crc32(work.encode()))
    if stage == "extract":
        items = _ITEM.findall(work)
        liked = [id_ for id_, signal in items if signal == "implicit_positive"]
        count = int(len(items) * INTERESTS_PER_ROW + rng.random())
        return [_interest(liked, rng) for _ in range(count)]
    if stage == "taste":
        return {
            key: [f"Lasting subject number {rng.randrange(10**6)}" for _ in range(NAMES_PER_LIST)]
            for key in ("likes", "dislikes")
        }
    if stage == "categorize":
        names = map(json.loads, _QUOTED_NAME.findall(work))
        ids = [1 + zlib.crc32(name.encode()) % CATEGORIES_USED for name in names]
        return {"mappings": [{"interest": n, "category": id_} for n, id_ in enumerate(ids)]}
    if stage == "relevance":
        return {"items": [] if "Misread" in work else list(range(CITATIONS))}
    shown = len(_ITEM.findall(work))
    return {"items": rng.sample(range(shown), 5 if stage == "retrieve" else shown // 2)}


def _interest(liked: list[str], rng: random.Random) -> dict[str, Any]:
    kind = "Lasting" if rng.random() < SHARE_VERIFIED else rng.choice(["Misread", "Passing"])
    return {
        "interest": f"{kind} interest number {rng.randrange(10**6)}",
        "item_ids": rng.sample(liked, min(len(liked), 2 if kind == "Passing" else CITATIONS)),
        "evidence_excerpt": "#Some #Hashtags #From #The #Cited #Items " * 2,
        "brief_rationale": "The user watched several videos on this subject to the end. " * 2,
    }


async def _serve(slots: int, seconds: float, ready: Connection) -> None:
    free, stats = asyncio.Semaphore(slots), {"calls": 0, "busy": 0.0}

    async def complete(request: web.Request) -> web.Response:
        messages = (await request.json())["messages"]
        async with free:
            began = time.monotonic()
            text = json.dumps(answer(request.headers["X-GISTBench-Stage"], messages[-1]["content"]))
            await asyncio.sleep(seconds - (time.monotonic() - began))
        stats["calls"] += 1
        stats["busy"] += seconds
        prompt = sum(len(message["content"]) for message in messages)
        usage = {"prompt_tokens": prompt // 4, "completion_tokens": len(text) // 4}
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": usage})

    async def report(_: web.Request) -> web.Response:
        return web.json_response(stats)

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/stats", report)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    ready.send(runner.addresses[0][1])
    await asyncio.Event().wait()


def _main(slots: int, seconds: float, ready: Connection) -> None:
    asyncio.run(_serve(slots, seconds, ready))


@contextmanager
def simulated_endpoint(slots: int, seconds: float) -> Iterator[str]:
    """Yield the base URL of an endpoint whose calls each hold a slot for `seconds`."""
    context = multiprocessing.get_context("spawn")
    port, ready = context.Pipe(duplex=False)
    process = context.Process(target=_main, args=(slots, seconds, ready), daemon=True)
    process.start()
    try:
        yield f"http://127.0.0.1:{port.recv()}/v1"
    finally:
        process.kill()


def busy_seconds(url: str) -> float:
    """The slot time that the endpoint has spent on calls."""
    with urllib.request.urlopen(f"{url}/stats") as response:
        return float(json.load(response)["busy"])
