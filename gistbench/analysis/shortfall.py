"""Which entries lack users that their runs set out to test, and why."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from gistbench.records.outcome import EVIDENCE, TASTE, TestName
from gistbench.records.shortfall import Shortfall
from gistbench.store import taste
from gistbench.store.boards import StoredBoard
from gistbench.store.database import Database
from gistbench.store.origins import count_stale
from gistbench.store.queries import count_with_finished, dataset_size, result_summaries
from gistbench.store.runs import DONE, RUNNING, Run
from gistbench.text import listing, plural

_AGAIN = "Run it again to finish it."
_STOPS = {
    "budget": "the run stopped at its budget",
    "error": "the run stopped at an error",
    "interrupt": "the run was interrupted",
}


def find_shortfalls(db: Database, stored: StoredBoard) -> list[Shortfall]:
    found = (find(db, stored, one) for find in (_of_evidence, _of_taste) for one in stored.entries)
    return [shortfall for shortfall in found if shortfall and shortfall.has < shortfall.due]


def shortfall_caveats(shortfalls: Iterable[Shortfall]) -> list[str]:
    """A sentence for the entries that lack as many users, for the same reason."""
    alike: defaultdict[tuple[TestName, int, int, str], list[str]] = defaultdict(list)
    for label, test, has, due, why in shortfalls:
        alike[test, has, due, why].append(label)
    return [
        f"Incomplete: {listing(labels)} {'have' if len(labels) > 1 else 'has'} {out_of(has, due)} "
        f"in the {test} test, since {why}"
        for (test, has, due, why), labels in alike.items()
    ]


def out_of(users: int, due: int) -> str:
    """`30 users`, or `5 of 30 users`."""
    return f"{users:,} of {plural(due, 'user')}" if users < due else plural(users, "user")


def _of_evidence(db: Database, stored: StoredBoard, label: str) -> Shortfall | None:
    """Only a known cause makes one, since a user who was forgotten is owed no result."""
    runs = [run for run in stored.runs if label in _taking_evidence(run)]
    failed = sum(not result.finished for result in result_summaries(db, stored.id, label))
    stale = count_stale(db, stored.id, label, EVIDENCE)
    if not (why := _why(runs, failed, stale)):
        return None
    has = count_with_finished(db, stored.id, label, ())
    due = max((_due(db, stored, run, label) for run in _last_of_each_shard(runs)), default=0)
    return Shortfall(label, EVIDENCE, has, max(due, has + failed + stale), why)


def _of_taste(db: Database, stored: StoredBoard, label: str) -> Shortfall | None:
    if not (lacking := len(taste.unfinished_users(db, stored.id, label))):
        return None
    due = len(taste.due_users(db, stored.id, label))
    runs = [run for run in stored.runs if label in run.details.entries]
    stale = min(count_stale(db, stored.id, label, TASTE), lacking)
    why = _why(runs, 0, stale) or f"calls failed, or a run stopped. {_AGAIN}"
    return Shortfall(label, TASTE, due - lacking, due, why)


def _taking_evidence(run: Run) -> Iterable[str]:
    return run.details.entries if run.details.due is None else run.details.due


def _due(db: Database, stored: StoredBoard, run: Run, label: str) -> int:
    """A run of 0.1.0 recorded only its -n."""
    if run.details.due is not None:
        return run.details.due[label]
    size = dataset_size(db, stored.dataset_id)
    everyone = size.users if size else 0
    return min(run.details.options.get("dataset", {}).get("num_users") or everyone, everyone)


def _why(runs: Sequence[Run], failed: int, stale: int) -> str | None:
    last = _last_of_each_shard(runs)
    reasons = list(dict.fromkeys(_stops(last)))
    if failed:
        reasons.append(f"calls or the judge failed for {failed:,}")
    if stale:
        reasons.append(f"the results of {stale:,} are out of date")
    if not reasons and any(run.status != DONE for run in last):
        reasons.append("the run did not finish")
    remedies = [_AGAIN] if reasons else []
    if absent := _absent_shards(last):
        reasons.append(absent)
        remedies.append("Merge its other shards with `gistbench merge`.")
    return f"{' and '.join(reasons)}. {' '.join(remedies)}" if reasons else None


def _stops(runs: Iterable[Run]) -> Iterator[str]:
    for run in runs:
        if run.status == RUNNING:
            yield "the run is still going, or was killed"
        elif run.details.stopped:
            yield _STOPS[run.details.stopped]


def _last_of_each_shard(runs: Sequence[Run]) -> list[Run]:
    """The last run, and if that is a shard, the last of each of its fellows."""
    if not runs or not (shard := runs[-1].details.shard):
        return list(runs[-1:])
    fellows = {own[0]: run for run in runs if (own := run.details.shard) and own[1] == shard[1]}
    return list(fellows.values())


def _absent_shards(last: Sequence[Run]) -> str | None:
    shard = last[0].details.shard if last else None
    if shard and len(last) < shard[1]:
        return f"the store holds {len(last):,} of {shard[1]:,} shards"
    return None
