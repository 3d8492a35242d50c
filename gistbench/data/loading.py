"""Turn a log, in a file or in memory, into checked and normalised rows."""

import dataclasses
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gistbench.data.fields import (
    empty_cells,
    id_column,
    labels_of_events,
    labels_of_ratings,
    only_links,
    text_column,
    tidy_column,
)
from gistbench.data.layout import (
    COLUMNS,
    CONFIG,
    CUSTOM,
    DROP,
    OBJECT,
    OTHER_EVENTS,
    SIGNAL,
    TEXT,
    TIME,
    USER,
    Layout,
)
from gistbench.data.other_times import refuse_other_times
from gistbench.data.rows import Array, RowCounts, events, signal_counts, with_texts
from gistbench.data.times import time_column
from gistbench.errors import InputError
from gistbench.files import StrPath, column_key, shown
from gistbench.files.batches import Batch
from gistbench.files.columns import SKIP_INCOMPLETE, OtherTableError, Request, empty_file
from gistbench.files.sources import Source
from gistbench.files.tables import find_tables, read_batches
from gistbench.records.engagement import DATASET_CONFIGS, DatasetConfig
from gistbench.text import listing, plural

log = logging.getLogger(__name__)

_ADVICE = "For a public set there is `gistbench convert`. For your own log:"
_FIXES = {
    USER: f"--column {USER}=NAME, or --set {USER}=me if the history is one person's",
    OBJECT: f"--column {OBJECT}=NAME; a title can serve as the id",
    TEXT: "--text-column NAME, with --items FILE if another table has the texts",
    SIGNAL: f"--column {SIGNAL}=NAME, --rating-column NAME, or --set {SIGNAL}=implicit_positive "
    "if every row is a view",
}
_IF_EMPTY = f"Fill it in. {SKIP_INCOMPLETE}"
_ONLY_A_LINK = "its text is only a link"
_NUMBERING = re.compile(r"[\d\W_]+")


@dataclass(frozen=True)
class Log:
    """A log as it was read: its rows, the count of those left out, and the config that it names."""

    rows: pd.DataFrame
    counts: RowCounts = dataclasses.field(default_factory=RowCounts)
    known_config: DatasetConfig | None = None
    object_name: str | None = None

    def configured_as(self, config: DatasetConfig) -> "Log":
        """The log with a config that it had before, as far as that still fits its signals."""
        known = DATASET_CONFIGS.get(config.name) == config
        if known and set(signal_counts(self.rows)) <= set(config.signals):
            return dataclasses.replace(self, known_config=config, object_name=None)
        return dataclasses.replace(self, known_config=None, object_name=config.object_name)

    def config(self, name: str) -> DatasetConfig:
        """The config that the log names, else the one that its signals show."""
        config = self.known_config or DatasetConfig.of(name, "item", signal_counts(self.rows))
        return dataclasses.replace(config, object_name=self.object_name or config.object_name)


def config_mark(config: DatasetConfig) -> str:
    """The value of the `CONFIG` column with which a file is read with this config."""
    known = DATASET_CONFIGS.get(config.name) == config
    return config.name if known else CUSTOM + config.object_name


def log_request(layout: Layout) -> Request:
    """The columns that a log with this layout is read for."""
    user, object_, time = map(layout.column, (USER, OBJECT, TIME))
    signal = layout.rating_column or layout.column(SIGNAL)
    required = [
        user,
        object_,
        *(() if layout.items else _text_names(layout)),
        signal,
        *([time] if time != TIME else []),
    ]
    constants = [layout.column(ours) for ours in COLUMNS if layout.constant(ours)]
    required = [name for name in required if name not in constants]
    fixes = {name: _FIXES.get(name, "check the name in your flag") for name in required}
    return Request(
        required,
        [time, CONFIG],
        layout.encoding,
        layout.sheet,
        advice=_ADVICE,
        fixes=fixes,
        skip_short=layout.skip_incomplete,
        quotes=layout.quotes,
        # A list of words describes one object, unless the objects are a list too.
        spread={object_: [*required, time], user: [signal, time], time: [signal]},
        sparse=[signal] if _only_marks_rows_to_drop(layout) else [],
        if_absent={TIME: partial(refuse_other_times, required)} if time == TIME else {},
    )


def _only_marks_rows_to_drop(layout: Layout) -> bool:
    """Whether a row is kept just if its event is empty, so that a log may have no event at all."""
    return layout.signals.keys() == {"", OTHER_EVENTS} and layout.signals[OTHER_EVENTS] == DROP


