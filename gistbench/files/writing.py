"""Write a file whole or not at all, for its owner alone, and never in the place of an input."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from gistbench.errors import GistbenchError, InputError
from gistbench.files.locations import StrPath
from gistbench.files.sources import SQLITE_HEADER, matching_paths

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700


def is_same_file(one: StrPath, other: StrPath) -> bool:
    """Whether two paths lead to one file, by any kind of link, or will once it is written."""
    with suppress(OSError):
        return Path(one).samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def check_writable(path: StrPath, inputs: Iterable[StrPath | None] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy something."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Give the name of a file to write.")
    named = (one for source in inputs if source for one in (source, *matching_paths(source)))
    if any(is_same_file(one, target) for one in named):
        raise InputError(f"{target} is already in use by this command. Write to another file.")
    if target.is_file():
        with target.open("rb") as file:
            if file.read(len(SQLITE_HEADER)) == SQLITE_HEADER:
                raise InputError(f"{target} is a database, and would be lost. Choose another name.")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {target}: {folder} is not a writable folder.")


def create_private(path: Path) -> None:
    """Make an empty file that only its owner can read, unless there is one.

    SQLite gives a database's mode to its -journal, -wal and -shm files.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.resolve().touch(PRIVATE_FILE, exist_ok=False)


@contextmanager
def replacing(path: StrPath, *, private: bool = True) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block succeeds.

    A file that was there keeps its mode. A new one is for its owner alone if it is `private`.
    """
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            # A pipe or a device, such as /dev/stdout, cannot be replaced. Its reader may leave.
            with suppress(BrokenPipeError):
                yield target
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = target.with_name(f".{os.getpid()}.{target.name}")
        try:
            scratch.unlink(missing_ok=True)
            scratch.touch(PRIVATE_FILE if private else 0o666, exist_ok=False)
            yield scratch
            if target.exists():
                _copy_permissions(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except GistbenchError:
        raise
    except OSError as error:
        raise GistbenchError(f"Cannot write {path}: {error.strerror or error}.") from error


def _copy_permissions(old: Path, new: Path) -> None:
    """Where the old group cannot be kept, its rights do not pass to another."""
    with suppress(PermissionError):
        if (group := old.stat().st_gid) != new.stat().st_gid:
            shutil.chown(new, group=group)
        shutil.copymode(old, new)


@contextmanager
def writing_text(path: StrPath, *, private: bool = True) -> Iterator[TextIO]:
    """`replacing`, for UTF-8 text whose line ends stay as they are."""
    with (
        replacing(path, private=private) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        yield file


def write_text(path: StrPath, text: str, *, private: bool = True) -> None:
    with writing_text(path, private=private) as file:
        file.write(text)
