"""Reading files as people save them, and writing files without risk to what was there."""

from gistbench.files.locations import ASSETS, StrPath, cache_folder
from gistbench.files.reading import read_text
from gistbench.files.writing import check_writable, replacing, write_text

__all__ = [
    "ASSETS",
    "StrPath",
    "cache_folder",
    "check_writable",
    "read_text",
    "replacing",
    "write_text",
]
