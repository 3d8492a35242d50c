"""Whether the gap between entries is real: paired statistics over the users that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

from gistbench.analysis.conclusion import how_to_finish
from gistbench.analysis.estimates import interval_of
from gistbench.analysis.gate import obstacle_to_gate, unpredicted_units
from gistbench.analysis.leaderboard import board_json, waiting_for, why_unmeasured
from gistbench.analysis.topics import TopicGap, topic_gaps
from gistbench.errors import GateError, GistbenchError, IncompleteError, InputError
from gistbench.metrics import METRICS
from gistbench.records.taxonomy import Taxonomy
from gistbench.scoring import BoardScores
from gistbench.serialising import json_shape
from gistbench.stats import (
    ALPHA,
    SAME,
    Interval,
    allowing_for_unseen,
    holm,
    paired_p_value,
    too_few_users,
)
from gistbench.store.boards import StoredBoard, find_board, find_boards, list_boards, no_such_entry
from gistbench.store.database import Database
from gistbench.text import listing


class UserGap(NamedTuple):
    """In the taste test, `user_id` is a group's name."""

    user_id: str
    a: float
    b: float
    difference: float


@dataclass(frozen=True)
class Contrast:
    """The paired difference `a` - `b`, over the users scored for both.

    A win is a user, or in the taste test a group, for whom `a` is higher. `p_value` is corrected
    for the other contrasts made with it; `ci` is not. `by_metric` has the mean difference of every
    figure, and `largest` the users or groups that differ most, either way. With `too_few_users`, no
    scores could have made it significant.
    """

    a: str
    b: str
    users: int
    mean_a: float
    mean_b: float
    difference: float
    ci: Interval
    p_value: float
    p_uncorrected: float
    wins: int
    ties: int
    losses: int
    by_metric: dict[str, float | None]
    largest: list[UserGap]
    too_few_users: bool = False
    topics: Sequence[TopicGap] = ()

    @property
    def distinct(self) -> bool:
        return self.p_value < ALPHA


@json_shape(only=["margin", "passed"])
class Gate(NamedTuple):
    """Whether `a` is shown to be no worse than `b`, by more than `margin`.

    An `obstacle` fails it whatever the interval.
    """

    margin: float
    passed: bool
    obstacle: str | None

    @classmethod
    def of(cls, contrast: Contrast, margin: float, obstacle: str | None) -> "Gate":
        """A few users who happen to agree give a narrow interval, which proves nothing."""
        is_shown = not contrast.too_few_users and contrast.ci.low > -margin + SAME
        return cls(margin, is_shown and not obstacle, obstacle)


@json_shape(
    only=["first", "provenance", "gate", "scores.saw_future", "contrasts"],
    inline=["first", "provenance"],
    rename={"contrasts": "comparisons"},
)
@dataclass(frozen=True)
class Comparison:
    """The contrasts of every pair of entries, in the order given. A `gate` is on the first."""

    scores: BoardScores
    contrasts: list[Contrast]
    gate: Gate | None

    @property
    def first(self) -> Contrast:
        return self.contrasts[0]

    @property
    def provenance(self) -> dict[str, Any]:
        return board_json(self.scores)


def compare(
    scores: BoardScores,
    labels: Sequence[str],
    top: int = 5,
    *,
    margin: float | None = None,
    taxonomy: Taxonomy | None = None,
) -> Comparison:
    """Contrast entries, keeping the `top` users and topics of each pair. `margin` sets a gate.

    Until there is a score they are compared by lift, but a gate never changes its metric unasked.
    """
    gated = margin is not None
    if scores.taste.has_groups and not (gated or scores.chosen_metric or scores.oracle):
        scores = scores.ranked_by(scores.taste_metric)
    if gated and len(labels) != 2:
        raise InputError("--no-worse-than takes two models: the new one, then the one to match.")
    if gated and labels[0] == labels[1]:
        raise InputError(f"Both names are the entry {labels[0]}. A gate takes two different ones.")
    if scores.is_of_taste(scores.metric):
        _require_standing(scores, labels, GateError if gated else IncompleteError)
    obstacle = obstacle_to_gate(scores, labels[0], labels[1]) if gated else None
    if obstacle and not _paired(scores, labels[0], labels[1], gated):
        raise GateError(f"The gate is not met: {obstacle}")
    uncorrected = [_contrast(scores, a, b, top, gated) for a, b in combinations(labels, 2)]
    p_values = holm([contrast.p_uncorrected for contrast in uncorrected])
    too_few = too_few_users([one.wins + one.ties + one.losses for one in uncorrected])
    contrasts = [
        replace(
            pair,
            p_value=p_value,
            too_few_users=few,
            topics=topic_gaps(scores, pair.a, pair.b, taxonomy, top),
        )
        for pair, p_value, few in zip(uncorrected, p_values, too_few, strict=True)
    ]
    gate = None if margin is None else Gate.of(contrasts[0], margin, obstacle)
    saw_future = {label: users for label, users in scores.saw_future.items() if label in labels}
    return Comparison(replace(scores, saw_future=saw_future), contrasts, gate)


