"""Salted hashes of forgotten users and their items, which keep them out of the store."""

import hashlib
import json
import secrets
from collections.abc import Iterable

from gistbench.store.database import Database

Subject = str | tuple[str, str]
"""A user's id, or an item's id and text."""


class Forgotten:
    """What a store has forgotten. It has one salt of its own, and those of stores merged in."""

    def __init__(self, db: Database) -> None:
        rows = db.rows("SELECT hash, salt FROM forgotten ORDER BY rowid")
        self._hashes = {digest for digest, _ in rows}
        self._salts = list(dict.fromkeys(salt for _, salt in rows))

    def __bool__(self) -> bool:
        return bool(self._hashes)

    def __contains__(self, subject: Subject) -> bool:
        return any(_hash(subject, salt) in self._hashes for salt in self._salts)

    def among(self, user_ids: Iterable[str]) -> set[str]:
        return {user for user in user_ids if user in self} if self else set()

    def placeholder(self, object_id: str) -> str:
        """An id in place of a forgotten item's, the same on every board and in every merge."""
        return f"forgotten-{_hash((object_id, ''), self._salts[0]).hex()[:12]}"


def add_forgotten(db: Database, subjects: Iterable[Subject]) -> None:
    salt = db.value("SELECT salt FROM forgotten ORDER BY rowid") or secrets.token_bytes(16)
    db.insert("forgotten", ((_hash(one, salt), salt) for one in subjects), verb="INSERT OR IGNORE")


def _hash(subject: Subject, salt: bytes) -> bytes:
    return hashlib.blake2b(json.dumps(subject).encode(), digest_size=16, salt=salt).digest()
