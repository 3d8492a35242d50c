"""MIND: clicks on Microsoft News, in one split or several."""

import logging
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

from gistbench.data.fields import id_column
from gistbench.data.publishers.base import (
    Contents,
    DatasetInfo,
    PublisherFiles,
    distinct,
    item_text,
)
from gistbench.data.rows import categorical, events
from gistbench.data.times import time_column
from gistbench.files import Record
from gistbench.files.batches import batched
from gistbench.files.sources import Source
from gistbench.records.engagement import EXPLICIT_POSITIVE, IMPLICIT_NEGATIVE

log = logging.getLogger(__name__)

_NEWS = ("id", "category", "subcategory", "title", "abstract")
_BEHAVIORS = ("impression", "user", "time", "history", "shown")
_CLICKS = {"1": EXPLICIT_POSITIVE, "0": IMPLICIT_NEGATIVE}
_UNLABELLED = "the impression has no click label"
_REPEATED = "an earlier impression gave the same history"
_IMPRESSIONS_AT_A_TIME = 2000


def read(files: PublisherFiles) -> Contents:
    behaviors = (
        [files.named_file] if files.named_file else files.all(r"behaviors\.tsv", "behaviors.tsv")
    )
    items = {
        article["id"].strip(): item_text(
            distinct([article["category"], article["subcategory"]]),
            article["title"],
            files.shortened(article["abstract"]),
        )
        for source in files.all(r"news\.tsv", "news.tsv")
        for _, article, _ in files.headerless(source, "\t", _NEWS)
    }
    return Contents(items, _all_events(files, behaviors))


def _all_events(files: PublisherFiles, sources: list[Source]) -> Iterator[pd.DataFrame]:
    histories: dict[str, str] = {}
    for source in sources:
        records = files.headerless(source, "\t", _BEHAVIORS)
        while impressions := list(islice(records, _IMPRESSIONS_AT_A_TIME)):
            yield _events(impressions, histories)
    if files.counts.dropped[_UNLABELLED]:
        log.info("Impressions without click labels, as in the test split, give only histories.")


def _events(impressions: list[Record], histories: dict[str, str]) -> pd.DataFrame:
    """`histories` holds the articles that each user's history has given so far.

    A history is listed oldest first, and has no times. Its rows are written newest first and left
    without one, which puts them in order behind every impression.
    """
    batch = next(batched(impressions))
    users, times = id_column(batch, "user"), time_column(batch, "time", day_first=False)
    articles: list[str] = []
    labels: list[str] = []
    counts: list[int] = []
    for user, (_, impression, _) in zip(users, impressions, strict=True):
        history, given = impression["history"].split()[::-1], set(histories.get(user, "").split())
        histories[user] = " ".join(given.union(history))
        shown = [entry.partition("-") for entry in impression["shown"].split()]
        articles += history + [article for article, _, _ in shown]
        labels += [_REPEATED if article in given else EXPLICIT_POSITIVE for article in history]
        labels += [_CLICKS.get(click, _UNLABELLED) for _, _, click in shown]
        counts += [len(history), len(shown)]
    return events(
        users.take(np.repeat(np.arange(len(counts)) // 2, counts)),
        categorical(articles),
        categorical(labels),
        np.repeat(np.column_stack([np.full(len(times), np.nan), times]).ravel(), counts),
    )


DATASET = DatasetInfo(
    name="mind",
    about="MIND: Microsoft News clicks",
    url="https://msnews.github.io",
    terms="Microsoft Research licence",
    files="behaviors.tsv and news.tsv",
    read=read,
    options=("description_length",),
)
