"""The paper's taxonomy and oracle, fetched on first use, since their licence bars bundling."""

import hashlib
import logging
import os
from pathlib import Path

from gistbench.errors import DownloadError
from gistbench.files import cache_folder, replacing
from gistbench.records.oracle import Oracle
from gistbench.records.taxonomy import Taxonomy, load_default_taxonomy

log = logging.getLogger(__name__)

BASE_URL = (
    "https://raw.githubusercontent.com/facebookresearch/GISTBench/"
    "0d7e033a09ebc298bb1d3e16e9a50eb513701af2/gistbench/assets/"
)
CHECKSUMS = {
    "categories.csv": "6067fd464d39305ba443b2a2c6aa611158e267e75d1bec61ee20a1a50a834962",
    "oracle_synthetic.json": "dd4ed69fec183f72698fbe3b66f90601d7cd373dced53a85dd111df803a92c6f",
}
TRAINING_TERMS = (
    "the official split is under CC-BY-NC 4.0, which allows no commercial use. Its item text is "
    "also under the Llama 3.2 licence, so a model trained on it must carry the Llama name."
)
_TIMEOUT_SECONDS = 30
_MAX_BYTES = 16 << 20


def load_bundled_oracle() -> Oracle:
    """The official oracle of the `synthetic` split."""
    return Oracle.from_file(official_file("oracle_synthetic.json"))


def named_taxonomy(name: str) -> Taxonomy:
    """The taxonomy that `--taxonomy` names: `default`, `official` or the path of a CSV file."""
    if name == "default":
        return load_default_taxonomy()
    return Taxonomy.from_csv(official_file("categories.csv") if name == "official" else name)


def official_file(name: str) -> Path:
    """The path of one of `CHECKSUMS` in the cache, fetched unless a sound copy is there."""
    import http.client
    import urllib.request

    path = cache_folder() / name
    if path.is_file() and _is_sound(name, path.read_bytes()):
        return path

    url = f"{(os.environ.get('GISTBENCH_OFFICIAL_URL') or BASE_URL).rstrip('/')}/{name}"
    damaged = " The copy that is there now has the wrong checksum." if path.exists() else ""
    fix = f"Download it by hand, and put it at {path}.{damaged}"
    log.info("Fetching the official %s (CC BY-NC 4.0) into %s.", name, path.parent)
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read(_MAX_BYTES)
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        raise DownloadError(f"Cannot fetch {url} ({reason}). {fix}") from None
    if not _is_sound(name, content):
        raise DownloadError(f"What {url} sent has the wrong checksum, and was not kept. {fix}")
    with replacing(path, private=False) as scratch:
        scratch.write_bytes(content)
    return path


def _is_sound(name: str, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == CHECKSUMS[name]
