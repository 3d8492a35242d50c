"""A checkpoint in memory."""

from typing import Any

import torch
import transformers
from peft import PeftModel

from gistbench.errors import InputError
from gistbench.local.checkpoint import SEGMENT, Checkpoint
from gistbench.local.segments import NO_SEGMENT, PADDING, Batch, Tokens
from gistbench.text import one_line

_CAUSE_CHARACTERS = 300
_ROUNDING = 1e-4  # as a share of the logits. A token that is seen moves them by 1% or more.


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
        self.end_ids = [end for end in ends if end is not None]
        # The checkpoint's own defaults for sampling would apply unasked, and be in no label.
        self.network.generation_config = transformers.GenerationConfig()
        if self.is_segmented:
            self._check_obeys_segments()

    @property
    def context(self) -> int:
        """The most tokens in a chat."""
        config = self.network.config.get_text_config()
        length = getattr(config, "max_position_embeddings", None)
        return int(length or self.tokenizer.model_max_length)

    def _check_obeys_segments(self) -> None:
        """Some architectures take a mask and ignore it, or a part of it.

        The trials share a batch, since an expert's rounding depends on how many tokens it is given.
        """
        trials = ([1, 1, 2, 1], [1, 1, 3, 1], [2, 1, 2, 1])
        chats = [Tokens(ids, [PADDING, 0, 0, NO_SEGMENT]) for ids in trials]
        batch = Batch.of(chats, self.network.device)
        try:
            with torch.no_grad():
                output = self.network(**batch.model_inputs(self.network), use_cache=False)
            first, other_next, other_pad = output.logits[:, 1].float()
            rounding = _ROUNDING * first.norm()
            obeys = bool(first.dist(other_pad) <= rounding < first.dist(other_next))
        except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):
            obeys = False
        if not obeys:
            raise InputError(
                f"{self.name} does not take a segment mask: under one, a token must see the next, "
                "and no padding. Use --attention causal, or a model with ordinary attention."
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
