"""The MiniLM judge's rules, which compare texts through the default taxonomy's categories.

A post about a goalkeeper has a low cosine with `Sports`, but both are close to the same categories.
A text's *category profile* says how close it is to each of them. The categories are always the
default ones, so relevance does not depend on a board's taxonomy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

import numpy as np

from gistbench.embeddings.categories import Sorter
from gistbench.embeddings.encoders import Encoder, Matrix
from gistbench.embeddings.topics import LEXICAL, Matcher, hints_of
from gistbench.embeddings.words import (
    alternatives,
    is_medium,
    is_topical,
    listed,
    without,
    words,
)
from gistbench.records.taxonomy import Taxonomy, load_default_taxonomy

_FIELDS = {
    "Books": ("Fiction Books", "Nonfiction and Writing"),
    "Education": ("History and Learning",),
    "Entertainment": (
        "Films",
        "Humor",
        "Music Genres",
        "Music Making and Stage",
        "Television and Celebrity",
    ),
    "Finance": ("Money",),
    "Food": ("Dining Out and Drinks", "Home Cooking", "World Cuisines"),
    "Health": ("Fitness", "Health"),
    "Hobbies": ("Arts and Crafts", "Games", "Outdoors"),
    "Music": ("Music Genres", "Music Making and Stage"),
    "Religion": ("Belief and Self-Improvement",),
    "Shopping": ("Shops and Services",),
    "Sports": ("Combat Sports", "Individual Sports", "Team Sports"),
    "Style": ("Beauty", "Fashion"),
}
"""Everyday names for the default taxonomy's domains, and for groups of them."""

# A profile counts the categories that are this many standard deviations above the text's mean.
# A narrow topic must share the text's closest few, and a broad one any of some thirty.
_NARROW_CUTOFF, _BROAD_CUTOFF = 3.0, 1.25
_NARROW_WEIGHT, _BROAD_WEIGHT = 0.15, 1.5

# A topic is broad if it is as close to a domain as to any category, and narrow if it is this much
# further. A topic that is far from both, such as a person's name, is narrow. A second word
# usually narrows a topic (`Winter Sports`), so such a name must be nearly the domain's own.
_BREADTH_RANGE = 0.05
_MIN_COSINE_OF_WORD, _MIN_COSINE_OF_PHRASE = 0.7, 0.9

_PROFILE_SCALE = 2048
_PROFILES_IN_MEMORY = 10_000

_MAX_COARSE_CATEGORIES = 100
_WORDS_WEIGHT = 0.5
_TEMPERATURE = 0.1


@dataclass(frozen=True)
class ProfileMatcher(Matcher):
    """Adds the cosine of two category profiles to a matcher's score, most for a broad topic.

    Profiles cannot tell neighbours apart, such as horror and comedy films. So they decide for
    `Sports`, and only settle close cases for `Baseball`. A score depends on its own pair alone.
    """

    meaning: Encoder
    _cached_profiles: dict[str, Matrix] = field(default_factory=dict, repr=False, compare=False)

    def scores(self, topics: Sequence[str], texts: Sequence[str]) -> Matrix:
        """A row for each topic and a column for each text."""
        scores = super().scores(topics, texts)
        rows = [row for row, topic in enumerate(topics) if _topic_words(topic, self.meaning)]
        if not rows or not texts:
            return scores
        names = [topics[row] for row in rows]
        of_names, of_texts = self._profiles(_sentences(names)), self._profiles(texts)
        narrow, broad = np.einsum("qkc,tkc->kqt", of_names, of_texts)
        breadth = np.array([[breadth_of(name, self.meaning)] for name in names], dtype=np.float32)
        scores[rows] += (1 - breadth) * _NARROW_WEIGHT * narrow + breadth * _BROAD_WEIGHT * broad
        return scores

    def _profiles(self, texts: Sequence[str]) -> Matrix:
        """Each text's narrow and broad profile, in an array of texts x 2 x categories."""
        if len(self._cached_profiles) > _PROFILES_IN_MEMORY:
            self._cached_profiles.clear()
        if new := [text for text in texts if text not in self._cached_profiles]:
            cosines = self.meaning.similarities(new, _descriptions())
            self._cached_profiles.update(zip(new, map(_profile, cosines), strict=True))
        return np.array([self._cached_profiles[text] for text in texts])


