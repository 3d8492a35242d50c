"""A judge's exam: a few questions of each kind, with answers that any able judge finds plain.

A judge that cannot do its task still replies in valid JSON, so only known answers show it up.
"""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from gistbench.client.calls import Chat, Reply, Request
from gistbench.client.tasks import together
from gistbench.files import ASSETS
from gistbench.judges.base import MINILM, Judge
from gistbench.records.taxonomy import load_default_taxonomy
from gistbench.seeds import seeded
from gistbench.serialising import json_shape

PASS_MARKS = {
    "relevance": 0.75,
    "categorize": 0.6,
    "shortlist": 0.75,
    "retrieve": 0.6,
    "holdout": 0.75,
}
"""The least accuracy that passes. Guessing gets 0.5 where 0.75 is needed, and else 0.1 or less."""

_OTHER_TEXTS = 5  # beside an interest's own, in a relevance question

_Topics = Mapping[str, Sequence[str]]
"""Texts, under the one interest that each is about."""


@json_shape(only=["accuracy", "passed", "unjudged"])
class Grade(NamedTuple):
    """One kind of question's result. `accuracy` is over the answered ones, and None without any."""

    stage: str
    accuracy: float | None
    unjudged: int

    @property
    def passed(self) -> bool:
        if self.accuracy is None or self.unjudged:
            return False
        return self.accuracy >= PASS_MARKS[self.stage]

    def explain_failure(self, judge: str) -> str:
        """What went wrong, and the remedy."""
        if self.accuracy is None or self.unjudged:
            problem = f"{self.unjudged} went unjudged"
        else:
            problem = f"accuracy {self.accuracy:.2f}, where {PASS_MARKS[self.stage]:.2f} passes"
        if self.stage == "categorize":
            remedy = f"Leave the mapping to another, as with --mapper {MINILM}."
        else:
            remedy = f"Choose another --judge: a stronger model, or {MINILM}."
        return f"{judge} failed the exam's {self.stage} questions ({problem}). {remedy}"


@dataclass(frozen=True)
class ExamResult:
    """A grade for each kind of question."""

    grades: Sequence[Grade]

    @property
    def passed(self) -> bool:
        return all(grade.passed for grade in self.grades)

    @property
    def questions(self) -> dict[str, Grade]:
        return {grade.stage: grade for grade in self.grades}

    def failures(self, judge: str, mapper: str | None = None) -> list[str]:
        """A message for each kind of question that was failed, given the names of who sat it."""
        return [
            grade.explain_failure(mapper if mapper and grade.stage == "categorize" else judge)
            for grade in self.grades
            if not grade.passed
        ]


class RetractableChat:
    """A judge's chat whose replies can all be dropped from the cache, should it prove unfit.

    So the same command asks it again once its server is mended.
    """

    def __init__(self, chat: Chat) -> None:
        self.name = chat.name
        self._chat = chat
        self._asked: list[Request] = []

    async def ask(self, request: Request) -> Reply:
        self._asked.append(request)
        return await self._chat.ask(request)

    async def forget(self, requests: Sequence[Request]) -> None:
        await self._chat.forget(requests)

    async def retract(self) -> None:
        await self.forget(self._asked)


async def examine(judge: Judge, mapper: Judge | None = None) -> ExamResult:
    """Give the exam, in nine calls. A `mapper` takes the `categorize` questions for the judge.

    A call that fails raises its error, since that says nothing about the judge.
    """
    exam = json.loads((ASSETS / "exam.json").read_text(encoding="utf-8"))
    topics: _Topics = exam["topics"]
    names = list(topics)
    marking = {
        "relevance": together(_relevance(judge, name, topics) for name in names[:3]),
        "categorize": _categorize(mapper or judge, exam["categories"]),
        "shortlist": together([_any_of(judge.overlapping, names[0::3], topics)]),
        "retrieve": together(_retrieve(judge, name, topics) for name in names[3:6]),
        "holdout": together([_any_of(judge.covered, names[1::3], topics)]),
    }
    marks = await together(marking.values())
    return ExamResult([_grade(stage, given) for stage, given in zip(marking, marks, strict=True)])


def _grade(stage: str, marks: Sequence[float | None]) -> Grade:
    given = [mark for mark in marks if mark is not None]
    return Grade(stage, fmean(given) if given else None, len(marks) - len(given))


async def _relevance(judge: Judge, interest: str, topics: _Topics) -> float | None:
    own = topics[interest]
    others = [text for text in _all_texts(topics, interest) if text not in own]
    texts = [*own, *others[:_OTHER_TEXTS]]
    seeded("exam", interest).shuffle(texts)
    return _balanced_accuracy(await judge.relevant(interest, texts), texts, own)


async def _any_of(
    ask: Callable[[Sequence[str], Sequence[str]], Awaitable[list[int] | None]],
    interests: Sequence[str],
    topics: _Topics,
) -> float | None:
    texts = _all_texts(topics, *interests)
    right = [text for interest in interests for text in topics[interest]]
    return _balanced_accuracy(await ask(interests, texts), texts, right)


async def _retrieve(judge: Judge, interest: str, topics: _Topics) -> float | None:
    """The share of the interest's texts that are found. As in a run, only the first picks count."""
    own, texts = topics[interest], _all_texts(topics, interest)
    picks = await judge.retrieve(interest, texts, len(own))
    if picks is None:
        return None
    return sum(texts[position] in own for position in picks[: len(own)]) / len(own)


async def _categorize(mapper: Judge, right: Mapping[str, str]) -> list[float | None]:
    """The whole default taxonomy is listed, since a long list is what weak judges fail on."""
    taxonomy = load_default_taxonomy()
    answers = await mapper.categorize(list(right), taxonomy)
    return [
        None if answer is None else float(answer == taxonomy.name_to_id[category])
        for answer, category in zip(answers, right.values(), strict=True)
    ]


def _all_texts(topics: _Topics, *seed: str) -> list[str]:
    texts = [text for own in topics.values() for text in own]
    seeded("exam", *seed).shuffle(texts)
    return texts


def _balanced_accuracy(
    picks: Sequence[int] | None, texts: Sequence[str], right: Sequence[str]
) -> float | None:
    """The mean of the shares of right texts picked and of wrong ones left: 0.5 for all, or none."""
    if picks is None:
        return None
    found = sum(texts[position] in right for position in picks)
    wrongly_picked = (len(picks) - found) / (len(texts) - len(right))
    return (found / len(right) + 1 - wrongly_picked) / 2
