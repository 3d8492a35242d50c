"""Generate under either mask, in one batch that prompts join and finished replies leave."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import psutil
import torch
import transformers
from torch.nn.functional import pad

from gistbench.errors import GistbenchError
from gistbench.local.decoding import Completion, Decoding, Job, choose_tokens
from gistbench.local.model import LocalModel
from gistbench.local.segments import FULL_LAYER, SLIDING_LAYER, Batch, layer_types

_PREFILL_TOKENS = 4096  # enough to keep a GPU busy
_MOST_PADDING = 0.25  # of the longest prompt that is read with others
_USUAL_REPLY_TOKENS = 1024
_SHARE_OF_FREE_MEMORY = 0.6
_ACTIVATIONS_PER_CACHE = 4  # memory that reading a prompt takes, for each byte that it leaves


@dataclass
class _Row:
    job: Job
    stream: torch.Generator
    written: list[int] = field(default_factory=list)


class Batcher:
    """Serves jobs with as many at once as free memory holds, and with fewer once it has run out."""

    def __init__(self, model: LocalModel, decoding: Decoding) -> None:
        self._model, self._decoding = model, decoding
        # Keys and values can be set side by side. A convolution's or a recurrence's state cannot.
        has_only_attention = layer_types(model.network) <= {FULL_LAYER, SLIDING_LAYER}
        self._can_join = has_only_attention and not getattr(model.network, "_is_stateful", False)
        self._most_tokens: int | None = None

    def serve(self, waiting: deque[Job], stop: threading.Event) -> None:
        """Until no job is left or `stop` is set. Another thread may add to `waiting` meanwhile."""
        while waiting and not stop.is_set():
            taken: list[_Row] = []
            most_tokens = self._most_tokens or self._tokens_that_fit()
            try:
                with torch.inference_mode():
                    self._serve(waiting, taken, most_tokens, stop)
            except torch.OutOfMemoryError:
                if len(taken) == 1:
                    raise GistbenchError(
                        f"{self._model.name} ran out of memory on a single prompt. Lower "
                        "--chunk-size or --max-tokens, and run again to go on."
                    ) from None
                self._most_tokens = _tokens_held([row.job for row in taken]) // 2
                waiting.extendleft(row.job for row in reversed(taken))

    def _serve(
        self, waiting: deque[Job], taken: list[_Row], most_tokens: int, stop: threading.Event
    ) -> None:
        running: _Running | None = None
        while (running or waiting) and not stop.is_set():
            while (self._can_join or not running) and (
                rows := self._take(waiting, taken, most_tokens)
            ):
                taken += rows
                joining = _Running(self._model.network, rows, plain_cache=self._can_join)
                running = running.joined_by(joining) if running else joining
            assert running
            streams = [row.stream for row in running.rows]
            tokens = choose_tokens(running.scores, running.seen, self._decoding, streams)
            going_on = [
                at
                for at, (row, token) in enumerate(zip(running.rows, tokens.tolist(), strict=True))
                if not self._ends_with(row, token)
            ]
            taken[:] = [running.rows[at] for at in going_on]
            running = running.after(tokens, going_on) if going_on else None

    def _ends_with(self, row: _Row, token: int) -> bool:
        row.written.append(token)
        has_ended = token in self._model.end_ids
        if is_done := has_ended or len(row.written) >= row.job.prompt.cap:
            row.job.finish(Completion(row.written, truncated=not has_ended))
        return is_done

    def _take(self, waiting: deque[Job], taken: Sequence[_Row], most_tokens: int) -> list[_Row]:
        """The job that has waited longest, with others of about its length, as far as they fit."""
        held, jobs = [row.job for row in taken], list[Job]()
        most_read = _PREFILL_TOKENS if self._can_join else most_tokens // _ACTIVATIONS_PER_CACHE
        for job in waiting.copy():
            lengths = [len(one.prompt.tokens.ids) for one in (*jobs, job)]
            is_alike = min(lengths) >= (1 - _MOST_PADDING) * max(lengths)
            if jobs and not (is_alike and max(lengths) * len(lengths) <= most_read):
                continue
            if (held or jobs) and _tokens_held([*held, *jobs, job]) > most_tokens:
                break
            jobs.append(job)
            waiting.remove(job)
        device = self._model.network.device
        return [_Row(job, torch.Generator(device).manual_seed(job.prompt.seed)) for job in jobs]

    def _tokens_that_fit(self) -> int:
        network = self._model.network
        if network.device.type == "cpu":
            free = psutil.virtual_memory().available
        else:
            torch.accelerator.empty_cache()
            free, _ = torch.accelerator.get_memory_info(network.device)
        config = network.config.get_text_config()
        heads = getattr(config, "num_attention_heads", 1)
        width = getattr(config, "head_dim", None) or config.hidden_size // heads
        width *= getattr(config, "num_key_value_heads", None) or heads
        token_bytes = 2 * config.num_hidden_layers * width * network.dtype.itemsize
        return int(free * _SHARE_OF_FREE_MEMORY / token_bytes)


def _tokens_held(jobs: Sequence[Job]) -> int:
    """Every row is as long as the longest."""
    lengths = (len(j.prompt.tokens.ids) + min(j.prompt.cap, _USUAL_REPLY_TOKENS) for j in jobs)
    return len(jobs) * max(lengths)


class _Running:
    """Rows whose prompts have been read, padded on the left. `scores` are of their next tokens."""

    scores: torch.Tensor

    def __init__(self, network: Any, rows: list[_Row], *, plain_cache: bool) -> None:
        batch = Batch.of([row.job.prompt.tokens for row in rows], network.device)
        self.rows, self._network, self._plain_cache = rows, network, plain_cache
        self._ids, self._is_real = batch.ids, batch.is_real
        self._cache = transformers.DynamicCache(config=None if plain_cache else network.config)
        self._read(batch.model_inputs(network))

    @property
    def seen(self) -> torch.Tensor:
        """Each row's tokens, with its last in place of padding."""
        return torch.where(self._is_real.bool(), self._ids, self._ids[:, -1:])

    def joined_by(self, other: "_Running") -> "_Running":
        width = max(self._ids.shape[1], other._ids.shape[1])

        def stacked(*parts: torch.Tensor) -> torch.Tensor:
            if parts[0].dim() == 2:
                return torch.cat([pad(one, (width - one.shape[1], 0)) for one in parts])
            return torch.cat([pad(one, (0, 0, width - one.shape[2], 0)) for one in parts])

        for ours, theirs in zip(self._cache.layers, other._cache.layers, strict=True):
            ours.keys = stacked(ours.keys, theirs.keys)
            ours.values = stacked(ours.values, theirs.values)
        self._ids = stacked(self._ids, other._ids)
        self._is_real = stacked(self._is_real, other._is_real)
        self.rows, self.scores = [*self.rows, *other.rows], torch.cat([self.scores, other.scores])
        return self

    def after(self, tokens: torch.Tensor, going_on: list[int]) -> "_Running":
        """Drop the other rows, and read the next token of these."""
        if len(going_on) < len(self.rows):
            kept = torch.tensor(going_on, device=tokens.device)
            self.rows, tokens = [self.rows[at] for at in going_on], tokens[kept]
            self._cache.reorder_cache(kept)
            self._ids, self._is_real = self._ids[kept], self._is_real[kept]
            if self._plain_cache and (unused := int(self._is_real.any(dim=0).int().argmax())):
                self._ids, self._is_real = self._ids[:, unused:], self._is_real[:, unused:]
                for layer in self._cache.layers:
                    layer.keys = layer.keys[:, :, unused:]
                    layer.values = layer.values[:, :, unused:]
        positions = self._is_real.sum(dim=1, keepdim=True)
        self._ids = torch.cat([self._ids, tokens[:, None]], dim=1)
        self._is_real = pad(self._is_real, (0, 1), value=1)
        self._read(
            {
                "input_ids": tokens[:, None],
                "attention_mask": self._is_real,
                "position_ids": positions,
            }
        )
        return self

    def _read(self, inputs: dict[str, Any]) -> None:
        output = self._network(**inputs, cache=self._cache, use_cache=True, logits_to_keep=1)
        self.scores = output.logits[:, -1]
