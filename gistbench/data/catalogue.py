"""The datasets that gistbench knows by name, and where each comes from."""

from dataclasses import asdict
from typing import Literal, NamedTuple

from gistbench.records.engagement import DATASET_CONFIGS, DatasetConfig

OFFICIAL = "synthetic"
OFFICIAL_REPOSITORY = "facebook/gistbench"


class Listing(NamedTuple):
    """`access` says whether a dataset is fetched for you, shipped, or converted by you."""

    name: str
    access: Literal["hub", "bundled", "convert"]
    about: str
    url: str = ""
    terms: str = "MIT"
    files: str = ""

    @property
    def config(self) -> DatasetConfig | None:
        return DATASET_CONFIGS.get(self.name)

    def to_json(self) -> dict[str, object]:
        return self._asdict() | {"config": self.config and asdict(self.config)}


CATALOGUE = {
    listing.name: listing
    for listing in [
        Listing(
            OFFICIAL,
            "hub",
            "The official split: short videos, about 4 million rows",
            f"https://huggingface.co/datasets/{OFFICIAL_REPOSITORY}",
            "CC BY-NC 4.0; item text also under the Llama 3.2 licence",
        ),
        Listing("demo", "bundled", "Invented users of a video app, for `gistbench demo`"),
        Listing("mock", "bundled", "Three invented users, for smoke tests"),
        Listing(
            "kuairec",
            "convert",
            "KuaiRec: short videos, in Chinese",
            "https://kuairec.com",
            "CC BY-SA 4.0",
            "small_matrix.csv (or big_matrix.csv) and kuairec_caption_category.csv",
        ),
        Listing(
            "mind",
            "convert",
            "MIND: Microsoft News clicks",
            "https://msnews.github.io",
            "Microsoft Research licence",
            "behaviors.tsv and news.tsv",
        ),
        Listing(
            "amazon_digital_music",
            "convert",
            "Amazon reviews of digital music (2014, 2018 or 2023)",
            "https://amazon-reviews-2023.github.io",
            "The McAuley lab's terms",
            "a reviews file, and the meta_ file of the same year",
        ),
        Listing(
            "yelp",
            "convert",
            "The Yelp Open Dataset",
            "https://www.yelp.com/dataset",
            "Yelp's dataset terms",
            "yelp_academic_dataset_review.json and yelp_academic_dataset_business.json",
        ),
        Listing(
            "goodreads",
            "convert",
            "Goodreads: UCSD's set, goodbooks-10k, or your own library export",
            "https://mengtingwan.github.io/data/goodreads.html",
            "UCSD: its authors' terms; goodbooks-10k: CC BY-SA 4.0",
            "goodreads_interactions and goodreads_books files, or ratings.csv and books.csv, "
            "or goodreads_library_export.csv",
        ),
        Listing(
            "movielens",
            "convert",
            "MovieLens film ratings",
            "https://grouplens.org/datasets/movielens/",
            "GroupLens's licence, non-commercial",
            "ratings.csv and movies.csv (or ratings.dat and movies.dat)",
        ),
    ]
}
