"""The Yelp Open Dataset."""

from gistbench.data.publishers.base import (
    RATING_OPTIONS,
    TABLE,
    Contents,
    DatasetInfo,
    PublisherFiles,
    item_text,
)
from gistbench.files import id_text

_REVIEWS = ("user_id", "business_id", "stars", "date")


def read(files: PublisherFiles) -> Contents:
    reviews = files.event_file(rf"(.*_)?reviews?{TABLE}", "the reviews")
    businesses = files.item_file(rf"(.*_)?business(es)?{TABLE}", "the businesses")
    items = {
        id_text(shop["business_id"], "business_id", place): item_text(
            shop["name"], shop.get("categories")
        )
        for place, shop, _ in files.records(businesses, ["business_id", "name"], ["categories"])
    }
    batches = files.batches(reviews, _REVIEWS)
    return Contents(items, (files.rating_events(batch, *_REVIEWS) for batch in batches))


DATASET = DatasetInfo(
    name="yelp",
    about="The Yelp Open Dataset",
    url="https://www.yelp.com/dataset",
    terms="Yelp's dataset terms",
    files="yelp_academic_dataset_review.json and yelp_academic_dataset_business.json",
    read=read,
    options=RATING_OPTIONS,
)
