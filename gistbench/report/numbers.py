"""How a number is written, the same in every table and sentence."""

from collections.abc import Iterable

from gistbench.stats import SAME

UNKNOWN = "n/a"


def figure(value: float | None, *, signed: bool = False) -> str:
    if value is None:
        return UNKNOWN
    value = value if abs(value) > SAME else 0.0  # rounding alone must not give a zero a minus sign
    return f"{value:+.3f}" if signed else f"{value:.3f}"


def signed_figure(value: float | None) -> str:
    return figure(value, signed=True)


def count(value: int) -> str:
    return f"{value:,}"


def interval(ends: Iterable[float] | None) -> str:
    return UNKNOWN if ends is None else "–".join(map(figure, ends))


def signed_interval(ends: Iterable[float] | None) -> str:
    return UNKNOWN if ends is None else f"[{', '.join(map(signed_figure, ends))}]"


def percent(value: float | None) -> str:
    """Format a share as a percentage. One that is not 0 never shows as 0."""
    if value is None:
        return UNKNOWN
    return "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else figure(p)


def count_range(least: int, most: int) -> str:
    """Both ends, or one number where they are equal."""
    return f"{least:,}–{most:,}" if most > least else f"{least:,}"
