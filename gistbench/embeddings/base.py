"""What the MiniLM and the lexical encoder have in common."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]


class Encoder(Protocol):
    """Compares texts. It blocks, so async code calls it through `off_loop`."""

    def similarities(self, queries: Sequence[str], texts: Sequence[str]) -> Matrix:
        """A row for each query and a column for each text: near 0 if unrelated, 1 at most.

        A value depends on its own pair alone, to the last bit: not on the other texts, their
        order or earlier calls. It is 0 where either side holds nothing that can be read.
        """
