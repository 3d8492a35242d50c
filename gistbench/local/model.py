"""A checkpoint in memory, and generation under its mask."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from peft import PeftModel

from gistbench.errors import InputError
from gistbench.local.checkpoint import SEGMENT, Checkpoint
from gistbench.local.segments import NO_SEGMENT, Batch, Tokens
from gistbench.text import one_line

_CAUSE_CHARACTERS = 300


@dataclass(frozen=True)
class Decoding:
    """How tokens are chosen. At temperature 0 it is the likeliest, whatever the checkpoint says."""

    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    repetition_penalty: float = 1.0


@dataclass(frozen=True)
class Prompt:
    """What to continue, by at most `cap` tokens. `seed` makes a sample repeatable."""

    tokens: Tokens
    cap: int
    seed: int = 0


@dataclass(frozen=True)
class Completion:
    """The tokens that were generated, with the one that ended them unless `truncated`."""

    ids: list[int]
    truncated: bool


class LocalModel:
    """A causal language model and its tokenizer, on a GPU if there is one.

    A CPU uses float32, in which a reply hardly depends on its batch. For `training` it keeps the
    checkpoint's half precision if it has instructions for that, which are about twice as fast.
    """

    def __init__(
        self, checkpoint: Checkpoint, attention: str | None = None, *, training: bool = False
    ) -> None:
        self.name = checkpoint.name
        self.is_segmented = (attention or checkpoint.attention) == SEGMENT
        self.network, self.tokenizer = _load(
            checkpoint, half_on_cpu=training and _cpu_has_bfloat16()
        )
        named = self.network.generation_config.eos_token_id
        ends = [*(named if isinstance(named, list) else [named]), self.tokenizer.eos_token_id]
        self._end_ids = [end for end in ends if end is not None]
        # The checkpoint's own defaults for sampling would apply unasked, and be in no label.
        self.network.generation_config = transformers.GenerationConfig()
        if self.is_segmented:
            self._check_obeys_segments()

    @property
    def context(self) -> int:
        """The most tokens in a chat. A segment mask would override a sliding window."""
        config = self.network.config.get_text_config()
        window = getattr(config, "sliding_window", None) if self.is_segmented else None
        length = getattr(config, "max_position_embeddings", None) or self.tokenizer.model_max_length
        return int(min(length, window or length))

    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, stop: threading.Event | None = None
    ) -> list[Completion]:
        """Continue the prompts together. Setting `stop` ends it early."""
        batch = Batch.of([prompt.tokens for prompt in prompts], self.network.device)
        width = batch.ids.shape[1]
        caps = torch.tensor([prompt.cap for prompt in prompts], device=batch.ids.device)

        def is_done(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            return (caps <= ids.shape[1] - width) | bool(stop and stop.is_set())

        rows = self.network.generate(
            input_ids=batch.ids,
            attention_mask=batch.is_real,
            cache=self._prefill(batch) if self.is_segmented else None,
            max_new_tokens=int(caps.max()),
            do_sample=False,
            eos_token_id=self._end_ids,
            pad_token_id=self._end_ids[0],
            logits_processor=_processors(decoding, prompts, batch),
            stopping_criteria=transformers.StoppingCriteriaList([is_done]),
        )[:, width:].tolist()
        return [self._completion(row[: one.cap]) for row, one in zip(rows, prompts, strict=True)]

    def text_of(self, completion: Completion) -> str:
        """Special tokens are kept, since some of them mark where reasoning ends."""
        ids = completion.ids if completion.truncated else completion.ids[:-1]
        return str(self.tokenizer.decode(ids))

    def _prefill(self, batch: Batch) -> Any:
        """The cache of all but the last token, under the segment mask, which `generate` refuses."""
        cache = transformers.DynamicCache(config=self.network.config)
        inputs = batch.without_last_token().model_inputs(self.network.dtype)
        with torch.no_grad():
            self.network.base_model(**inputs, cache=cache, use_cache=True)
        return cache

    def _completion(self, row: list[int]) -> Completion:
        end = next((at for at, token in enumerate(row) if token in self._end_ids), None)
        return Completion(row, True) if end is None else Completion(row[: end + 1], False)

    def _check_obeys_segments(self) -> None:
        """Some architectures take a mask and ignore it. Here a token must see the next one."""
        chats = [Tokens([1, second, 1], [0, 0, NO_SEGMENT]) for second in (2, 3)]
        inputs = Batch.of(chats, self.network.device).model_inputs(self.network.dtype)
        try:
            with torch.no_grad():
                obeys = not torch.equal(*self.network(**inputs).logits[:, 0])
        except (RuntimeError, TypeError, ValueError):
            obeys = False
        if not obeys:
            raise InputError(
                f"{self.name} does not take a segment mask. Use --attention causal, or a model "
                "with ordinary attention, such as a Llama or a Qwen."
            )


def _cpu_has_bfloat16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def _load(checkpoint: Checkpoint, *, half_on_cpu: bool) -> tuple[Any, Any]:
    """The network, with any adapter merged into it, and the tokenizer."""
    whole = checkpoint.base or checkpoint
    has_tokenizer = (checkpoint.folder / "tokenizer_config.json").is_file()
    gpu = torch.accelerator.current_accelerator(check_available=True)
    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            (checkpoint if has_tokenizer else whole).folder, trust_remote_code=False
        )
        network = transformers.AutoModelForCausalLM.from_pretrained(
            whole.folder,
            dtype="auto" if gpu or half_on_cpu else torch.float32,
            device_map="auto" if gpu else None,
            trust_remote_code=False,
            use_safetensors=True,
        )
        if checkpoint.base:
            network = PeftModel.from_pretrained(network, checkpoint.folder).merge_and_unload()
    except Exception as error:  # each of the libraries that read a checkpoint has its own errors
        raise InputError(f"Cannot load {checkpoint.name}. {_why_not_loaded(error)}") from error
    if not tokenizer.chat_template:
        raise InputError(
            f"{checkpoint.name} has no chat template. Use its instruction-tuned version, or put a "
            "chat_template.jinja in its folder."
        )
    return network.eval(), tokenizer


def _why_not_loaded(error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return "It needs its own code, which is never run here. Serve it, and give --base-url."
    cause = one_line(str(error))[:_CAUSE_CHARACTERS].rstrip(".")
    return f"{cause}. Give a whole causal language model that this transformers knows."


def _processors(decoding: Decoding, prompts: Sequence[Prompt], batch: Batch) -> Any:
    """What turns the model's scores into ones whose highest is the token to take."""
    steps: list[Any] = []
    if decoding.repetition_penalty != 1:
        steps.append(_RepetitionPenalty(decoding.repetition_penalty, batch))
    if decoding.temperature:
        steps.append(transformers.TemperatureLogitsWarper(float(decoding.temperature)))
        if decoding.top_k > 0:
            steps.append(transformers.TopKLogitsWarper(decoding.top_k))
        if decoding.top_p < 1:
            steps.append(transformers.TopPLogitsWarper(decoding.top_p))
        steps.append(_GumbelNoise(prompts))
    return transformers.LogitsProcessorList(steps)


class _RepetitionPenalty:
    """The stock penalty, but for padding, which would make a reply depend on its batch."""

    def __init__(self, penalty: float, batch: Batch) -> None:
        self._stock = transformers.RepetitionPenaltyLogitsProcessor(float(penalty))
        self._prompts = torch.where(batch.is_real.bool(), batch.ids, batch.ids[:, -1:])

    def __call__(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        seen = torch.cat([self._prompts, ids[:, self._prompts.shape[1] :]], dim=1)
        return self._stock(seen, scores)


class _GumbelNoise:
    """Makes the highest score a sample. Each row has its own seed, so its batch does not matter."""

    def __init__(self, prompts: Sequence[Prompt]) -> None:
        self._streams = [torch.Generator().manual_seed(prompt.seed) for prompt in prompts]

    def __call__(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        rows = [torch.empty(scores.shape[1]).exponential_(generator=one) for one in self._streams]
        return scores - torch.stack(rows).log().to(scores.device)
