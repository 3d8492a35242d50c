"""Accuracy on the commonsense sets, and paired tests between models."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import NormalDist, fmean, variance
from typing import NamedTuple

from gistbench.commonsense.questions import Question, Sets
from gistbench.serialising import json_shape
from gistbench.stats import ALPHA, SCORE_RANGE, SIGNED_RANGE, Interval, holm, paired_p_value

_Z = NormalDist().inv_cdf(1 - ALPHA / 2)


@json_shape(omit=["marks"])
class SetAccuracy(NamedTuple):
    """One model on one set. `marks` has 1 for each right answer, and 0 for each other."""

    accuracy: float
    ci: Interval
    n: int
    majority: float
    unanswered: int
    marks: list[int]


class ModelAccuracy(NamedTuple):
    """`average` is the mean of the sets' accuracies, each set counting once, whatever its size."""

    model: str
    sets: dict[str, SetAccuracy]
    average: float
    average_ci: Interval
    unanswered_rate: float


def mark_model(model: str, sets: Sets, replies: Mapping[str, str]) -> ModelAccuracy:
    """`replies` is by the question's text. One that names no label is unanswered, and wrong."""
    marked = {name: _mark_set(questions, replies) for name, questions in sets.items()}
    results = marked.values()
    mean = fmean(one.accuracy for one in results)
    # Each set's distance to its own bound adds in squares (Zou and Donner's MOVER).
    below = math.hypot(*(one.accuracy - one.ci.low for one in results)) / len(results)
    above = math.hypot(*(one.ci.high - one.accuracy for one in results)) / len(results)
    ci = _clipped(mean - below, mean + above, SCORE_RANGE)
    unanswered = sum(one.unanswered for one in results) / sum(one.n for one in results)
    return ModelAccuracy(model, marked, mean, ci, unanswered)


def _mark_set(questions: Sequence[Question], replies: Mapping[str, str]) -> SetAccuracy:
    """The majority is the accuracy of always giving the commonest answer."""
    labels = [question.label_in(replies[question.text]) for question in questions]
    marks = [int(one.answer == label) for one, label in zip(questions, labels, strict=True)]
    right, n = sum(marks), len(marks)
    majority = max(Counter(question.answer for question in questions).values()) / n
    return SetAccuracy(right / n, _wilson(right, n), n, majority, labels.count(None), marks)


class AverageGap(NamedTuple):
    """The average of `a` less that of `b`. `p` is corrected for all the pairs tested, by Holm."""

    a: str
    b: str
    difference: float
    ci: Interval
    p: float


@json_shape(only=["first", "models", "comparisons"], inline=["first"])
class Accuracies(NamedTuple):
    """Every model's figures, and the tests between them. The first model's also stand alone."""

    models: list[ModelAccuracy]
    comparisons: list[AverageGap]

    @property
    def first(self) -> ModelAccuracy:
        return self.models[0]


def contrasts(models: Sequence[ModelAccuracy]) -> list[AverageGap]:
    """Every pair of models, compared question by question with a randomisation test."""
    pairs = [_contrast(a, b) for a, b in combinations(models, 2)]
    corrected = holm([pair.p for pair in pairs])
    return [pair._replace(p=p) for pair, p in zip(pairs, corrected, strict=True)]


def _contrast(a: ModelAccuracy, b: ModelAccuracy) -> AverageGap:
    by_set = [
        [x - y for x, y in zip(a.sets[name].marks, b.sets[name].marks, strict=True)]
        for name in a.sets
    ]
    mean = round(fmean(map(fmean, by_set)), 12) or 0.0  # so that a tie is not shown as -0.000
    ci = SIGNED_RANGE
    if min(map(len, by_set)) > 1:
        error = math.sqrt(sum(variance(one) / len(one) for one in by_set)) / len(by_set)
        ci = _clipped(mean - _Z * error, mean + _Z * error, SIGNED_RANGE)
    weighted = [difference / len(one) for one in by_set for difference in one]
    return AverageGap(a.model, b.model, mean, ci, paired_p_value(weighted))


def _wilson(right: int, asked: int) -> Interval:
    centre = (right + _Z**2 / 2) / (asked + _Z**2)
    reach = _Z * math.sqrt(right * (asked - right) / asked + _Z**2 / 4) / (asked + _Z**2)
    share = right / asked
    return _clipped(min(centre - reach, share), max(centre + reach, share), SCORE_RANGE)


def _clipped(low: float, high: float, within: Interval) -> Interval:
    return Interval(max(low, within.low), min(high, within.high))
