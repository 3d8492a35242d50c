"""Calls, tokens and money."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from gistbench.serialising import json_shape


@json_shape(add=["cost"])
@dataclass(frozen=True)
class Usage:
    """A sum over calls. `unmetered` calls reported no tokens, and `unpriced` ones have no cost.

    They add nothing to the sums, so read `tokens` and `cost` for a total that may be unknown.
    """

    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    unmetered: int = 0
    dollars: float = 0.0
    unpriced: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            self.unmetered + other.unmetered,
            self.dollars + other.dollars,
            self.unpriced + other.unpriced,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(
            *(ours - theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True))
        )

    @property
    def counted_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def tokens(self) -> int | None:
        return None if self.unmetered else self.counted_tokens

    @property
    def cost(self) -> float | None:
        """In US dollars."""
        return None if self.unpriced else self.dollars


Ledger = defaultdict[tuple[str, str], Usage]
"""Usage by (stage, model)."""


def new_ledger() -> Ledger:
    return defaultdict(Usage)


def total(usages: Iterable[Usage]) -> Usage:
    return sum(usages, Usage())
