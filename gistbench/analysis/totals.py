"""What an entry's results took: chunks, questions, tokens and money."""

from collections import defaultdict
from dataclasses import dataclass

from gistbench.records.board import BASELINE_PREFIX, CONTROL_PREFIX
from gistbench.records.evidence import Counters
from gistbench.records.usage import Usage, total
from gistbench.scoring import BoardScores
from gistbench.store.database import Database
from gistbench.store.results import COUNTER_COLUMNS


@dataclass(frozen=True)
class Totals:
    """Sums over an entry's scored users. A rate is None where there was nothing to count.

    `model_usage` is the entry's own extraction, and `judge_usage` the judging of it. Each is None
    where the calls were made elsewhere: for profiles from a file, and for imported results.
    `unfinished` users are stored but not scored, since the judge failed on them.
    """

    counters: Counters
    model_usage: Usage | None
    judge_usage: Usage | None
    unfinished: int

    @property
    def format_failure_rate(self) -> float | None:
        """The share of chunks whose extraction was unusable after a re-ask."""
        return share(self.counters.failed_chunks, self.counters.chunks)

    @property
    def truncation_rate(self) -> float | None:
        """The share of chunks whose reply was cut short."""
        return share(self.counters.truncated_chunks, self.counters.chunks)

    @property
    def unjudged_rate(self) -> float | None:
        """The share of questions that the judge failed to answer."""
        return share(self.counters.unjudged, self.counters.questions)

    @property
    def pool_removed_rate(self) -> float | None:
        """The share of the distractor pool removed. The higher it is, the easier the tests."""
        return share(self.counters.pool_removed, self.counters.pool_shown)

    def to_json(self) -> dict[str, float | None]:
        model, judge = self.model_usage, self.judge_usage
        return {
            "format_failure_rate": self.format_failure_rate,
            "truncation_rate": self.truncation_rate,
            "unjudged_rate": self.unjudged_rate,
            "pool_removed_rate": self.pool_removed_rate,
            "unfinished_users": self.unfinished,
            "cost": model.cost if model else None,
            "tokens": model.tokens if model else None,
            "judge_cost": judge.cost if judge else None,
            "judge_tokens": judge.tokens if judge else None,
        }


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def entry_totals(db: Database, scores: BoardScores, label: str) -> Totals:
    """The totals of an entry that has scored users."""
    stored, scored = scores.stored, scores.figures[label]
    entry_id = db.value("SELECT id FROM entries WHERE board_id = ? AND label = ?", stored.id, label)
    query = f"""
        SELECT user_id, finished, fingerprint, {COUNTER_COLUMNS} FROM results WHERE entry_id = ?
    """
    results = db.rows(query, entry_id)
    counts = [row[3:] for row in results if row[0] in scored]
    query = """
        SELECT user_id, usage.* FROM results JOIN usage ON result_id = id
        WHERE entry_id = ? ORDER BY user_id, stage
    """
    usages: defaultdict[bool, list[Usage]] = defaultdict(list)
    for user_id, _, stage, _model, *usage in db.rows(query, entry_id):
        if user_id in scored:
            usages[stage == "extract"].append(Usage(*usage))
    imported = stored.board.imported
    from_file = any(fingerprint for _, _, fingerprint, *_ in results)
    makes_no_calls = label.startswith((BASELINE_PREFIX, CONTROL_PREFIX))
    known = not imported and not from_file and (usages[True] or makes_no_calls)
    return Totals(
        Counters(*map(sum, zip(*counts, strict=True))),
        total(usages[True]) if known else None,
        None if imported else total(usages[False]),
        unfinished=sum(not finished for _, finished, *_ in results),
    )
