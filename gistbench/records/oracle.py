"""The oracle (each user's verified categories), and how an oracle file applies to a board."""

import json
import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from gistbench.errors import InputError
from gistbench.files import (
    ASSETS,
    StrPath,
    cell_text,
    column_key,
    id_text,
    read_json,
    shown,
    tidy,
    whole_number,
    write_text,
)
from gistbench.records.taxonomy import NO_TAXONOMY, OFFICIAL_SIGNATURE, Category, Taxonomy
from gistbench.seeds import digest
from gistbench.text import listing

log = logging.getLogger(__name__)

MIN_ORACLE_MODELS = 3
_OFFICIAL_DIGEST = "00d86902f13aefb71a8000a9dd95cadf79e79631fc591b683525b34bbc347016"


class _UserIds(list[str]):
    """A list that can also be called, since `user_ids` is a method in the reference."""

    def __call__(self) -> list[str]:
        return list(self)


class Oracle:
    """Sets of categories by user id.

    `taxonomy` is the signature of the taxonomy that the ids belong to, and `data_digest` that of
    the log. Each is None where nobody said. `sizes` has the users of whom only the number of
    categories is known, and stands in for their ids.
    """

    def __init__(
        self,
        category_ids: Mapping[str, Iterable[Category]] | None = None,
        *,
        dataset: str = "",
        taxonomy: str | None = None,
        judge: str | None = None,
        models: Iterable[str] = (),
        data_digest: str | None = None,
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        self.category_ids = {str(user): set(ids) for user, ids in (category_ids or {}).items()}
        self.dataset = dataset
        self.taxonomy = taxonomy
        self.judge = judge
        self.models = sorted(set(models))
        self.data_digest = data_digest
        self.sizes = dict(sizes or {})

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Oracle):
            return False
        return (self.category_ids, self.sizes) == (other.category_ids, other.sizes)

    @property
    def user_ids(self) -> _UserIds:
        return _UserIds(sorted(self.category_ids))

    def count(self, user_id: str) -> int:
        """How many categories the user has; 0 for an unknown user."""
        return self.sizes.get(str(user_id), len(self.category_ids.get(str(user_id), ())))

    def merge(self, other: "Oracle") -> "Oracle":
        """A new oracle with each user's categories from both, which must share a taxonomy."""
        if self.taxonomy and other.taxonomy and self.taxonomy != other.taxonomy:
            raise InputError(
                f"An oracle in the taxonomy {self.taxonomy} cannot be merged with one in "
                f"{other.taxonomy}: the same id means different things. Use one --taxonomy."
            )
        digests = {self.data_digest, other.data_digest} - {None}
        if len(digests) > 1 and self.category_ids.keys() & other.category_ids.keys():
            raise InputError(
                "These oracles were made on different data, where one id may be two people. If it "
                "is the same users' log, grown, give `export-oracle --merge` --same-users."
            )
        return Oracle(
            {
                user: self.category_ids.get(user, set()) | other.category_ids.get(user, set())
                for user in sorted({*self.category_ids, *other.category_ids})
            },
            dataset=self.dataset or other.dataset,
            taxonomy=self.taxonomy or other.taxonomy,
            judge=self.judge or other.judge,
            models=[*self.models, *other.models],
            data_digest=digests.pop() if len(digests) == 1 else None,
            sizes={u: max(self.count(u), other.count(u)) for u in self.sizes | other.sizes},
        )

    @classmethod
    def from_file(cls, path: StrPath) -> "Oracle":
        """Read `{"oracle": {"user": [category ids]}}`. The other keys are optional."""
        document = read_json(path)
        fields = {column_key(key): value for key, value in _object(document, path).items()}
        origin = {
            key: tidy(cell_text(fields.get(column_key(key))))
            for key in ("dataset", "taxonomy", "judge", "data_digest")
        }
        users: dict[str, list[Category]] = {}
        for key, categories in _object(fields.get("oracle"), path).items():
            user = id_text(key, "a user id", str(path))
            if user in users:
                raise InputError(f"{path}: the user {shown(user)} is given twice. Keep one.")
            place = f"{path}, user {shown(user)}"
            users[user] = _categories(categories, place, origin["taxonomy"] == NO_TAXONOMY)
        models = fields.get("models") or []
        oracle = cls(
            users,
            dataset=origin["dataset"],
            taxonomy=origin["taxonomy"] or None,
            judge=origin["judge"] or None,
            models=map(cell_text, models if isinstance(models, list) else [models]),
            data_digest=origin["data_digest"] or None,
            sizes=_sizes(fields.get("sizes") or {}, users, path),
        )
        if digest(oracle._sorted()) == _OFFICIAL_DIGEST:
            oracle.taxonomy = OFFICIAL_SIGNATURE
        return oracle

    def to_file(self, path: StrPath, dataset: str = "") -> None:
        """Write the oracle, with what is known of where it came from."""
        origin = {
            "data_digest": self.data_digest,
            "taxonomy": self.taxonomy,
            "judge": self.judge,
            "models": self.models,
            "sizes": dict(sorted(self.sizes.items())),
        }
        document = {
            "dataset": dataset or self.dataset,
            **{key: value for key, value in origin.items() if value},
            "oracle": self._sorted(),
        }
        write_text(path, json.dumps(document, indent=2, ensure_ascii=False) + "\n")

    def _sorted(self) -> dict[str, list[Category]]:
        return {user: sorted(self.category_ids[user]) for user in self.user_ids}


