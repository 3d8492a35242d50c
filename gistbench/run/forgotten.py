"""Leave the users whom a store has forgotten out of whatever is run into it."""

import logging

from gistbench.data import Dataset
from gistbench.errors import IncompleteError, InputError
from gistbench.store.database import Database
from gistbench.store.forgotten import Forgotten
from gistbench.text import plural

log = logging.getLogger(__name__)


def leave_out_forgotten(
    dataset: Dataset, user_ids: list[str], db: Database | None
) -> tuple[Dataset, list[str]]:
    """The dataset as this store may see it, and those of its `user_ids` that are left."""
    if not db or not (gone := Forgotten(db).among(dataset.user_ids)):
        return dataset, user_ids
    if gone.issuperset(user_ids):
        raise InputError(
            f"{db.path} has forgotten these users. Give others, or a new --results-db."
        )
    log.info("Leaving out %s whom %s has forgotten.", plural(len(gone), "user"), db.path)
    return dataset.without(gone), [user for user in user_ids if user not in gone]


def check_nobody_was_forgotten(dataset: Dataset, db: Database) -> None:
    """A run is prepared before it takes the store's lock."""
    if Forgotten(db).among(dataset.user_ids):
        raise IncompleteError(f"{db.path} has just forgotten a user. Run the same command again.")
