"""How someone's own log differs from ours."""

from collections.abc import Mapping
from typing import Any

from gistbench.errors import InputError
from gistbench.files import column_key
from gistbench.options.logs import LogOptions
from gistbench.records.engagement import SIGNALS
from gistbench.text import listing, suggestion

USER, OBJECT, TEXT, SIGNAL, TIME = COLUMNS = (
    "user_id",
    "object_id",
    "object_text",
    "interaction_type",
    "interaction_time",
)
CONFIG = "dataset_config"
"""An optional column that names one of `DATASET_CONFIGS`, or is `custom:` and what objects are
called. Unlike metadata, it survives every format, a new file name and a spreadsheet."""
CUSTOM = "custom:"

DROP = "drop"
OTHER_EVENTS = "*"


class Layout(LogOptions):
    """What it takes to read a log. The default reads one that is laid out as ours.

    `columns` gives the log's name for each of our `COLUMNS`. `signals` gives our signal, or `DROP`,
    for each of the log's event names. With a `rating_column`, ratings of `liked_from` or more are
    explicit positives, those of `disliked_to` or less explicit negatives, and the rest implicit
    positives. An object's text is its `text_columns`, taken from the table `items` if there is one,
    in which `item_key` holds the ids. `constants` gives every row one value in a column of ours.
    With `skip_incomplete`, a row that lacks an id, an event or a text is dropped and counted.
    """

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> "Layout":
        """The layout in a table that has other options too, such as a run's record."""
        return cls(**{name: options[name] for name in cls.names() if name in options})

    def model_post_init(self, context: object, /) -> None:
        for name in self.columns:
            _check_choice("--column", name, COLUMNS, "Our name comes first, as in user_id=member.")
        for signal in self.signals.values():
            _check_choice("--signal", signal, (*SIGNALS, DROP), "Your event's name comes first.")
        if not self.top_dislike < self.lowest_like:
            raise InputError(
                f"--disliked-to ({self.top_dislike:g}) must be below --liked-from "
                f"({self.lowest_like:g})."
            )
        if self.rating_column and _lookup(self.columns, SIGNAL):
            raise InputError(
                f"Signals come from --rating-column or --column {SIGNAL}=..., not both."
            )
        if self.item_key and not self.items:
            raise InputError("--item-key names a column of the --items table. Give that too.")
        self._check_constants()

    def _check_constants(self) -> None:
        for name in self.constants:
            _check_choice("--set", name, COLUMNS, "Our name comes first, as in user_id=me.")
        other_sources = [
            *((ours, "--column", _lookup(self.columns, ours)) for ours in COLUMNS),
            (SIGNAL, "--rating-column", self.rating_column),
            (TEXT, "--text-column", self.text_columns),
            (TEXT, "--items", self.items),
        ]
        for ours, flag, given in other_sources:
            if given and self.constant(ours):
                raise InputError(f"{ours} comes from --set or from {flag}, not both.")
        if (signal := self.constant(SIGNAL)) and not self.signals:
            _check_choice(f"--set {SIGNAL}", signal, SIGNALS, "A view is implicit_positive.")

    @property
    def lowest_like(self) -> float:
        return 4 if self.liked_from is None else self.liked_from

    @property
    def top_dislike(self) -> float:
        return 2 if self.disliked_to is None else self.disliked_to

    @property
    def assumes_five_stars(self) -> bool:
        """Whether a cut-off was left at its default, which suits no other scale."""
        return self.liked_from is None or self.disliked_to is None

    def column(self, ours: str) -> str:
        """The log's name for one of `COLUMNS`. A constant gets a name that no log has."""
        return f"--set {ours}" if self.constant(ours) else _lookup(self.columns, ours) or ours

    def constant(self, ours: str) -> str | None:
        """The value that every row gets in one of `COLUMNS`, if there is one."""
        return _lookup(self.constants, ours)


def _lookup(by_column: Mapping[str, str], ours: str) -> str | None:
    return {column_key(name): value for name, value in by_column.items()}.get(column_key(ours))


def _check_choice(flag: str, name: str, choices: tuple[str, ...], hint: str) -> None:
    if column_key(name) not in map(column_key, choices):
        raise InputError(
            f"{flag}: {name!r} is not one of {listing(choices)}."
            f"{suggestion(name, choices) or ' ' + hint}"
        )
