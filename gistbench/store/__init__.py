"""The results store: one SQLite file that keeps all the evidence."""

from gistbench.store.results_store import ResultsStore

__all__ = ["ResultsStore"]
