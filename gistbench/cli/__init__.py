"""The command line. Each module of `commands/` parses, calls the library and renders the result.

    group, help                  the `gistbench` command, and what its commands are declared with
    flags, options               flags from the library's records, and the other shared ones
    terminal, results, progress  what is printed and written

`--help` loads the commands and the options, so those import nothing heavy at the top.
"""

from gistbench.cli.group import main
from gistbench.records.oracle import MIN_ORACLE_MODELS

__all__ = ["MIN_ORACLE_MODELS", "main"]
