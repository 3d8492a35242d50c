"""What every profiler does, and what a built-in one may know."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from gistbench.data import Dataset
from gistbench.records.engagement import History, Item
from gistbench.records.evidence import Extraction
from gistbench.records.rule import EvidenceRule
from gistbench.records.taste import TasteProfile
from gistbench.records.taxonomy import Taxonomy

BACKGROUND_OBJECTS = 5000


class Profiler(Protocol):
    """Turns a history into cited interests, or into likes and dislikes."""

    async def profile(self, history: History) -> Sequence[Extraction]:
        """One extraction for each chunk of the history; just one if it was read whole."""

    async def taste(self, visible: History, row_limit: int | None) -> TasteProfile:
        """`row_limit` is the fewest rows that the entry's context has been found to hold."""


@dataclass(frozen=True, eq=False)
class ProfilerContext:
    """What a baseline or a control may know, besides the history that it is given.

    For the taste test, `dataset` has no hidden row. `background` is a sample of its objects. With
    `lexical`, nothing is downloaded. Otherwise MiniLM may be used.
    """

    dataset: Dataset
    background: Sequence[Item]
    rule: EvidenceRule
    taxonomy: Taxonomy
    seed: int
    lexical: bool
