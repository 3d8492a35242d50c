"""Both encoders, and small datasets for the profilers."""

import pandas as pd
import pytest

from gistbench.data.dataset import Dataset
from gistbench.embeddings import load_minilm
from gistbench.errors import DownloadError
from gistbench.profilers.base import BACKGROUND_OBJECTS, ProfilerContext
from gistbench.records.engagement import SIGNALS, DatasetConfig
from gistbench.records.rule import EvidenceRule
from gistbench.records.taxonomy import load_default_taxonomy
from gistbench.sampling import draw_by_block

CODES = dict(zip(["E+", "I+", "I-", "E-"], SIGNALS, strict=True))


@pytest.fixture(scope="session")
def _warm_cache(tmp_path_factory):
    """One embedding cache for these tests, so that the taxonomy is embedded once."""
    try:
        load_minilm()
    except DownloadError as error:
        pytest.skip(str(error))
    return tmp_path_factory.mktemp("embeddings")


@pytest.fixture
def minilm(_warm_cache, monkeypatch):
    monkeypatch.setenv("GISTBENCH_CACHE", str(_warm_cache))
    return load_minilm()


@pytest.fixture(params=["lexical", pytest.param("minilm", marks=pytest.mark.minilm)])
def kind(request):
    if request.param == "minilm":
        request.getfixturevalue("minilm")
    return request.param


def dataset_of(rows, noun="item", signals=SIGNALS):
    """One user, `u`, from (signal code, text) pairs. Objects are numbered from 0."""
    frame = pd.DataFrame(
        [("u", str(n), text, CODES[code]) for n, (code, text) in enumerate(rows)],
        columns=["user_id", "object_id", "object_text", "interaction_type"],
    )
    return Dataset.from_frame(frame, "log", DatasetConfig.of("log", noun, signals))


def setting_of(dataset, kind="lexical", seed=42, **thresholds):
    rule = EvidenceRule(dataset.config.signals, **thresholds)
    drawn = draw_by_block(dataset.object_hashes, BACKGROUND_OBJECTS, "pool", seed)
    background = dataset.objects_at(drawn)
    return ProfilerContext(
        dataset, background, rule, load_default_taxonomy(), seed, lexical=kind == "lexical"
    )
