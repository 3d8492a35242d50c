"""Decode text files."""

from pathlib import Path

from gistbench.errors import InputError, MissingFileError


def read_text(path: Path) -> str:
    """The whole text of a file."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise MissingFileError(f"There is no file {path}. Check the path.") from None
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it as UTF-8 text.") from None
