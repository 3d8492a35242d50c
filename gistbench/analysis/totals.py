"""What an entry's results took: chunks, questions, tokens and money."""

from dataclasses import dataclass

from gistbench.records.board import is_llm
from gistbench.records.evidence import REFUSED, Counters
from gistbench.records.usage import Usage, total
from gistbench.scoring import BoardScores
from gistbench.serialising import json_shape
from gistbench.store.database import Database
from gistbench.store.queries import result_summaries, stage_usages
from gistbench.store.results import failed_chunks


@json_shape(
    only=[
        "format_failure_rate",
        "truncation_rate",
        "unjudged_rate",
        "pool_removed_rate",
        "unfinished_users",
        "model_usage.cost",
        "model_usage.tokens",
        "judge_usage.cost",
        "judge_usage.tokens",
        "filtered_rate",
    ],
    rename={"judge_usage.cost": "judge_cost", "judge_usage.tokens": "judge_tokens"},
)
@dataclass(frozen=True)
class Totals:
    """Sums over an entry's scored users. A rate is None where there was nothing to count.

    `model_usage` is the entry's own extraction, and `judge_usage` the judging of it. Each is None
    where the calls were made elsewhere: for profiles from a file, and for imported results.
    `unfinished_users` are not scored, since a call or the judge failed on them.
    """

    counters: Counters
    model_usage: Usage | None
    judge_usage: Usage | None
    unfinished_users: int
    filtered_chunks: int = 0

    @property
    def format_failure_rate(self) -> float | None:
        """The share of chunks whose extraction was unusable after a re-ask, refusals apart."""
        return share(self.counters.failed_chunks - self.filtered_chunks, self.counters.chunks)

    @property
    def filtered_rate(self) -> float | None:
        """The share of chunks that the model, or a filter in front of it, refused."""
        return share(self.filtered_chunks, self.counters.chunks)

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


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def entry_totals(db: Database, scores: BoardScores, label: str) -> Totals:
    """The totals over the users that an entry's figures stand on. It must have some."""
    stored, scored = scores.stored, scores.of_entry(label)
    results = result_summaries(db, stored.id, label)
    counts = [vars(result.counters).values() for result in results if result.user_id in scored]
    extraction: list[Usage] = []
    judging: list[Usage] = []
    for user_id, stage, usage in stage_usages(db, stored.id, label):
        if user_id not in scored:
            continue
        if stage == "extract":
            extraction.append(usage)
        else:
            judging.append(usage)
    imported = stored.board.imported
    from_file = any(result.from_file for result in results)
    makes_no_calls = not is_llm(stored.entries[label].model)
    known = not imported and not from_file and (extraction or makes_no_calls)
    refused = failed_chunks(db, stored.id, label, REFUSED)
    return Totals(
        counters=Counters(*map(sum, zip(*counts, strict=True))),
        model_usage=total(extraction) if known else None,
        judge_usage=None if imported else total(judging),
        unfinished_users=sum(not result.finished for result in results),
        filtered_chunks=sum(count for user, count in refused.items() if user in scored),
    )
