"""Draws by a seeded hash of each object's id.

Whether an object is drawn depends on its own id, not on its position among the others. So a log
that gains or loses a row changes almost no draw, and almost no call is paid for again.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import xxhash
from numpy.typing import NDArray

from gistbench.seeds import digest

Hashes = NDArray[np.uint64]
Positions = NDArray[np.intp]

_BUCKETS = 16


def id_hashes(ids: Iterable[str]) -> Hashes:
    """A 64-bit hash of each id, to be `salted` for each draw."""
    return np.fromiter((xxhash.xxh3_64_intdigest(id_.encode()) for id_ in ids), np.uint64)


def salted(hashes: Hashes, *seed: object) -> Hashes:
    """Other hashes of the same ids, independent for each `seed`. It is SplitMix64's finaliser."""
    mixed: Hashes = hashes ^ np.uint64(int(digest(*seed)[:16], 16))
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def shuffled(hashes: Hashes, *seed: object) -> list[int]:
    """The positions of `hashes` in a random order. Its first n are a uniform sample."""
    order: list[int] = salted(hashes, *seed).argsort(kind="stable").tolist()
    return order


def draw(ids: Sequence[str], n: int, *seed: object) -> list[str]:
    """Up to `n` of the ids, uniformly, in a random order."""
    return [ids[at] for at in shuffled(id_hashes(ids), *seed)[:n]]


def draw_weighted(hashes: Hashes, weights: NDArray[np.int64], n: int, *seed: object) -> Positions:
    """The positions of up to `n` objects, drawn without replacement in proportion to `weights`.

    Each object waits an exponential time at the rate of its weight, and the first `n` are taken.
    """
    eligible = np.flatnonzero(weights > 0)
    if len(eligible) <= n:
        return eligible
    uniform = ((salted(hashes[eligible], *seed) >> np.uint64(12)) + 0.5) / 2**52
    return eligible[(-np.log(uniform) / weights[eligible]).argpartition(n)[:n]]


def draw_by_block(hashes: Hashes, n: int, *seed: object) -> Positions:
    """The positions of up to `n` objects, taken in turn from the blocks of `split_into_blocks`.

    An object that leaves is then replaced from its own block, and the other blocks stay the same.
    """
    keys = salted(hashes, *seed)
    buckets = (keys % np.uint64(_BUCKETS)).astype(np.intp)
    order = np.lexsort((keys, buckets))
    ranks = np.arange(len(order)) - np.searchsorted(buckets[order], buckets[order])
    return order[ranks.argsort(kind="stable")[:n]]


def split_into_blocks(hashes: Hashes, size: int, largest: int, *seed: object) -> list[list[int]]:
    """The positions of `hashes`, in shuffled blocks that an object's coming or going leaves whole.

    The number of blocks is a power of two: enough for them to average at most `size` objects, but
    no more than 16 unless they would average over `largest`.
    """
    count = 1
    while len(hashes) > count * (size if count < _BUCKETS else largest):
        count *= 2
    keys = salted(hashes, *seed)
    order = keys.argsort(kind="stable")
    blocks = [order[keys[order] % np.uint64(count) == block].tolist() for block in range(count)]
    return [block for block in blocks if block]