def _contrast(scores: BoardScores, a: str, b: str, top: int, gated: bool) -> Contrast:
    if not (gaps := _paired(scores, a, b, gated)):
        raise InputError(_why_not_comparable(scores, a, b))
    by_metric = {metric: _gaps(scores, a, b, metric) for metric in METRICS} | {scores.metric: gaps}
    differences = [gap.difference for gap in gaps]
    unequal = [gap for gap in gaps if abs(gap.difference) > SAME]
    wins, p_value = sum(gap.difference > 0 for gap in unequal), paired_p_value(differences)
    contrast = Contrast(
        a,
        b,
        users=len(gaps) * scores.users_per_value(scores.metric),
        mean_a=fmean(gap.a for gap in gaps),
        mean_b=fmean(gap.b for gap in gaps),
        difference=fmean(differences),
        ci=interval_of(scores, scores.metric, differences, of_differences=True),
        p_value=p_value,
        p_uncorrected=p_value,
        wins=wins,
        ties=len(gaps) - len(unequal),
        losses=len(unequal) - wins,
        by_metric={
            metric: fmean(gap.difference for gap in found) if found else None
            for metric, found in by_metric.items()
        },
        largest=sorted(unequal, key=lambda gap: -abs(gap.difference))[:top],
    )
    has_no_width = not contrast.ci.half_width and a != b and not scores.stored.board.is_older
    return _allowing_for_failures(contrast, scores.metric) if gated or has_no_width else contrast


def _paired(scores: BoardScores, a: str, b: str, gated: bool) -> list[UserGap]:
    """No gate is passed on the zeros of users whom the predictions of `b` left out."""
    left_out = unpredicted_units(scores, b) if gated else set()
    return [gap for gap in _gaps(scores, a, b, scores.metric) if gap.user_id not in left_out]


def _allowing_for_failures(contrast: Contrast, metric: str) -> Contrast:
    """Either entry may give an empty profile to a share of users too small for these to show."""
    empty = METRICS[metric].empty
    unseen = Interval(empty - contrast.mean_b, contrast.mean_a - empty)
    ci = allowing_for_unseen(contrast.ci, contrast.difference, contrast.users, unseen)
    return replace(contrast, ci=ci)


def _require_standing(
    scores: BoardScores, labels: Sequence[str], refusal: type[GistbenchError]
) -> None:
    """An entry that failed on some users is not compared on the others, and passes no gate."""
    for label in labels:
        entry = scores.taste.entries.get(label)
        if entry and (reason := entry.why_no_standing):
            advice = how_to_finish(scores, label)
            raise refusal(f"{label} has no {scores.metric} yet: {reason}. {advice}")


def _why_not_comparable(scores: BoardScores, a: str, b: str) -> str:
    same_users = "Run both with the same -n and --seed."
    of_taste = scores.is_of_taste(scores.metric)
    for label in (a, b):
        if of_taste and label not in scores.taste.entries:
            return f"{label} has not taken the taste test. Run it with --only taste."
        if not of_taste and label in scores.taste.entries and not scores.profiles[label]:
            return (
                f"{label} has finished no user in the evidence test. Run it with --only evidence, "
                f"or give --metric {scores.taste_metric}."
            )
    if METRICS[scores.metric].held_out and not (scores.headlines(a) or scores.headlines(b)):
        return why_unmeasured(scores)
    if not METRICS[scores.metric].needs_oracle:
        return f"No user has {scores.metric} for both {a} and {b}. {same_users}"
    if not (waiting := waiting_for(scores)):
        return f"No user is scored for both {a} and {b}. {same_users}"
    early = [key for key in scores.metrics_taken if not METRICS[key].needs_oracle]
    return (
        f"No user is scored for both {a} and {b}. {waiting} Until then, --metric can compare "
        f"{listing(early)}."
    )


def _gaps(scores: BoardScores, a: str, b: str, metric: str) -> list[UserGap]:
    first, second = scores.values(a, metric), scores.values(b, metric)
    return [UserGap(u, first[u], second[u], first[u] - second[u]) for u in first if u in second]


def shared_board(
    db: Database, dataset: str | None, board_id: int | None, models: Sequence[str]
) -> StoredBoard:
    """The board that has all of `models`. Where they are on different ones, say what differs."""
    chosen, every = find_boards(db, dataset, board_id), list_boards(db)
    if any(all(stored.has(model) for model in models) for stored in chosen):
        return find_board(db, dataset, board_id, models)
    for model in models:
        if not any(stored.has(model) for stored in every):
            labels = sorted({label for stored in chosen for label in stored.entries})
            raise no_such_entry(db.path, model, labels)
    here = max(chosen, key=lambda b: (sum(b.has(model) for model in models), b.has(models[0])))
    absent = next(model for model in models if not here.has(model))
    present = next((model for model in models if here.has(model)), None)
    if present is None:
        here.label_of(absent)  # which refuses it, and lists the board's entries
    elsewhere = [stored for stored in every if stored.has(absent)]
    there = min(elsewhere, key=lambda stored: len(_differences(here, stored)))
    raise InputError(
        f"{present} (board {here.id}) and {absent} (board {there.id}) cannot be compared: their "
        f"boards differ in {' and '.join(_differences(here, there))}. Run {absent} with the "
        f"settings of board {here.id}."
    )


def _differences(a: StoredBoard, b: StoredBoard) -> list[str]:
    differing = a.board.differences(b.board)
    if digests := differing.get("data"):
        differing["data"] = f"{a.dataset}@{digests[0]}", f"{b.dataset}@{digests[1]}"
    return [
        f"{'IS settings' if name == 'IS' else name} ({ours} vs {theirs})"
        for name, (ours, theirs) in differing.items()
    ]
