"""The record that describes a dataset, and what the readers of publishers' files share."""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from gistbench.data.fields import (
    PART_SEPARATOR,
    beyond_five_stars,
    id_column,
    number_column,
    rating_labels,
    unknown_scale,
)
from gistbench.data.layout import Layout
from gistbench.data.rows import Array, RowCounts, events
from gistbench.data.times import time_column
from gistbench.errors import InputError
from gistbench.files import Record, StrPath, cell_text, shown, tidy
from gistbench.files.batches import Batch
from gistbench.files.columns import Request
from gistbench.files.decoding import TextFile
from gistbench.files.sources import Source, find_sources
from gistbench.files.tables import read_batches, stream_records
from gistbench.records.engagement import DATASET_CONFIGS, IMPLICIT_POSITIVE, DatasetConfig
from gistbench.serialising import json_shape
from gistbench.text import listing, one_line, plural

UNCHANGED = "Use the publisher's file as it came."
TABLE = r"\.(csv|tsv|jsonl?|parquet|xlsx)"
"""The end of a file's name, in the publisher's format or saved in another."""

RATING_OPTIONS = ("liked_from", "disliked_to")

_TAG = re.compile(r"</?[A-Za-z][^<>]{0,200}>")


@json_shape(only=["name", "access", "about", "url", "terms", "files", "config"])
@dataclass(frozen=True)
class DatasetInfo:
    """A dataset that gistbench knows by name.

    `access` says whether it is fetched for you, shipped with the package, or converted by you. For
    the last, `files` names what to download, `read` reads it, and `options` lists the options of
    `convert` that apply to it.
    """

    name: str
    about: str
    url: str = ""
    terms: str = "MIT"
    access: Literal["hub", "bundled", "convert"] = "convert"
    files: str = ""
    read: Callable[["PublisherFiles"], "Contents"] | None = None
    options: tuple[str, ...] = ()

    @property
    def config(self) -> DatasetConfig | None:
        return DATASET_CONFIGS.get(self.name)


@dataclass(frozen=True)
class CutOffs:
    """The settings of `convert` for public sets. The cut-offs for ratings are in the layout."""

    description_length: int = 200
    matrix: str = "small"
    rewatched_above: float = 2
    watched_from: float = 1
    skipped_below: float = 0.5

    def __post_init__(self) -> None:
        if not self.skipped_below <= self.watched_from <= self.rewatched_above:
            raise InputError(
                "The cut-offs must rise from --skipped-below to --watched-from to "
                "--rewatched-above."
            )


@dataclass(frozen=True)
class Contents:
    """A dataset's texts by object id, and its events, which are read as they are needed."""

    items: Mapping[str, str]
    events: Iterable[pd.DataFrame]
    timed: bool = True
    object_name: str | None = None