def file_log(path: StrPath, layout: Layout) -> Log:
    """The log in a file, or in the tables of a folder, archive or pattern, in order of name."""
    sources = find_tables(path)
    if layout.items and len(sources) > 1:
        items = Path(layout.items).resolve()
        sources = [one for one in sources if not Path(one.name).resolve().is_relative_to(items)]
    request = log_request(layout)
    if len(sources) > 1:
        advice = (
            f"All {len(sources)} tables in {path} are read as one log. To read only some, unpack "
            f"any archive, and give a path or a pattern such as 'part_*.json'. {request.advice}"
        )
        request = dataclasses.replace(request, advice=advice)
    read = batch_log(_read_whole(sources, request, str(path)), str(path), layout)
    pa.default_memory_pool().release_unused()  # Arrow keeps the raw columns' memory otherwise
    return read


def frame_log(df: pd.DataFrame, layout: Layout) -> Log:
    request = dataclasses.replace(
        log_request(layout), advice="Rename yours, or add them.", fixes={}
    )
    return batch_log(Batch.of_frame(df, request), "The DataFrame", layout)


def frame_user_ids(df: pd.DataFrame) -> list[str]:
    batch = Batch.of_frame(df, Request([USER], advice="Rename yours, or add it."))
    return list(id_column(batch, USER).categories)


def batch_log(batch: Batch, name: str, layout: Layout) -> Log:
    """Check and clean the columns that were read for `log_request(layout)`."""
    if not (len(batch) or batch.short_lines):
        raise InputError(f"{name} is empty. It needs a row for each engagement.")
    batch, counts = _with_constants(batch, name, layout), RowCounts()
    if layout.skip_incomplete:
        batch = _complete_rows(batch, _needed_values(layout), name, counts)
    with ThreadPoolExecutor(1) as pool:  # the texts take longer than all the other columns
        texts = pool.submit(_texts, batch, name, layout)
        users = id_column(batch, layout.column(USER), _IF_EMPTY)
        objects = id_column(batch, layout.column(OBJECT), _IF_EMPTY)
        if layout.rating_column:
            labels = labels_of_ratings(batch, layout.rating_column, layout)
        else:
            labels = labels_of_events(batch, layout.column(SIGNAL), layout)
        times = time_column(batch, layout.column(TIME), layout.day_first)

    if layout.skip_incomplete and isinstance(column := texts.result(), pd.Categorical):
        labels = labels.add_categories(_ONLY_A_LINK)
        labels[only_links(column)] = _ONLY_A_LINK
    rows = with_texts(events(users, objects, labels, times), texts.result(), counts)
    if rows.empty:
        raise _none_left(name, counts)
    if counts.found < counts.looked_up / 2 and not layout.skip_incomplete:
        raise InputError(
            f"{layout.items} has a text for only {counts.found:,} of the {counts.looked_up:,} rows "
            f"of {name}, so the histories would be fragments. Check that it is whole, and that "
            f"--item-key names the log's kind of id. {SKIP_INCOMPLETE}"
        )
    if counts.dropped:
        log.info("Of %s, dropped %s.", plural(counts.read, "row"), counts.describe())
    counts.warn_if_few_found()
    read = _with_marked_config(Log(rows, counts), batch)
    return dataclasses.replace(read, object_name=layout.object_name or read.object_name)


def _with_constants(batch: Batch, name: str, layout: Layout) -> Batch:
    for ours in COLUMNS:
        if value := layout.constant(ours):
            if column_key(ours) in map(column_key, batch.header):
                log.warning("--set %s=%s replaces that column of %s.", ours, value, name)
            batch = batch.with_constant(layout.column(ours), value)
    return batch


def _needed_values(layout: Layout) -> list[tuple[str, ...]]:
    """Groups of columns, in each of which a complete row has a value."""
    needed: list[tuple[str, ...]] = [(layout.column(USER),), (layout.column(OBJECT),)]
    if not (layout.rating_column or "" in layout.signals):  # where an empty cell has a meaning
        needed.append((layout.column(SIGNAL),))
    return needed if layout.items else [*needed, _text_names(layout)]


def _complete_rows(
    batch: Batch, needed: list[tuple[str, ...]], name: str, counts: RowCounts
) -> Batch:
    """The rows that have a value in each group of columns. The others are added to `counts`."""
    counts.drop("the line has too few fields", batch.short_lines)
    if not len(batch):  # pyarrow 17 cannot encode an empty column
        raise _none_left(name, counts)
    complete: Array = np.ones(len(batch), bool)
    for group in needed:
        empty = np.logical_and.reduce([empty_cells(batch, column) for column in group])
        verb = "is" if len(group) == 1 else "are"
        counts.drop(f"{' and '.join(group)} {verb} empty", (complete & empty).sum())
        complete &= ~empty
    counts.read += batch.short_lines + int((~complete).sum())
    if not complete.any():
        raise _none_left(name, counts)
    return batch if complete.all() else batch.take(np.flatnonzero(complete))


