"""Run each as `python -m benchmarks.NAME`. Without this file, pysbd's `benchmarks` would win."""
