"""The phrases of a text that could name an interest, and how common each is in the dataset."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

from gistbench.data.dataset import Dataset
from gistbench.embeddings.topics import hints_of
from gistbench.embeddings.wordlists import GRAMMAR
from gistbench.embeddings.words import (
    Vocabulary,
    alternatives,
    common_vocabulary,
    is_medium,
    is_silent,
    is_topical,
    runs,
    stem,
    vocabulary_of,
    words,
)
from gistbench.embeddings.worker import stop_if_abandoned
from gistbench.profilers.base import BACKGROUND_OBJECTS, ProfilerContext
from gistbench.records.engagement import Engagement
from gistbench.records.taxonomy import load_default_taxonomy

Key = tuple[str, ...]
"""A phrase's stems, which its spellings share."""

_LONGEST_PHRASE = 4
_LONGEST_WORD = 24
_NOUNS = {
    "video": "Videos",
    "news article": "News",
    "song": "Music",
    "store": "Places",
    "book": "Books",
    "film": "Films",
}


@dataclass
class Phrase:
    """A phrase in one history. `labelled` holds the ids where it is a whole hashtag or field."""

    key: Key
    items: list[Engagement] = field(default_factory=list)
    spellings: Counter[tuple[bool, str]] = field(default_factory=Counter)
    labelled: set[str] = field(default_factory=set)

    @property
    def best_first(self) -> list[Engagement]:
        """The genre `War` before the title `Star Wars`, and otherwise newest first."""
        return sorted(self.items, key=lambda item: item.object_id not in self.labelled)

    @cached_property
    def ids(self) -> frozenset[str]:
        return frozenset(item.object_id for item in self.items)

    @property
    def readability(self) -> float:
        """A factor that favours a well-known topic, and a phrase over a word."""
        known = self.key in _known_topics()
        if not known and max(map(len, self.key)) > 12:  # most likely a hashtag that stayed whole
            return 0.5
        return 1 + 0.2 * (len(self.key) > 1) + 0.5 * known

    @property
    def spelling(self) -> str:
        """The commonest, in title case, preferring a label's and one that shows its capitals."""
        _, _, _, text = min(
            (not alone, form.islower(), -count, form)
            for (alone, form), count in self.spellings.items()
        )
        return " ".join(map(_titled, text.split()))


class PhraseFinder:
    """Finds phrases, knowing the words and frequencies of a seeded sample of the dataset."""

    def __init__(self, context: ProfilerContext) -> None:
        self.sample = [item.text for item in context.background]
        self.noun = noun_of(context.dataset)
        self._vocabulary = common_vocabulary() | vocabulary_of(self.sample)
        self._counts = Counter(
            key
            for text in self.sample
            for key in {key for key, _, _ in _read(text, self._vocabulary)}
        )

    def share(self, key: Key) -> float:
        """The share of the dataset's objects that hold the phrase, smoothed to stay off 0 and 1."""
        return (self._counts[key] + 0.5) / (len(self.sample) + 1)

    def mentions(self, items: Iterable[Engagement]) -> dict[Key, Phrase]:
        """Every phrase of these items, each with the items that hold it."""
        found: dict[Key, Phrase] = {}
        for item in items:
            stop_if_abandoned()
            for key, spelling, alone in _read(item.object_text, self._vocabulary):
                phrase = found.get(key) or found.setdefault(key, Phrase(key))
                if not phrase.items or phrase.items[-1] is not item:
                    phrase.items.append(item)
                phrase.spellings[alone, spelling] += 1
                if alone:
                    phrase.labelled.add(item.object_id)
        return found

    def phrases(self, items: Iterable[Engagement]) -> list[Phrase]:
        """The phrases of these items that could name an interest."""
        found = self.mentions(items)
        fit = [phrase for phrase in found.values() if self._can_name(phrase)]
        # `Food` goes where nearly every mention of it is `Mexican Food`.
        fragments = {
            part
            for phrase in fit
            for part in _parts(phrase.key)
            if part in found and len(phrase.items) >= 0.8 * len(found[part].items)
        }
        return [phrase for phrase in fit if phrase.key not in fragments]

    def name(self, phrase: Phrase, companion: Phrase | None = None) -> str:
        """The phrase as an interest's name, with the dataset's noun where it helps: `War Films`."""
        if companion:
            return f"{phrase.spelling} and {companion.spelling}"
        helps = len(phrase.key) == 1 or self.noun in ("Films", "Books", "Music")
        if helps and not any(map(is_medium, phrase.key)):
            return f"{phrase.spelling} {self.noun}".strip()
        return phrase.spelling

    def companion(self, phrase: Phrase, others: Iterable[Phrase]) -> Phrase | None:
        """A label on nearly the same items, to sharpen a lone word: `Hiking and Backpacking`.

        None where the dataset's noun says more, as `Films` or `Music` does.
        """
        if phrase.key[1:] or self.noun not in ("", "Videos"):
            return None
        overlaps = [
            (len(phrase.ids & other.ids) / len(phrase.ids | other.ids), other)
            for other in others
            if other.labelled
            and len(other.key) <= 2
            and len(phrase.ids & other.ids) > 1
            and not any(word[:4] == phrase.key[0][:4] for word in other.key)
        ]
        close = [(share * other.readability, other) for share, other in overlaps if share >= 0.35]
        return max(close, key=lambda pair: pair[0])[1] if close else None

    def _can_name(self, phrase: Phrase) -> bool:
        """Whether a phrase can name an interest.

        A word that half the dataset holds cannot, nor can a lone word from the middle of a
        sentence.
        """
        if len(self.sample) >= 20 and self.share(phrase.key) > 0.6:
            return False
        return bool(phrase.labelled) or len(phrase.key) > 1 or phrase.key in _known_topics()


