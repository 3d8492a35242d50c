"""Measure how well a language model understands a person from their engagement history."""

from typing import TYPE_CHECKING

from gistbench.version import __version__

if TYPE_CHECKING:
    from gistbench.api.evaluation import evaluate
    from gistbench.api.results import load_results

__all__ = ["__version__", "evaluate", "load_results"]


def __getattr__(name: str) -> object:
    """Import the API on first use, so that `import gistbench` stays fast."""
    if name == "evaluate":
        from gistbench.api.evaluation import evaluate

        return evaluate
    if name == "load_results":
        from gistbench.api.results import load_results

        return load_results
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
