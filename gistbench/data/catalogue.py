"""The datasets that gistbench knows by name."""

from gistbench.data.publishers import amazon, goodreads, kuairec, mind, movielens, yelp
from gistbench.data.publishers.base import DatasetInfo

OFFICIAL = "synthetic"
OFFICIAL_REPOSITORY = "facebook/gistbench"

CATALOGUE = {
    dataset.name: dataset
    for dataset in [
        DatasetInfo(
            OFFICIAL,
            "The official split: short videos, about 4 million rows",
            url=f"https://huggingface.co/datasets/{OFFICIAL_REPOSITORY}",
            terms="CC BY-NC 4.0; item text also under the Llama 3.2 licence",
            access="hub",
        ),
        DatasetInfo(
            "demo", "Invented users of a video app, for `gistbench demo`", access="bundled"
        ),
        DatasetInfo("mock", "Three invented users, for smoke tests", access="bundled"),
        kuairec.DATASET,
        mind.DATASET,
        amazon.DATASET,
        yelp.DATASET,
        goodreads.DATASET,
        movielens.DATASET,
    ]
}
