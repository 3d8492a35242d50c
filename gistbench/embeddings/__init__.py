"""Comparing texts in this process, for the embedded judges and the baselines."""

from gistbench.embeddings.base import Encoder, Matrix
from gistbench.embeddings.lexical import LexicalEncoder
from gistbench.embeddings.minilm import load_minilm
from gistbench.embeddings.worker import off_loop

__all__ = ["Encoder", "LexicalEncoder", "Matrix", "load_minilm", "off_loop"]
