"""The profiler seam."""

from collections.abc import Sequence
from typing import Protocol

from gistbench.records.engagement import History
from gistbench.records.profile import Extraction


class Profiler(Protocol):
    """Turns a history into cited interests."""

    async def profile(self, history: History) -> Sequence[Extraction]:
        """One extraction for each chunk of the history; just one if it was read whole."""
