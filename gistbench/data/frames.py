"""The public functions over DataFrames."""

from typing import TYPE_CHECKING

from gistbench.data.dataset import Dataset, sample_ids
from gistbench.data.layout import Layout
from gistbench.data.loading import frame_user_ids
from gistbench.files import StrPath

if TYPE_CHECKING:
    import pandas as pd


def load_dataset(path: StrPath, layout: Layout | None = None) -> "pd.DataFrame":
    """The checked rows of a log, in file order, with ids as text and dates as epoch seconds."""
    return Dataset.from_file(path, layout or Layout()).to_frame()


def validate_dataset(df: "pd.DataFrame") -> None:
    """Raise `InputError`, a `ValueError`, if the frame cannot be run."""
    Dataset.from_frame(df, "The DataFrame")


def sample_users(df: "pd.DataFrame", n: int = 1000, seed: int = 42) -> list[str]:
    """`n` user ids, sorted as text. All of them if there are no more, or if `n` <= 0."""
    return sample_ids(frame_user_ids(df), n, seed)
