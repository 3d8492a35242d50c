"""Goodreads: UCSD's set as JSON or CSV, goodbooks-10k, and one reader's library export."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gistbench.data.fields import id_column, tidy_column
from gistbench.data.layout import OBJECT, SIGNAL, TIME, USER
from gistbench.data.publishers.base import (
    RATING_OPTIONS,
    TABLE,
    Contents,
    DatasetInfo,
    PublisherFiles,
    distinct,
    item_text,
    plain,
)
from gistbench.data.rows import categorical, events, for_each_value, map_values
from gistbench.data.times import time_column
from gistbench.files import cell_text, id_text, whole_number
from gistbench.files.batches import Batch
from gistbench.files.sources import Source

LIBRARY_OWNER = "me"
_EVENTS = rf"(goodreads_interactions.*|ratings|.*library_export.*){TABLE}"
_OF_GENRE = rf"goodreads_interactions_(?!dedup)(\w+){TABLE}"
_REPEATED = "another genre's file has the same row"
_GENRES = 5
# Shelves that say what a reader did with a book, and not what the book is.
_NOT_A_GENRE = re.compile(
    r"\b(read|reading|reads|reread|tbr|own|owned|have|my|i|favou?rites?|favs?|faves|default|wish"
    r"|wishlist|buy|library|kindle|nook|calibre|e-?books?|audio|audiobooks?|audible|paperback"
    r"|hardcover|series|dnf|abandoned|finish|finished|unfinished|unread|maybe|stars?|shelf"
    r"|bookshelf|shelfari|club|bookclub|\d{4})\b|^(books?|english)$"
)


def read(files: PublisherFiles) -> Contents:
    genres = [] if files.named_file else files.find(_OF_GENRE)
    if len(genres) > 1 and genres == files.find(_EVENTS):
        return _ucsd(files, genres)
    source = files.event_file(_EVENTS, "the interactions or ratings")
    first = next(files.records(source, [], ["My Rating", "is_read"]), None)
    has = first.values if first else {}
    if "My Rating" in has:
        return _library(files, source)
    return _ucsd(files, [source]) if "is_read" in has else _goodbooks(files, source)


def _ucsd(files: PublisherFiles, interactions: list[Source]) -> Contents:
    """UCSD's set, from its one file of interactions or from those of several genres."""
    book_files = dict.fromkeys(_books_of(files, source) for source in interactions)
    is_csv = interactions[0].file_name.endswith(".csv")  # which has no times, and ids of its own
    if is_csv:
        files.all(f"book_id_map{TABLE}", "book_id_map.csv")
    authors = _lookup(files, f"goodreads_book_authors{TABLE}", "author_id", "name")
    items = {}
    details = ["authors", "popular_shelves", "description"]
    books = (row for one in book_files for row in files.records(one, ["book_id", "title"], details))
    for place, book, _ in books:
        items[id_text(book["book_id"], "book_id", place)] = item_text(
            book["title"],
            distinct(map(authors.get, _each(book.get("authors"), "author_id")), 3),
            _genres(_each(book.get("popular_shelves"), "name")),
            files.shortened(book.get("description")),
        )
    real_ids = _lookup(files, f"book_id_map{TABLE}", "book_id_csv", "book_id") if is_csv else {}

    def read_events(batch: Batch) -> pd.DataFrame:
        objects = id_column(batch, "book_id")
        is_read = tidy_column(batch, "is_read")
        shelved = for_each_value(is_read, lambda value: value.lower() in ("false", "0"))
        return events(
            id_column(batch, "user_id"),
            map_values(objects, lambda id_: real_ids.get(id_, "")) if is_csv else objects,
            files.rating_labels(batch, "rating", shelved),
            time_column(batch, "date_added", files.layout.day_first),
        )

    names = ["user_id", "book_id", "is_read", "rating"]
    parts = [map(read_events, files.batches(one, names, ["date_added"])) for one in interactions]
    rated = parts[0] if len(parts) == 1 else _without_repeats(parts)
    return Contents(items, rated, timed=not is_csv)


def _books_of(files: PublisherFiles, interactions: Source) -> Source:
    """The books file of the same genre, else the only one."""
    own = re.escape(Path(interactions.file_name).stem.replace("interactions", "books")) + TABLE
    pattern = own if "books" in own and files.find(own) else f"goodreads_books.*{TABLE}"
    return files.item_file(pattern, "the goodreads_books file")


