"""The command line. Each command's module parses, calls the library and renders the result."""

from gistbench.cli.group import main
from gistbench.records.oracle import MIN_ORACLE_MODELS

__all__ = ["MIN_ORACLE_MODELS", "main"]
