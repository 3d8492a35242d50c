"""Find the dataset that a name or a path stands for, fetching it from the hub if need be."""

import logging
import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gistbench.data import Dataset, Layout
from gistbench.data.catalogue import CATALOGUE, OFFICIAL, OFFICIAL_REPOSITORY
from gistbench.data.loading import Log, batch_log, log_request
from gistbench.errors import DownloadError, InputError, MissingFileError
from gistbench.files import ASSETS, StrPath
from gistbench.files.batches import Batch
from gistbench.records.engagement import DATASET_CONFIGS
from gistbench.text import listing, one_line, suggestion

if TYPE_CHECKING:
    import datasets
    import pandas as pd

log = logging.getLogger(__name__)

HUB_PREFIX = "hf:"
_HUB_NAME = re.compile(r"hf:(?://datasets/)?(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?")


def open_dataset(
    name_or_path: str, layout: Layout | None = None, cache_dir: StrPath | None = None
) -> Dataset:
    """The dataset behind `-d`: a name in the catalogue, `hf:owner/name[@revision]`, or a path.

    A name wins over a file of the same name, which `./` reaches.
    """
    name, layout = name_or_path, layout or Layout()
    if name in CATALOGUE:
        _check_ready_made(name, layout)
        if name != OFFICIAL:
            return Dataset.from_file(ASSETS / f"{name}.csv", Layout(object_name="video"))
        read, revision = _hub_log(OFFICIAL_REPOSITORY, None, layout, cache_dir)
        read = read.configured_as(DATASET_CONFIGS[OFFICIAL])
        return Dataset(read, name, source=OFFICIAL_REPOSITORY, revision=revision, official=True)
    if not name.startswith(HUB_PREFIX):
        return Dataset.from_file(_existing_path(name), layout)
    if not (match := _HUB_NAME.fullmatch(name)):
        raise InputError(f"{name!r} is not of the form hf:owner/name or hf:owner/name@revision.")
    read, revision = _hub_log(match[1], match[2], layout, cache_dir)
    return Dataset(read, match[1].partition("/")[2], source=match[1], revision=revision)


def is_dataset_name(name_or_path: str) -> bool:
    """Whether `-d` names a dataset in the catalogue or on the hub, and not a path."""
    return name_or_path in CATALOGUE or name_or_path.startswith(HUB_PREFIX)


def is_bundled(name: str, source: str) -> bool:
    """Whether a dataset comes with gistbench, wherever that was installed when it was read."""
    return name in CATALOGUE and Path(source).parent.name == ASSETS.name


def download_dataset(
    dataset_name: str = OFFICIAL, cache_dir: StrPath | None = None
) -> "pd.DataFrame":
    """The rows of a dataset on the hub, which is fetched on first use."""
    return fetch_dataset(dataset_name, cache_dir=cache_dir).to_frame()


def fetch_dataset(
    name: str, layout: Layout | None = None, cache_dir: StrPath | None = None
) -> Dataset:
    """`open_dataset` for names alone, never paths."""
    if not is_dataset_name(name):
        raise InputError(
            f"There is no dataset {name!r} to download.{suggestion(name, CATALOGUE)} "
            f"Give {OFFICIAL} or hf:owner/name; `gistbench datasets` lists the others."
        )
    return open_dataset(name, layout, cache_dir)


def load_mock_dataset() -> "pd.DataFrame":
    """The bundled three-user dataset."""
    return open_dataset("mock").to_frame()


def _check_ready_made(name: str, layout: Layout) -> None:
    entry = CATALOGUE[name]
    if entry.access == "convert":
        raise InputError(
            f"{name} cannot be downloaded for you. Get it from {entry.url}, run `gistbench convert "
            f"{name} FOLDER -o {name}.parquet`, and then use -d {name}.parquet."
        )
    if layout != Layout():
        raise InputError(
            f"The options for your own log do not apply to the dataset {name}. "
            "Leave them out, or name your file with -d."
        )
    if Path(name).exists():
        log.info("Using the dataset named %s. For the one in this folder, say ./%s.", name, name)


def _existing_path(name: str) -> Path:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - Path's own raises for an unknown ~user
    if name and os.path.exists(path):  # noqa: PTH110 - never raises
        return path
    siblings = map(str, path.parent.glob("*")) if len(name) < 255 else ()
    near = suggestion(name, [*siblings, *([] if path.suffix else CATALOGUE)])
    ready = [entry.name for entry in CATALOGUE.values() if entry.access != "convert"]
    raise MissingFileError(
        f"There is no file or dataset {name!r}.{near} "
        f"Give a path, hf:owner/name, or one of {listing(ready)}."
    )


def _hub_log(
    repository: str, revision: str | None, layout: Layout, cache_dir: StrPath | None
) -> tuple[Log, str]:
    """The `train` split, and the commit that it came from."""
    try:
        snapshot = _snapshot(repository, revision)
        split = _train_split(snapshot, cache_dir)
    except Exception as error:  # the libraries pass on their HTTP client's and parsers' errors
        raise DownloadError(
            f"Cannot fetch {repository} from Hugging Face: {one_line(str(error))[:300]} "
            "Check the name and the network, and set HF_TOKEN if it is private. "
            "Or download its files by hand, and give their path to -d."
        ) from None
    batch = Batch.of_table(split.with_format("arrow")[:], repository, log_request(layout))
    return batch_log(batch, repository, layout), snapshot.name


def _snapshot(repository: str, revision: str | None) -> Path:
    """The revision's folder, named by its commit. Without the hub, it is the one last fetched."""
    from huggingface_hub import snapshot_download

    fetch = partial(snapshot_download, repository, repo_type="dataset", revision=revision)
    earlier = None
    with suppress(FileNotFoundError):
        earlier = Path(fetch(local_files_only=True))
    snapshot = Path(fetch())
    if earlier and earlier != snapshot:
        log.warning(
            f"{repository} has changed on the hub: it was revision {earlier.name} when last "
            f"fetched, and is now {snapshot.name}. Results on different rows do not compare. For "
            f"the old rows, give -d hf:{repository}@{earlier.name}."
        )
    return snapshot


def _train_split(snapshot: Path, cache_dir: StrPath | None) -> "datasets.Dataset":
    import datasets

    load = partial(
        datasets.load_dataset, str(snapshot), split="train", cache_dir=cache_dir and str(cache_dir)
    )
    preview = load(streaming=True)
    if preview.info.builder_name != "csv":
        return load()
    # The library's guesses at a CSV file's types turn 007 into 7, and NA into null.
    text = datasets.Features(dict.fromkeys(next(iter(preview)), datasets.Value("string")))
    return load(features=text, na_filter=False)
