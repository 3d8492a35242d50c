"""What every judge does, and the names of those that are built in."""

from collections.abc import Sequence
from typing import Protocol

from gistbench.records.taxonomy import Taxonomy

MINILM = "builtin:minilm"
LEXICAL = "builtin:lexical"
MULTILINGUAL = "builtin:multilingual"


class Judge(Protocol):
    """Answers five kinds of question about texts, never knowing which texts were cited.

    Answers are distinct positions in `texts`. None means unjudged, which is not "none of them".
    """

    async def relevant(self, interest: str, texts: Sequence[str]) -> list[int] | None:
        """The texts that are about the interest."""

    async def overlapping(self, interests: Sequence[str], texts: Sequence[str]) -> list[int] | None:
        """The texts that are about any of the interests."""

    async def covered(self, interests: Sequence[str], texts: Sequence[str]) -> list[int] | None:
        """The same question about held-out items, whose answer is a measurement of its own."""

    async def retrieve(self, interest: str, texts: Sequence[str], k: int) -> list[int] | None:
        """Up to `k` texts that fit the interest, best first."""

    async def categorize(self, names: Sequence[str], taxonomy: Taxonomy) -> list[int | None]:
        """The id of the category that fits each name best."""
