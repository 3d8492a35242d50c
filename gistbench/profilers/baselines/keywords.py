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
        rule, book = self.setting.rule, self.phrasebook
        objects = history.objects.values()
        recurring = [phrase for phrase in book.phrases(objects) if len(phrase.items) > 1]
        phrases = [p for p in recurring if rule.enough_positives(signals(p.items))]
        positives = len(liked(objects))
        phrases.sort(key=lambda phrase: (-self._weight(phrase, positives), phrase.key))
        candidates = (
            Candidate(book.name(phrase, recurring), phrase.items, f'"{phrase.spelling}" recurs')
            for phrase in phrases
        )
        return choose(candidates, history, rule)

    def _weight(self, phrase: Phrase, positives: int) -> float:
        lift = len(liked(phrase.items)) / positives / self.phrasebook.share(phrase.key)
        return round(strength(phrase.items) * math.log1p(lift) * phrase.readability, 9)
