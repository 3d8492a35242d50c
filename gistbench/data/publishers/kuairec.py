"""KuaiRec."""

from gistbench.data.events import Events
from gistbench.data.fields import id_column, number_column
from gistbench.data.publishers.base import (
    TABLE,
    UNCHANGED,
    Publication,
    Release,
    distinct,
    item_text,
    plain,
)
from gistbench.data.signals import labelled
from gistbench.data.times import time_column
from gistbench.files import id_text
from gistbench.files.batches import Batch
from gistbench.records.engagement import EXPLICIT_POSITIVE, IMPLICIT_NEGATIVE, IMPLICIT_POSITIVE

_LEVELS = [f"{level}_level_category_name" for level in ("first", "second", "third")]
_ABSENT = {"UNKNOWN", "-124"}


def read(release: Release) -> Publication:
    matrix = release.event_file(f"{release.cut_offs.matrix}_matrix{TABLE}")
    captions = release.one(f"kuairec_caption_category{TABLE}")
    items = {}
    for place, video, _ in release.records(
        captions, ["video_id", "caption", "topic_tag", *_LEVELS]
    ):
        known = {
            name: text for name, value in video.items() if (text := plain(value)) not in _ABSENT
        }
        items[id_text(video["video_id"], "video_id", place)] = item_text(
            known.get("caption"),
            distinct(known.get("topic_tag", "").strip("[]").split(",")),
            distinct(map(known.get, _LEVELS)),
        )
    batches = release.batches(matrix, ["user_id", "video_id", "watch_ratio", "timestamp"])
    return Publication(items, (_events(release, batch) for batch in batches))


def _events(release: Release, batch: Batch) -> Events:
    ratio, cut = number_column(batch, "watch_ratio", UNCHANGED), release.cut_offs
    cases = {
        EXPLICIT_POSITIVE: ratio > cut.rewatched_above,
        IMPLICIT_POSITIVE: ratio >= cut.watched_from,
        IMPLICIT_NEGATIVE: ratio < cut.skipped_below,
        f"the watch ratio is from {cut.skipped_below:g} to under {cut.watched_from:g}": (
            ratio >= cut.skipped_below
        ),
    }
    return Events(
        id_column(batch, "user_id"),
        id_column(batch, "video_id"),
        labelled(cases, "there is no watch ratio"),
        time_column(batch, "timestamp"),
    )
