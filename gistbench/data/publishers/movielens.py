"""MovieLens, in CSV or in the `::` files of the 1M and 10M sets. Users' tags are left out."""

from gistbench.data.publishers.base import (
    RATING_OPTIONS,
    TABLE,
    Contents,
    DatasetInfo,
    PublisherFiles,
    distinct,
    item_text,
)
from gistbench.files import cell_text, id_text
from gistbench.files.batches import batched

_RATINGS = ("userId", "movieId", "rating", "timestamp")
_MOVIES = ("movieId", "title", "genres")
_NO_GENRES = "(no genres listed)"


def read(files: PublisherFiles) -> Contents:
    ratings = files.event_file(rf"ratings({TABLE}|\.dat)")
    movies = files.one(rf"movies({TABLE}|\.dat)")
    if ratings.file_name.endswith(".dat"):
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


DATASET = DatasetInfo(
    name="movielens",
    about="MovieLens film ratings",
    url="https://grouplens.org/datasets/movielens/",
    terms="GroupLens's licence, non-commercial",
    files="ratings.csv and movies.csv (or ratings.dat and movies.dat)",
    read=read,
    options=RATING_OPTIONS,
)
