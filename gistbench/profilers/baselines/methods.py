"""The three baselines (keywords, clusters and categories), and how they choose and cite items.

They turn groups of items into interests under the same evidence rule that an LLM is given.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gistbench.embeddings import Matrix, off_loop
from gistbench.embeddings.categories import Sorter
from gistbench.embeddings.topics import Matcher, lexical_matcher, minilm_matcher
from gistbench.profilers.base import ProfilerContext
from gistbench.profilers.baselines.phrases import Phrase, PhraseFinder, noun_of
from gistbench.records.engagement import (
    EXPLICIT_POSITIVE,
    POSITIVE,
    Engagement,
    History,
    count_signals,
)
from gistbench.records.evidence import Extraction, Interest, is_too_long
from gistbench.records.rule import EvidenceRule
from gistbench.records.taste import GRADES, TasteProfile
from gistbench.text import name_key, one_line, plural

INTERESTS_PER_ITEM = 2
MAX_CITATIONS = 10
NAMES_PER_LIST = 5

_TOPICS_WEIGHED = 20
_PRIOR_ITEMS = 5

# The profilers of one run share a phrase finder, which lives no longer than their context.
_PHRASE_FINDERS: WeakKeyDictionary[ProfilerContext, PhraseFinder] = WeakKeyDictionary()

MAX_OBJECTS = 5000
"""The newest objects that are clustered. Memory grows with the square of this."""

_BACKGROUND_TEXTS = 100
_NAMES_TRIED = 5
_LEAST_COSINE, _LEAST_LEXICAL_COSINE = 0.2, 0.08

_LEAST_FIT = 0.35
_RUNNER_UP_SHARE = 0.85
_ITEMS_AT_ONCE = 500


class Candidate(NamedTuple):
    """A topic, the user's items on it (best first, of any signal), and how they were found."""

    name: str
    items: Sequence[Engagement]
    reason: str


def liked(items: Iterable[Engagement]) -> list[Engagement]:
    return [item for item in items if item.interaction_type in POSITIVE]


def strength(items: Iterable[Engagement]) -> int:
    """Positive evidence, weighed as the default rule does: two explicit match three implicit."""
    return sum(3 if item.interaction_type == EXPLICIT_POSITIVE else 2 for item in liked(items))


