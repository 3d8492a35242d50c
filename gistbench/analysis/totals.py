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

_OWN_STAGES = ("extract", "taste")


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
        "taste_failure_rate",
        "taste_unjudged_rate",
        "cost_per_1000_profiles",
    ],
    rename={"judge_usage.cost": "judge_cost", "judge_usage.tokens": "judge_tokens"},
)
@dataclass(frozen=True)
class Totals:
    """Sums over an entry's users in both tests. A rate is None with nothing to count.

    `model_usage` is the entry's own profiles, and `judge_usage` the judging of them. Each is None
    where the calls were made elsewhere: for profiles from a file, and for imported results.
    `unfinished_users` are not scored, since a call or the judge failed on them. The taste
    test's rates are of its unusable profiles, and of its questions about an item.
    """

    counters: Counters
    model_usage: Usage | None
    judge_usage: Usage | None
    unfinished_users: int
    filtered_chunks: int = 0
    taste_failure_rate: float | None = None
    taste_unjudged_rate: float | None = None
    cost_per_1000_profiles: float | None = None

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
    """The totals over the users that an entry's figures stand on."""
    stored, scored = scores.stored, scores.of_entry(label)
    results = result_summaries(db, stored.id, label)
    counts = [vars(result.counters).values() for result in results if result.user_id in scored]
    taste = scores.taste.entries.get(label)
    tastes = [taste.results[user] for user in taste.by_user] if taste else []
    usages = [(s, usage) for user, s, usage in stage_usages(db, stored.id, label) if user in scored]
    usages += [(stage, usage) for one in tastes for (stage, _), usage in one.usage.items()]
    extraction = [usage for stage, usage in usages if stage in _OWN_STAGES]
    judging = [usage for stage, usage in usages if stage not in _OWN_STAGES]
    imported = stored.board.imported
    from_file = any(one.from_file for one in results) or any(one.fingerprint for one in tastes)
    makes_no_calls = not is_llm(stored.entries[label].model)
    known = not imported and not from_file and (extraction or makes_no_calls)
    refused = failed_chunks(db, stored.id, label, REFUSED)
    return Totals(
        counters=Counters(*map(sum, zip(*counts, strict=True))),
        model_usage=total(extraction) if known else None,
        judge_usage=None if imported else total(judging),
        unfinished_users=sum(not result.finished for result in results),
        filtered_chunks=sum(count for user, count in refused.items() if user in scored),
        taste_failure_rate=share(sum(bool(one.profile.failure) for one in tastes), len(tastes)),
        taste_unjudged_rate=share(taste.unjudged, taste.questions) if taste else None,
        cost_per_1000_profiles=taste.profiling_cost if taste else None,
    )
