"""Engagement logs: read from a file or a DataFrame, checked, normalised and indexed by user."""

from gistbench.data.dataset import (
    Dataset,
    detect_dataset_config,
    load_dataset,
    sample_users,
    validate_dataset,
)
from gistbench.data.layout import Layout

__all__ = [
    "Dataset",
    "Layout",
    "detect_dataset_config",
    "load_dataset",
    "sample_users",
    "validate_dataset",
]
