"""KuaiRec: how much of each short video a user watched."""

import pandas as pd

from gistbench.data.fields import first_label, id_column, number_column
from gistbench.data.publishers.base import (
    TABLE,
    UNCHANGED,
    Contents,
    DatasetInfo,
    PublisherFiles,
    distinct,
    item_text,
    plain,
)
from gistbench.data.rows import events
from gistbench.data.times import time_column
from gistbench.files import id_text
from gistbench.files.batches import Batch
from gistbench.records.engagement import EXPLICIT_POSITIVE, IMPLICIT_NEGATIVE, IMPLICIT_POSITIVE

_CAPTIONS = "kuairec_caption_category"
_LEVELS = [f"{level}_level_category_name" for level in ("first", "second", "third")]
_ABSENT = {"UNKNOWN", "-124"}


def read(files: PublisherFiles) -> Contents:
    name = f"{files.cut_offs.matrix}_matrix"
    matrix = files.event_file(name + TABLE, f"{name}.csv")
    captions = files.item_file(_CAPTIONS + TABLE, f"{_CAPTIONS}.csv")
    items = {}
    for place, video, _ in files.records(captions, ["video_id", "caption", "topic_tag", *_LEVELS]):
        known = {
            name: text for name, value in video.items() if (text := plain(value)) not in _ABSENT
        }
        items[id_text(video["video_id"], "video_id", place)] = item_text(
            known.get("caption"),
            distinct(known.get("topic_tag", "").strip("[]").split(",")),
            distinct(map(known.get, _LEVELS)),
        )
    batches = files.batches(matrix, ["user_id", "video_id", "watch_ratio", "timestamp"])
    return Contents(items, (_events(files, batch) for batch in batches))


def _events(files: PublisherFiles, batch: Batch) -> pd.DataFrame:
    ratio, cut = number_column(batch, "watch_ratio", UNCHANGED), files.cut_offs
    cases = {
        EXPLICIT_POSITIVE: ratio > cut.rewatched_above,
        IMPLICIT_POSITIVE: ratio >= cut.watched_from,
        IMPLICIT_NEGATIVE: ratio < cut.skipped_below,
        f"the watch ratio is from {cut.skipped_below:g} to under {cut.watched_from:g}": (
            ratio >= cut.skipped_below
        ),
    }
    return events(
        id_column(batch, "user_id"),
        id_column(batch, "video_id"),
        first_label(cases, "there is no watch ratio"),
        time_column(batch, "timestamp"),
    )


DATASET = DatasetInfo(
    name="kuairec",
    about="KuaiRec: short videos, in Chinese",
    url="https://kuairec.com",
    terms="CC BY-SA 4.0",
    files="small_matrix.csv (or big_matrix.csv) and kuairec_caption_category.csv",
    read=read,
    options=("matrix", "rewatched_above", "watched_from", "skipped_below"),
)
