"""Write a file whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gistbench.errors import GistbenchError, InputError
from gistbench.files.locations import StrPath
from gistbench.files.sources import SQLITE_HEADER, matching_paths


def check_writable(path: StrPath, inputs: Iterable[StrPath | None] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy something."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Give the name of a file to write.")
    named = (one for source in inputs if source for one in (Path(source), *matching_paths(source)))
    if any(one.resolve() == target.resolve() for one in named):
        raise InputError(f"{target} is already in use by this command. Write to another file.")
    if target.is_file():
        with target.open("rb") as file:
            if file.read(len(SQLITE_HEADER)) == SQLITE_HEADER:
                raise InputError(f"{target} is a database, and would be lost. Choose another name.")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {target}: {folder} is not a writable folder.")


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block succeeds."""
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
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except GistbenchError:
        raise
    except OSError as error:
        raise GistbenchError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_text(path: StrPath, text: str) -> None:
    """Write UTF-8 text, with its line ends as they are."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
