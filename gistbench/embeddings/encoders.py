"""The encoder interface, and the lexical encoder, which needs no model and keeps no statistics."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gistbench.embeddings.words import (
    common_vocabulary,
    hashtags,
    is_foreign,
    is_silent,
    is_topical,
    stem,
    words,
)

Matrix = NDArray[np.float32]

# Whole numbers, so that sums are exact in any order.
_TOPICAL_WEIGHT, _WEAK_WEIGHT = 5, 1
_EXACT_CREDIT, _NEAR_CREDIT = 4, 3

_ENDING = re.compile(r"(?<=\w{4})(?:ing|ers?|ed|ists?|ism|ical|ic|al|ian|ion|ry|e|y)$")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]{3,}")
_SHORTEST_AFFIX = 4


class Encoder(Hashable, Protocol):
    """Compares texts. It blocks, so async code calls it through `off_loop`."""

    def similarities(self, queries: Sequence[str], texts: Sequence[str]) -> Matrix:
        """A row for each query and a column for each text: near 0 if unrelated, 1 at most.

        A value depends on its own pair alone, to the last bit: not on the other texts, their
        order or earlier calls. It is 0 where either side holds nothing that can be read.
        """

    def can_read(self, text: str) -> bool:
        """Whether it knows the meaning of words in the script that most of this text is in."""


class _Terms(NamedTuple):
    exact: frozenset[str]
    near: frozenset[str]


class LexicalEncoder:
    """The share of a query's words that a text holds, so a long text is no worse off.

    Stop words count for nothing and vague words for a fifth. Another form of a word (`dancer` for
    `dancing`), or the word at one end of a hashtag, earns three quarters.
    """

    def similarities(self, queries: Sequence[str], texts: Sequence[str]) -> Matrix:
        return _index(tuple(queries)).shares(texts)

    def can_read(self, text: str) -> bool:
        return not is_foreign(text)


class _Index:
    """An inverted index from terms to the queries that contain them."""

    def __init__(self, queries: Sequence[str]) -> None:
        weights = [_weights(query) for query in queries]
        totals = [_EXACT_CREDIT * sum(terms.values()) or 1 for terms in weights]
        self._totals = np.array(totals, dtype=np.float32)
        self._queries_by_term = defaultdict(list)
        self._by_root = defaultdict(set)
        for row, terms in enumerate(weights):
            for term, weight in terms.items():
                self._queries_by_term[term].append((row, weight))
                self._by_root[_root(term)].add(term)
        self._roots, self._terms = frozenset(self._by_root), frozenset(self._queries_by_term)

    def shares(self, texts: Sequence[str]) -> Matrix:
        cells, earned = [], []
        for column, (exact, near) in enumerate(map(_terms, texts)):
            if near.isdisjoint(self._roots) and exact.isdisjoint(self._terms):
                continue
            credits = {t: _NEAR_CREDIT for root in near & self._roots for t in self._by_root[root]}
            credits.update(dict.fromkeys(exact & self._terms, _EXACT_CREDIT))
            for term, credit in credits.items():
                for row, weight in self._queries_by_term[term]:
                    cells.append(row * len(texts) + column)
                    earned.append(weight * credit)
        found = np.zeros((len(self._totals), len(texts)), dtype=np.float32)
        np.add.at(found.reshape(-1), np.array(cells, dtype=int), np.array(earned, dtype=np.float32))
        found /= self._totals[:, None]
        return found


# A taxonomy's phrases, and a user's interests, are queried many times.
_index = lru_cache(maxsize=16)(_Index)


@lru_cache(maxsize=10_000)
def _weights(query: str) -> dict[str, int]:
    return {
        term: _TOPICAL_WEIGHT if is_topical(word) else _WEAK_WEIGHT
        for word in words(query)
        if not is_silent(word)
        for term in _stems(word)
    }


@lru_cache(maxsize=10_000)
def _terms(text: str) -> _Terms:
    tokens = words(text)
    tags = [tag.casefold() for tag in hashtags(text)]
    exact = {term for word in tokens for term in _stems(word)}
    near = set(map(_root, exact))
    exact.update(map(stem, tags), (stem(a + b) for a, b in pairwise(tokens)))
    for tag in set(tags) & {word.casefold() for word in tokens}:
        if stem(tag) not in common_vocabulary():
            near.update(_root(stem(affix)) for affix in _affixes(tag))
    return _Terms(frozenset(exact), frozenset(near))


def _stems(word: str) -> list[str]:
    """A word's stem; or its pairs of characters, in a script that puts no space between words."""
    return [a + b for a, b in pairwise(word)] if _UNSPACED.search(word) else [stem(word)]


@lru_cache(maxsize=100_000)
def _root(term: str) -> str:
    return _ENDING.sub("", term)


def _affixes(tag: str) -> Iterator[str]:
    """The starts and ends of a hashtag that could not be split, any of which may be a word."""
    for length in range(_SHORTEST_AFFIX, min(len(tag) - 2, 16)):
        yield from (tag[:length], tag[-length:])
