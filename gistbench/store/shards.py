"""Which shards a board still lacks."""

from collections import defaultdict
from dataclasses import dataclass

from gistbench.store.boards import StoredBoard
from gistbench.store.runs import DONE


@dataclass(frozen=True)
class ShardGap:
    """Of an entry's `shards`, those never seen, and those whose latest run did not finish."""

    board: int
    model: str
    shards: int
    missing: list[int]
    unfinished: list[int]


def shard_gaps(stored: StoredBoard) -> list[ShardGap]:
    """The gaps of each entry that was run in shards, unless some split of it is whole."""
    splits: defaultdict[str, defaultdict[int, dict[int, bool]]]
    splits = defaultdict(lambda: defaultdict(dict))
    for run in stored.runs:
        if run.details.shard:
            shard, shards = run.details.shard
            for label in run.details.entries:
                splits[label][shards][shard] = run.status == DONE
    gaps = []
    for label, by_count in splits.items():
        own = [
            ShardGap(
                stored.id,
                label,
                shards,
                missing=[shard for shard in range(1, shards + 1) if shard not in done],
                unfinished=sorted(shard for shard in done if not done[shard]),
            )
            for shards, done in sorted(by_count.items())
        ]
        if all(gap.missing or gap.unfinished for gap in own):
            gaps += own
    return gaps