@dataclass
class PublisherFiles:
    """A publisher's folder or archive, or one file of events with its item file beside it."""

    dataset: DatasetInfo
    path: StrPath
    layout: Layout = field(default_factory=Layout)
    cut_offs: CutOffs = field(default_factory=CutOffs)
    counts: RowCounts = field(default_factory=RowCounts)
    used: list[str] = field(default_factory=list)

    def read(self) -> Contents:
        if not self.dataset.read:
            raise InputError(f"{self.dataset.name} needs no conversion. Give its name to -d.")
        return self.dataset.read(self)

    @cached_property
    def _sources(self) -> list[Source]:
        return find_sources(self.path)

    @cached_property
    def named_file(self) -> Source | None:
        """The file of events, where the path names one and not a folder or an archive."""
        names = [source.name for source in self._sources]
        return self._sources[0] if names == [str(self.path)] else None

    @cached_property
    def _siblings(self) -> list[Source]:
        """The files beside the file or archive that the path names."""
        path = Path(self.path).expanduser()
        siblings = sorted(path.parent.iterdir()) if path.is_file() else []
        return [Source.of(file) for file in siblings if file.is_file()]

    def find(self, pattern: str) -> list[Source]:
        """The files whose name, in lower case and without `.gz`, matches."""
        return _matching(self._siblings if self.named_file else self._sources, pattern)

    def all(self, pattern: str, wanted: str) -> list[Source]:
        """Every file that matches, of which there must be one. `wanted` names it for an error."""
        if not (found := self.find(pattern)):
            there = listing(Path(source.name).name for source in self.find(".*")) or "nothing"
            raise InputError(
                f"{self.path} lacks {wanted}: {self.dataset.name} needs {self.dataset.files}. "
                f"Found: {there}. Get the set from {self.dataset.url}."
            )
        return found

    def item_file(self, pattern: str, wanted: str) -> Source:
        """The only file that matches. If an archive lacks it, it may lie beside the archive."""
        found = self.find(pattern) or _matching(self._siblings, pattern)
        return self._only(found or self.all(pattern, wanted))

    def event_file(self, pattern: str, wanted: str) -> Source:
        """The file that the path names, or else the only one that matches."""
        return self.named_file or self._only(self.all(pattern, wanted))

    def _only(self, found: list[Source]) -> Source:
        first, *others = found
        if not all(_same_bytes(first, other) for other in others):
            raise InputError(
                f"{self.path} holds several files that could be meant: "
                f"{listing(source.name for source in found)}. Name the file of ratings or events "
                "itself, or move the others away."
            )
        return first

    def records(
        self, source: Source, required: Sequence[str], optional: Sequence[str] = ()
    ) -> Iterator[Record]:
        return stream_records(source, self._request(source, required, optional))

    def batches(
        self, source: Source, required: Sequence[str], optional: Sequence[str] = ()
    ) -> Iterator[Batch]:
        return read_batches(source, self._request(source, required, optional))

    def lines(self, source: Source) -> Iterator[tuple[str, str]]:
        """The place and the text of each line that is not blank."""
        self._note(source)
        lines = TextFile(source, self.layout.encoding).lines(newline="\n")
        for number, line in enumerate(lines, 1):
            if line.strip():
                yield f"{source.name}, line {number}", line.rstrip("\r\n")

    def headerless(self, source: Source, separator: str, names: Sequence[str]) -> Iterator[Record]:
        """The first fields of each line of a file that has no header, and quotes nothing."""
        for place, line in self.lines(source):
            fields = line.split(separator)
            if len(fields) < len(names):
                raise InputError(
                    f"{place} has {plural(len(fields), 'field')}, and needs {len(names)}: "
                    f"{shown(line)}. {UNCHANGED}"
                )
            yield Record(place, dict(zip(names, fields, strict=False)), names)

    def rating_events(
        self, batch: Batch, user: str, item: str, rating: str, time: str
    ) -> pd.DataFrame:
        """The events of a table of ratings, given its names for the columns."""
        return events(
            id_column(batch, user),
            id_column(batch, item),
            self.rating_labels(batch, rating),
            time_column(batch, time, self.layout.day_first),
        )

    def rating_labels(
        self, batch: Batch, name: str, shelved: Array | None = None
    ) -> pd.Categorical:
        """The labels of a column of ratings. Publishers write 0 for none, which is counted."""
        ratings = number_column(batch, name, UNCHANGED)
        if self.layout.assumes_five_stars and beyond_five_stars(ratings):
            raise unknown_scale(ratings, name)
        ratings = np.where(ratings > 0, ratings, np.nan)
        labels = rating_labels(ratings, self.layout, shelved)
        unrated = (labels == IMPLICIT_POSITIVE) & np.isnan(ratings)
        self.counts.unrated += int(unrated.sum())
        return labels

    def shortened(self, description: object) -> str:
        """A description cut to length at the end of a word."""
        limit = self.cut_offs.description_length
        parts = description if isinstance(description, list) else [description]
        text = plain(" ".join(map(cell_text, parts))[: 10 * limit + 200])
        if len(text) <= limit:
            return text
        if not limit:
            return ""
        whole_words = text[: limit + 1].rpartition(" ")[0]
        return f"{whole_words or text[:limit]}..."

    def _request(self, source: Source, required: Sequence[str], optional: Sequence[str]) -> Request:
        self._note(source)
        return Request(
            required, optional, self.layout.encoding, advice=UNCHANGED, quotes=self.layout.quotes
        )

    def _note(self, source: Source) -> None:
        if source.name not in self.used:
            self.used.append(source.name)


def _matching(sources: Iterable[Source], pattern: str) -> list[Source]:
    # A file that was unpacked beside its archive counts once.
    found: dict[tuple[str, str], Source] = {}
    for source in sources:
        if re.fullmatch(pattern, source.file_name):
            folder = re.sub(r"\.(zip|tgz|tar(\.\w+)?)$", "", Path(source.name).parent.name)
            found.setdefault((folder, source.file_name), source)
    return list(found.values())


def _same_bytes(one: Source, other: Source) -> bool:
    with one.open() as first, other.open() as second:
        while block := first.read(1 << 20):
            if block != second.read(1 << 20):
                return False
        return not second.read(1)


def plain(value: object) -> str:
    """A value as one line of text, without HTML's tags and entities."""
    text = cell_text(value)
    if "<" in text or "&" in text:
        text = html.unescape(_TAG.sub(" ", text))
    return tidy(one_line(text))


def item_text(*parts: object) -> str:
    """The parts that are not empty, as one text."""
    return PART_SEPARATOR.join(filter(None, map(plain, parts)))


def distinct(values: Iterable[object], limit: int = 8) -> list[str]:
    """The first few different values that are not empty."""
    kept: dict[str, None] = {}
    for text in filter(None, map(plain, values)):
        kept[text] = None
        if len(kept) == limit:
            break
    return list(kept)
