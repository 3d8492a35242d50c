"""The evidence rule: one object behind the prompt, the verdict and the explanation."""

from collections.abc import Mapping
from dataclasses import dataclass

from gistbench.records.engagement import (
    EXPLICIT_NEGATIVE,
    EXPLICIT_POSITIVE,
    IMPLICIT_NEGATIVE,
    IMPLICIT_POSITIVE,
    SIGNALS,
)

Counts = Mapping[str, int]
"""Distinct objects by signal. A missing signal counts as none."""

_SYMBOLS = dict(zip(SIGNALS, ("E+", "I+", "I-", "E-"), strict=True))


@dataclass(frozen=True)
class EvidenceRule:
    """When cited objects verify an interest. Clauses about absent signals fall away."""

    signals: tuple[str, ...] = SIGNALS
    min_explicit: int = 2
    min_implicit: int = 3
    mixed_explicit: int = 1
    mixed_implicit: int = 2
    max_implicit_negative: int = 3
    max_explicit_negative: int = 2

    @property
    def minimums(self) -> list[dict[str, int]]:
        """The ways to have enough positives. Meeting any one of them suffices."""
        clauses = [
            {EXPLICIT_POSITIVE: self.min_explicit},
            {IMPLICIT_POSITIVE: self.min_implicit},
            {EXPLICIT_POSITIVE: self.mixed_explicit, IMPLICIT_POSITIVE: self.mixed_implicit},
        ]
        return [clause for clause in clauses if all(signal in self.signals for signal in clause)]

    @property
    def limits(self) -> dict[str, int]:
        """The most negatives of each kind that an interest can bear."""
        limits = {
            IMPLICIT_NEGATIVE: self.max_implicit_negative,
            EXPLICIT_NEGATIVE: self.max_explicit_negative,
        }
        return {signal: limit for signal, limit in limits.items() if signal in self.signals}

    def enough_positives(self, counts: Counts) -> bool:
        return any(
            all(counts.get(signal, 0) >= least for signal, least in clause.items())
            for clause in self.minimums
        )

    def exceeded(self, counts: Counts) -> list[str]:
        """The negative signals that are over their limit."""
        return [signal for signal, most in self.limits.items() if counts.get(signal, 0) > most]

    def holds(self, counts: Counts) -> bool:
        return self.enough_positives(counts) and not self.exceeded(counts)

    def describe(self) -> str:
        """The rule as one sentence fragment, with signals spelled as they are in the data."""
        enough = ", or ".join(
            "at least " + " together with ".join(f"{n} {signal}" for signal, n in clause.items())
            for clause in self.minimums
        )
        bearable = " and ".join(f"at most {n} {signal}" for signal, n in self.limits.items())
        return f"{enough}; and {bearable}" if bearable else enough

    @property
    def signature(self) -> str:
        """The rule in brief, such as `2E+/3I+/1E+2I+,max3I-`."""
        enough = "/".join(
            "".join(f"{n}{_SYMBOLS[signal]}" for signal, n in clause.items())
            for clause in self.minimums
        )
        return enough + "".join(f",max{n}{_SYMBOLS[signal]}" for signal, n in self.limits.items())
