"""Tuning a model: examples made from a board (`export --training`), and `gistbench train`."""
