"""Reading files as people save them, and writing files without risk to what was there."""

from gistbench.files.cells import cell_text, id_text, parse_number, shown, tidy, whole_number
from gistbench.files.columns import Record, column_key
from gistbench.files.decoding import read_text
from gistbench.files.json_files import read_json
from gistbench.files.locations import ASSETS, StrPath, cache_folder
from gistbench.files.tables import read_records, read_table
from gistbench.files.writing import check_writable, replacing, write_text, writing_text

__all__ = [
    "ASSETS",
    "Record",
    "StrPath",
    "cache_folder",
    "cell_text",
    "check_writable",
    "column_key",
    "id_text",
    "parse_number",
    "read_json",
    "read_records",
    "read_table",
    "read_text",
    "replacing",
    "shown",
    "tidy",
    "whole_number",
    "write_text",
    "writing_text",
]
