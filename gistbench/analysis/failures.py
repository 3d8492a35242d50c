"""Why an entry lost: reasons for unverified interests, categories missed, and slices of users."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from math import fsum
from statistics import fmean
from typing import Any

from gistbench.analysis.totals import share
from gistbench.records.evidence import REASONS
from gistbench.records.taxonomy import Category, Taxonomy, category_name
from gistbench.scoring import BoardScores
from gistbench.serialising import json_shape
from gistbench.store.boards import board_taxonomy
from gistbench.store.database import Database
from gistbench.store.queries import history_lengths, verdict_counts

LENGTH_SLICES = 4


@dataclass(frozen=True)
class MissedCategory:
    """A category that an entry missed, counted over the `users` whose oracle has it.

    `name` is `category 31` where the board does not know its taxonomy's names.
    """

    category: Category
    name: str
    domain: str | None
    users: int
    not_predicted: int
    not_verified: int

    @property
    def missed(self) -> int:
        return self.not_predicted + self.not_verified


@dataclass(frozen=True)
class LengthSlice:
    """The mean headline of the entry's users with `shortest` to `longest` engagements."""

    shortest: int
    longest: int
    users: int
    mean: float | None


@dataclass(frozen=True)
class DomainSlice:
    """IG_P and IG_R over the (user, category) pairs of one domain, or None without any."""

    domain: str
    predicted: int
    in_oracle: int
    ig_precision: float | None
    ig_recall: float | None


@json_shape(add=["reason_shares"])
@dataclass(frozen=True)
class ModelFailures:
    """One entry, over the users that its figures stand on. `interests` leaves out the unjudged.

    `reasons` counts the unverified interests under every key of `REASONS`. `missed` has the most
    missed category first, and `by_domain` the oracle's largest domain. Every entry of a board has
    the same slices in the same order. None is unknown: an imported board has no reasons or history
    lengths, the oracle may be absent or have only sizes, and a taxonomy may have no domains.
    """

    model: str
    interests: int
    verified: int
    reasons: dict[str, int] | None
    missed: list[MissedCategory] | None
    by_history_length: list[LengthSlice] | None
    by_domain: list[DomainSlice] | None

    @property
    def unverified(self) -> int:
        return self.interests - self.verified

    @property
    def reason_shares(self) -> dict[str, float | None] | None:
        """Each reason's share of the unverified interests, or None where there are none."""
        if self.reasons is None:
            return None
        return {reason: share(count, self.unverified) for reason, count in self.reasons.items()}


def failure_modes(
    db: Database, scores: BoardScores, taxonomy: Taxonomy | None = None
) -> dict[str, ModelFailures]:
    """Analyse the failures of each entry that the leaderboard lists, by label.

    `taxonomy` names the categories of an imported board.
    """
    taxonomy = taxonomy or board_taxonomy(db, scores.stored.id)
    all_lengths = history_lengths(db, scores.stored.id)
    lengths = {user: all_lengths[user] for user in scores.ranked_users if user in all_lengths}
    slices = _length_slices(lengths)
    oracle = {user: found for user, found in scores.oracle.items() if not isinstance(found, int)}
    domains = taxonomy.domains if taxonomy else {}

    def of_entry(label: str) -> ModelFailures:
        headlines = scores.user_values(label, scores.metric)
        return ModelFailures(
            label,
            *_count_reasons(db, scores, label),
            missed=_missed(scores, label, oracle, taxonomy) if oracle else None,
            by_history_length=_by_length(headlines, slices, lengths) or None,
            by_domain=_by_domain(scores, label, oracle, domains) if domains else None,
        )

    return {label: of_entry(label) for label in scores.listed}


def _count_reasons(
    db: Database, scores: BoardScores, label: str
) -> tuple[int, int, dict[str, int] | None]:
    by_user = verdict_counts(db, scores.stored.id, label)
    scored = [by_user[user] for user in scores.of_entry(label) if user in by_user]
    interests = sum(counts.interests for counts in scored)
    verified = sum(counts.verified for counts in scored)
    if scores.stored.board.imported:
        return interests, verified, None
    reasons = {reason: sum(counts.reasons[reason] for counts in scored) for reason in REASONS}
    return interests, verified, reasons


def _missed(
    scores: BoardScores, label: str, oracle: Mapping[str, set[Category]], taxonomy: Taxonomy | None
) -> list[MissedCategory]:
    wanted: Counter[Category] = Counter()
    not_predicted: Counter[Category] = Counter()
    not_verified: Counter[Category] = Counter()
    for user in scores.of_entry(label):
        categories, predicted = oracle.get(user, set()), scores.profiles[label][user]
        wanted.update(categories)
        not_predicted.update(categories - predicted.keys())
        not_verified.update(
            c for c in categories & predicted.keys() if not predicted[c].groundedness
        )
    domains: Mapping[Any, str] = taxonomy.domains if taxonomy else {}
    missed = [
        MissedCategory(
            c,
            category_name(c, taxonomy),
            domains.get(c),
            wanted[c],
            not_predicted[c],
            not_verified[c],
        )
        for c in not_predicted + not_verified
    ]
    return sorted(missed, key=lambda category: (-category.missed, category.users, category.name))


def _length_slices(lengths: Mapping[str, int]) -> list[tuple[int, int]]:
    """The shortest and longest history of each quarter of the users. Equal ones stay together."""
    ordered = sorted(lengths.values())
    quarters: defaultdict[int, list[int]] = defaultdict(list)
    for length in ordered:
        quarters[bisect_left(ordered, length) * LENGTH_SLICES // len(ordered)].append(length)
    return [(quarter[0], quarter[-1]) for quarter in quarters.values()]


def _by_length(
    headlines: Mapping[str, float], slices: list[tuple[int, int]], lengths: Mapping[str, int]
) -> list[LengthSlice]:
    result = []
    for low, high in slices:
        values = [v for user, v in headlines.items() if low <= lengths.get(user, -1) <= high]
        result.append(LengthSlice(low, high, len(values), fmean(values) if values else None))
    return result


def _by_domain(
    scores: BoardScores, label: str, oracle: Mapping[str, set[Category]], domains: Mapping[Any, str]
) -> list[DomainSlice]:
    predicted: defaultdict[str | None, list[float]] = defaultdict(list)
    recalled: defaultdict[str | None, list[float]] = defaultdict(list)
    for user in scores.of_entry(label):
        profile = scores.profiles[label][user]
        for category, found in profile.items():
            predicted[domains.get(category)].append(found.groundedness)
        for category in oracle.get(user, ()):
            groundedness = profile[category].groundedness if category in profile else 0.0
            recalled[domains.get(category)].append(groundedness)
    sizes = Counter(domains.get(category) for found in oracle.values() for category in found)
    return [
        DomainSlice(
            domain,
            len(predicted[domain]),
            len(recalled[domain]),
            share(fsum(predicted[domain]), len(predicted[domain])),
            share(fsum(recalled[domain]), len(recalled[domain])),
        )
        for domain in sorted(set(domains.values()), key=lambda domain: (-sizes[domain], domain))
    ]
