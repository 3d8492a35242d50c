"""MovieLens, in CSV or in the `::` files of the 1M and 10M sets. Users' tags are left out."""

from gistbench.data.publishers.base import TABLE, Publication, Release, distinct, item_text
from gistbench.files import cell_text, id_text
from gistbench.files.batches import batched

_RATINGS = ("userId", "movieId", "rating", "timestamp")
_MOVIES = ("movieId", "title", "genres")
_NO_GENRES = "(no genres listed)"


def read(release: Release) -> Publication:
    ratings = release.event_file(rf"ratings({TABLE}|\.dat)")
    movies = release.one(rf"movies({TABLE}|\.dat)")
    if ratings.file_name.endswith(".dat"):
        films = release.headless(movies, "::", _MOVIES)
        batches = batched(release.headless(ratings, "::", _RATINGS))
    else:
        films, batches = release.records(movies, _MOVIES), release.batches(ratings, _RATINGS)
    items = {
        id_text(film["movieId"], "movieId", place): item_text(
            film["title"],
            distinct(cell_text(film["genres"]).replace(_NO_GENRES, "").split("|"), 20),
        )
        for place, film, _ in films
    }
    return Publication(items, (release.rated(batch, *_RATINGS) for batch in batches))
