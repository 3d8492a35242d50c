"""How an oracle file applies to a board."""

import json
import logging
from collections.abc import Collection
from dataclasses import dataclass

from gistbench.errors import InputError
from gistbench.records.oracle import MIN_ORACLE_MODELS, Oracle
from gistbench.records.taxonomy import NO_TAXONOMY, Taxonomy
from gistbench.text import listing

log = logging.getLogger(__name__)

NO_ORACLE = "none"
"""In place of a file: use the store's oracle alone."""

BoardTaxonomy = Taxonomy | str | None
"""A board's taxonomy, or just its signature where the board has no names, as after an import."""


@dataclass(frozen=True)
class GivenOracle:
    """An oracle from outside the store.

    A `frozen` one is used alone, and otherwise united with the store's. Of one whose ids could mean
    anything, `sizes_only` are used.
    """

    oracle: Oracle
    name: str
    frozen: bool = False
    sizes_only: bool = False

    @classmethod
    def checked(
        cls,
        oracle: Oracle,
        name: str,
        *,
        taxonomy: BoardTaxonomy,
        taxonomy_was_named: bool,
        user_ids: Collection[str],
        frozen: bool,
    ) -> "GivenOracle":
        """Refuse an oracle with none of the users, another taxonomy or unknown ids."""
        if not any(user in oracle.category_ids for user in user_ids):
            raise InputError(
                f"The oracle {name} has none of these users. It has {listing(oracle.user_ids, 3)}; "
                f"they are {listing(user_ids, 3)}. Give the oracle of this dataset."
            )
        if not taxonomy or taxonomy == NO_TAXONOMY:
            why_sizes = "" if oracle.taxonomy == NO_TAXONOMY else "holds ids"
        elif oracle.taxonomy is None and not taxonomy_was_named:
            why_sizes = "names no taxonomy (say which with --taxonomy)"
        else:
            why_sizes = ""
            _check_categories(oracle, name, taxonomy)
        if why_sizes:
            log.info("The oracle %s %s, so only its sizes are used for recall.", name, why_sizes)
        return cls(oracle, name, frozen, sizes_only=bool(why_sizes))

    def to_json(self) -> str:
        ids = {user: sorted(found) for user, found in self.oracle.category_ids.items()}
        return json.dumps({**vars(self), "oracle": ids, "models": self.oracle.models})

    @classmethod
    def from_json(cls, text: str) -> "GivenOracle":
        fields = json.loads(text)
        return cls(Oracle(fields.pop("oracle"), models=fields.pop("models")), **fields)


def need_models(have: int) -> str:
    """What users who have no oracle yet are waiting for."""
    least = MIN_ORACLE_MODELS
    return f"Need {least} models to build oracle, have {have}. Run {least - have} more."


def check_mergeable(oracle: Oracle, name: str, taxonomy: BoardTaxonomy) -> None:
    """Refuse to unite an oracle with a board's, where their categories mean different things."""
    if not taxonomy or taxonomy == NO_TAXONOMY:
        if oracle.taxonomy != NO_TAXONOMY:
            raise InputError(
                f"{name} holds category ids, but this board has no taxonomy. Leave it out."
            )
        return
    _check_categories(oracle, name, taxonomy)
    if isinstance(taxonomy, Taxonomy) and oracle.taxonomy is None:
        log.warning("%s names no taxonomy. Its ids are taken to be %s.", name, taxonomy.signature)


def _check_categories(oracle: Oracle, name: str, taxonomy: Taxonomy | str) -> None:
    if isinstance(taxonomy, str):
        _check_signature(oracle, name, taxonomy)
        return
    if oracle.taxonomy not in (None, taxonomy.signature):
        raise InputError(
            f"The oracle {name} is in the taxonomy {oracle.taxonomy}, not {taxonomy.signature}. "
            "Give the --taxonomy (or --no-taxonomy) that it was made with."
        )
    used = {category for found in oracle.category_ids.values() for category in found}
    if unknown := sorted(used - set(taxonomy.id_to_name), key=str):
        raise InputError(
            f"The oracle {name} has category ids that the taxonomy {taxonomy.signature} lacks: "
            f"{listing(unknown)}. Give the --taxonomy that it was made with."
        )


def _check_signature(oracle: Oracle, name: str, signature: str) -> None:
    """With no names to check the ids against, only the same signature will do."""
    if oracle.taxonomy is None:
        raise InputError(
            f"The oracle {name} names no taxonomy, and this board has no categories to check its "
            "ids against. Import the results again with --taxonomy."
        )
    if oracle.taxonomy != signature:
        raise InputError(
            f"The oracle {name} is in the taxonomy {oracle.taxonomy}, but this board is in "
            f"{signature}. Give an oracle in that taxonomy."
        )
