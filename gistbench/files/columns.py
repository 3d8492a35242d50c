"""Find the wanted columns in a table, however its header is spelled and wherever it stands."""

import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from gistbench.errors import InputError
from gistbench.text import listing, plural

log = logging.getLogger(__name__)

HEADER_SEARCH_ROWS = 50
SKIP_INCOMPLETE = "To leave out such rows, pass --skip-incomplete."
SAMPLE_ROWS = 200


class OtherTableError(InputError):
    """A table is empty, or lacks required columns. `share` is how many of them it has."""

    share = 0.0


class Record(NamedTuple):
    """One row: where it is (`log.csv, line 7`), its wanted values, and all the names it has."""

    place: str
    values: dict[str, Any]
    header: Sequence[str]


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """A name without case, spaces or punctuation, so that `User ID` equals `user_id`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


@dataclass(frozen=True)
class Request:
    """The columns to read from a table.

    The message for missing columns ends with `advice`, and with their own entries in `fixes`.
    `skip_short` says whether to skip the lines that end before a wanted column. It is None for a
    table that `--skip-incomplete` does not apply to. `quotes` is the value of `--quotes`.

    A list under a key of `spread` gives a row for each element, and lists in the columns that it
    names run parallel to it. JSON need not have the `sparse` keys at all. Where a table lacks a key
    of `if_absent`, its function is given the table's first rows, whole, and the table's name.
    """

    required: Sequence[str]
    optional: Sequence[str] = ()
    encoding: str | None = None
    sheet: str | None = None
    advice: str = "Name the columns so in the first row."
    fixes: Mapping[str, str] = field(default_factory=dict)
    skip_short: bool | None = None
    quotes: str | None = None
    spread: Mapping[str, Sequence[str]] = field(default_factory=dict)
    sparse: Sequence[str] = ()
    if_absent: Mapping[str, Callable[[Iterable[Mapping[str, object]], str], None]] = field(
        default_factory=dict
    )

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.required, *self.optional]))

    def matches(self, header: Sequence[str]) -> int:
        """How many of the wanted columns a header has."""
        return len(set(map(column_key, self.names)) & set(map(column_key, header)))

    def missing(self, header: Sequence[str]) -> list[str]:
        keys = set(map(column_key, header))
        return [name for name in dict.fromkeys(self.required) if column_key(name) not in keys]

    def check(self, header: Sequence[str], table: str) -> None:
        """Refuse a header that lacks a required column."""
        if missing := self.missing(header):
            present = listing((name.strip()[:40] for name in header if name.strip()), 40)
            fixes = "".join(
                f"\n  {name}: {self.fixes[name]}" for name in missing if name in self.fixes
            )
            columns = "columns" if len(missing) > 1 else "column"
            error = OtherTableError(
                f"{table} is missing the required {columns} "
                f"{listing(missing)}. It has: {present or 'nothing'}. {self.advice}{fixes}"
            )
            error.share = 1 - len(missing) / len(set(self.required))
            raise error

    def check_sample(
        self, header: Sequence[str], rows: Iterable[Mapping[str, object]], table: str
    ) -> None:
        """Call `if_absent`. The rows may be a generator, which then runs only if need be."""
        for name, check in self.if_absent.items():
            if column_key(name) not in map(column_key, header):
                check(rows, table)

    def looks_inside(self, column: str) -> bool:
        """Whether the lists or objects that a column may hold would be taken apart."""
        return column_key(column) in map(column_key, self.spread) or any(
            name.casefold().startswith(f"{column.casefold()}.") for name in self.names
        )

    def positions(self, header: Sequence[str], table: str) -> dict[str, int]:
        """Where each wanted column is, for those that are there. An exact spelling wins."""
        keys, positions = list(map(column_key, header)), {}
        for name in self.names:
            alike = [at for at, key in enumerate(keys) if key == column_key(name)]
            found = [at for at in alike if header[at] == name] or alike
            if len(found) > 1:
                raise InputError(
                    f"{table} has {len(found)} columns that could be {name} (numbers "
                    f"{listing(at + 1 for at in found)}). Rename or remove all but one."
                )
            if found:
                positions[name] = found[0]
        return positions

    def header_row(self, rows: Sequence[Sequence[str]]) -> int:
        """The first of the rows with the most wanted names. Without any, the first widest row."""
        if any(scores := [self.matches(row) for row in rows]):
            return scores.index(max(scores))
        widths = [sum(1 for cell in row if cell.strip()) for row in rows]
        return widths.index(max(widths))

    def find_header(self, rows: Sequence[Sequence[str]], table: str) -> tuple[int, dict[str, int]]:
        """Which of a table's first rows is the header, and where each wanted column is in it."""
        at = self.header_row(rows)
        self.check(rows[at], table)
        sample = (dict(zip(rows[at], row, strict=False)) for row in rows[at + 1 :])
        self.check_sample(rows[at], sample, table)
        if titles := sum(1 for row in rows[:at] if "".join(row).strip()):
            log.info("%s: skipped %s above the header.", table, plural(titles, "row"))
        return at, self.positions(rows[at], table)


def is_filler(row: Sequence[str], header: Sequence[str]) -> bool:
    """Whether a row is blank, or repeats the header, as happens where files were joined."""
    cells = [cell.strip('\ufeff" ') for cell in row if cell.strip()]
    return not cells or cells == [name.strip() for name in header if name.strip()]


def empty_file(name: str) -> InputError:
    return OtherTableError(f"{name} has no rows. Check that the export finished.")
