"""Turn chats into tokens by a model's own template, the same way for training and generation."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import date
from typing import Any

from jinja2 import TemplateError

from gistbench.client.calls import Messages
from gistbench.local.segments import NO_SEGMENT, Tokens

_ZERO_WIDTH_SPACE = "\u200b"
_MARK = "\ufdd0\ufdef"  # noncharacters, which neither a template nor a message has
_THINK, _END_THINK = "<think>", "</think>"
_HEADER_TOKENS = 16

# A template that states today's date would make another prompt every day. No function can be passed
# to a template, so this macro takes the place of the one that gives the date.
_FIXED_DATE = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f"|replace('%{code}', '{date(2025, 1, 1):%{code}}')" for code in "YymdbBaAHMS")
    + " }}{% endmacro %}{{ '' }}"
)


class ChatEncoder:
    """A turn ends where the chat template says that it does, so no text in a message can move it.

    `end_ids` are the tokens that end a reply, besides the tokenizer's own. A chat that the template
    cannot take raises `TemplateError`.
    """

    def __init__(
        self,
        tokenizer: Any,
        template_options: Mapping[str, Any] | None = None,
        end_ids: Collection[int] = (),
    ) -> None:
        self._tokenizer = tokenizer
        self._template_options = template_options or {}
        self._template = _FIXED_DATE + tokenizer.get_chat_template()
        self._end_ids = {*end_ids, tokenizer.eos_token_id} - {None}
        added = tokenizer.added_tokens_decoder.values()
        special = [re.escape(token.content) for token in added if token.special]
        self._special = re.compile("|".join(special) or "(?!)")

    def prompt(self, messages: Messages, *, segmented: bool) -> Tokens:
        """The chat up to where its answer begins. Unless `segmented`, no token is in a segment."""
        self._require_every_text(messages)
        text = self._render(messages, add_generation_prompt=True)
        encoded = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        ids = encoded["input_ids"]
        if not segmented:
            return Tokens(ids, [NO_SEGMENT] * len(ids))
        turns = [(self._own_system_turn_end(messages), 0)]
        for number, message in enumerate(messages, 1):
            segment = NO_SEGMENT if message["role"] == "assistant" else number
            turns.append((self._turn_end(messages, number, text), segment))
        segments = [
            next((segment for end, segment in turns if start < end), NO_SEGMENT)
            for start, _ in encoded["offset_mapping"]
        ]
        # Most templates end in a header. In the others, too, the answer follows a causal token.
        return Tokens(ids, [*segments[:-1], NO_SEGMENT])

    def example(self, messages: Messages, *, segmented: bool) -> Tokens:
        """A chat whose last message is the answer, as the model should write it."""
        *question, answer = messages
        prompt = self.prompt(question, segmented=segmented)
        asked = self._render(question, add_generation_prompt=True)
        before, _, after = self._render([*question, {**answer, "content": _MARK}]).partition(_MARK)
        # The template's header for a new answer need not be that of a past one.
        opening = before.removeprefix(asked) if before.startswith(asked) else ""
        if _END_THINK not in opening and asked.rstrip().endswith(_THINK):
            opening = f"\n{_END_THINK}\n\n" if asked.endswith("\n") else _END_THINK
        ids = self._ids(opening + self._as_text(answer["content"]).strip()) + self._ending(after)
        return Tokens(prompt.ids + ids, prompt.segments + [NO_SEGMENT] * len(ids), len(ids))

    def reply(self, prompt: Tokens, ids: list[int]) -> str:
        """What was generated, with the reasoning's opening tag where the template wrote that.

        Special tokens are kept, since some of them mark where reasoning ends.
        """
        header: str = self._tokenizer.decode(prompt.ids[-_HEADER_TOKENS:])
        return _THINK * header.rstrip().endswith(_THINK) + str(self._tokenizer.decode(ids))

    def _ending(self, after_answer: str) -> list[int]:
        """The template's tokens up to the first that ends a reply. Some templates write none."""
        ids = self._ids(after_answer)
        if ends := [at for at, token in enumerate(ids) if token in self._end_ids]:
            return ids[: ends[0] + 1]
        if not self._end_ids:
            raise TemplateError("no token ends an answer, in it or in the model's settings")
        own = self._tokenizer.eos_token_id
        return [min(self._end_ids) if own is None else own]

    def _require_every_text(self, messages: Messages) -> None:
        marked = [{**one, "content": f"{_MARK}{at}{_MARK}"} for at, one in enumerate(messages)]
        text = self._render(marked, add_generation_prompt=True)
        for one in marked:
            if one["content"] not in text:
                raise TemplateError(f"it leaves out the text of a {one['role']} message")

    def _turn_end(self, messages: Messages, number: int, text: str) -> int:
        """The offset in `text` at which so many turns have ended."""
        with suppress(TemplateError):  # which some raise for a chat with no user's turn
            so_far = self._render(messages[:number])
            for turns in (so_far, so_far.removesuffix(self._tokenizer.eos_token or "")):
                if text.startswith(turns):
                    return len(turns)
        marked = [dict(message) for message in messages]
        marked[number - 1]["content"] = marked[number - 1]["content"].rstrip() + _MARK
        end = self._render(marked, add_generation_prompt=True).index(_MARK)
        closing = re.compile(rf"\s*(?:{self._special.pattern})\n?").match(text, end)
        return closing.end() if closing else end

    def _own_system_turn_end(self, messages: Messages) -> int:
        """The end of a system turn that the template adds to a chat with none, or else 0."""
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
            chat_template=self._template,
            tokenize=False,
            add_generation_prompt=add_generation_prompt,
            **self._template_options,
        )
        return text

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=False)["input_ids"])

    def _as_text(self, content: str) -> str:
        """Break up what would be read as a special token, such as the end of the turn."""
        return self._special.sub(lambda hit: hit[0][0] + _ZERO_WIDTH_SPACE + hit[0][1:], content)
