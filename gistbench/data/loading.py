"""Turn a log into a dataset."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from gistbench.data.dataset import Dataset
from gistbench.data.layout import COLUMNS, CONFIG, OBJECT, SIGNAL, TEXT, TIME, USER, Layout
from gistbench.data.rows import Coded, Rows
from gistbench.errors import InputError, MissingFileError
from gistbench.files import StrPath
from gistbench.records.engagement import DATASET_CONFIGS, SIGNALS, DatasetConfig
from gistbench.text import listing

if TYPE_CHECKING:
    import pandas as pd


def read_dataset(path: StrPath, layout: Layout) -> Dataset:
    """The dataset in a file, named by its stem."""
    import pandas as pd

    file = Path(path)
    if not file.exists():
        raise MissingFileError(f"There is no file {path}. Check the path.")
    if file.suffix == ".parquet":
        df = pd.read_parquet(file)
    else:
        df = pd.read_csv(file, dtype=str, keep_default_na=False)
    rows = frame_rows(df)
    config = DATASET_CONFIGS[df[CONFIG].iloc[0]] if CONFIG in df else None
    if layout.object_name:
        config = DatasetConfig.of(file.stem, layout.object_name, rows.signal_counts)
    return Dataset(rows, file.stem, config, source=str(file.resolve()))


def frame_user_ids(df: "pd.DataFrame") -> list[str]:
    return list(df[USER].astype(str).unique())


def frame_rows(df: "pd.DataFrame") -> Rows:
    import pandas as pd

    if missing := [name for name in COLUMNS[:4] if name not in df]:
        raise InputError(f"The log lacks the columns {listing(missing)}.")
    if unknown := set(df[SIGNAL]) - set(SIGNALS):
        raise InputError(f"Unknown interaction_type: {listing(unknown)}.")
    times = np.full(len(df), np.nan)
    if TIME in df:
        try:
            times = pd.to_numeric(df[TIME]).to_numpy(float)
        except ValueError:
            times = np.array([time.timestamp() for time in pd.to_datetime(df[TIME])])
    users, objects, texts = (Coded.of(pa.array(df[c].astype(str))) for c in (USER, OBJECT, TEXT))
    signals = np.array([SIGNALS.index(signal) for signal in df[SIGNAL]], np.int8)
    return Rows(users, objects, texts, signals, times)
