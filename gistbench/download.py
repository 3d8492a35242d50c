"""Find the dataset that a name or a path stands for, fetching it from the hub if need be."""

import json
import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gistbench.data import Dataset, Layout
from gistbench.data.catalogue import CATALOGUE, OFFICIAL, OFFICIAL_REPOSITORY
from gistbench.data.loading import Log, batch_log, log_request
from gistbench.errors import DownloadError, GistbenchError, InputError, MissingFileError
from gistbench.files import ASSETS, StrPath, cache_folder, write_text
from gistbench.files.batches import Batch
from gistbench.records.engagement import DATASET_CONFIGS
from gistbench.text import listing, one_line, suggestion

if TYPE_CHECKING:
    import datasets
    import pandas as pd

log = logging.getLogger(__name__)

HUB_PREFIX = "hf:"
_HUB_NAME = re.compile(r"hf:(?://datasets/)?(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_DEFAULT_BRANCH = "main"
_HUB_SECONDS = 20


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


@dataclass
class _Fetched:
    """What has been fetched from one repository, kept in the cache folder.

    `commits` has the commit that each branch or tag last stood for, and `files` each commit's
    Arrow files. Without the hub, the library would take whichever revision it cached last.
    """

    repository: str
    commits: dict[str, str] = field(default_factory=dict)
    files: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def load(cls, repository: str) -> "_Fetched":
        with suppress(OSError, ValueError, TypeError):
            return cls(**json.loads(cls(repository).path.read_bytes()))
        return cls(repository)

    @property
    def path(self) -> Path:
        return cache_folder() / "revisions" / f"{self.repository}.json"

    def split_at(self, commit: str) -> "datasets.Dataset | None":
        """The split of this commit, if its files are still there."""
        import datasets

        files = self.files.get(commit)
        if not files or not all(Path(file).is_file() for file in files):
            return None
        return datasets.concatenate_datasets([datasets.Dataset.from_file(file) for file in files])

    def add(self, revision: str, commit: str, files: list[str]) -> None:
        if (last := self.commits.get(revision, commit)) != commit:
            log.warning(
                "%s has changed on the hub: %s was revision %s when last fetched, and is now %s. "
                "Results on different rows do not compare. For the old rows, give -d hf:%s@%s.",
                self.repository,
                revision,
                last,
                commit,
                self.repository,
                last,
            )
        self.commits[revision], self.files[commit] = commit, files
        with suppress(GistbenchError):  # a cache that cannot be written is no reason to stop
            write_text(self.path, json.dumps(vars(self)))


def _hub_log(
    repository: str, revision: str | None, layout: Layout, cache_dir: StrPath | None
) -> tuple[Log, str | None]:
    """The `train` split, and the commit that it came from."""
    split, commit = _hub_split(repository, revision, cache_dir)
    batch = Batch.of_table(split.with_format("arrow")[:], repository, log_request(layout))
    return batch_log(batch, repository, layout), commit


def _hub_split(
    repository: str, revision: str | None, cache_dir: StrPath | None
) -> tuple["datasets.Dataset", str | None]:
    """The split at this revision as the hub has it, or else as it was last fetched."""
    fetched, name = _Fetched.load(repository), revision or _DEFAULT_BRANCH
    on_hub = _commit_on_hub(repository, revision)
    wanted = on_hub or (name if _COMMIT.fullmatch(name) else fetched.commits.get(name))
    if wanted and not on_hub and (kept := fetched.split_at(wanted)) is not None:
        log.info("The hub did not serve %s. Using revision %s, as before.", repository, wanted)
        return kept, wanted

    split = _load_split(repository, revision, cache_dir)
    # The library files a split under its commit, so this holds offline too.
    files = [str(Path(file["filename"]).absolute()) for file in split.cache_files]
    commit = next(filter(_COMMIT.fullmatch, (Path(file).parent.name for file in files)), on_hub)
    if wanted and commit == wanted:
        fetched.add(name, wanted, files)
    elif wanted or revision or commit in fetched.files:
        raise DownloadError(
            f"Cannot fetch revision {wanted or name} of {repository}, and the cache holds "
            f"{commit}. Check the network, or ask for that one with -d hf:{repository}@{commit}."
        )
    else:  # cached by other means, such as a copy from a machine that has a network
        log.warning(
            "The hub did not serve %s. Using the cached revision %s, which may not be its latest.",
            repository,
            commit,
        )
    return split, commit


def _commit_on_hub(repository: str, revision: str | None) -> str | None:
    """The commit that the revision stands for now, or None if the hub does not say."""
    import huggingface_hub as hub

    try:
        return hub.dataset_info(repository, revision=revision, timeout=_HUB_SECONDS).sha
    except Exception as error:  # the hub passes on the errors of whichever HTTP library it uses
        log.debug("The hub did not name the revision of %s: %s", repository, type(error).__name__)
        return None


def _load_split(
    repository: str, revision: str | None, cache_dir: StrPath | None
) -> "datasets.Dataset":
    import datasets

    settings = {"split": "train", "revision": revision, "cache_dir": cache_dir and str(cache_dir)}
    load = partial(datasets.load_dataset, repository, **settings)
    try:
        try:
            split = load()
        except datasets.exceptions.DatasetGenerationError:
            split = load(streaming=True)  # a CSV's later rows may not fit the types of its first
            if split.info.builder_name != "csv":
                raise
        if split.info.builder_name == "csv":  # its guesses at types turn 007 into 7, and NA to null
            names = split.column_names or next(iter(split))
            text = datasets.Features(dict.fromkeys(names, datasets.Value("string")))
            split = load(features=text, na_filter=False)
    except Exception as error:  # the library raises its own, the hub client's and the parsers'
        raise DownloadError(
            f"Cannot fetch {repository} from Hugging Face: {one_line(str(error))[:300]} "
            "Check the name and the network, and set HF_TOKEN if it is private. "
            "Or download its files by hand, and give their path to -d."
        ) from None
    return split