def _without_repeats(genres: Iterable[Iterable[pd.DataFrame]]) -> Iterator[pd.DataFrame]:
    """The events of several genres. A book of two genres has its rows in both, and counts once."""
    earlier = pd.Index([], dtype=np.uint64)
    for genre in genres:
        hashes = [earlier.to_numpy()]
        for rows in genre:
            hashes.append(pd.util.hash_pandas_object(rows[[USER, OBJECT]], index=False).to_numpy())
            labels = rows[SIGNAL].cat.add_categories(_REPEATED)
            yield rows.assign(
                **{SIGNAL: labels.mask(earlier.get_indexer(hashes[-1]) >= 0, _REPEATED)}
            )
        earlier = pd.Index(np.unique(np.concatenate(hashes)))


def _goodbooks(files: PublisherFiles, ratings: Source) -> Contents:
    books = files.item_file(f"books{TABLE}", "books.csv")
    tags = _lookup(files, f"tags{TABLE}", "tag_id", "tag_name")
    shelves = defaultdict(list)
    for source in files.find(f"book_tags{TABLE}"):
        for _, tag, _ in files.records(source, ["goodreads_book_id", "tag_id", "count"]):
            entry = (-(whole_number(tag["count"]) or 0), tags.get(plain(tag["tag_id"]), ""))
            shelves[plain(tag["goodreads_book_id"])].append(entry)
    items = {
        id_text(book["book_id"], "book_id", place): item_text(
            book["title"],
            book["authors"],
            _genres(name for _, name in sorted(shelves[plain(book.get("goodreads_book_id"))])),
        )
        for place, book, _ in files.records(
            books, ["book_id", "title", "authors"], ["goodreads_book_id"]
        )
    }

    def read_events() -> Iterator[pd.DataFrame]:
        """The rows are oldest first, so a row's number serves as its time."""
        done = 0
        for batch in files.batches(ratings, ["user_id", "book_id", "rating"]):
            rated = files.rating_events(batch, "user_id", "book_id", "rating", "")
            yield rated.assign(**{TIME: done + np.arange(len(batch)) + 1.0})
            done += len(batch)

    return Contents(items, read_events())


def _library(files: PublisherFiles, export: Source) -> Contents:
    items = {
        id_text(book["Book Id"], "Book Id", place): item_text(
            book["Title"], book["Author"], _genres(plain(book.get("Bookshelves")).split(", "))
        )
        for place, book, _ in files.records(export, ["Book Id", "Title", "Author"], ["Bookshelves"])
    }

    def read_events(batch: Batch) -> pd.DataFrame:
        shelf = tidy_column(batch, "Exclusive Shelf")
        shelved = for_each_value(shelf, lambda value: value.lower() != "read")
        finished, added = (time_column(batch, name, files.layout.day_first) for name in dates)
        return events(
            categorical([LIBRARY_OWNER] * len(batch)),
            id_column(batch, "Book Id"),
            files.rating_labels(batch, "My Rating", shelved),
            np.where(np.isnan(finished), added, finished),
        )

    dates = ["Date Read", "Date Added"]
    batches = files.batches(export, ["Book Id", "My Rating", "Exclusive Shelf"], dates)
    return Contents(items, map(read_events, batches))


def _lookup(files: PublisherFiles, pattern: str, key: str, value: str) -> dict[str, str]:
    """One column by another, from a file that need not be there."""
    rows = (row for file in files.find(pattern) for row in files.records(file, [key, value]))
    return {plain(row.values[key]): plain(row.values[value]) for row in rows}


def _each(entries: Any, key: str) -> Iterator[str]:
    """One field of every object in a list."""
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict):
            yield cell_text(entry.get(key))


def _genres(shelves: Iterable[str]) -> list[str]:
    genres = (shelf.replace("-", " ") for shelf in shelves if not _NOT_A_GENRE.search(shelf))
    return distinct(genres, _GENRES)


DATASET = DatasetInfo(
    name="goodreads",
    about="Goodreads: UCSD's set, goodbooks-10k, or your own library export",
    url="https://mengtingwan.github.io/data/goodreads.html",
    terms="UCSD: its authors' terms; goodbooks-10k: CC BY-SA 4.0",
    files="goodreads_interactions and goodreads_books files (in CSV, also book_id_map.csv), "
    "or ratings.csv and books.csv, or goodreads_library_export.csv",
    read=read,
    options=(*RATING_OPTIONS, "description_length"),
)
