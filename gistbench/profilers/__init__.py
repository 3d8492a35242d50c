"""Profilers: an LLM, a baseline, a control or a file of predictions."""
