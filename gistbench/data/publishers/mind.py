"""MIND, in one split or several."""

import logging
from collections.abc import Iterator
from itertools import islice

import numpy as np

from gistbench.data.events import Events
from gistbench.data.fields import id_column
from gistbench.data.publishers.base import Publication, Release, distinct, item_text
from gistbench.data.rows import Coded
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


def read(release: Release) -> Publication:
    behaviors = [release.named_file] if release.named_file else release.all(r"behaviors\.tsv")
    items = {
        article["id"].strip(): item_text(
            distinct([article["category"], article["subcategory"]]),
            article["title"],
            release.short(article["abstract"]),
        )
        for source in release.all(r"news\.tsv")
        for _, article, _ in release.headless(source, "\t", _NEWS)
    }
    return Publication(items, _all_events(release, behaviors))


def _all_events(release: Release, sources: list[Source]) -> Iterator[Events]:
    histories: dict[str, str] = {}
    for source in sources:
        records = release.headless(source, "\t", _BEHAVIORS)
        while impressions := list(islice(records, _IMPRESSIONS_AT_A_TIME)):
            yield _events(impressions, histories)
    if release.tally.dropped[_UNLABELLED]:
        log.warning("Impressions without click labels, as in the test split, give only histories.")


def _events(impressions: list[Record], histories: dict[str, str]) -> Events:
    """`histories` holds the articles that each user's history has given so far.

    A history is listed oldest first, and has no times. Its rows are written newest first and left
    without one, which puts them in order behind every impression.
    """
    batch = next(batched(impressions))
    users, times = id_column(batch, "user"), time_column(batch, "time", day_first=False)
    articles: list[str] = []
    labels: list[str] = []
    counts: list[int] = []
    for user, (_, impression, _) in zip(users.strings(), impressions, strict=True):
        history, given = impression["history"].split()[::-1], set(histories.get(user, "").split())
        histories[user] = " ".join(given.union(history))
        shown = [entry.partition("-") for entry in impression["shown"].split()]
        articles += history + [article for article, _, _ in shown]
        labels += [_REPEATED if article in given else EXPLICIT_POSITIVE for article in history]
        labels += [_CLICKS.get(click, _UNLABELLED) for _, _, click in shown]
        counts += [len(history), len(shown)]
    return Events(
        users.take(np.repeat(np.arange(len(counts)) // 2, counts)).compacted(),
        Coded.of_strings(articles),
        Coded.of_strings(labels),
        np.repeat(np.column_stack([np.full(len(times), np.nan), times]).ravel(), counts),
    )
