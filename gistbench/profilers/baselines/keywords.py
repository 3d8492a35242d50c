"""`baseline:keywords`: the phrases that set a user apart from the dataset."""

import math
from collections.abc import Iterator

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
        return choose(self._candidates(phrases, recurring), history, rule)

    def _candidates(self, ranked: list[Phrase], recurring: list[Phrase]) -> Iterator[Candidate]:
        """Each phrase serves once, so `NFL and Touchdown` is not followed by its mirror image."""
        spare = {phrase.key: phrase for phrase in recurring}
        spent = set()
        for phrase in ranked:
            if phrase.key in spent:
                continue
            spare.pop(phrase.key, None)
            companion = self.phrasebook.companion(phrase, spare.values())
            if companion:
                del spare[companion.key]
                if len(companion.ids - phrase.ids) < 2:
                    spent.add(companion.key)
            name = self.phrasebook.name(phrase, companion)
            yield Candidate(name, phrase.best_first, f'"{phrase.spelling}" recurs')

    def _weight(self, phrase: Phrase, positives: int) -> float:
        lift = len(liked(phrase.items)) / positives / self.phrasebook.share(phrase.key)
        return round(strength(phrase.items) * math.log1p(lift) * phrase.readability, 9)
