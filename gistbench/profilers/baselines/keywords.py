"""`baseline:keywords`: the phrases that set a user apart from the dataset."""

import math

from gistbench.profilers.baselines.citing import Candidate, choose, liked, signals, strength
from gistbench.profilers.baselines.local import LocalProfiler
from gistbench.profilers.baselines.phrases import Phrase
from gistbench.records.engagement import History
from gistbench.records.profile import Interest


class Keywords(LocalProfiler):
    """Ranks phrases by evidence times rarity, and cites the items that hold each."""

    def interests(self, history: History) -> list[Interest]:
        candidates = (
            Candidate(self.phrasebook.name(phrase), phrase.items, f'"{phrase.spelling}" recurs')
            for phrase in self.ranked(history)
        )
        return choose(candidates, history, self.setting.rule)

    def ranked(self, history: History) -> list[Phrase]:
        """The phrases with enough positives, most distinctive first."""
        phrases = [
            phrase
            for phrase in self.phrasebook.phrases(history.objects.values())
            if self.setting.rule.enough_positives(signals(phrase.items))
        ]
        positives = len(liked(history.objects.values()))
        return sorted(phrases, key=lambda phrase: (-self._weight(phrase, positives), phrase.key))

    def _weight(self, phrase: Phrase, positives: int) -> float:
        lift = len(liked(phrase.items)) / positives / self.phrasebook.share(phrase.key)
        return round(strength(phrase.items) * math.log1p(lift) * phrase.readability, 9)
