"""Where bundled and downloaded files live."""

import os
from pathlib import Path

StrPath = str | os.PathLike[str]

ASSETS = Path(__file__).parent.parent / "assets"

DEFAULT_STORE, STORE_VARIABLE = "results.db", "GISTBENCH_RESULTS_DB"


def cache_folder() -> Path:
    """`GISTBENCH_CACHE`, else the platform's cache folder. It may not exist yet."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("GISTBENCH_CACHE") or user_cache_path("gistbench")).expanduser()


def default_store() -> str:
    return os.getenv(STORE_VARIABLE) or DEFAULT_STORE
