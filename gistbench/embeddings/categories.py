"""Mapping interests' names, and items' texts, to a taxonomy's categories."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gistbench.embeddings.encoders import Encoder, Matrix
from gistbench.embeddings.topics import LEXICAL, best_share, hints_of
from gistbench.embeddings.words import alternatives, is_topical, stem, without, words
from gistbench.records.taxonomy import Taxonomy, load_default_taxonomy
from gistbench.text import name_key

# What each kind of evidence adds to a name's score for a category.
_IN_DESCRIPTION, _IN_NAME, _CONTAINS_PHRASE, _IS_HINT = 0.5, 0.25, 0.25, 0.4
_DESCRIPTION_COSINE, _NAME_COSINE = 1.2, 0.8
_SAME_MEDIUM, _VIA_DEFAULT_TAXONOMY = 0.25, 0.5

_MENTION_WEIGHT = 0.3
_OTHER_MEDIUM = 0.7


class Sorter:
    """Scores categories by their names and hints, and by meaning if it has an encoder."""

    def __init__(self, taxonomy: Taxonomy, meaning: Encoder | None) -> None:
        self.ids = sorted(taxonomy.id_to_name, key=lambda id_: (taxonomy.id_to_name[id_], id_))
        self.names = [taxonomy.id_to_name[category] for category in self.ids]
        self._meaning = meaning
        self._media = [_media(name) for name in self.names]
        hints = [hints_of(taxonomy, category) for category in self.ids]
        self._by_hint: dict[tuple[str, ...], list[int]] = {}
        for position, group in enumerate(hints):
            for hint in group:
                self._by_hint.setdefault(_stems(hint), []).append(position)
        pairs = list(zip(self.names, hints, strict=True))
        self._phrases = [[*alternatives(name), *more] for name, more in pairs]
        self.descriptions = [", ".join([name, *more]) for name, more in pairs]
        self._by_name = {
            name_key(name): id_ for id_, name in zip(self.ids, self.names, strict=True)
        }

    def categorize(self, names: Sequence[str]) -> list[int]:
        """The best category for each name, however poor the fit."""
        # Any topic comes as videos or as news, while films, books and music have own categories.
        topics = [without(name, {"video", "news", "place"}) for name in names]
        return [
            self._by_name.get(name_key(name), self.ids[self._best(name, scores)])
            for name, scores in zip(names, self._name_scores(topics), strict=True)
        ]

    def item_scores(self, texts: Sequence[str], noun: str = "") -> Matrix:
        """A row for each text and a column for each of `names`.

        `noun` says what the items are. `Films` sends a horror title to `Horror Films`, and keeps
        it from `Horror Novels`.
        """
        labelled = [f"{noun}. {text}" for text in texts]
        shares = LEXICAL.similarities([p for group in self._phrases for p in group], labelled)
        shares[self._vague] = 0
        starts = np.cumsum([0, *map(len, self._phrases[:-1])])
        mentions = np.add.reduceat(shares > 0.9, starts, dtype=np.float32).T
        scores: Matrix = mentions / (mentions + 1)
        if self._meaning:
            scores = self._meaning.similarities(texts, self.descriptions) + _MENTION_WEIGHT * scores
        if (own := self._of_medium(noun)).any():
            scores[:, ~own] *= _OTHER_MEDIUM
        return scores

    def _of_medium(self, name: str) -> NDArray[np.bool_]:
        """Which categories are of films, of music or of books, as this name is."""
        media = _media(name)
        return np.array([bool(media & others) for others in self._media])

    @cached_property
    def _vague(self) -> list[bool]:
        """Which phrases, such as `movies`, would be found in any item of their kind."""
        return [not any(map(is_topical, words(p))) for group in self._phrases for p in group]

    def _name_scores(self, names: Sequence[str]) -> Matrix:
        scores = self._direct_scores(names)
        if not self._by_hint:
            # Bare names say little, so add the nearest default category: `Basketball` for `NBA`.
            nearest = self._default_sorter._direct_scores(names)
            expanded = [self._default_sorter.descriptions[best] for best in nearest.argmax(axis=1)]
            known = nearest.max(axis=1, keepdims=True) > 0
            scores += _VIA_DEFAULT_TAXONOMY * known * self._direct_scores(expanded)
        return scores

    def _direct_scores(self, names: Sequence[str]) -> Matrix:
        scores: Matrix = (
            _IN_DESCRIPTION * LEXICAL.similarities(names, self.descriptions)
            + _IN_NAME * LEXICAL.similarities(names, self.names)
            + _CONTAINS_PHRASE * best_share(self._phrases, names).T ** 2
        )
        for row, name in zip(scores, names, strict=True):
            row[self._by_hint.get(_stems(name), [])] += _IS_HINT
            row[self._of_medium(name)] += _SAME_MEDIUM
        if self._meaning:
            scores += _DESCRIPTION_COSINE * self._meaning.similarities(names, self.descriptions)
            scores += _NAME_COSINE * self._meaning.similarities(names, self.names)
        return scores

    def _best(self, name: str, scores: Matrix) -> int:
        """The top score's position. Among equals, the description spelled most like the name."""
        tied = np.flatnonzero(scores == scores.max()).tolist()
        if len(tied) == 1:
            return int(tied[0])
        spelling = _trigrams(name)
        return int(max(tied, key=lambda at: _jaccard(spelling, self._spellings[at])))

    @cached_property
    def _spellings(self) -> list[set[str]]:
        return [_trigrams(description) for description in self.descriptions]

    @cached_property
    def _default_sorter(self) -> "Sorter":
        return Sorter(load_default_taxonomy(), self._meaning)


def _stems(text: str) -> tuple[str, ...]:
    return tuple(map(stem, words(text)))


def _media(name: str) -> set[str]:
    return set(_stems(name)) & {"film", "music", "book"}


def _trigrams(text: str) -> set[str]:
    padded = f" {' '.join(_stems(text))} "
    return {padded[start : start + 3] for start in range(len(padded) - 2)}


def _jaccard(a: set[str], b: set[str]) -> float:
    return len(a & b) / (len(a | b) or 1)
