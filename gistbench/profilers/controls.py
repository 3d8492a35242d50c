"""Profilers that understand nobody. Their scores show what a board gives away for free."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from gistbench.profilers.base import Profiler, ProfilerContext
from gistbench.profilers.baselines.methods import (
    INTERESTS_PER_ITEM,
    MAX_CITATIONS,
    NAMES_PER_LIST,
    Candidate,
    Keywords,
    LocalProfiler,
    citable,
    cite,
    liked,
    liked_share,
    most_interests,
    strength,
)
from gistbench.profilers.baselines.phrases import Key
from gistbench.records.engagement import History, count_signals
from gistbench.records.evidence import Interest
from gistbench.records.taste import TasteProfile
from gistbench.seeds import seeded

_RANDOM_CITATIONS = 5
_POPULAR_INTERESTS = 10
_POLLED_USERS = 50
_POLLED_ROWS = 200
_PRIOR_ITEMS = 4


class Random(LocalProfiler):
    """Names drawn from the taxonomy, each citing five items drawn from the history."""

    def interests(self, history: History) -> list[Interest]:
        stream = seeded("control:random", self.context.seed, history.user_id)
        names = sorted(set(self.context.taxonomy.id_to_name.values()))
        items = list(history.objects.values())
        stream.shuffle(items)
        citations = [
            items[at : at + _RANDOM_CITATIONS] for at in range(0, len(items), _RANDOM_CITATIONS)
        ]
        drawn = stream.sample(names, min(len(names), most_interests(history)))
        return [
            cite(name, cited, "Drawn at random.")
            for name, cited in zip(drawn, citations, strict=False)
        ]

    def likes_and_dislikes(self, history: History) -> TasteProfile:
        names = sorted(set(self.context.taxonomy.id_to_name.values()))
        seeded("control:random taste", self.context.seed, history.user_id).shuffle(names)
        likes, dislikes = names[::2], names[1::2]
        return TasteProfile.of(likes[:NAMES_PER_LIST], dislikes[:NAMES_PER_LIST])


class Shuffled(Keywords):
    """The names of `baseline:keywords`, each with another's citations; another user's taste."""

    def interests(self, history: History) -> list[Interest]:
        stream = seeded("control:shuffled", self.context.seed, history.user_id)
        interests = super().interests(history)
        stream.shuffle(interests)
        citations = [[history.objects[id_] for id_ in interest.item_ids] for interest in interests]
        if len(citations) == 1:  # there is no other interest to trade with
            others = [item for item in history.objects.values() if item not in citations[0]]
            citations = [stream.sample(others, min(len(others), len(citations[0])))]
        return [
            cite(interest.name, citations[position - 1], "Cites another interest's items.")
            for position, interest in enumerate(interests)
        ]

    def likes_and_dislikes(self, history: History) -> TasteProfile:
        dataset = self.context.dataset
        stream = seeded("control:shuffled taste", self.context.seed, history.user_id)
        drawn = stream.sample(dataset.user_ids, min(2, len(dataset.user_ids)))
        others = [user for user in drawn if user != history.user_id]
        if not others:
            return TasteProfile()
        return replace(super().likes_and_dislikes(dataset.history(others[0])), lender=others[0])


class Popular(LocalProfiler):
    """The same ten interests for everyone, citing whichever liked items mention them."""

    def interests(self, history: History) -> list[Interest]:
        held = self.phrase_finder.mentions(liked(history.objects.values()))
        uses: Counter[str] = Counter()
        interests = []
        for key, name in self._commonest.items():
            items = held[key].best_first if key in held else []
            free = [item for item in items if uses[item.object_id] < INTERESTS_PER_ITEM]
            uses.update(item.object_id for item in free[:MAX_CITATIONS])
            interests.append(cite(name, free[:MAX_CITATIONS], "Common among the dataset's users."))
        return interests

    def likes_and_dislikes(self, history: History) -> TasteProfile:
        return TasteProfile.of(self._commonest.values())

    @cached_property
    def _commonest(self) -> dict[Key, str]:
        """The phrases that meet the evidence rule for most of a seeded sample of users."""
        dataset = self.context.dataset
        votes: Counter[Key] = Counter()
        names: dict[Key, str] = {}
        for user in dataset.sample_users(_POLLED_USERS, self.context.seed):
            objects = dataset.history(user).newest(_POLLED_ROWS).objects.values()
            for phrase in self.phrase_finder.phrases(objects):
                if self.context.rule.holds(count_signals(phrase.items)):
                    votes[phrase.key] += 1
                    names.setdefault(phrase.key, self.phrase_finder.name(phrase))
        return {key: names[key] for key, _ in votes.most_common(_POPULAR_INTERESTS)}


class Everything(Keywords):
    """Every topic that can meet the rule, liked or not, citing only its positives."""

    def interests(self, history: History) -> list[Interest]:
        return [interest for _, interest in citable(self.topics(history), self.context.rule)]

    def likes_and_dislikes(self, history: History) -> TasteProfile:
        return TasteProfile.of(self.most_shown(history))


class Opposite(Keywords):
    """The least liked third of the topics of `control:everything`; a baseline's lists exchanged."""

    def interests(self, history: History) -> list[Interest]:
        usual = liked_share(history)

        def liking(topic: Candidate) -> tuple[float, float]:
            # Pulled towards the user's usual share, so that a few items do not make an extreme.
            share = (len(liked(topic.items)) + _PRIOR_ITEMS * usual) / (
                len(topic.items) + _PRIOR_ITEMS
            )
            return round(share, 9), strength(topic.items) / len(topic.items)

        topics = sorted(
            citable(self.topics(history), self.context.rule), key=lambda t: liking(t[0])
        )
        return [interest for _, interest in topics[: math.ceil(len(topics) / 3)]]

    def likes_and_dislikes(self, history: History) -> TasteProfile:
        honest = super().likes_and_dislikes(history)
        return TasteProfile(honest.dislikes, honest.likes)


CONTROLS: dict[str, Callable[[ProfilerContext], Profiler]] = {
    "control:random": Random,
    "control:shuffled": Shuffled,
    "control:popular": Popular,
    "control:everything": Everything,
    "control:opposite": Opposite,
}