def noun_of(dataset: Dataset) -> str:
    """What a name calls this dataset's objects, such as `Films`; nothing for an unknown kind."""
    return _NOUNS.get(dataset.config.object_name, "")


@lru_cache(maxsize=2 * BACKGROUND_OBJECTS)
def _read(text: str, vocabulary: Vocabulary) -> list[tuple[Key, str, bool]]:
    """Each phrase's key and spelling, and whether it stands alone."""
    found = []
    for run in runs(text, vocabulary):
        stems = tuple(map(stem, run))
        for start, end in _spans(run):
            alone = len(run) <= _LONGEST_PHRASE and not any(
                map(is_topical, run[:start] + run[end:])
            )
            found.append((stems[start:end], " ".join(run[start:end]), alone))
    return found


@cache
def _known_topics() -> frozenset[Key]:
    """The phrases that the default taxonomy gives as names or hints."""
    taxonomy = load_default_taxonomy()
    return frozenset(
        tuple(stem(word) for word in words(phrase) if not is_medium(word))
        for category, name in taxonomy.id_to_name.items()
        for phrase in [*alternatives(name), *hints_of(taxonomy, category)]
    )


def _parts(key: Key) -> Iterator[Key]:
    for length in range(1, len(key)):
        yield from (key[start : start + length] for start in range(len(key) - length + 1))


def _spans(run: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Stretches with a topical word and no silent one. `of` and `and` may join a whole label."""
    usable = [not is_silent(word) and 1 < len(word) <= _LONGEST_WORD for word in run]
    topical = [is_topical(word) for word in run]
    for start in range(len(run)):
        for end in range(start + 1, min(start + _LONGEST_PHRASE, len(run)) + 1):
            if not usable[end - 1]:
                break
            if all(topical[start:end]) or (any(topical[start:end]) and end - start == len(run)):
                yield start, end
    joined = 2 < len(run) <= _LONGEST_PHRASE and not all(usable) and topical[0] and topical[-1]
    if joined and all(
        ok or word.lower() in ("of", "and", "the") for word, ok in zip(run, usable, strict=True)
    ):
        yield 0, len(run)


def _titled(word: str) -> str:
    if word.lower() in GRAMMAR:
        return word.lower()
    return _acronyms().get(word.lower()) or (word.capitalize() if word.islower() else word)


@cache
def _acronyms() -> dict[str, str]:
    hints = load_default_taxonomy().hints.values()
    return {word.lower(): word for text in hints for word in words(text) if word.isupper()}
