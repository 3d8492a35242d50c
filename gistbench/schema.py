"""The public records."""

from gistbench.official import load_bundled_oracle
from gistbench.records.engagement import DATASET_CONFIGS, DatasetConfig, Engagement
from gistbench.records.evidence import Interest
from gistbench.records.oracle import Oracle, load_mock_oracle
from gistbench.records.scores import IGResult, ISResult, UserScore

__all__ = [
    "DATASET_CONFIGS",
    "DatasetConfig",
    "Engagement",
    "IGResult",
    "ISResult",
    "Interest",
    "Oracle",
    "UserScore",
    "load_bundled_oracle",
    "load_mock_oracle",
]
