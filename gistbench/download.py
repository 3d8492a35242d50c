"""Find the dataset that a name or a path stands for, fetching it from the hub if need be."""

import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gistbench.data import Dataset, Layout
from gistbench.data.catalogue import CATALOGUE, OFFICIAL, OFFICIAL_REPOSITORY
from gistbench.data.loading import Log, batch_log, log_request
from gistbench.errors import DownloadError, InputError, MissingFileError
from gistbench.files import ASSETS, StrPath
from gistbench.files.batches import Batch
from gistbench.files.sources import matching_paths
from gistbench.records.engagement import DATASET_CONFIGS
from gistbench.text import listing, one_line, suggestion

if TYPE_CHECKING:
    import datasets
    import pandas as pd

log = logging.getLogger(__name__)

HUB_PREFIX = "hf:"
_HUB_FORM = "hf:owner/name[/configuration][:split][@revision]"
_HUB_NAME = re.compile(
    r"hf:(?://datasets/)?(\w[\w.-]*/\w[\w.-]*)(?:/([^/:@]+))?(?::([\w.]+))?(?:@(\S+))?"
)


class _HubTable(NamedTuple):
    """One split of one configuration of a repository. None stands for the default."""

    repository: str
    configuration: str | None = None
    split: str | None = None
    revision: str | None = None

    @property
    def source(self) -> str:
        """What stands between `hf:` and the revision."""
        path = "/".join(filter(None, [self.repository, self.configuration]))
        return ":".join(filter(None, [path, self.split]))

    @property
    def name(self) -> str:
        parts = [self.repository.partition("/")[2], self.configuration, self.split]
        return "-".join(filter(None, parts))


def open_dataset(
    name_or_path: str, layout: Layout | None = None, cache_dir: StrPath | None = None
) -> Dataset:
    """The dataset behind `-d`: a name in the catalogue, one on the hub, or a path.

    A name wins over a file of the same name, which `./` reaches.
    """
    name, layout = name_or_path, layout or Layout()
    if name in CATALOGUE:
        _check_ready_made(name, layout)
        if name != OFFICIAL:
            return Dataset.from_file(ASSETS / f"{name}.csv", Layout(object_name="video"))
        read, revision = _hub_log(_HubTable(OFFICIAL_REPOSITORY), layout, cache_dir)
        read = read.configured_as(DATASET_CONFIGS[OFFICIAL])
        return Dataset(read, name, source=OFFICIAL_REPOSITORY, revision=revision, official=True)
    if not name.startswith(HUB_PREFIX):
        return Dataset.from_file(_existing_path(name), layout)
    if not (match := _HUB_NAME.fullmatch(name)):
        raise InputError(f"{name!r} is not of the form {_HUB_FORM}.")
    table = _HubTable(*match.groups())
    read, revision = _hub_log(table, layout, cache_dir)
    return Dataset(read, table.name, source=table.source, revision=revision)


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
    if matching_paths(name):
        return path
    siblings = map(str, path.parent.glob("*")) if len(name) < 255 else ()
    near = suggestion(name, [*siblings, *([] if path.suffix else CATALOGUE)])
    ready = [entry.name for entry in CATALOGUE.values() if entry.access != "convert"]
    raise MissingFileError(
        f"There is no file or dataset {name!r}.{near} "
        f"Give a path, hf:owner/name, or one of {listing(ready)}."
    )


def _hub_log(table: _HubTable, layout: Layout, cache_dir: StrPath | None) -> tuple[Log, str]:
    """The table's rows, and the commit that they came from."""
    try:
        snapshot = _snapshot(table)
        split = _load_split(snapshot, table, cache_dir)
    except InputError:
        raise
    except Exception as error:  # the libraries pass on their HTTP client's and parsers' errors
        raise DownloadError(
            f"Cannot fetch {table.source} from Hugging Face: {one_line(str(error))[:300]} "
            "Check the name and the network, and set HF_TOKEN if it is private. "
            "Or download its files by hand, and give their path to -d."
        ) from None
    batch = Batch.of_table(split.with_format("arrow")[:], table.source, log_request(layout))
    return batch_log(batch, table.source, layout), snapshot.name


def _snapshot(table: _HubTable) -> Path:
    """The revision's folder, named by its commit. Without the hub, it is the one last fetched."""
    from huggingface_hub import snapshot_download

    fetch = partial(
        snapshot_download, table.repository, repo_type="dataset", revision=table.revision
    )
    earlier = None
    with suppress(FileNotFoundError):
        earlier = Path(fetch(local_files_only=True))
    snapshot = Path(fetch())
    if earlier and earlier != snapshot:
        log.warning(
            f"{table.source} has changed on the hub: it was revision {earlier.name} when last "
            f"fetched, and is now {snapshot.name}. Results on different rows do not compare. For "
            f"the old rows, give -d hf:{table.source}@{earlier.name}."
        )
    return snapshot


def _load_split(snapshot: Path, table: _HubTable, cache_dir: StrPath | None) -> "datasets.Dataset":
    import datasets

    path = str(snapshot)
    configuration = _one_of(
        datasets.get_dataset_config_names(path),
        table.configuration or datasets.get_dataset_default_config_name(path),
        f"{table.repository} has the configurations",
        lambda one: table._replace(configuration=one),
    )
    load = partial(
        datasets.load_dataset, path, configuration, cache_dir=cache_dir and str(cache_dir)
    )
    previews = load(streaming=True)
    split = _one_of(
        list(previews),
        table.split or ("train" if "train" in previews else None),
        f"{table._replace(split=None).source} has the splits",
        lambda one: table._replace(split=one),
    )
    if previews[split].info.builder_name != "csv":
        return load(split=split)
    # The library's guesses at a CSV file's types turn 007 into 7, and NA into null.
    text = datasets.Features(dict.fromkeys(next(iter(previews[split])), datasets.Value("string")))
    return load(split=split, features=text, na_filter=False)


def _one_of(
    choices: list[str], wanted: str | None, what: str, naming: Callable[[str], _HubTable]
) -> str:
    """The choice that is wanted, or else the only one."""
    if wanted in choices or (wanted is None and len(choices) == 1):
        return wanted or choices[0]
    raise InputError(
        f"{what} {listing(choices, 40)}. Name one, as in {HUB_PREFIX}{naming(choices[0]).source}."
    )
