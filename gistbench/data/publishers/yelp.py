"""The Yelp Open Dataset."""

from gistbench.data.publishers.base import TABLE, Publication, Release, item_text
from gistbench.files import id_text

_REVIEWS = ("user_id", "business_id", "stars", "date")


def read(release: Release) -> Publication:
    reviews = release.event_file(rf"(.*_)?reviews?{TABLE}")
    businesses = release.one(rf"(.*_)?business(es)?{TABLE}")
    items = {
        id_text(shop["business_id"], "business_id", place): item_text(
            shop["name"], shop.get("categories")
        )
        for place, shop, _ in release.records(businesses, ["business_id", "name"], ["categories"])
    }
    batches = release.batches(reviews, _REVIEWS)
    return Publication(items, (release.rated(batch, *_REVIEWS) for batch in batches))