def most_interests(history: History) -> int:
    """A dozen for a short history, and one for every 25 objects more, up to 150."""
    return min(150, 12 + len(history.objects) // 25)


def choose(candidates: Iterable[Candidate], history: History, rule: EvidenceRule) -> list[Interest]:
    """The first candidates that meet the rule, are not mostly rejected, and repeat no other."""
    usual = liked_share(history)

    def is_rejected(items: Sequence[Engagement]) -> bool:
        return bool(rule.exceeded(count_signals(items))) and len(liked(items)) < usual * len(items)

    wanted = (candidate for candidate in candidates if not is_rejected(candidate.items))
    return [interest for _, interest in islice(citable(wanted, rule), most_interests(history))]


def by_reception(topics: Mapping[str, Sequence[Engagement]], history: History) -> TasteProfile:
    """The five best and worst topics by sum(grade - the user's mean grade) / (their items + 5)."""
    objects = history.objects.values()
    usual = Fraction(_total_grade(objects), len(objects) or 1)
    scores = {
        name: (_total_grade(items) - usual * len(items)) / (len(items) + _PRIOR_ITEMS)
        for name, items in topics.items()
    }
    strongest = sorted(scores, key=lambda name: (-abs(scores[name]), name))
    likes = [name for name in strongest if scores[name] > 0]
    dislikes = [name for name in strongest if scores[name] < 0]
    return TasteProfile.of(likes[:NAMES_PER_LIST], dislikes[:NAMES_PER_LIST])


def _total_grade(items: Iterable[Engagement]) -> int:
    return sum(GRADES[item.interaction_type] for item in items)


def liked_share(history: History) -> float:
    return len(liked(history.objects.values())) / (len(history.objects) or 1)


def citable(
    candidates: Iterable[Candidate], rule: EvidenceRule
) -> Iterator[tuple[Candidate, Interest]]:
    """Each candidate whose positives meet the rule and that repeats no other, citing only those."""
    uses: Counter[str] = Counter()
    covered: list[set[str]] = []
    chosen: set[str] = set()
    for candidate in candidates:
        positives = liked(candidate.items)
        ids = {item.object_id for item in positives}
        free = [item for item in positives if uses[item.object_id] < INTERESTS_PER_ITEM]
        cited = _enough(free, rule)
        if (
            not cited
            or name_key(candidate.name) in chosen
            or any(len(ids & other) > 0.6 * len(ids | other) for other in covered)
        ):
            continue
        uses.update(item.object_id for item in cited)
        covered.append(ids)
        rationale = (
            f"{candidate.reason}: {plural(len(ids), 'item')} with a positive signal, "
            f"{len(candidate.items) - len(ids):,} with a negative one."
        )
        chosen.add(name_key(candidate.name))
        yield candidate, cite(candidate.name, cited, rationale)


def cite(name: str, items: Sequence[Engagement], rationale: str) -> Interest:
    """An interest whose excerpt quotes the start of its first two items."""
    quotes = (" ".join(one_line(item.object_text)[:120].split()[:20]) for item in items[:2])
    return Interest(name, [item.object_id for item in items], " | ".join(quotes), rationale)


def _enough(positives: Sequence[Engagement], rule: EvidenceRule) -> Sequence[Engagement]:
    """The best few, and more if the rule needs them. None if even all of them fall short."""
    if not rule.enough_positives(count_signals(positives)):
        return []
    count = MAX_CITATIONS
    while not rule.enough_positives(count_signals(positives[:count])):
        count += 1
    return positives[:count]


class LocalProfiler(ABC):
    """A profiler that runs in this process. It reads a whole history, on the worker thread."""

    def __init__(self, context: ProfilerContext) -> None:
        self.context = context

    async def profile(self, history: History) -> list[Extraction]:
        return [Extraction(await off_loop(lambda: self.interests(history)))]

    async def taste(self, visible: History, row_limit: int | None) -> TasteProfile:
        return await off_loop(lambda: self.likes_and_dislikes(visible))

    @abstractmethod
    def interests(self, history: History) -> list[Interest]:
        """The user's interests, strongest first."""

    @abstractmethod
    def likes_and_dislikes(self, history: History) -> TasteProfile:
        """What sets the user's better received items apart from their worse received ones."""

    @cached_property
    def phrase_finder(self) -> PhraseFinder:
        if self.context not in _PHRASE_FINDERS:
            _PHRASE_FINDERS[self.context] = PhraseFinder(self.context)
        return _PHRASE_FINDERS[self.context]


class Baseline(LocalProfiler):
    """A local profiler that finds a user's topics, and sees how each was received."""

    @abstractmethod
    def shown_topics(self, history: History) -> Iterable[Candidate]:
        """The topics of the user's items, liked or not. A name may come more than once."""

    def likes_and_dislikes(self, history: History) -> TasteProfile:
        topics = self.most_shown(history)
        if self.context.dataset.has_one_signal:  # no topic was received better than another
            return TasteProfile.of(list(topics)[:NAMES_PER_LIST])
        return by_reception(topics, history)

    def most_shown(self, history: History) -> dict[str, list[Engagement]]:
        """The largest topics, the largest first, with their items. A rare one orders few pairs."""
        items: defaultdict[str, dict[str, Engagement]] = defaultdict(dict)
        for topic in self.shown_topics(history):
            if not is_too_long(topic.name):
                items[topic.name].update((item.object_id, item) for item in topic.items)
        names = sorted(items, key=lambda name: (-len(items[name]), name))[:_TOPICS_WEIGHED]
        return {name: list(items[name].values()) for name in names}


class EmbeddingProfiler(Baseline):
    """A baseline that uses an encoder.

    The encoder is loaded at construction, so that a failed download comes before any work.
    """

    def __init__(self, context: ProfilerContext) -> None:
        super().__init__(context)
        self.matcher: Matcher = lexical_matcher() if context.lexical else minilm_matcher()


class Keywords(Baseline):
    """`baseline:keywords`: the phrases that set a user apart from the dataset.

    Ranks phrases by evidence times rarity, and cites the items that hold each.
    """

    def interests(self, history: History) -> list[Interest]:
        return choose(self.topics(history), history, self.context.rule)

    def topics(self, history: History) -> Iterator[Candidate]:
        """The phrases whose positives could meet the rule, the most telling first."""
        rule, finder = self.context.rule, self.phrase_finder
        objects = history.objects.values()
        recurring = [phrase for phrase in finder.phrases(objects) if len(phrase.items) > 1]
        phrases = [p for p in recurring if rule.enough_positives(count_signals(p.items))]
        positives = len(liked(objects))
        phrases.sort(key=lambda phrase: (-self._weight(phrase, positives), phrase.key))
        return self._candidates(phrases, recurring)

    def shown_topics(self, history: History) -> Iterator[Candidate]:
        for phrase in self.phrase_finder.phrases(history.objects.values()):
            if len(phrase.items) > 1:
                yield Candidate(self.phrase_finder.name(phrase), phrase.items, "")

    def _candidates(self, ranked: list[Phrase], recurring: list[Phrase]) -> Iterator[Candidate]:
        """Candidate interests. Each phrase is used once, so that no pair appears in both orders."""
        spare = {phrase.key: phrase for phrase in recurring}
        spent = set()
        for phrase in ranked:
            if phrase.key in spent:
                continue
            spare.pop(phrase.key, None)
            companion = self.phrase_finder.companion(phrase, spare.values())
            if companion:
                del spare[companion.key]
                if len(companion.ids - phrase.ids) < 2:
                    spent.add(companion.key)
            name = self.phrase_finder.name(phrase, companion)
            yield Candidate(name, phrase.best_first, f'"{phrase.spelling}" recurs')

    def _weight(self, phrase: Phrase, positives: int) -> float:
        lift = len(liked(phrase.items)) / positives / self.phrase_finder.share(phrase.key)
        return round(strength(phrase.items) * math.log1p(lift) * phrase.readability, 9)


class Clusters(EmbeddingProfiler):
    """`baseline:clusters`: groups of similar items, each named from its own words.

    Average-linkage clustering, after taking out what all the dataset's items have in common.
    """

    def interests(self, history: History) -> list[Interest]:
        rule = self.context.rule
        groups = [
            group for group in self._groups(history) if rule.enough_positives(count_signals(group))
        ]
        groups.sort(key=strength, reverse=True)
        named = (found for group in groups for found in self._named(group, liked(group)))
        return choose(named, history, rule)

    def shown_topics(self, history: History) -> Iterator[Candidate]:
        for group in sorted(self._groups(history), key=len, reverse=True)[:_TOPICS_WEIGHED]:
            yield from self._named(group, group)

    def _groups(self, history: History) -> list[list[Engagement]]:
        from scipy.cluster.hierarchy import fcluster, linkage
        from scipy.spatial.distance import squareform

        items = list(history.objects.values())[:MAX_OBJECTS]
        if len(items) < 2:
            return []
        distances = 1 - squareform(
            self._centred([item.object_text for item in items]), checks=False
        )
        tree = linkage(distances.clip(min=0), "average")
        least = _LEAST_LEXICAL_COSINE if self.context.lexical else _LEAST_COSINE
        labels = fcluster(tree, 1 - least, "distance")
        groups: dict[int, list[Engagement]] = {}
        for label, item in zip(labels, items, strict=True):
            groups.setdefault(label, []).append(item)
        return list(groups.values())

    def _centred(self, texts: Sequence[str]) -> Matrix:
        """Cosines about the dataset's mean. Plain ones would call any two films alike."""
        background = self.phrase_finder.sample[:_BACKGROUND_TEXTS]
        everything = [*texts, *background]
        kernel = self.matcher.encoder.similarities(everything, everything)
        kernel = np.minimum(kernel, kernel.T)
        count = len(texts)
        # A small dataset's mean is mostly the user's own taste, so less of it is taken out.
        part = len(background) / _BACKGROUND_TEXTS
        usual = part * kernel[:, count:].mean(axis=1)
        centred: Matrix = kernel[:count, :count]
        centred -= usual[:count, None]
        centred -= usual[None, :count] - part * usual[count:].mean()
        lengths = np.sqrt(centred.diagonal().clip(min=0.05))
        centred /= lengths[:, None]
        centred /= lengths[None, :]
        return centred

    def _named(
        self, group: Sequence[Engagement], described: Sequence[Engagement]
    ) -> Iterator[Candidate]:
        """The group under the phrase that best fits its `described` items, if they share any."""
        shared = [p for p in self.phrase_finder.phrases(described) if len(p.items) > 1]
        phrases = sorted(shared, key=lambda p: (-self._weight(p), p.key))[:_NAMES_TRIED]
        if not phrases:
            return
        texts = [item.object_text for item in described]
        fits = self.matcher.encoder.similarities([phrase.spelling for phrase in phrases], texts)
        best = int(np.argmax(fits.mean(axis=1) * [self._weight(p) ** 0.5 for p in phrases]))
        nearest = [described[at] for at in np.argsort(-fits[best], kind="stable")]
        cited = {item.object_id for item in described}
        others = [item for item in group if item.object_id not in cited]
        name = self.phrase_finder.name(
            phrases[best], self.phrase_finder.companion(phrases[best], shared)
        )
        yield Candidate(name, nearest + others, "A cluster of similar items")

    def _weight(self, phrase: Phrase) -> float:
        rarity = -math.log(self.phrase_finder.share(phrase.key))
        return round(len(phrase.items) * math.sqrt(rarity) * phrase.readability, 9)


class Categories(EmbeddingProfiler):
    """`baseline:categories`: each interest is a category of the taxonomy.

    An item goes in its best category, and also in the next best if that is close.
    """

    def interests(self, history: History) -> list[Interest]:
        candidates = self.shown_topics(history)
        candidates.sort(key=lambda candidate: (-strength(candidate.items), candidate.name))
        return choose(candidates, history, self.context.rule)

    def shown_topics(self, history: History) -> list[Candidate]:
        items = list(history.objects.values())
        members = defaultdict(list)
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            for name, fit, item in self._sorted(items[start : start + _ITEMS_AT_ONCE]):
                members[name].append((fit, item))
        return [
            Candidate(
                name,
                [item for _, item in sorted(fits, key=lambda pair: -pair[0])],
                "Sorted into this category",
            )
            for name, fits in members.items()
        ]

    @cached_property
    def _sorter(self) -> Sorter:
        return Sorter(self.context.taxonomy, self.matcher.meaning)

    def _sorted(self, items: Sequence[Engagement]) -> Iterator[tuple[str, float, Engagement]]:
        texts = [item.object_text for item in items]
        for item, fits in zip(
            items, self._sorter.item_scores(texts, noun_of(self.context.dataset)), strict=True
        ):
            least = max(_LEAST_FIT, _RUNNER_UP_SHARE * fits.max())
            for at in np.argsort(-fits, kind="stable")[:INTERESTS_PER_ITEM]:
                if fits[at] >= least:
                    yield self._sorter.names[at], float(fits[at]), item
