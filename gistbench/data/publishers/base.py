"""What the publishers' readers share."""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gistbench.data.catalogue import CATALOGUE
from gistbench.data.events import Events, Tally
from gistbench.data.fields import PART_SEPARATOR, id_column, number_column
from gistbench.data.layout import Layout
from gistbench.data.signals import rating_labels
from gistbench.data.times import time_column
from gistbench.errors import InputError
from gistbench.files import Record, StrPath, cell_text, shown, tidy
from gistbench.files.batches import Batch, read_batches
from gistbench.files.columns import Request
from gistbench.files.delimited import bounded_lines
from gistbench.files.reading import find_encoding, open_text
from gistbench.files.sources import Source, find_sources
from gistbench.files.tables import stream_records
from gistbench.text import listing, one_line, plural

UNCHANGED = "Use the publisher's file as it came."
TABLE = r"\.(csv|tsv|jsonl?|parquet|xlsx)"
"""The end of a file's name, in the publisher's format or saved in another."""

_TAG = re.compile(r"</?[A-Za-z][^<>]{0,200}>")


@dataclass(frozen=True)
class CutOffs:
    """Our choices about a public set. Those for ratings are in the layout."""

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
class Publication:
    """A dataset's texts by object id, and its events, which are read as they are needed."""

    items: Mapping[str, str]
    events: Iterable[Events]
    timed: bool = True


@dataclass
class Release:
    """A publisher's folder or archive, or one file of events with its item file beside it."""

    kind: str
    path: StrPath
    layout: Layout = field(default_factory=Layout)
    cut_offs: CutOffs = field(default_factory=CutOffs)
    tally: Tally = field(default_factory=Tally)
    used: list[str] = field(default_factory=list)

    @cached_property
    def _sources(self) -> list[Source]:
        return find_sources(self.path)

    @cached_property
    def named_file(self) -> Source | None:
        """The file of events, where the path names one and not a folder or an archive."""
        names = [source.name for source in self._sources]
        return self._sources[0] if names == [str(self.path)] else None

    def find(self, pattern: str) -> list[Source]:
        """The files whose name, in lower case and without `.gz`, matches."""
        sources = self._sources
        if self.named_file:
            siblings = sorted(Path(self.path).parent.iterdir())
            sources = [Source.of(file) for file in siblings if file.is_file()]
        # A file that was unpacked beside its archive counts once.
        found: dict[tuple[str, str], Source] = {}
        for source in sources:
            if re.fullmatch(pattern, source.file_name):
                folder = re.sub(r"\.(zip|tgz|tar(\.\w+)?)$", "", Path(source.name).parent.name)
                found.setdefault((folder, source.file_name), source)
        return list(found.values())

    def all(self, pattern: str) -> list[Source]:
        """Every file that matches, of which there must be one at least."""
        if not (found := self.find(pattern)):
            entry = CATALOGUE[self.kind]
            there = listing(Path(source.name).name for source in self.find(".*")) or "nothing"
            raise InputError(
                f"{self.path} lacks a file: {self.kind} needs {entry.files}. Found: {there}. "
                f"Get the set from {entry.url}."
            )
        return found

    def one(self, pattern: str) -> Source:
        """The only file that matches."""
        first, *others = found = self.all(pattern)
        if others:
            raise InputError(
                f"{self.path} holds several files that could be meant: "
                f"{listing(source.name for source in found)}. Name the file of ratings or events "
                "itself, or move the others away."
            )
        return first

    def event_file(self, pattern: str) -> Source:
        return self.named_file or self.one(pattern)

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
        encoding = find_encoding(source, self.layout.encoding)
        with open_text(source, encoding, newline="\n") as file:
            for number, line in enumerate(bounded_lines(file, source.name), 1):
                if line.strip():
                    yield f"{source.name}, line {number}", line.rstrip("\r\n")

    def headless(self, source: Source, separator: str, names: Sequence[str]) -> Iterator[Record]:
        """The first fields of each line of a file that has no header, and quotes nothing."""
        for place, line in self.lines(source):
            fields = line.split(separator)
            if len(fields) < len(names):
                raise InputError(
                    f"{place} has {plural(len(fields), 'field')}, and needs {len(names)}: "
                    f"{shown(line)}. {UNCHANGED}"
                )
            yield Record(place, dict(zip(names, fields, strict=False)), names)

    def rated(self, batch: Batch, user: str, item: str, rating: str, time: str) -> Events:
        """The events of a table of ratings, given its names for the columns."""
        return Events(
            id_column(batch, user),
            id_column(batch, item),
            rating_labels(number_column(batch, rating, UNCHANGED), self.layout),
            time_column(batch, time, self.layout.day_first),
        )

    def short(self, description: object) -> str:
        """A description cut to length at the end of a word."""
        limit = self.cut_offs.description_length
        parts = description if isinstance(description, list) else [description]
        text = plain(" ".join(map(cell_text, parts))[: 10 * limit + 200])
        if len(text) <= limit:
            return text
        return (text[: limit + 1].rpartition(" ")[0] or text[:limit]) + "..." if limit else ""

    def _request(self, source: Source, required: Sequence[str], optional: Sequence[str]) -> Request:
        self._note(source)
        return Request(required, optional, self.layout.encoding, advice=UNCHANGED)

    def _note(self, source: Source) -> None:
        if source.name not in self.used:
            self.used.append(source.name)


Reader = Callable[[Release], Publication]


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
