"""Comparing texts in this process, for the embedded judges and the baselines."""

from gistbench.embeddings.encoders import Encoder, LexicalEncoder, Matrix
from gistbench.embeddings.minilm import load_minilm
from gistbench.embeddings.worker import off_loop

__all__ = ["Encoder", "LexicalEncoder", "Matrix", "load_minilm", "off_loop"]
