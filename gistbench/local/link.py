"""The engine's link to a model in this process: calls that are waiting go through it in batches."""

import asyncio
import logging
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from typing import Any
from weakref import WeakValueDictionary

from jinja2 import TemplateError

from gistbench.client.calls import Body, Failure, Fault, Reply, Request
from gistbench.client.reasoning import final_answer
from gistbench.errors import InputError
from gistbench.local.batching import Batcher
from gistbench.local.chats import ChatEncoder
from gistbench.local.checkpoint import Checkpoint
from gistbench.local.decoding import Completion, Decoding, Job, Prompt
from gistbench.local.model import LocalModel
from gistbench.local.paged import PagedBatcher, suits_paging
from gistbench.records.board import Sampling
from gistbench.seeds import seeded
from gistbench.text import encodable, listing

log = logging.getLogger(__name__)

_LEAST_ROOM = 256  # tokens that a prompt must leave for its reply, unless the cap is lower
_GATHER_SECONDS = 0.05
_TEMPLATE_OPTIONS = "chat_template_kwargs"

_loaded: "WeakValueDictionary[str, LocalModel]" = WeakValueDictionary()
"""By identity, so that a model that is also the judge is in memory once."""

_worker = ThreadPoolExecutor(1)
"""One batch runs at a time, whichever model's it is, since each takes the whole device."""


class LocalLink:
    """Answers calls with a checkpoint. Replies are not constrained to a schema."""

    def __init__(self, checkpoint: Checkpoint, sampling: Sampling) -> None:
        self._identity, self._draw = checkpoint.identity, sampling.draw
        decoding, template_options = _read_sampling(sampling)
        if not (model := _loaded.get(checkpoint.identity)):
            log.info("Loading %s, under the %s mask.", checkpoint.name, checkpoint.attention)
            model = _loaded[checkpoint.identity] = LocalModel(checkpoint)
        self._model = model
        self._encoder = ChatEncoder(model.tokenizer, template_options)
        self._batcher = (
            PagedBatcher(model) if suits_paging(model, decoding) else Batcher(model, decoding)
        )
        self._waiting: deque[Job] = deque()
        self._serving: asyncio.Task[None] | None = None
        self._closed = threading.Event()

    async def post(self, request: Request, body: Body) -> Reply | Failure:
        model = self._model
        try:
            tokens = self._encoder.prompt(body["messages"], segmented=model.is_segmented)
        except TemplateError as error:  # such as one that takes no system message
            return Failure(Fault.REJECTED, f"its chat template says: {error}")
        room = model.context - len(tokens.ids)
        cap = body.get("max_tokens", room)
        if room < max(min(cap, _LEAST_ROOM), 1):
            return Failure(
                Fault.OVERFLOW,
                f"a prompt of {len(tokens.ids):,} tokens leaves no room for a reply in its context "
                f"of {model.context:,}",
            )
        seed = seeded("local", body["messages"], self._draw).getrandbits(63)
        completion = await self._complete(Prompt(tokens, min(cap, room), seed))
        text = self._encoder.reply(tokens, completion.ids[: None if completion.truncated else -1])
        answer = final_answer(text)
        return Reply(
            encodable(answer),
            truncated=completion.truncated,
            input_tokens=len(tokens.ids),
            output_tokens=len(completion.ids),
            served_model=self._identity,
            thought=answer != text,  # never mere prose, which would raise a rambling model's cap
        )

    async def close(self) -> None:
        self._closed.set()
        if self._serving:
            self._serving.cancel()

    async def _complete(self, prompt: Prompt) -> Completion:
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[Completion] = loop.create_future()

        def settle(completion: Completion) -> None:
            if not outcome.done():
                outcome.set_result(completion)

        def finish(completion: Completion) -> None:
            if not self._closed.is_set():
                loop.call_soon_threadsafe(settle, completion)

        self._waiting.append(Job(prompt, finish))
        if not self._serving or (self._serving.done() and not self._serving.exception()):
            self._serving = asyncio.create_task(self._serve())
        serving = self._serving
        either: list[asyncio.Future[Any]] = [outcome, serving]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not outcome.done():
            serving.result()  # raises what stopped it
        return outcome.result()

    async def _serve(self) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        while self._waiting and not self._closed.is_set():
            await asyncio.wrap_future(
                _worker.submit(self._batcher.serve, self._waiting, self._closed)
            )


def _read_sampling(sampling: Sampling) -> tuple[Decoding, dict[str, Any]]:
    """The decoding and the chat template's options, from the fields that vLLM takes them in."""
    body = dict(sampling.extra_body)
    template_options = body.pop(_TEMPLATE_OPTIONS, {})
    numbers = [one.name for one in fields(Decoding) if one.name != "temperature"]
    is_valid = isinstance(template_options, dict) and all(
        name in numbers and isinstance(value, int if name == "top_k" else int | float) and value > 0
        for name, value in body.items()
    )
    if not is_valid:
        raise InputError(
            f"For a local model, --extra-body takes only {_TEMPLATE_OPTIONS}, an object, and the "
            f"positive numbers {listing(numbers)}. For anything else, serve it and give --base-url."
        )
    if sampling.reasoning_effort:
        template_options = {"reasoning_effort": sampling.reasoning_effort, **template_options}
    return Decoding(sampling.temperature, **body), template_options
