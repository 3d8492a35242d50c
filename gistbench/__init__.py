"""Measure how well a language model understands a person from their engagement history."""

__version__ = "0.1.0"
