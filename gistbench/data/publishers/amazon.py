"""The McAuley lab's Amazon reviews, in the layouts of 2014, 2018 and 2023."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any

from gistbench.data.publishers.base import (
    RATING_OPTIONS,
    UNCHANGED,
    Contents,
    DatasetInfo,
    PublisherFiles,
    distinct,
    item_text,
    plain,
)
from gistbench.errors import InputError
from gistbench.files import id_text
from gistbench.files.json_files import check_nesting
from gistbench.files.sources import Source

_UNTIL_2018 = ("reviewerID", "asin", "overall", "unixReviewTime")
_SINCE_2023 = ("user_id", "parent_asin", "rating", "timestamp")
_DEPARTMENTS = {"CDs & Vinyl", "Digital Music"}  # on every item, so they say nothing
_STORE_NOISE = re.compile(r"\((Artist|Composer|Performer)[^)]*\)|Format:.*")
_OTHER_CATEGORY = re.compile("meta_(?!.*(digital_music|cds_and_vinyl))")
_NO_DESCRIPTION = "No Description Available"
_PAGE_SCRIPT = "getTime"  # some titles of 2018 hold the page's JavaScript


def read(files: PublisherFiles) -> Contents:
    reviews = files.event_file(r"(?!meta).*\.jsonl?", "the reviews")
    category = re.sub(r"^reviews_|(_5)?\.jsonl?$", "", reviews.file_name)
    own_meta = rf"meta_{re.escape(category)}\.jsonl?"
    meta = files.item_file(
        own_meta if files.find(own_meta) else r"meta.*\.jsonl?", "the meta_ file"
    )
    items = {}
    for place, product in _products(files, meta):
        asin = id_text(product.get("parent_asin") or product.get("asin"), "asin", place)
        items[asin] = _text(files, product)
    first = next(files.records(reviews, [], ["parent_asin"]))
    names = _SINCE_2023 if first.values else _UNTIL_2018
    batches = files.batches(reviews, names)
    rated = (files.rating_events(batch, *names) for batch in batches)
    return Contents(
        items, rated, object_name="product" if _OTHER_CATEGORY.match(meta.file_name) else None
    )


def _products(files: PublisherFiles, source: Source) -> Iterator[tuple[str, dict[str, Any]]]:
    for place, line in files.lines(source):
        check_nesting(line, place)
        try:
            product = _python_literal(line) if line.startswith("{'") else json.loads(line)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            product = None
        if not isinstance(product, dict):
            raise InputError(f"{place} is not a product in JSON or as a Python dict. {UNCHANGED}")
        yield place, product


def _python_literal(line: str) -> object:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about stray backslashes
        return ast.literal_eval(line)


def _text(files: PublisherFiles, product: dict[str, Any]) -> str:
    paths = _as_list(product.get("categories") or product.get("category"))
    names = (plain(name) for path in paths for name in _as_list(path))
    title = plain(product.get("title"))
    description = files.shortened(product.get("description"))
    return item_text(
        "" if _PAGE_SCRIPT in title else title,
        _STORE_NOISE.sub("", plain(product.get("store") or product.get("brand"))),
        distinct(name for name in names if name not in _DEPARTMENTS),
        "" if description.startswith(_NO_DESCRIPTION) else description,
    )


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


DATASET = DatasetInfo(
    name="amazon_digital_music",
    about="Amazon reviews of digital music (2014, 2018 or 2023)",
    url="https://amazon-reviews-2023.github.io",
    terms="The McAuley lab's terms",
    files="a reviews file, and the meta_ file of the same year",
    read=read,
    options=(*RATING_OPTIONS, "description_length"),
)
