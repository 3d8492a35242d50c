"""MovieLens, in CSV or in the files of the 100K, 1M and 10M sets. Users' tags are left out."""

from collections.abc import Iterator

from gistbench.data.publishers.base import (
    RATING_OPTIONS,
    TABLE,
    Contents,
    DatasetInfo,
    PublisherFiles,
    distinct,
    item_text,
)
from gistbench.files import Record, cell_text, id_text
from gistbench.files.batches import batched
from gistbench.files.sources import Source

_RATINGS = ("userId", "movieId", "rating", "timestamp")
_MOVIES = ("movieId", "title", "genres")
_NO_GENRES = "(no genres listed)"
_ITEM_FIELDS = ("movieId", "title", "released", "on video", "url", "unknown")
_GENRES = (
    *("Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *("Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller"),
    *("War", "Western"),
)


def read(files: PublisherFiles) -> Contents:
    # The newer files win where a folder has both.
    newer = rf"ratings({TABLE}|\.dat)"
    ratings = files.event_file(newer if files.find(newer) else r"u\.data", "the ratings")
    is_100k = ratings.file_name.endswith((".data", ".base", ".test"))
    movies = files.item_file(r"u\.item" if is_100k else rf"movies({TABLE}|\.dat)", "the movies")
    if is_100k:
        films = _films_of_100k(files, movies)
        batches = batched(files.headerless(ratings, "\t", _RATINGS))
    elif ratings.file_name.endswith(".dat"):
        films = files.headerless(movies, "::", _MOVIES)
        batches = batched(files.headerless(ratings, "::", _RATINGS))
    else:
        films, batches = files.records(movies, _MOVIES), files.batches(ratings, _RATINGS)
    items = {
        id_text(film["movieId"], "movieId", place): item_text(
            film["title"],
            distinct(cell_text(film["genres"]).replace(_NO_GENRES, "").split("|"), 20),
        )
        for place, film, _ in films
    }
    return Contents(items, (files.rating_events(batch, *_RATINGS) for batch in batches))


def _films_of_100k(files: PublisherFiles, source: Source) -> Iterator[Record]:
    """The films of `u.item`, which has a field of 0 or 1 for each genre."""
    for place, film, _ in files.headerless(source, "|", (*_ITEM_FIELDS, *_GENRES)):
        genres = "|".join(genre for genre in _GENRES if film[genre].strip() == "1")
        yield Record(place, film | {"genres": genres}, _MOVIES)


DATASET = DatasetInfo(
    name="movielens",
    about="MovieLens film ratings",
    url="https://grouplens.org/datasets/movielens/",
    terms="GroupLens's licence, non-commercial",
    files="ratings.csv and movies.csv (or ratings.dat and movies.dat, or u.data and u.item)",
    read=read,
    options=RATING_OPTIONS,
)
