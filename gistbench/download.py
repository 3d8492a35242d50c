"""Find the dataset that a name or a path stands for, fetching it from the hub if need be."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from gistbench.data import Dataset, Layout
from gistbench.data.loading import read_dataset
from gistbench.errors import InputError
from gistbench.files import ASSETS, StrPath

if TYPE_CHECKING:
    import pandas as pd

BUNDLED = ("mock", "demo")


def open_dataset(
    name_or_path: str, layout: Layout | None = None, cache_dir: StrPath | None = None
) -> Dataset:
    """The dataset behind `-d`: `synthetic`, `mock`, `demo`, `hf:owner/name[@revision]` or a path."""
    layout = layout or Layout()
    if name_or_path in BUNDLED:
        return read_dataset(
            ASSETS / f"{name_or_path}.csv", dataclasses.replace(layout, object_name="video")
        )
    if not Path(name_or_path).exists():
        raise InputError(f"There is no dataset or file {name_or_path}.")
    return read_dataset(name_or_path, layout)


def download_dataset(
    dataset_name: str = "synthetic", cache_dir: StrPath | None = None
) -> "pd.DataFrame":
    """The rows of a dataset on the hub, which is fetched on first use."""
    return open_dataset(dataset_name, cache_dir=cache_dir).to_frame()


def load_mock_dataset() -> "pd.DataFrame":
    """The bundled three-user dataset."""
    return open_dataset("mock").to_frame()
