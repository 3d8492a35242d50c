"""What a user did: signals, engagements and histories."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

EXPLICIT_POSITIVE = "explicit_positive"
IMPLICIT_POSITIVE = "implicit_positive"
IMPLICIT_NEGATIVE = "implicit_negative"
EXPLICIT_NEGATIVE = "explicit_negative"
SIGNALS = (EXPLICIT_POSITIVE, IMPLICIT_POSITIVE, IMPLICIT_NEGATIVE, EXPLICIT_NEGATIVE)
POSITIVE = frozenset({EXPLICIT_POSITIVE, IMPLICIT_POSITIVE})
EXPLICIT = frozenset({EXPLICIT_POSITIVE, EXPLICIT_NEGATIVE})


@dataclass(slots=True)
class Engagement:
    """One row of a log. `interaction_type` is one of `SIGNALS`."""

    user_id: str
    object_id: str
    object_text: str
    interaction_type: str
    interaction_time: str | float | None = None


class Item(NamedTuple):
    """An object, apart from anyone's engagement with it."""

    object_id: str
    text: str


@dataclass(frozen=True)
class History:
    """One user's engagements, newest first."""

    user_id: str
    engagements: Sequence[Engagement]

    @cached_property
    def objects(self) -> dict[str, Engagement]:
        """The one engagement that speaks for each object, by id, newest object first.

        Explicit beats implicit, then the latest wins.
        """
        chosen: dict[str, Engagement] = {}
        for row in self.engagements:
            held = chosen.setdefault(row.object_id, row)
            if row.interaction_type in EXPLICIT and held.interaction_type not in EXPLICIT:
                chosen[row.object_id] = row
        return chosen

    def newest(self, rows: int | None) -> "History":
        """The newest `rows` engagements, or all of them for None."""
        return self if rows is None else History(self.user_id, self.engagements[:rows])

    def chunks(self, size: int) -> list[Sequence[Engagement]]:
        """The rows, newest first, cut from the oldest: a log that grows changes only one chunk."""
        ends = range(len(self.engagements), 0, -size)
        return [self.engagements[max(end - size, 0) : end] for end in reversed(ends)]


@dataclass(frozen=True)
class DatasetConfig:
    """What a dataset's objects are called, and which signals it can hold."""

    name: str
    object_name: str = "item"
    has_explicit_positive: bool = True
    has_implicit_positive: bool = True
    has_implicit_negative: bool = True
    has_explicit_negative: bool = False

    @classmethod
    def of(cls, name: str, object_name: str, signals: Collection[str]) -> "DatasetConfig":
        """The config of a dataset that holds exactly these signals."""
        return cls(name, object_name, *(signal in signals for signal in SIGNALS))

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(signal for signal in SIGNALS if getattr(self, f"has_{signal}"))


_WATCHED = (EXPLICIT_POSITIVE, IMPLICIT_POSITIVE, IMPLICIT_NEGATIVE)
_CLICKED = (EXPLICIT_POSITIVE, IMPLICIT_NEGATIVE)
_RATED = (EXPLICIT_POSITIVE, IMPLICIT_POSITIVE, EXPLICIT_NEGATIVE)

DATASET_CONFIGS = {
    name: DatasetConfig.of(name, object_name, signals)
    for name, object_name, signals in [
        ("synthetic", "video", _WATCHED),
        ("kuairec", "video", _WATCHED),
        ("mind", "news article", _CLICKED),
        ("amazon_digital_music", "song", _RATED),
        ("yelp", "store", _RATED),
        ("goodreads", "book", _RATED),
        ("movielens", "film", _RATED),
    ]
}


def count_signals(rows: Iterable[Engagement]) -> Counter[str]:
    return Counter(row.interaction_type for row in rows)