def _object(value: object, path: StrPath) -> dict[str, object]:
    if not isinstance(value, dict):
        raise InputError(
            f'{path} is not an oracle file. It must look like {{"oracle": {{"user": [1, 2]}}}}; '
            "`gistbench export-oracle` writes one."
        )
    return value


def _sizes(value: object, users: Collection[str], path: StrPath) -> dict[str, int]:
    sizes = {}
    for user, given in _object(value, path).items():
        if (size := whole_number(given)) is None or size < 0:
            raise InputError(f"{path}: the size of {shown(user)} must be a whole number from 0.")
        if user in users:
            sizes[user] = size
    return sizes


def _categories(values: object, place: str, named: bool) -> list[Category]:
    if not isinstance(values, list):
        raise InputError(f"{place}: {shown(values)} must be a list of category ids, as in [1, 2].")
    categories: list[Category] = []
    for value in values:
        category = value if named and isinstance(value, str) else whole_number(value)
        if category is None:
            raise InputError(f"{place}: the category id {shown(value)} must be a whole number.")
        categories.append(cell_text(category) if named else category)
    return categories


def load_mock_oracle() -> Oracle:
    """The oracle of the three-user mock dataset, in the default taxonomy."""
    return Oracle.from_file(ASSETS / "mock_oracle.json")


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
        data_digest: str | None,
    ) -> "GivenOracle":
        """Refuse an oracle with none of the users, other data, another taxonomy or unknown ids.

        Without a `data_digest`, the users are taken to be the oracle's own.
        """
        if not any(user in oracle.category_ids for user in user_ids):
            raise InputError(
                f"The oracle {name} has none of these users. It has {listing(oracle.user_ids, 3)}; "
                f"they are {listing(user_ids, 3)}. Give the oracle of this dataset."
            )
        if data_digest and oracle.data_digest not in (None, data_digest):
            raise InputError(
                f"The oracle {name} was made on other data than this, where the same ids may be "
                "other people. Give this dataset's oracle. If it is the same users' log, grown, "
                "give --same-users (same_users in a study or in Python)."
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

    def bare_size(self, user_id: str) -> int | None:
        """The number of the user's categories, where their ids mean nothing."""
        is_bare = self.sizes_only or user_id in self.oracle.sizes
        return self.oracle.count(user_id) if is_bare else None

    def to_json(self) -> str:
        ids = {user: sorted(found) for user, found in self.oracle.category_ids.items()}
        sizes = {user: size for user, size in self.oracle.sizes.items() if user in ids}
        known = {"oracle": ids, "models": self.oracle.models, "sizes": sizes}
        return json.dumps(vars(self) | known)

    @classmethod
    def from_json(cls, text: str) -> "GivenOracle":
        fields = json.loads(text)
        ids, models, sizes = fields.pop("oracle"), fields.pop("models"), fields.pop("sizes", {})
        return cls(Oracle(ids, models=models, sizes=sizes), **fields)


def need_models(have: int) -> str:
    """What users who have no oracle yet are waiting for."""
    least = MIN_ORACLE_MODELS
    return (
        f"Need {least} models to build oracle, have {have}. Run {least - have} more. A baseline "
        "such as baseline:keywords counts as a model; two prompts of one model count once."
    )


def check_mergeable(oracle: Oracle, name: str, taxonomy: BoardTaxonomy) -> None:
    """Refuse to unite an oracle with a board's, where their categories mean different things."""
    if not taxonomy or taxonomy == NO_TAXONOMY:
        if oracle.taxonomy != NO_TAXONOMY:
            raise InputError(
                f"{name} holds category ids, but this board has no taxonomy. Leave it out."
            )
        return
    _check_categories(oracle, name, taxonomy)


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
