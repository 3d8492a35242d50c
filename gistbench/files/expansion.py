"""The limit on what a compressed file expands to, so that a small file cannot fill the memory.

It is a multiple of the file's size, because the largest public logs expand to tens of gigabytes.
"""

import io
import sys
from collections.abc import Callable
from typing import IO, Any

from gistbench.errors import InputError

MAX_RATIO = 200
ALWAYS_ALLOWED_BYTES = 250_000_000
ALWAYS_ALLOWED_VALUE_BYTES = 2_000_000_000
_BLOCK_BYTES = 1 << 20


class Expansion:
    """What has been unpacked from one file on disk. An archive's members count together."""

    def __init__(self, name: str, packed_bytes: int) -> None:
        self.name = name
        self.packed_bytes = packed_bytes
        self._sizes: dict[str, int] = {}
        self._total = 0

    def count(self, member: str, size: int) -> None:
        """Record that a member has at least `size` bytes. Reading it again adds nothing."""
        grown = max(0, size - self._sizes.setdefault(member, 0))
        self._sizes[member] += grown
        self._total += grown
        self.check(self._total)

    def check(self, size: int) -> None:
        """Refuse this many decompressed bytes, if they are past the limit."""
        fix = "If you trust the file, unpack it, or save it without compression."
        self._check(size, ALWAYS_ALLOWED_BYTES, "", fix)

    def check_values(self, size: int) -> None:
        """`check` for the values of a format that stores a repeated text once."""
        fix = "Keep fewer rows, shorten the texts, or save it as CSV."
        self._check(size, ALWAYS_ALLOWED_VALUE_BYTES, " of values", fix)

    def _check(self, size: int, always_allowed: int, what: str, fix: str) -> None:
        if size > (limit := max(always_allowed, MAX_RATIO * self.packed_bytes)):
            raise InputError(
                f"{self.name} expands to more than {limit // 10**6:,} MB{what}. The limit is "
                f"{MAX_RATIO} times a file's size, or {always_allowed // 10**6:,} MB if that is "
                f"more. {fix}"
            )


class CountedReader(io.RawIOBase):
    """A decompressing file that calls `reached` with its position, which may refuse to go on."""

    def __init__(self, file: IO[bytes], reached: Callable[[int], None]) -> None:
        self._file = file
        self._reached = reached

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def readinto(self, buffer: Any) -> int:
        data = self._read(min(len(buffer), _BLOCK_BYTES))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            self.seek(sys.maxsize)
        target = offset if whence == io.SEEK_SET else self.tell() + offset
        if target < self.tell():
            return self._file.seek(target)
        # A seek forwards decompresses all that it passes, so that is counted too.
        while self._read(min(target - self.tell(), _BLOCK_BYTES)):
            pass
        return self.tell()

    def _read(self, size: int) -> bytes:
        data = self._file.read(size)
        self._reached(self.tell())
        return data
