"""Measure how well a language model understands a person from their engagement history."""

import importlib
from typing import TYPE_CHECKING

from gistbench.version import __version__

if TYPE_CHECKING:
    from gistbench.api.evaluation import evaluate
    from gistbench.api.results import load_results
    from gistbench.api.taste_test import TasteTest

__all__ = ["TasteTest", "__version__", "evaluate", "load_results"]

_MODULES = {"evaluate": "evaluation", "load_results": "results", "TasteTest": "taste_test"}


def __getattr__(name: str) -> object:
    """Import the API on first use, so that `import gistbench` stays fast."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"gistbench.api.{_MODULES[name]}"), name)
