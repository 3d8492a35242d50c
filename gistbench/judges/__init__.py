"""Judges: an LLM, or a model embedded in this process."""
