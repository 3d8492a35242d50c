"""Accuracy on the commonsense sets, and paired tests between models."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist, fmean, variance
from typing import Any, NamedTuple

from gistbench.client.calls import Chat, ContextOverflowError, Request
from gistbench.client.engine import Engine
from gistbench.client.prices import Price
from gistbench.client.tasks import run_jobs
from gistbench.commonsense.questions import Question
from gistbench.run.jobs import Estimate, Progress, priced_usage
from gistbench.seeds import digest
from gistbench.stats import ALPHA, SCORE_RANGE, SIGNED_RANGE, Interval, holm, paired_p_value
from gistbench.text import plural

STAGE = "commonsense"
OUTPUT_CAP = 32

Sets = Mapping[str, Sequence[Question]]

_Z = NormalDist().inv_cdf(1 - ALPHA / 2)


def sample(sets: Sets, size: int | None, seed: int) -> Sets:
    """Up to `size` questions of each set. A larger sample holds a smaller one."""
    return {
        name: sorted(questions, key=lambda one: digest(STAGE, seed, one.text))[:size]
        for name, questions in sets.items()
    }


def request_for(question: Question) -> Request:
    return Request(STAGE, question.messages, default_max_tokens=OUTPUT_CAP, expects_json=False)


def estimate_questions(sets: Sets, prices: Mapping[str, Price | None]) -> Estimate:
    """What it would cost to ask every question of each model in `prices`."""
    prompts = [request_for(one).estimated_tokens for of_set in sets.values() for one in of_set]
    assumptions = f"A reply is taken to be {OUTPUT_CAP} tokens, with no reasoning and none cached."
    estimate = Estimate(plural(len(prompts), "question"), assumptions)
    for model, price in prices.items():
        usage = priced_usage(len(prompts), sum(prompts), len(prompts) * OUTPUT_CAP, price)
        estimate.add(STAGE, model, price, usage)
    return estimate


async def ask_all(engine: Engine, chat: Chat, sets: Sets, progress: Progress) -> dict[str, str]:
    """The model's replies, by the question's text. One whose call failed is missing."""
    replies: dict[str, str] = {}

    async def ask(question: Question) -> None:
        with progress.job():
            try:
                replies[question.text] = (await chat.ask(request_for(question))).text
            except ContextOverflowError as error:
                raise ContextOverflowError(f"{error} Give the model more context.") from None

    # Questions of like length go together, so that a local model's batches hold little padding.
    questions = [question for of_set in sets.values() for question in of_set]
    await run_jobs(engine, sorted(questions, key=lambda one: len(one.text)), ask)
    return replies


class Share(NamedTuple):
    """A share of questions, or a difference between two, with its 95% interval."""

    value: float
    ci: Interval


@dataclass(frozen=True)
class Answers:
    """The label that one model gave for each question. None, for no label, is wrong."""

    model: str
    sets: Sets
    labels: Mapping[str, Sequence[str | None]]

    @classmethod
    def read(cls, model: str, sets: Sets, replies: Mapping[str, str]) -> "Answers":
        labels = {
            name: [question.label_in(replies[question.text]) for question in questions]
            for name, questions in sets.items()
        }
        return cls(model, sets, labels)

    def marks(self, name: str) -> list[int]:
        """1 for each right answer in a set, and 0 for each other."""
        pairs = zip(self.sets[name], self.labels[name], strict=True)
        return [int(question.answer == label) for question, label in pairs]

    def accuracy(self, name: str) -> Share:
        return _wilson(sum(self.marks(name)), len(self.sets[name]))

    @property
    def average(self) -> Share:
        """The mean of the sets' accuracies, each set counting once, whatever its size."""
        shares = [self.accuracy(name) for name in self.sets]
        mean = fmean(share.value for share in shares)
        # Each set's distance to its own bound adds in squares (Zou and Donner's MOVER).
        below = math.hypot(*(share.value - share.ci.low for share in shares)) / len(shares)
        above = math.hypot(*(share.ci.high - share.value for share in shares)) / len(shares)
        return Share(mean, _clipped(mean - below, mean + above, SCORE_RANGE))

    @property
    def unanswered_rate(self) -> float:
        return fmean(label is None for labels in self.labels.values() for label in labels)

    def to_json(self) -> dict[str, Any]:
        sets = {
            name: {
                "accuracy": self.accuracy(name).value,
                "ci": self.accuracy(name).ci,
                "n": len(questions),
                "majority": majority_share(questions),
                "unanswered": self.labels[name].count(None),
            }
            for name, questions in self.sets.items()
        }
        return {
            "model": self.model,
            "sets": sets,
            "average": self.average.value,
            "average_ci": self.average.ci,
            "unanswered_rate": self.unanswered_rate,
        }


def majority_share(questions: Sequence[Question]) -> float:
    """The accuracy of always giving the commonest answer to these questions."""
    return max(Counter(question.answer for question in questions).values()) / len(questions)


class AverageGap(NamedTuple):
    """The average of `a` less that of `b`. `p` is corrected for all the pairs tested, by Holm."""

    a: str
    b: str
    difference: float
    ci: Interval
    p: float


def contrasts(models: Sequence[Answers]) -> list[AverageGap]:
    """Every pair of models, compared question by question with a randomisation test."""
    pairs = [_contrast(a, b) for a, b in combinations(models, 2)]
    corrected = holm([pair.p for pair in pairs])
    return [pair._replace(p=p) for pair, p in zip(pairs, corrected, strict=True)]


def _contrast(a: Answers, b: Answers) -> AverageGap:
    by_set = [[x - y for x, y in zip(a.marks(name), b.marks(name), strict=True)] for name in a.sets]
    mean = round(fmean(map(fmean, by_set)), 12) or 0.0  # so that a tie is not shown as -0.000
    ci = SIGNED_RANGE
    if min(map(len, by_set)) > 1:
        error = math.sqrt(sum(variance(one) / len(one) for one in by_set)) / len(by_set)
        ci = _clipped(mean - _Z * error, mean + _Z * error, SIGNED_RANGE)
    weighted = [difference / len(one) for one in by_set for difference in one]
    return AverageGap(a.model, b.model, mean, ci, paired_p_value(weighted))


def _wilson(right: int, asked: int) -> Share:
    centre = (right + _Z**2 / 2) / (asked + _Z**2)
    reach = _Z * math.sqrt(right * (asked - right) / asked + _Z**2 / 4) / (asked + _Z**2)
    share = right / asked
    return Share(
        share, _clipped(min(centre - reach, share), max(centre + reach, share), SCORE_RANGE)
    )


def _clipped(low: float, high: float, within: Interval) -> Interval:
    return Interval(max(low, within.low), min(high, within.high))
