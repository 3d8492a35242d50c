"""Goodreads: UCSD's set as JSON or CSV, goodbooks-10k, and one reader's library export."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gistbench.data.events import Events
from gistbench.data.fields import id_column, number_column, tidy_column
from gistbench.data.publishers.base import (
    TABLE,
    UNCHANGED,
    Publication,
    Release,
    distinct,
    item_text,
    plain,
)
from gistbench.data.rows import Coded
from gistbench.data.signals import rating_labels
from gistbench.data.times import time_column
from gistbench.files import cell_text, id_text, whole_number
from gistbench.files.batches import Batch
from gistbench.files.sources import Source

LIBRARY_OWNER = "me"
_GENRES = 5
# Shelves that say what a reader did with a book, and not what the book is.
_NOT_A_GENRE = re.compile(
    r"\b(read|reading|reads|reread|tbr|own|owned|have|my|i|favou?rites?|favs?|faves|default|wish"
    r"|wishlist|buy|library|kindle|nook|calibre|e-?books?|audio|audiobooks?|audible|paperback"
    r"|hardcover|series|dnf|abandoned|finish|finished|unfinished|unread|maybe|stars?|shelf"
    r"|bookshelf|shelfari|club|bookclub|\d{4})\b|^(books?|english)$"
)


def read(release: Release) -> Publication:
    events = release.event_file(rf"(goodreads_interactions.*|ratings|.*library_export.*){TABLE}")
    first = next(release.records(events, [], ["My Rating", "is_read"]), None)
    has = first.values if first else {}
    if "My Rating" in has:
        return _library(release, events)
    return _ucsd(release, events) if "is_read" in has else _goodbooks(release, events)


def _ucsd(release: Release, interactions: Source) -> Publication:
    books = release.one(rf"goodreads_books.*{TABLE}")
    authors = _lookup(release, f"goodreads_book_authors{TABLE}", "author_id", "name")
    items = {}
    details = ["authors", "popular_shelves", "description"]
    for place, book, _ in release.records(books, ["book_id", "title"], details):
        items[id_text(book["book_id"], "book_id", place)] = item_text(
            book["title"],
            distinct(map(authors.get, _each(book.get("authors"), "author_id")), 3),
            _genres(_each(book.get("popular_shelves"), "name")),
            release.short(book.get("description")),
        )
    is_csv = interactions.file_name.endswith(".csv")  # which has no times, and ids of its own
    if is_csv:
        release.all(f"book_id_map{TABLE}")
    real_ids = _lookup(release, f"book_id_map{TABLE}", "book_id_csv", "book_id") if is_csv else {}

    def events(batch: Batch) -> Events:
        objects = id_column(batch, "book_id")
        unread = tidy_column(batch, "is_read")
        shelved = unread.matching("(?i)^(false|0)$")[unread.codes]
        return Events(
            id_column(batch, "user_id"),
            objects.mapped(lambda id_: real_ids.get(id_, "")) if is_csv else objects,
            rating_labels(number_column(batch, "rating", UNCHANGED), release.layout, shelved),
            time_column(batch, "date_added", release.layout.day_first),
        )

    names = ["user_id", "book_id", "is_read", "rating"]
    batches = release.batches(interactions, names, ["date_added"])
    return Publication(items, map(events, batches), timed=not is_csv)


def _goodbooks(release: Release, ratings: Source) -> Publication:
    books = release.one(f"books{TABLE}")
    tags = _lookup(release, f"tags{TABLE}", "tag_id", "tag_name")
    shelves = defaultdict(list)
    for source in release.find(f"book_tags{TABLE}"):
        for _, tag, _ in release.records(source, ["goodreads_book_id", "tag_id", "count"]):
            entry = (-(whole_number(tag["count"]) or 0), tags.get(plain(tag["tag_id"]), ""))
            shelves[plain(tag["goodreads_book_id"])].append(entry)
    items = {
        id_text(book["book_id"], "book_id", place): item_text(
            book["title"],
            book["authors"],
            _genres(name for _, name in sorted(shelves[plain(book.get("goodreads_book_id"))])),
        )
        for place, book, _ in release.records(
            books, ["book_id", "title", "authors"], ["goodreads_book_id"]
        )
    }

    def events() -> Iterator[Events]:
        """The rows are oldest first, so a row's number serves as its time."""
        done = 0
        for batch in release.batches(ratings, ["user_id", "book_id", "rating"]):
            rated = release.rated(batch, "user_id", "book_id", "rating", "")
            yield Events(
                rated.users, rated.objects, rated.labels, done + np.arange(len(batch)) + 1.0
            )
            done += len(batch)

    return Publication(items, events())


def _library(release: Release, export: Source) -> Publication:
    items = {
        id_text(book["Book Id"], "Book Id", place): item_text(
            book["Title"], book["Author"], _genres(plain(book.get("Bookshelves")).split(", "))
        )
        for place, book, _ in release.records(
            export, ["Book Id", "Title", "Author"], ["Bookshelves"]
        )
    }

    def events(batch: Batch) -> Events:
        shelf = tidy_column(batch, "Exclusive Shelf")
        shelved = ~shelf.matching("(?i)^read$")[shelf.codes]
        finished, added = (time_column(batch, name, release.layout.day_first) for name in dates)
        return Events(
            Coded.of_strings([LIBRARY_OWNER] * len(batch)),
            id_column(batch, "Book Id"),
            rating_labels(number_column(batch, "My Rating", UNCHANGED), release.layout, shelved),
            np.where(np.isnan(finished), added, finished),
        )

    dates = ["Date Read", "Date Added"]
    batches = release.batches(export, ["Book Id", "My Rating", "Exclusive Shelf"], dates)
    return Publication(items, map(events, batches))


def _lookup(release: Release, pattern: str, key: str, value: str) -> dict[str, str]:
    """One column by another, from a file that need not be there."""
    rows = (row for file in release.find(pattern) for row in release.records(file, [key, value]))
    return {plain(row.values[key]): plain(row.values[value]) for row in rows}


def _each(entries: Any, key: str) -> Iterator[str]:
    """One field of every object in a list."""
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict):
            yield cell_text(entry.get(key))


def _genres(shelves: Iterable[str]) -> list[str]:
    genres = (shelf.replace("-", " ") for shelf in shelves if not _NOT_A_GENRE.search(shelf))
    return distinct(genres, _GENRES)
