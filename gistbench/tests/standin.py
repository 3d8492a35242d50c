"""A stand-in chat endpoint, over real HTTP. It answers from each request's content.

It is no language model: an item's topic is the first word of its text, and an interest's is the
first word of its name. The models `strong`, `middling` and `weak` profile with that much skill,
and any model judges perfectly.
"""

import asyncio
import csv
import inspect
import json
import re
import threading
import zlib
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from gistbench.files import ASSETS

EXAM = json.loads((ASSETS / "exam.json").read_text(encoding="utf-8"))
TOPICS = ["chess", "surfing", "baking", "jazz", "tennis", "pottery", "camping", "anime", "poker"]


@dataclass
class Call:
    """A request, as it arrived."""

    stage: str
    body: dict
    headers: dict
    path: str

    @property
    def model(self):
        return self.body["model"]

    @property
    def work(self):
        *system, last = self.body["messages"]
        if self.stage == "categorize" and not system:  # the categories open the user's message
            return last["content"].split("\n\n", 1)[-1]
        return last["content"]

    @property
    def key(self):
        return json.dumps([self.model, self.body["messages"]])

    @property
    def items(self):
        return re.findall(r"^\[(.*?)\] (.*)$", self.work, re.MULTILINE)

    @property
    def interests(self):
        return list(map(json.loads, re.findall(r"^Interest: (.*)$", self.work, re.MULTILINE)))


def topic(text):
    return text.split()[0].lstrip("#").lower()


def profile(call):
    cited = {}
    for id_, line in call.items:
        signal, _, text = line.partition(" - ")
        if signal.endswith("positive"):
            cited.setdefault(topic(text), []).append(id_)
    named = [(f"{name.title()} videos", ids) for name, ids in sorted(cited.items()) if len(ids) > 2]
    if call.model.startswith("middling"):
        named = [*named[:2], ("Knitting videos", named[-1][1])] if named else []
    elif call.model.startswith("weak"):
        named = [*named[:1], ("Rowing videos", ["nowhere"]), ("Opera videos", [])]
    return [{"interest": name, "item_ids": ids} for name, ids in named]


def taste(call):
    """Topics by the share of their items that were liked. A weaker model names fewer."""
    liked = {}
    for _, line in call.items:
        signal, _, text = line.partition(" - ")
        liked.setdefault(f"{topic(text).title()} videos", []).append(signal.endswith("positive"))
    shares = {name: sum(own) / len(own) for name, own in sorted(liked.items())}
    ranked = sorted(shares, key=shares.get, reverse=True)
    most = 1 if call.model.startswith("weak") else 3 if call.model.startswith("middling") else 8
    likes = [name for name in ranked if shares[name] > 0.5]
    dislikes = [name for name in reversed(ranked) if shares[name] < 0.5]
    return {"likes": likes[:most], "dislikes": dislikes[:most]}


def exam_answer(call):
    """The right answer to a question of the exam, and None to any other."""
    if call.stage == "categorize":
        names = [json.loads(quoted) for _, quoted in call.items]
        right = [EXAM["categories"].get(name) for name in names]
        pairs = [{"interest": n, "category": category} for n, category in enumerate(right)]
        return json.dumps({"mappings": pairs}) if right and all(right) else None
    right = [text for name in call.interests for text in EXAM["topics"].get(name, ())]
    picks = [int(n) for n, text in call.items if text in right]
    return json.dumps({"items": picks}) if picks else None


def answer(call):
    """The text of a good reply to this call."""
    if right := exam_answer(call):
        return right
    if call.stage == "extract":
        return json.dumps(profile(call))
    if call.stage == "taste":
        return json.dumps(taste(call))
    if call.stage == "categorize":
        categories = call.body["messages"][0]["content"].removesuffix(call.work)
        ids = re.findall(r"^\[(\d+)\] ", categories, re.MULTILINE)
        names = {n: json.loads(name) for n, name in call.items}
        chosen = {n: ids[zlib.crc32(topic(name).encode()) % len(ids)] for n, name in names.items()}
        pairs = [{"interest": int(n), "category": int(id_)} for n, id_ in chosen.items()]
        return json.dumps({"mappings": pairs})
    wanted = {topic(name) for name in call.interests}
    return json.dumps({"items": [int(n) for n, text in call.items if topic(text) in wanted]})


def completion(call, text, *, finish="stop", **fields):
    """The JSON of a chat completion. `fields` replace its top-level keys."""
    prompt = sum(len(message["content"]) for message in call.body["messages"])
    return {
        "model": call.model,
        "choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": finish}],
        "usage": {"prompt_tokens": prompt // 4, "completion_tokens": len(text or "") // 4},
        **fields,
    }


def cut_off(call, text):
    """A reply that has used up its output cap."""
    reply = completion(call, text, finish="length")
    cap = call.body.get("max_tokens") or call.body.get("max_completion_tokens")
    reply["usage"]["completion_tokens"] = cap or 2**15
    return reply


def error(status, message, headers=None, **fields):
    return web.json_response(
        {"error": {"message": message, **fields}}, status=status, headers=headers
    )


class StandIn:
    """Set `behave` to a function (or coroutine function) of a `Call`, to depart from good replies.

    It may return None for the good reply, a reply's text, a completion's JSON or a whole response.
    """

    def __init__(self):
        self.calls = []
        self.behave = lambda call: None
        self.in_flight = self.most_in_flight = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def stages(self, stage):
        return [call for call in self.calls if call.stage == stage]

    def routes(self):
        return [web.post("/{prefix:.*}chat/completions", self._handle)]

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.root = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.root}/v1"

    async def _handle(self, request):
        stage = request.headers.get("X-GISTBench-Stage")
        call = Call(stage, await request.json(), request.headers, request.path_qs)
        call.request = request
        self.calls.append(call)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            reply = self.behave(call)
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.in_flight -= 1
        if reply is None:
            reply = answer(call)
        if isinstance(reply, str):
            reply = completion(call, reply)
        return web.json_response(reply) if isinstance(reply, dict) else reply


def write_rows(path, rows):
    """A log of (user, object, text, signal) rows, with a time where a row has a fifth value."""
    columns = ["user_id", "object_id", "object_text", "interaction_type", "interaction_time"]
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns[: len(rows[0])], *rows])
    return Path(path)


def write_log(path="log.csv", users=4):
    """Each user likes four topics, with four to six items each, and skips another."""
    rows = []
    for user in range(users):
        for offset in range(5):
            name = TOPICS[(user + 2 * offset) % len(TOPICS)]
            for n in range(4 + (user + offset) % 3):
                liked = "explicit_positive" if n == 0 else "implicit_positive"
                signal = "implicit_negative" if offset == 4 else liked
                rows.append((f"u{user}", f"{name}-{user}-{n}", f"#{name} clip {user}.{n}", signal))
    return write_rows(path, rows)
