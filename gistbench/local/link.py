"""The engine's link to a model in this process: calls that are waiting go through it in batches."""

import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import torch
from jinja2 import TemplateError

from gistbench.client.calls import Body, Failure, Fault, Reply, Request
from gistbench.client.reasoning import final_answer
from gistbench.errors import GistbenchError, InputError
from gistbench.local.checkpoint import Checkpoint
from gistbench.local.model import Completion, Decoding, LocalModel, Prompt
from gistbench.local.segments import ChatEncoder
from gistbench.records.board import Sampling
from gistbench.seeds import seeded
from gistbench.text import encodable, listing

log = logging.getLogger(__name__)

_BATCH_TOKENS = 16_384
"""The most prompt tokens in a batch, padding included, unless one prompt is longer."""

_MOST_PADDING = 0.25  # of a batch's longest prompt
_LEAST_ROOM = 256  # tokens that a prompt must leave for its reply, unless the cap is lower
_GATHER_SECONDS = 0.05
_THINK, _HEADER_TOKENS = "<think>", 16
_TEMPLATE_OPTIONS = "chat_template_kwargs"

_loaded: "WeakValueDictionary[str, LocalModel]" = WeakValueDictionary()
"""By identity, so that a model that is also the judge is in memory once."""

_worker = ThreadPoolExecutor(1)
"""One batch runs at a time, whichever model's it is, since each takes the whole device."""


class _Waiting(NamedTuple):
    prompt: Prompt
    outcome: "asyncio.Future[Completion]"

    @property
    def length(self) -> int:
        return len(self.prompt.tokens.ids)


class LocalLink:
    """Answers calls with a checkpoint. Replies are not constrained to a schema."""

    def __init__(self, checkpoint: Checkpoint, sampling: Sampling) -> None:
        self._identity, self._draw = checkpoint.identity, sampling.draw
        self._decoding, template_options = _read_sampling(sampling)
        if not (model := _loaded.get(checkpoint.identity)):
            log.info("Loading %s, under the %s mask.", checkpoint.name, checkpoint.attention)
            model = _loaded[checkpoint.identity] = LocalModel(checkpoint)
        self._model = model
        self._encoder = ChatEncoder(model.tokenizer, template_options)
        self._waiting: list[_Waiting] = []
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
        text = model.text_of(completion)
        if model.tokenizer.decode(tokens.ids[-_HEADER_TOKENS:]).rstrip().endswith(_THINK):
            text = _THINK + text  # the chat template opened the reasoning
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
        waiting = _Waiting(prompt, asyncio.get_running_loop().create_future())
        self._waiting.append(waiting)
        if not self._serving or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return await waiting.outcome

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        while batch := await self._next_batch():
            try:
                completions = await loop.run_in_executor(_worker, self._generate, batch)
            except Exception as error:
                for one in batch:
                    if not one.outcome.done():
                        one.outcome.set_exception(error)
                continue
            for one, completion in zip(batch, completions, strict=True):
                if not one.outcome.done():
                    one.outcome.set_result(completion)

    async def _next_batch(self) -> list[_Waiting]:
        """The call that has waited longest, with others of about its length."""
        seen = 0
        while len(self._waiting) > seen:  # calls are still arriving
            seen = len(self._waiting)
            await asyncio.sleep(_GATHER_SECONDS)
        waiting = [one for one in self._waiting if not one.outcome.done()]
        batch: list[_Waiting] = []
        for one in sorted(waiting, key=lambda one: abs(one.length - waiting[0].length)):
            if not batch or _fit_together([*batch, one]):
                batch.append(one)
        taken = {one.outcome for one in batch}
        self._waiting = [one for one in waiting if one.outcome not in taken]
        return batch

    def _generate(self, batch: list[_Waiting]) -> list[Completion]:
        try:
            return self._model.generate([one.prompt for one in batch], self._decoding, self._closed)
        except torch.OutOfMemoryError:
            raise GistbenchError(
                f"{self._model.name} ran out of memory on a batch of {len(batch)}. Lower "
                "--concurrency (or, for `run`, --chunk-size), and run again to go on."
            ) from None


def _fit_together(batch: list[_Waiting]) -> bool:
    longest, shortest = max(one.length for one in batch), min(one.length for one in batch)
    return longest * len(batch) <= _BATCH_TOKENS and longest - shortest <= _MOST_PADDING * longest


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
