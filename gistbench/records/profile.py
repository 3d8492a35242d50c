"""What a profiler says about a user, before anything is checked."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Interest:
    """A named interest and the objects cited for it."""

    name: str
    item_ids: list[str] = field(default_factory=list)
    evidence_excerpt: str = ""
    brief_rationale: str = ""


@dataclass(frozen=True)
class Extraction:
    """A profiler's answer for one chunk of a history.

    No interests and no `failure` is a valid, empty answer. `failure` says why the answer was
    unusable, and `reply` then holds it.
    """

    interests: Sequence[Interest] = ()
    failure: str | None = None
    reply: str = ""
    truncated: bool = False
