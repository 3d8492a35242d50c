"""The categories that interests are mapped to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

from gistbench.errors import InputError
from gistbench.files import ASSETS, Record, StrPath, read_table, shown, whole_number
from gistbench.seeds import digest
from gistbench.text import name_key, one_line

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
        rows: dict[int, Record] = {}
        named: dict[str, Record] = {}
        for row in read_table(path, ["category_id", "category_name"], ["domain", "hints"]):
            category, name = whole_number(row.values["category_id"]), row.values["category_name"]
            if category is None or category < 0:
                raise InputError(
                    f"{row.place}: category_id is {shown(row.values['category_id'])}. "
                    "It must be a whole number, 0 or more."
                )
            if not name:
                raise InputError(f"{row.place}: category_name is empty. Name it, or remove it.")
            for what, earlier in (
                (f"id {category}", rows.setdefault(category, row)),
                (f"name {shown(name)}", named.setdefault(name_key(name), row)),
            ):
                if earlier is not row:
                    raise InputError(
                        f"{row.place}: the {what} is also at {earlier.place}. "
                        "Give each category its own."
                    )
        return cls(
            *(
                {
                    category: one_line(rows[category].values[column])
                    for category in sorted(rows)
                    if rows[category].values[column]
                }
                for column in ("category_name", "domain", "hints")
            )
        )


def category_name(category: Category, taxonomy: Taxonomy | None) -> str:
    """What to call a category: `category 31` where its taxonomy's names are not known."""
    if isinstance(category, str):
        return category
    return (taxonomy.id_to_name if taxonomy else {}).get(category, f"category {category}")


@cache
def load_default_taxonomy() -> Taxonomy:
    """The taxonomy that ships with gistbench: 325 categories in 35 domains."""
    return Taxonomy.from_csv(ASSETS / "taxonomy.csv")
