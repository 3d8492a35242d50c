"""What every probe does, and the two probes of objects: text from id, and a text's end."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from statistics import fmean
from typing import NamedTuple, Protocol

import numpy as np

from gistbench.client.calls import Request
from gistbench.contamination import FEWEST_QUESTIONS
from gistbench.contamination.matching import WORD, Name, name_of, names_in, rouge_l, words
from gistbench.contamination.prompts import item_request, text_request
from gistbench.data import Dataset
from gistbench.data.fields import PART_SEPARATOR
from gistbench.data.layout import OBJECT
from gistbench.data.rows import Array
from gistbench.records.contamination import RECALL_ITEM, RECALL_TEXT
from gistbench.records.engagement import Item
from gistbench.sampling import draw_weighted, shuffled
from gistbench.seeds import seeded
from gistbench.stats import (
    SAME,
    SIGNED_RANGE,
    Interval,
    binomial_interval,
    bootstrap_interval,
    matching_p_value,
    paired_p_value,
)
from gistbench.text import one_line

FEWEST_WORDS = 8
DECOY = "Quillmere"
"""An invented dataset. A real one would suggest other subjects, and so lose unfairly."""

_SAMPLED_OBJECTS = 10_000


class CannotApplyError(Exception):
    """A probe could not find anything in this log. The message says why."""


@dataclass(frozen=True)
class Subject:
    """The log under audit, what the model is told that it is called, and how much is asked."""

    dataset: Dataset
    name: str
    questions: int
    seed: int

    @property
    def noun(self) -> str:
        return self.dataset.config.object_name

    @cached_property
    def popularity(self) -> Array:
        """The number of rows of each object, by its code."""
        return np.bincount(self.dataset.rows[OBJECT].array.codes)

    @cached_property
    def sample(self) -> list[Item]:
        """Objects in a seeded random order: all of them, unless there are very many."""
        order = shuffled(self.dataset.object_hashes, "contamination", self.seed)
        return self.dataset.objects_at(np.array(order[:_SAMPLED_OBJECTS]))


class ProbeQuestion(NamedTuple):
    """`given` is what the model is to go on from. Its `requests` are one, or one for each arm."""

    given: str
    truth: str
    requests: Sequence[Request]
    user_id: str | None = None


@dataclass(frozen=True)
class Measurement:
    """The model against its control. `scores` has the model's, by the position of the question.

    Without enough `support`, even a low p is no evidence.
    """

    scores: Mapping[int, float]
    rate: float
    control: float
    ci: Interval | None
    p_value: float
    hits: int | None = None
    support: bool = True
    guesses: dict[str, float] = field(default_factory=dict)


Answers = Mapping[int, Sequence[str]]
"""The replies to each request of the questions that were answered, by the question's position."""


class Probe(Protocol):
    """Questions about a log, and their test. Making one may raise `CannotApplyError`."""

    stage: str
    questions: list[ProbeQuestion]

    def measure(self, answers: Answers) -> Measurement: ...


def difference_interval(differences: Sequence[float]) -> Interval | None:
    """None where the differences are all alike, since resampling them shows no uncertainty."""
    if max(differences) - min(differences) < SAME:
        return None
    return bootstrap_interval(differences, SIGNED_RANGE)


class ItemProbe:
    """Which text has this id? The control shuffles the same replies among the ids.

    So a model gains nothing by knowing the texts, or which are popular, unless it knows their ids.
    """

    stage = RECALL_ITEM
    EXAMPLES = 3
    FEWEST_HITS = 5
    HIGHEST_P = 0.01

    def __init__(self, subject: Subject) -> None:
        self._field = _naming_field(subject.sample)
        examples = subject.sample[: self.EXAMPLES]
        asked = list(islice(self._fair_items(subject, examples), subject.questions))
        if len(asked) < FEWEST_QUESTIONS:
            raise CannotApplyError(
                f"It takes {FEWEST_QUESTIONS} objects with distinct texts that their ids do not "
                f"give away, besides {self.EXAMPLES} examples, and this log has {len(asked)}."
            )
        self._names = [self._name(item) for item in asked]
        self.questions = [
            ProbeQuestion(id_, text, [item_request(subject.name, subject.noun, examples, id_)])
            for id_, text in asked
        ]

    def _name(self, item: Item) -> Name:
        return name_of(_field(item.text, self._field))

    def _fair_items(self, subject: Subject, examples: Sequence[Item]) -> Iterator[Item]:
        """Half are drawn by engagement, since popular objects are learned first; the rest evenly.

        Left out is any that the prompt could lead to: by its id, or as an example's neighbour.
        """
        dataset, half = subject.dataset, subject.questions // 2
        popular = draw_weighted(dataset.object_hashes, subject.popularity, half, subject.seed)
        candidates = [*sorted(dataset.objects_at(popular)), *subject.sample]
        in_order = sorted({item.object_id for item in candidates}, key=id_order)
        ranks = {id_: rank for rank, id_ in enumerate(in_order)}
        shown = [ranks[example.object_id] for example in examples]
        reach = len(ranks) // 200
        taken = {name for example in examples for name in names_in(example.text)}
        for item in candidates:
            is_distant = all(abs(ranks[item.object_id] - rank) > reach for rank in shown)
            name = self._name(item)
            if is_distant and name and name not in taken and not _gives_away(item.object_id, name):
                taken.add(name)
                yield item

    def measure(self, answers: Answers) -> Measurement:
        columns = {self._names[position]: column for column, position in enumerate(answers)}
        matches = np.zeros((len(answers), len(answers)), bool)
        for row, (reply,) in enumerate(answers.values()):
            matches[row, [columns[name] for name in names_in(reply) if name in columns]] = True
        hits, chance = int(matches.trace()), float(matches.mean())
        p_value = matching_p_value(matches)
        low, high = binomial_interval(hits, len(answers))
        return Measurement(
            scores=dict(zip(answers, map(float, matches.diagonal()), strict=True)),
            rate=hits / len(answers),
            control=chance,
            ci=Interval(low - chance, high - chance),
            p_value=p_value,
            hits=hits,
            support=hits >= self.FEWEST_HITS and p_value < self.HIGHEST_P,
        )


