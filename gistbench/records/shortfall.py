"""When work that calls a judge must be done again, and the words for it."""

from gistbench.text import plural

MOST_UNJUDGED = 0.02


def too_many_unjudged(unjudged: int, asked: int) -> bool:
    return unjudged > MOST_UNJUDGED * asked


def unfinished_reason(unfinished: int, total: int, noun: str) -> str:
    return f"{plural(unfinished, noun)} of {total:,} unfinished."


def unjudged_reason(unjudged: int, asked: int, noun: str, owner: str = "") -> str:
    """`owner` is whose they are, where there are several."""
    whose = f" of {owner}" if owner else ""
    return (
        f"The judge left {unjudged:,} of {plural(asked, noun)}{whose} unjudged; if that goes on, "
        "choose a stronger --judge."
    )


def run_again(reasons: list[str], last_error: str = "") -> str | None:
    """The message of exit 3, or None with no reason and no failed call."""
    if last_error:
        reasons = [*reasons, f"The last failed call: {last_error}"]
    return " ".join([*reasons, "Run the same command to go on."]) if reasons else None
