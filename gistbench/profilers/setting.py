"""What a baseline or a control may know, besides the history that it is given."""

from dataclasses import dataclass

from gistbench.data.dataset import Dataset
from gistbench.records.rule import EvidenceRule
from gistbench.records.taxonomy import Taxonomy


@dataclass(frozen=True)
class Setting:
    """The board's terms. With `lexical`, nothing is downloaded; otherwise MiniLM may be used."""

    dataset: Dataset
    rule: EvidenceRule
    taxonomy: Taxonomy
    seed: int
    lexical: bool
