"""Evaluate users on Ray workers.

Workers run the stages, with their baselines and embedded judges. Every call to a language model
comes back to the driver's engine, so that the cache, the budget and each endpoint's limits hold
across all workers, no key leaves the driver, and a lost worker takes no paid reply with it.
"""

from gistbench.run.cluster.connection import ray_cluster

__all__ = ["ray_cluster"]
