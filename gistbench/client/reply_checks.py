"""Tell a server's fault from a model's answer, where both come as a good reply.

A suspicion is confirmed by another call before it stops a run. Neither reply is cached.
"""

import asyncio
import math

from gistbench.client.calls import Failure, Fault, Reply, Request
from gistbench.client.dialect import Form
from gistbench.client.negotiation import (
    PROBE_CAP,
    REJECTIONS,
    SMALLEST_WINDOW,
    Send,
    harmless,
    padded,
)

_FEWEST_TOKENS_PER_ESTIMATED = 0.85
_WINDOW_COUNTS = {2**n + spare for n in range(9, 21) for spare in range(-2, 3)}
_PADDING = 0.25
_SAME_COUNT = 0.02

_EMPTY = (
    "its replies are empty, even to a one-line prompt. Mend the server: if it returns the answer "
    "as reasoning, check its reasoning parser and chat template"
)
_CUT = (
    "the server cuts prompts to {:,} tokens without saying so. Raise its context window (Ollama: "
    "OLLAMA_CONTEXT_LENGTH; llama.cpp: -c; LM Studio: Context Length), or lower --chunk-size"
)


class ReplyChecks:
    """The checks of one model's replies. Its calls take turns at them, and share what is proved."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._longest_whole_prompt: float = SMALLEST_WINDOW

    async def failure(
        self, request: Request, form: Form, reply: Reply, send: Send
    ) -> Failure | None:
        """Why this reply must not be used, if it must not."""

        async def probe(other: Request, cap: int | None) -> Reply | Failure:
            return (await send(other, form.capped(cap), trial=True, retry=True))[1]

        if self._looks_cut(request, reply):
            async with self._turn:
                if self._looks_cut(request, reply):
                    padding = int(request.estimated_tokens * _PADDING)
                    longer = await probe(padded(request, padding), PROBE_CAP)
                    if _same_count(reply, longer):
                        if not _same_count(reply, await probe(harmless(request), PROBE_CAP)):
                            return Failure(Fault.UNSOUND, _CUT.format(reply.input_tokens))
                        self._longest_whole_prompt = math.inf  # its counts mean nothing
                    elif isinstance(longer, Failure) and longer.fault not in REJECTIONS:
                        return longer
                    self._note_whole(request, reply, longer)
        if reply.is_empty:
            simple = await probe(harmless(request), form.cap)
            if isinstance(simple, Reply) and simple.is_empty:
                return Failure(Fault.UNSOUND, _EMPTY)
            if reply.output_tokens == 0:  # a model that chose to stop would have used a token
                return Failure(Fault.TRANSIENT, "an empty reply, for which nothing was generated")
        return None

    def _looks_cut(self, request: Request, reply: Reply) -> bool:
        """Fewer tokens than tokenizers give, or just what a window leaves of a long prompt."""
        estimated, counted = request.estimated_tokens, reply.input_tokens
        if counted is None or estimated <= self._longest_whole_prompt:
            return False
        is_as_expected = math.isclose(counted, estimated, rel_tol=_SAME_COUNT)
        fills_a_window = counted in _WINDOW_COUNTS and not is_as_expected
        return counted < estimated * _FEWEST_TOKENS_PER_ESTIMATED or fills_a_window

    def _note_whole(self, request: Request, reply: Reply, longer: Reply | Failure) -> None:
        """Prompts as long as this one are not cut, nor as the padded one if all of it counted."""
        growth = 1.0
        if isinstance(longer, Reply) and longer.input_tokens and reply.input_tokens:
            growth = min(max(longer.input_tokens / reply.input_tokens, 1), 1 + _PADDING)
        proved = request.estimated_tokens * growth
        self._longest_whole_prompt = max(self._longest_whole_prompt, proved)


def _same_count(reply: Reply, other: Reply | Failure) -> bool:
    if isinstance(other, Failure) or not (other.input_tokens and reply.input_tokens):
        return False
    return math.isclose(other.input_tokens, reply.input_tokens, rel_tol=_SAME_COUNT)
