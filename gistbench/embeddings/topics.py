"""Deciding which texts are about a topic, with one scale for both encoders."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from gistbench.embeddings.encoders import Encoder, LexicalEncoder, Matrix
from gistbench.embeddings.minilm import load_minilm
from gistbench.embeddings.words import (
    alternatives,
    is_topical,
    stem,
    subject,
    words,
)
from gistbench.records.taxonomy import Taxonomy, load_default_taxonomy

LEXICAL = LexicalEncoder()

MEANING_THRESHOLD = 0.1
"""The threshold of a matcher that has an encoder."""

_WORDS_WEIGHT = 0.25
_HINT_CREDIT = 0.75
_NEAREST_TOPICS = 10
_DISCOUNT = 0.8
_DISCOUNTS_IN_MEMORY = 30_000


@dataclass(frozen=True)
class Matcher:
    """Scores texts against topics by their words, and by their meaning if it has an encoder.

    A text is about a topic from `threshold` up. A score depends on its own pair alone.
    """

    meaning: Encoder | None
    threshold: float
    _cached_discounts: dict[str, float] = field(default_factory=dict, repr=False, compare=False)

    @property
    def encoder(self) -> Encoder:
        """The encoder for comparing texts with each other: MiniLM if there is one."""
        return self.meaning or LEXICAL

    def scores(self, topics: Sequence[str], texts: Sequence[str]) -> Matrix:
        """A row for each topic and a column for each text."""
        subjects = [subject(topic) for topic in topics]
        shared = _shared_words(subjects, texts)
        if self.meaning is None:
            return shared
        scores = self.meaning.similarities(subjects, texts) - self._discounts(texts)
        scores += _WORDS_WEIGHT * shared**2
        # The encoder cannot read these, so the words decide alone, on this matcher's scale.
        foreign = np.array([not self.meaning.can_read(topic) for topic in topics], dtype=bool)
        scores[foreign] = shared[foreign] * (self.threshold / lexical_matcher().threshold)
        return scores

    def _discounts(self, texts: Sequence[str]) -> Matrix:
        """Most of each text's cosine with its nearest default topics, to subtract from scores.

        No fixed cosine suits all texts. An album's list of genres is close to every genre, while a
        news abstract is not very close even to its own subject.
        """
        if len(self._cached_discounts) > _DISCOUNTS_IN_MEMORY:
            self._cached_discounts.clear()
        if new := [text for text in texts if text not in self._cached_discounts]:
            ranked = np.sort(self.encoder.similarities(_default_topics(), new), axis=0)
            nearest = ranked[-_NEAREST_TOPICS:].mean(axis=0, dtype=np.float64)
            self._cached_discounts.update(zip(new, _DISCOUNT * nearest, strict=True))
        return np.array([self._cached_discounts[text] for text in texts], dtype=np.float32)


def lexical_matcher() -> Matcher:
    return Matcher(None, threshold=0.2)


def minilm_matcher() -> Matcher:
    """Raises DownloadError if the model cannot be had."""
    return Matcher(load_minilm(), MEANING_THRESHOLD)


def hints_of(taxonomy: Taxonomy, category: int) -> list[str]:
    return [hint.strip() for hint in taxonomy.hints.get(category, "").split(",") if hint.strip()]


def best_share(groups: Sequence[Sequence[str]], texts: Sequence[str]) -> Matrix:
    """For each group of phrases and each text, the highest lexical share of any one phrase."""
    shares = LEXICAL.similarities([phrase for group in groups for phrase in group], texts)
    sizes = np.array([len(group) for group in groups], dtype=int)
    found = np.zeros((len(groups), len(texts)), dtype=np.float32)
    found[sizes > 0] = np.maximum.reduceat(shares, (sizes.cumsum() - sizes)[sizes > 0])
    return found


@cache
def _default_topics() -> list[str]:
    return sorted({subject(name) for name in load_default_taxonomy().id_to_name.values()})


def _shared_words(subjects: Sequence[str], texts: Sequence[str]) -> Matrix:
    """The share of a subject's words in a text. A hint (`NBA` for `Basketball`) counts 0.75."""
    parts = [alternatives(topic) for topic in subjects]
    hints = [
        [hint for part in group for hint in _thesaurus().get(_key(part), ())] for group in parts
    ]
    shared = best_share(parts, texts)
    shared[(best_share(hints, texts) == 1) & (shared < _HINT_CREDIT)] = _HINT_CREDIT
    return shared


@cache
def _thesaurus() -> dict[frozenset[str], list[str]]:
    """The default taxonomy's hints, by each topic that a category's name lists."""
    taxonomy = load_default_taxonomy()
    hints: dict[frozenset[str], list[str]] = defaultdict(list)
    for category, name in taxonomy.id_to_name.items():
        for part in alternatives(subject(name)):
            hints[_key(part)] += hints_of(taxonomy, category)
    return dict(hints)


def _key(topic: str) -> frozenset[str]:
    return frozenset(stem(word) for word in words(topic) if is_topical(word))
