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
        taxonomy: Taxonomy | None,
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
        if taxonomy is None:
            sizes_only = oracle.taxonomy != NO_TAXONOMY
        else:
            sizes_only = oracle.taxonomy is None and not taxonomy_was_named
        if sizes_only:
            why = "names no taxonomy (say which with --taxonomy)" if taxonomy else "holds ids"
            log.info("The oracle %s %s, so only its sizes are used for recall.", name, why)
        elif taxonomy:
            _check_categories(oracle, name, taxonomy)
        return cls(oracle, name, frozen, sizes_only)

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


def check_mergeable(oracle: Oracle, name: str, taxonomy: Taxonomy | None) -> None:
    """Refuse to unite an oracle with a board's, where their categories mean different things."""
    if taxonomy:
        _check_categories(oracle, name, taxonomy)
        if oracle.taxonomy is None:
            log.warning(
                "%s names no taxonomy. Its ids are taken to be %s.", name, taxonomy.signature
            )
    elif oracle.taxonomy != NO_TAXONOMY:
        raise InputError(
            f"{name} holds category ids, but this board has no taxonomy. Leave it out."
        )


def _check_categories(oracle: Oracle, name: str, taxonomy: Taxonomy) -> None:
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
