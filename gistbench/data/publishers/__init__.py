"""A reader for each public dataset, in the files that its publisher ships."""

from gistbench.data.publishers import amazon, goodreads, kuairec, mind, movielens, yelp
from gistbench.data.publishers.base import Reader

READERS: dict[str, Reader] = {
    "amazon_digital_music": amazon.read,
    "goodreads": goodreads.read,
    "kuairec": kuairec.read,
    "mind": mind.read,
    "movielens": movielens.read,
    "yelp": yelp.read,
}
