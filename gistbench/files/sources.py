"""Find the files in a path, and open them as bytes, compressed or in an archive."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from gistbench.errors import GistbenchError, InputError, MissingFileError
from gistbench.files.expansion import CountedReader, Expansion
from gistbench.files.locations import StrPath
from gistbench.text import suggestion

SQLITE_HEADER = b"SQLite format 3\x00"

_PACKING = re.compile(r"(\.(gz|gzip|bz2|xz|zip|tar|tgz))+$", re.IGNORECASE)
_WILDCARD = re.compile(r"[-_. ]?[*?]+")
_ARCHIVE = re.compile(r"\.(zip|tgz|tar(\.\w+)?)$", re.IGNORECASE)
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)
# What file managers, Office and Spark leave beside the data.
_NOT_DATA = (".", "~$", "_SUCCESS", "_metadata", "_common_metadata", "__MACOSX")


@dataclass(frozen=True)
class Source:
    """A file on disk or in an archive, which can be read many times. `name` is for messages."""

    name: str
    opener: Callable[[], AbstractContextManager[IO[bytes]]]
    expansion: Expansion

    @classmethod
    def of(cls, path: StrPath) -> "Source":
        file = Path(path).expanduser()
        try:
            if file.is_dir():
                raise InputError(f"{path} is a folder. Name a file.")
            if file.is_file():
                size = file.stat().st_size
                return cls(str(path), partial(_open_bytes, file), Expansion(str(path), size))
            piped = file.read_bytes()  # a pipe reads once
            return cls(str(path), partial(io.BytesIO, piped), Expansion(str(path), len(piped)))
        except FileNotFoundError:
            near = suggestion(str(file), map(str, file.parent.glob("*")))
            raise MissingFileError(
                f"There is no file {path}.{near or ' Check the path.'}"
            ) from None
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None

    @property
    def file_name(self) -> str:
        """The name in lower case, without folders or a suffix such as `.gz`."""
        return _PACKING.sub("", Path(self.name).name).lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes, decompressed. A failure, or too great an expansion, is an `InputError`."""
        try:
            with self.opener() as file:
                start = file.read(8)
                file.seek(0)
                unpack = next((f for m, f in _DECOMPRESSORS.items() if start.startswith(m)), None)
                if unpack:
                    yield io.BufferedReader(CountedReader(unpack(file), self.count_bytes))
                else:
                    yield file
        except GistbenchError:
            raise
        except _READ_ERRORS as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(
                f"Cannot read {self.name}: {reason}. If it is cut short or damaged, fetch it again."
            ) from None

    def head(self, size: int) -> bytes:
        with self.open() as file:
            return file.read(size)

    def count_bytes(self, size: int) -> None:
        """Record that the file expands to `size` bytes at least, and refuse it past the limit."""
        if _ARCHIVE.search(self.name):  # its members are counted, and it must not count them again
            self.expansion.check(size)
        else:
            self.expansion.count(self.name, size)


def stem(path: StrPath) -> str:
    """`log` for `log.csv`, `log.csv.gz`, `log_*.csv`, `log/*.csv` and the folder `log/`."""
    file = Path(path)
    name = file.resolve().name if file.is_dir() else Path(_PACKING.sub("", file.name)).stem
    return (_WILDCARD.sub("", name) or stem(file.parent)) if is_pattern(path) else name


def is_pattern(path: StrPath) -> bool:
    """Whether a path has `*` or `?` in it, and is no file's own name."""
    return bool(_WILDCARD.search(str(path))) and not os.path.exists(path)  # noqa: PTH110


def matching_paths(path: StrPath) -> list[Path]:
    """The paths that a pattern matches, in order of name, or else the path if it exists."""
    pattern = os.path.expanduser(path)  # noqa: PTH111 - Path's own raises for an unknown ~user
    pattern = pattern.replace("[", "[[]") if is_pattern(pattern) else glob.escape(pattern)
    return sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207 - may be absolute


def find_sources(path: StrPath) -> list[Source]:
    """The file at `path`, or every file of that folder, archive or pattern, in order of name."""
    if is_pattern(path) and (matches := matching_paths(path)):
        parts = (match for match in matches if not _is_not_data(match.name))
        return list({one.name: one for match in parts for one in find_sources(match)}.values())
    root = Path(path).expanduser()
    if not root.is_dir():
        return list(_unpacked(Source.of(path)))
    files = (file for file in sorted(root.rglob("*")) if file.is_file())
    kept = (file for file in files if not _is_not_data(file.relative_to(root).as_posix()))
    return [source for file in kept for source in _unpacked(Source.of(file))]


def _open_bytes(file: Path) -> IO[bytes]:
    return file.open("rb")


def _is_not_data(name: str) -> bool:
    return any(part.startswith(_NOT_DATA) for part in PurePosixPath(name).parts)


def _unpacked(source: Source, depth: int = 2) -> Iterator[Source]:
    """The files in an archive, or the file itself. Two levels, as Yelp ships a tar in a zip."""
    if not (depth and _ARCHIVE.search(source.name)):
        yield source
        return
    members: dict[str, tuple[int, Callable[[], AbstractContextManager[IO[bytes]]]]]
    with source.open() as file:
        if source.name.lower().endswith(".zip"):
            infos = [info for info in zipfile.ZipFile(file).infolist() if not info.is_dir()]
            members = {i.filename: (i.file_size, partial(_zip_member, source, i)) for i in infos}
        else:
            with tarfile.open(fileobj=file, mode="r:") as tar:
                files = [info for info in tar if info.isfile()]
            members = {i.name: (i.size, partial(_tar_member, source, i)) for i in files}
    for name, (size, opener) in sorted(members.items()):
        if not _is_not_data(name):
            member = Source(f"{source.name}/{name}", opener, source.expansion)
            member.count_bytes(size)  # neither library reads past the size that is stated
            yield from _unpacked(member, depth - 1)


@contextmanager
def _zip_member(archive: Source, info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with archive.open() as file, zipfile.ZipFile(file) as zipped:
        try:
            member = zipped.open(info)
        except RuntimeError:  # a password, or a method such as Deflate64
            raise InputError(f"Cannot unpack {archive.name}. Unpack it by hand first.") from None
        with member:
            yield member


@contextmanager
def _tar_member(archive: Source, info: tarfile.TarInfo) -> Iterator[IO[bytes]]:
    with archive.open() as file, tarfile.open(fileobj=file, mode="r:") as tar:
        yield tar.extractfile(info) or io.BytesIO()
