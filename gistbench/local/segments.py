"""Segment-based attention masking (arXiv 2412.18487): a chat's segments, and their mask.

Token i may see token j when j is not padding, and either j <= i or both lie in one segment. Each
system or user turn is a segment. The assistant's header and answer are in none, and stay causal.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from gistbench.client.calls import Messages
from gistbench.errors import InputError

NO_SEGMENT, PADDING = -1, -2

_ZERO_WIDTH_SPACE = "\u200b"


@dataclass(frozen=True)
class Tokens:
    """A chat's token ids, and the segment of each. The last `answer_length` are an answer."""

    ids: list[int]
    segments: list[int]
    answer_length: int = 0


class ChatEncoder:
    """Turns chats into tokens, the same way for training and for generation.

    A turn ends where the chat template says that it does, so no text in a message can move it.
    """

    def __init__(self, tokenizer: Any, template_options: Mapping[str, Any] | None = None) -> None:
        self._tokenizer = tokenizer
        self._template_options = template_options or {}
        added = tokenizer.added_tokens_decoder.values()
        special = [re.escape(token.content) for token in added if token.special]
        self._special = re.compile("|".join(special) or "(?!)")

    def prompt(self, messages: Messages, *, segmented: bool) -> Tokens:
        """The chat up to where its answer begins. Unless `segmented`, no token is in a segment."""
        text = self._render(messages, add_generation_prompt=True)
        encoded = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        ids = encoded["input_ids"]
        if not segmented:
            return Tokens(ids, [NO_SEGMENT] * len(ids))
        turns = self._turn_ends(messages, text)
        segments = [
            next((segment for end, segment in turns if start < end), NO_SEGMENT)
            for start, _ in encoded["offset_mapping"]
        ]
        # Generation reads the last token with the ordinary mask. Most templates end in a header.
        return Tokens(ids, [*segments[:-1], NO_SEGMENT])

    def example(self, messages: Messages, *, segmented: bool) -> Tokens:
        """A chat whose last message is the answer, with the token that ends it."""
        *question, answer = messages
        prompt = self.prompt(question, segmented=segmented)
        asked, whole = self._render(question, add_generation_prompt=True), self._render(messages)
        if whole.startswith(asked):
            text = whole.removeprefix(asked).rstrip()
        else:  # the template's header for a new answer is not that of a past one
            text = self._as_text(answer["content"]) + self._tokenizer.eos_token
        ids = self._tokenizer(text, add_special_tokens=False)["input_ids"]
        return Tokens(prompt.ids + ids, prompt.segments + [NO_SEGMENT] * len(ids), len(ids))

    def _turn_ends(self, messages: Messages, text: str) -> list[tuple[int, int]]:
        """The offset in `text` at which each turn ends, with the turn's segment."""
        turns = [(self._own_system_turn_end(messages), 0)]
        for number, message in enumerate(messages, 1):
            so_far = self._render(messages[:number])
            if not text.startswith(so_far):
                raise InputError(
                    "This model's chat template rewrites earlier turns, so its segments cannot be "
                    "found. Use --attention causal, or another model."
                )
            turns.append((len(so_far), NO_SEGMENT if message["role"] == "assistant" else number))
        return turns

    def _own_system_turn_end(self, messages: Messages) -> int:
        """The end of a system turn that the template adds to a chat with none, or else 0."""
        from jinja2 import TemplateError

        first, system = messages[0], {"role": "system", "content": "."}
        if first["role"] == "system":
            return 0
        try:
            user_turn = self._render([system, first]).removeprefix(self._render([system]))
        except TemplateError:  # it takes no system turn
            return 0
        alone = self._render([first])
        return len(alone) - len(user_turn) if alone.endswith(user_turn) else 0

    def _render(self, messages: Messages, *, add_generation_prompt: bool = False) -> str:
        chat = [{**message, "content": self._as_text(message["content"])} for message in messages]
        text: str = self._tokenizer.apply_chat_template(
            chat,
            tokenize=False,
            add_generation_prompt=add_generation_prompt,
            **self._template_options,
        )
        return text

    def _as_text(self, content: str) -> str:
        """Break up what would be read as a special token, such as the end of the turn."""
        return self._special.sub(lambda hit: hit[0][0] + _ZERO_WIDTH_SPACE + hit[0][1:], content)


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

    def without_last_token(self) -> "Batch":
        return Batch(self.ids[:, :-1], self.segments[:, :-1])

    def model_inputs(self, dtype: torch.dtype) -> dict[str, torch.Tensor]:
        """The arguments of a model's `forward`. Without segments, it makes its own causal mask."""
        has_segments = bool((self.segments >= 0).any())
        return {
            "input_ids": self.ids,
            "position_ids": (self.is_real.cumsum(dim=1) - 1).clamp(min=0),
            "attention_mask": self._segment_mask(dtype) if has_segments else self.is_real,
        }

    def _segment_mask(self, dtype: torch.dtype) -> torch.Tensor:
        """Shape (batch, 1, query, key): 0 to see, the lowest number to hide.

        A boolean mask is misread in silence by eager attention. A pad sees itself, since a row that
        sees nothing gives NaN.
        """
        positions = torch.arange(self.ids.shape[1], device=self.ids.device)
        query, key = self.segments[:, :, None], self.segments[:, None, :]
        is_earlier = positions[None, :] <= positions[:, None]
        sees = (is_earlier | ((query == key) & (key >= 0))) & (key != PADDING)
        sees |= positions[None, :] == positions[:, None]
        mask = torch.zeros(sees.shape, dtype=dtype, device=self.ids.device)
        return mask.masked_fill(~sees, torch.finfo(dtype).min)[:, None]
