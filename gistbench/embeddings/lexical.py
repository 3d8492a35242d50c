"""Comparing texts by the words that they share. It needs no model and keeps no statistics."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gistbench.embeddings.base import Matrix
from gistbench.embeddings.words import (
    common_vocabulary,
    hashtags,
    is_silent,
    is_topical,
    stem,
    words,
)

# Whole numbers, so that sums are exact in any order.
_TOPICAL_WEIGHT, _WEAK_WEIGHT = 5, 1
_EXACT_CREDIT, _NEAR_CREDIT = 4, 3

_ENDING = re.compile(r"(?<=\w{4})(?:ing|ers?|ed|ists?|ism|ical|ic|al|ian|ion|ry|e|y)$")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]{3,}")
_SHORTEST_AFFIX = 4


class _Terms(NamedTuple):
    exact: frozenset[str]
    near: frozenset[str]


class LexicalEncoder:
    """The share of a query's words that a text holds, so a long text is no worse off.

    Stop words count for nothing and vague words for a fifth. Another form of a word (`dancer` for
    `dancing`), or the word at one end of a hashtag, earns three quarters.
    """

    def similarities(self, queries: Sequence[str], texts: Sequence[str]) -> Matrix:
        asked = [_weights(query) for query in queries]
        holders = _holders({term for weights in asked for term in weights}, texts)
        found = np.zeros((len(queries), len(texts)), dtype=np.float32)
        for row, weights in zip(found, asked, strict=True):
            for term in weights.keys() & holders.keys():
                columns, credits = holders[term]
                row[columns] += weights[term] * credits
            row /= _EXACT_CREDIT * sum(weights.values()) or 1
        return found


def _holders(terms: set[str], texts: Sequence[str]) -> dict[str, tuple[list[int], Matrix]]:
    """For each term, the texts that hold it and the credit that each earns."""
    by_root = defaultdict(list)
    for term in terms:
        by_root[_root(term)].append(term)
    roots = set(by_root)
    credits: dict[str, dict[int, int]] = defaultdict(dict)
    for column, text in enumerate(texts):
        exact, near = _terms(text)
        for root in near & roots:
            for term in by_root[root]:
                credits[term][column] = _NEAR_CREDIT
        for term in exact & terms:
            credits[term][column] = _EXACT_CREDIT
    return {
        term: (list(held), np.array(list(held.values()), dtype=np.float32))
        for term, held in credits.items()
    }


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
    spoken = words(text)
    tags = [tag.casefold() for tag in hashtags(text)]
    exact = {term for word in spoken for term in _stems(word)}
    near = set(map(_root, exact))
    exact.update(map(stem, tags), (stem(a + b) for a, b in pairwise(spoken)))
    for tag in set(tags) & {word.casefold() for word in spoken}:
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