def id_order(object_id: str) -> tuple[int, str]:
    """The key that sorts ids as numbers where they are numbers, after any common prefix."""
    return len(object_id), object_id


def _field(text: str, position: int) -> str:
    """The part of a text at this position, or its last part if it has fewer."""
    parts = text.split(PART_SEPARATOR)
    return parts[min(position, len(parts) - 1)]


def _naming_field(items: Sequence[Item]) -> int:
    """The first part of the texts that tells objects apart: a headline, and not its section."""
    texts = [item.text for item in items[:500]]
    fields = range(max(text.count(PART_SEPARATOR) for text in texts) + 1)
    distinct = [len({name_of(_field(text, at)) for text in texts}) for at in fields]
    return next(at for at in fields if distinct[at] >= 0.8 * max(distinct))


def _gives_away(object_id: str, name: Name) -> bool:
    """Whether the id has a word or a number of the name, as `blue-velvet` or `v12` may."""

    def parts(text: str) -> set[str]:
        runs = re.findall(r"\d+|[^\W\d_]{3,}|[^\W\x00-\x7f]+", " ".join(words(text)))
        return {run.lstrip("0") for run in runs}

    spells_name = "".join(name) in "".join(words(object_id))
    return spells_name or not parts(object_id).isdisjoint(parts(" ".join(name)))


class TextProbe:
    """How does this text go on? The control asks the same under the name of a decoy dataset.

    So a text that the model knows from anywhere else is completed as well in both arms.
    """

    stage = RECALL_TEXT
    MOST_WORDS = 64

    def __init__(self, subject: Subject) -> None:
        self.questions = list(islice(self._questions(subject), subject.questions))
        if len(self.questions) < FEWEST_QUESTIONS:
            raise CannotApplyError(
                f"It takes {FEWEST_QUESTIONS} distinct texts of {FEWEST_WORDS} words or more, and "
                f"{len(subject.sample):,} objects of this log have {len(self.questions)}."
            )

    def _questions(self, subject: Subject) -> Iterator[ProbeQuestion]:
        starts = set()
        for object_id, whole in subject.sample:
            text = one_line(whole)
            ends = [word.end() for word in islice(WORD.finditer(text), self.MOST_WORDS)]
            if len(ends) < FEWEST_WORDS:
                continue
            fewest, most = math.ceil(len(ends) * 4 / 10), len(ends) * 7 // 10
            shown = seeded("start", subject.seed, object_id).randint(fewest, most)
            cut = ends[shown - 1]
            if (start := text[:cut]) not in starts:
                starts.add(start)
                arms = [text_request(name, subject.noun, start) for name in (subject.name, DECOY)]
                yield ProbeQuestion(start, text[cut : ends[-1]].strip(), arms)

    def measure(self, answers: Answers) -> Measurement:
        named, decoy = (
            [_overlap(self.questions[at], replies[arm]) for at, replies in answers.items()]
            for arm in (0, 1)
        )
        gains = [a - b for a, b in zip(named, decoy, strict=True)]
        return Measurement(
            scores=dict(zip(answers, named, strict=True)),
            rate=fmean(named),
            control=fmean(decoy),
            ci=difference_interval(gains),
            p_value=paired_p_value(gains) / 2 if fmean(gains) > SAME else 1.0,
        )


def _overlap(question: ProbeQuestion, reply: str) -> float:
    """ROUGE-L, after any repeat of the start, and over no more words than the truth has."""
    start, truth, said = words(question.given), words(question.truth), words(reply)
    repeats = (at for at in range(len(said)) if said[at : at + len(start)] == start)
    if (repeat := next(repeats, None)) is not None:
        said = said[repeat + len(start) :]
    return rouge_l(truth, said[: len(truth)])