class ProfileSorter(Sorter):
    """A sorter that reads a coarse taxonomy through the default categories and their domains.

    `Reggae` is close to a default category of music, and so to `Entertainment`. A fine taxonomy
    gains nothing from this, and one with hints says what its categories hold, so `Sorter`'s own
    rules apply to both.
    """

    _meaning: Encoder

    def __init__(self, taxonomy: Taxonomy, meaning: Encoder) -> None:
        super().__init__(taxonomy, meaning)
        self._by_words = Sorter(taxonomy, None)

    def _name_scores(self, names: Sequence[str]) -> Matrix:
        if self._by_hint or len(self.names) > _MAX_COARSE_CATEGORIES:
            return super()._name_scores(names)
        scores = self._fit(names) + _WORDS_WEIGHT * self._by_words._direct_scores(names)
        # A name takes on the fit of the default categories, weighted by a softmax of its scores.
        for row, defaults in zip(scores, self._default_sorter._direct_scores(names), strict=True):
            weights = np.exp((defaults - defaults.max()) / _TEMPERATURE)
            row += weights / weights.sum() @ self._fit_of_defaults
        return scores

    def _fit(self, names: Sequence[str]) -> Matrix:
        """Each name's cosine with each of this taxonomy's categories."""
        return self._meaning.similarities(_sentences(names), _sentences(self.names))

    @cached_property
    def _fit_of_defaults(self) -> Matrix:
        """A row for each default category: the mean of its own fit and its domain's."""
        domains, default = load_default_taxonomy().domains, self._default_sorter
        by_domain = {
            domain: self._fit([domain, *_fields_of(domain)]).max(axis=0)
            for domain in set(domains.values())
        }
        of_domains = np.array([by_domain[domains[category]] for category in default.ids])
        fits: Matrix = (self._fit(default.names) + of_domains) / 2
        return fits


@lru_cache(maxsize=10_000)
def breadth_of(topic: str, meaning: Encoder) -> float:
    """1 for a whole domain (`Sports`), down to 0 for one category or less (`Baseball`).

    A name that lists several topics is as broad as the broadest.
    """
    parts = [topic, *listed(topic)]
    to_domain = meaning.similarities(parts, _broad_names()).max(axis=1)
    to_category = meaning.similarities(parts, _narrow_names()).max(axis=1)
    least = [
        _MIN_COSINE_OF_PHRASE if len(_topic_words(part, meaning)) > 1 else _MIN_COSINE_OF_WORD
        for part in parts
    ]
    lead = (to_domain - np.maximum(to_category, least)).max()
    return float(np.clip(1 + lead / _BREADTH_RANGE, 0, 1))


def _profile(cosines: Matrix) -> Matrix:
    """How far each cosine stands above each cutoff, as two unit vectors. Zeros if none does."""
    standard = (cosines - cosines.mean()) / (cosines.std() or 1)
    above = np.maximum(standard - np.array([[_NARROW_CUTOFF], [_BROAD_CUTOFF]]), 0)
    lengths = np.linalg.norm(above, axis=1, keepdims=True)
    # Rounded as MiniLM's vectors are, so that a dot product is exact in any order of addition.
    whole = np.rint(above / np.where(lengths > 0, lengths, 1) * _PROFILE_SCALE)
    profile: Matrix = (whole / _PROFILE_SCALE).astype(np.float32)
    return profile


def _sentences(names: Sequence[str]) -> list[str]:
    """Names as sentences, which MiniLM was trained on. It then goes less by their spelling."""
    return [f"This is about {name}." for name in names]


def _topic_words(name: str, meaning: Encoder) -> list[str]:
    """The words in which MiniLM can read a topic. `Viral Videos` and `2024` have none."""
    if not meaning.can_read(name):
        return []
    return [word for word in words(name) if is_topical(word) or is_medium(word)]


def _fields_of(domain: str) -> list[str]:
    return [name for name, domains in _FIELDS.items() if domain in domains]


@cache
def _descriptions() -> list[str]:
    """Each default category with its domain and hints."""
    taxonomy = load_default_taxonomy()
    return [
        f"{taxonomy.domains[category]}: {', '.join([name, *hints_of(taxonomy, category)])}"
        for category, name in taxonomy.id_to_name.items()
    ]


@cache
def _broad_names() -> list[str]:
    """The domains and fields, and each topic that their names list."""
    names = {*load_default_taxonomy().domains.values(), *_FIELDS}
    return sorted({part for name in names for part in [name, *listed(name)]})


@cache
def _narrow_names() -> list[str]:
    """The default categories and each topic that they list, with and without its medium.

    Words of a domain's name are left out, such as the `Sports` of `Sports and Racing Video Games`.
    """
    parts = sorted(
        {
            part
            for name in load_default_taxonomy().id_to_name.values()
            for form in (name, without(name, {"film", "book", "music"}))
            for part in [name, *alternatives(form)]
        }
    )
    in_a_domain = LEXICAL.similarities(parts, _broad_names()).max(axis=1) == 1
    return [part for part, broad in zip(parts, in_a_domain, strict=True) if not broad]
