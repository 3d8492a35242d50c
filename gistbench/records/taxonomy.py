"""The categories that interests are mapped to."""

import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from gistbench.files import ASSETS, StrPath, read_text
from gistbench.seeds import digest

Category = int | str
"""A taxonomy's id, or the interest's own name on a board without a taxonomy."""

NO_TAXONOMY = "none"
OFFICIAL_DIGEST = "8c9b944ee3eb7142070f9f0beb4275a7c335ac35942a22a2a551095f29406831"
OFFICIAL_SIGNATURE = f"official@{OFFICIAL_DIGEST[:8]}"


@dataclass(frozen=True, eq=False)
class Taxonomy:
    """Numbered categories. Domains and hints (words typical of a category) are optional."""

    id_to_name: Mapping[int, str]
    domains: Mapping[int, str] = field(default_factory=dict)
    hints: Mapping[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.id_to_name)

    @cached_property
    def name_to_id(self) -> dict[str, int]:
        return {name: category for category, name in self.id_to_name.items()}

    @cached_property
    def digest(self) -> str:
        """Identifies the ids and names, whichever file held them."""
        return digest(sorted(self.id_to_name.items()))

    @cached_property
    def signature(self) -> str:
        """`default`, `official` or `custom`, with the start of the digest."""
        known = {load_default_taxonomy().digest: "default", OFFICIAL_DIGEST: "official"}
        return f"{known.get(self.digest, 'custom')}@{self.digest[:8]}"

    @classmethod
    def from_csv(cls, path: StrPath) -> "Taxonomy":
        """Read the columns `category_id` and `category_name`, and `domain` and `hints` if there."""
        rows = {
            int(row["category_id"]): row
            for row in csv.DictReader(io.StringIO(read_text(Path(path))))
        }
        return cls(
            *(
                {category: row[column].strip() for category, row in rows.items() if row.get(column)}
                for column in ("category_name", "domain", "hints")
            )
        )


@cache
def load_default_taxonomy() -> Taxonomy:
    """The taxonomy that ships with gistbench: 325 categories in 35 domains."""
    return Taxonomy.from_csv(ASSETS / "taxonomy.csv")
