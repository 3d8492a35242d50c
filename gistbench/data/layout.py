"""How someone's own log differs from ours."""

from collections.abc import Mapping
from dataclasses import dataclass, field

USER, OBJECT, TEXT, SIGNAL, TIME = COLUMNS = (
    "user_id",
    "object_id",
    "object_text",
    "interaction_type",
    "interaction_time",
)
CONFIG = "dataset_config"
"""An optional column that names one of `DATASET_CONFIGS`. Unlike a file's name or metadata, a
column survives every format, a new name and a trip through a spreadsheet."""

DROP = "drop"


@dataclass(frozen=True)
class Layout:
    """What it takes to read a log. The default reads one that is laid out as ours.

    `columns` gives the log's name for each of our `COLUMNS`. `signals` gives our signal, or `DROP`,
    for each of the log's event names. With a `rating_column`, ratings of `liked_from` or more are
    explicit positives, those of `disliked_to` or less explicit negatives, and the rest implicit
    positives. An object's text is its `text_columns`, taken from the table `items` if there is one.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    signals: Mapping[str, str] = field(default_factory=dict)
    rating_column: str | None = None
    liked_from: float = 4
    disliked_to: float = 2
    items: str | None = None
    text_columns: tuple[str, ...] = ()
    object_name: str | None = None
    day_first: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