def _none_left(name: str, counts: RowCounts) -> InputError:
    return InputError(f"No row of {name} is left. Dropped: {counts.describe()}.")


def _read_whole(sources: list[Source], request: Request, name: str) -> Batch:
    batches: list[Batch] = []
    read: list[Source] = []
    unlike: list[tuple[Source, OtherTableError]] = []
    for source in sources:
        try:
            batches += read_batches(source, request)
            read.append(source)
        except OtherTableError as error:
            unlike.append((source, error))
    if unlike:
        _check_left_out(read, unlike)
        log.info("Left out, as not of the same table: %s.", listing(one.name for one, _ in unlike))
    if not any(len(batch) or batch.short_lines for batch in batches):
        raise empty_file(name)
    return Batch.joined(batches)


def _check_left_out(read: list[Source], unlike: list[tuple[Source, OtherTableError]]) -> None:
    """Refuse to leave tables out, unless they are clearly other things than those that were read.

    Those must be numbered parts of one table, since an export's lists often share their columns.
    """
    series = {_NUMBERING.sub("", source.file_name) for source in read}
    for source, error in sorted(unlike, key=lambda pair: -pair[1].share):
        if len(series) != 1 or error.share > 0.5 or _NUMBERING.sub("", source.file_name) in series:
            raise error


def _text_names(layout: Layout) -> tuple[str, ...]:
    return layout.text_columns or (layout.column(TEXT),)


def _texts(batch: Batch, name: str, layout: Layout) -> pd.Categorical | dict[str, str]:
    """The log's column of texts, or the item table's texts by id."""
    if layout.items:
        return _item_texts(layout.items, layout)
    texts, columns = text_column(batch, _text_names(layout)), listing(_text_names(layout))
    empty = texts == ""
    if empty.all():
        raise InputError(
            f"Every {columns} in {name} is empty, so a model has nothing to read. Name another "
            "column with --text-column."
        )
    if empty.mean() > 0.5:
        raise InputError(
            f"{columns} is empty in {int(empty.sum()):,} of the {len(empty):,} rows of {name}. "
            f"Name another column with --text-column. {SKIP_INCOMPLETE}"
        )
    if empty.any():
        log.warning(
            "%s is empty in %s (first: %s). They are kept, but cannot support an interest. %s",
            columns,
            plural(int(empty.sum()), "row"),
            batch.place(int(empty.argmax())),
            SKIP_INCOMPLETE,
        )
    return texts


def _item_texts(path: str, layout: Layout) -> dict[str, str]:
    keys = [layout.item_key] if layout.item_key else [layout.column(OBJECT), OBJECT, "id"]
    advice = "Name the columns that describe an object with --text-column."
    request = Request(
        _text_names(layout),
        keys,
        layout.encoding,
        advice=advice,
        skip_short=layout.skip_incomplete,
        quotes=layout.quotes,
    )
    batch = _read_whole(find_tables(path), request, path)
    key = next((key for key in keys if key in batch.columns), keys[0])
    Request([key], advice="Name its id column with --item-key.").check(batch.header, path)
    if layout.skip_incomplete:
        batch = _complete_rows(batch, [(key,)], path, skipped := RowCounts())
        if skipped.dropped:
            log.info("Of the rows of %s, dropped %s.", path, skipped.describe())

    items = pd.DataFrame(
        {OBJECT: id_column(batch, key, _IF_EMPTY), TEXT: text_column(batch, _text_names(layout))}
    ).drop_duplicates()
    if (repeated := items[OBJECT].duplicated()).any():
        row = repeated.idxmax()
        id_ = items[OBJECT][row]
        raise InputError(
            f"{batch.place(row)}: the object {shown(id_)} has another text at "
            f"{batch.place((items[OBJECT] == id_).idxmax())}. Keep one."
        )
    return dict(zip(items[OBJECT], items[TEXT], strict=True))


def _with_marked_config(read: Log, batch: Batch) -> Log:
    if CONFIG not in batch.columns:
        return read
    marks = sorted(filter(None, tidy_column(batch, CONFIG).categories))
    mark = marks[0] if len(marks) == 1 else ""
    if mark.startswith(CUSTOM):
        return dataclasses.replace(read, object_name=mark.removeprefix(CUSTOM).strip())
    if mark.lower() in DATASET_CONFIGS:
        read = read.configured_as(DATASET_CONFIGS[mark.lower()])
    if marks and not read.known_config:
        log.warning(
            "%s (%s) is not one known config that fits the signals, so the config is detected.",
            CONFIG,
            listing(map(shown, marks)),
        )
    return read
