"""Segment-based attention masking (arXiv 2412.18487): a chat's segments, and their mask.

Token i may see token j when j is not padding, and either j <= i or both lie in one segment. Each
system or user turn is a segment. The assistant's header and answer are in none, and stay causal.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

NO_SEGMENT, PADDING = -1, -2

FULL_LAYER, SLIDING_LAYER = "full_attention", "sliding_attention"


@dataclass(frozen=True)
class Tokens:
    """A chat's token ids, and the segment of each. The last `answer_length` are an answer."""

    ids: list[int]
    segments: list[int]
    answer_length: int = 0


@dataclass(frozen=True)
class Batch:
    """Chats of unequal length, padded on the left so that they end together."""

    ids: torch.Tensor
    segments: torch.Tensor

    @classmethod
    def of(cls, chats: Sequence[Tokens], device: Any = "cpu") -> "Batch":
        longest = max(len(chat.ids) for chat in chats)
        ids = [[0] * (longest - len(chat.ids)) + chat.ids for chat in chats]
        segments = [[PADDING] * (longest - len(chat.ids)) + chat.segments for chat in chats]
        return cls(torch.tensor(ids, device=device), torch.tensor(segments, device=device))

    @property
    def is_real(self) -> torch.Tensor:
        """The ordinary attention mask: 1 for a token, 0 for padding."""
        return (self.segments != PADDING).long()

    def model_inputs(self, network: Any) -> dict[str, Any]:
        """The arguments of the network's `forward`. Without segments, it makes its own mask."""
        has_segments = bool((self.segments >= 0).any())
        return {
            "input_ids": self.ids,
            "position_ids": (self.is_real.cumsum(dim=1) - 1).clamp(min=0),
            "attention_mask": self._masks(network) if has_segments else self.is_real,
        }

    def _masks(self, network: Any) -> torch.Tensor | dict[str, torch.Tensor]:
        """One for each type of layer. Convolutions and recurrences are told only of padding."""
        config = network.config.get_text_config()
        window, types = getattr(config, "sliding_window", None), layer_types(network)
        masks = {
            kind: self._segment_mask(network.dtype, window if kind == SLIDING_LAYER else None)
            if kind in (FULL_LAYER, SLIDING_LAYER)
            else self.is_real
            for kind in types
        }
        return masks if len(masks) > 1 else masks[min(types)]

    def _segment_mask(self, dtype: torch.dtype, window: int | None) -> torch.Tensor:
        """Shape (batch, 1, query, key): 0 to see, the lowest number to hide.

        A boolean mask is misread in silence by eager attention. A pad sees itself, since a row that
        sees nothing gives NaN.
        """
        positions = torch.arange(self.ids.shape[1], device=self.ids.device)
        query, key = self.segments[:, :, None], self.segments[:, None, :]
        is_earlier = positions[None, :] <= positions[:, None]
        sees = (is_earlier | ((query == key) & (key >= 0))) & (key != PADDING)
        if window:
            sees &= (positions[:, None] - positions[None, :]).abs() < window
        sees |= positions[None, :] == positions[:, None]
        mask = torch.zeros(sees.shape, dtype=dtype, device=self.ids.device)
        return mask.masked_fill(~sees, torch.finfo(dtype).min)[:, None]


def layer_types(network: Any) -> set[str]:
    config = network.config.get_text_config()
    has_window = getattr(config, "sliding_window", None)
    return set(
        getattr(config, "layer_types", None) or [SLIDING_LAYER if has_window else FULL_LAYER]
    )
