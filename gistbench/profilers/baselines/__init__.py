"""Profilers that need no LLM. They count as models."""

from collections.abc import Callable

from gistbench.profilers.base import Profiler
from gistbench.profilers.baselines.methods import Categories, Clusters, Keywords
from gistbench.profilers.setting import Setting

BASELINES: dict[str, Callable[[Setting], Profiler]] = {
    "baseline:keywords": Keywords,
    "baseline:clusters": Clusters,
    "baseline:categories": Categories,
}
