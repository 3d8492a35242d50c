"""How far two sets of answers to the same questions agree."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from gistbench.analysis.totals import share
from gistbench.stats import cohen_kappa, kendall, spearman


@dataclass(frozen=True)
class Agreement:
    """The agreement of `n` pairs of labels: the share that are equal, and Cohen's kappa.

    Either is None where it is undefined.
    """

    n: int
    agreement: float | None
    kappa: float | None

    @classmethod
    def of(cls, pairs: Sequence[tuple[Hashable, Hashable]]) -> "Agreement":
        if not pairs:
            return cls(0, None, None)
        first, second = zip(*pairs, strict=True)
        return cls(
            len(pairs), share(sum(a == b for a, b in pairs), len(pairs)), cohen_kappa(first, second)
        )


@dataclass(frozen=True)
class RankAgreement:
    """The rank correlations of `n` pairs of numbers, or None where either side is constant."""

    n: int
    spearman: float | None
    kendall: float | None

    @classmethod
    def of(cls, pairs: Sequence[tuple[float, float]]) -> "RankAgreement":
        first, second = [a for a, _ in pairs], [b for _, b in pairs]
        return cls(len(pairs), spearman(first, second), kendall(first, second))
