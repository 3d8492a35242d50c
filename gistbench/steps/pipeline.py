"""Where the reference offers `run_benchmark`. The stages' order is in `stages`."""

from gistbench.api.benchmark import run_benchmark

__all__ = ["run_benchmark"]
