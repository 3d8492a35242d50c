"""What a local model is asked for, and how it chooses each token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import transformers

from gistbench.local.segments import Tokens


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


@dataclass(frozen=True, eq=False)
class Job:
    """A prompt, and whom to give its completion as soon as it has one."""

    prompt: Prompt
    finish: Callable[[Completion], None]


def choose_tokens(
    scores: torch.Tensor, seen: torch.Tensor, decoding: Decoding, streams: Sequence[torch.Generator]
) -> torch.Tensor:
    """Each row's next token. A row samples from its own stream, so its batch does not matter."""
    scores = scores.float()
    if decoding.repetition_penalty != 1:
        penalty = float(decoding.repetition_penalty)
        scores = transformers.RepetitionPenaltyLogitsProcessor(penalty)(seen, scores)
    if decoding.temperature:
        scores = scores / decoding.temperature
        if decoding.top_k > 0:
            scores = transformers.TopKLogitsWarper(decoding.top_k)(seen, scores)
        if decoding.top_p < 1:
            scores = transformers.TopPLogitsWarper(decoding.top_p)(seen, scores)
        noise = torch.empty_like(scores)
        for row, stream in zip(noise, streams, strict=True):
            row.exponential_(generator=stream)
        scores = scores - noise.log()  # Gumbel noise, which makes the highest score a sample
    return scores.argmax(dim=1)
