"""Split a run's users between processes."""

from collections.abc import Iterable
from typing import NamedTuple

from gistbench.seeds import digest


class Shard(NamedTuple):
    """Share `number` of `shares`, counted from 1."""

    number: int
    shares: int

    def of(self, user_ids: Iterable[str]) -> list[str]:
        """A user's share depends on their id alone, so adding users moves nobody."""
        return [u for u in user_ids if int(digest("shard", u), 16) % self.shares == self.number - 1]
