"""The results store: one SQLite file that keeps all the evidence. All of its SQL is here."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gistbench.api.results_store import ResultsStore

__all__ = ["ResultsStore"]


def __getattr__(name: str) -> object:
    """`ResultsStore` is public under this package's name. It scores, so it lives in `api`."""
    if name == "ResultsStore":
        from gistbench.api.results_store import ResultsStore

        return ResultsStore
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
