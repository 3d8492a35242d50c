"""Profilers that need no LLM. They count as models."""

from collections.abc import Callable

from gistbench.profilers.base import Profiler, ProfilerContext
from gistbench.profilers.baselines.methods import Categories, Clusters, Keywords

BASELINES: dict[str, Callable[[ProfilerContext], Profiler]] = {
    "baseline:keywords": Keywords,
    "baseline:clusters": Clusters,
    "baseline:categories": Categories,
}
