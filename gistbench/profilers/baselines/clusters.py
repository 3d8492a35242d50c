"""`baseline:clusters`: groups of similar items, each named from its own words."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gistbench.embeddings import Matrix
from gistbench.profilers.baselines.citing import Candidate, choose, liked, signals, strength
from gistbench.profilers.baselines.local import EmbeddingProfiler
from gistbench.profilers.baselines.phrases import Phrase
from gistbench.records.engagement import Engagement, History
from gistbench.records.profile import Interest

MAX_OBJECTS = 5000
"""The newest objects that are clustered. Memory grows with the square of this."""

_BACKGROUND_TEXTS = 100
_NAMES_TRIED = 5
_LEAST_COSINE, _LEAST_LEXICAL_COSINE = 0.2, 0.08


class Clusters(EmbeddingProfiler):
    """Average-linkage clustering, after taking out what all the dataset's items have in common."""

    def interests(self, history: History) -> list[Interest]:
        rule = self.setting.rule
        items = list(history.objects.values())[:MAX_OBJECTS]
        if len(items) < 2:
            return []
        groups = [group for group in self._groups(items) if rule.enough_positives(signals(group))]
        groups.sort(key=strength, reverse=True)
        return choose((found for group in groups for found in self._named(group)), history, rule)

    def _groups(self, items: Sequence[Engagement]) -> list[list[Engagement]]:
        from scipy.cluster.hierarchy import fcluster, linkage
        from scipy.spatial.distance import squareform

        distances = 1 - squareform(
            self._centred([item.object_text for item in items]), checks=False
        )
        tree = linkage(distances.clip(min=0), "average")
        least = _LEAST_LEXICAL_COSINE if self.setting.lexical else _LEAST_COSINE
        labels = fcluster(tree, 1 - least, "distance")
        groups: dict[int, list[Engagement]] = {}
        for label, item in zip(labels, items, strict=True):
            groups.setdefault(label, []).append(item)
        return list(groups.values())

    def _centred(self, texts: Sequence[str]) -> Matrix:
        """Cosines about the dataset's mean. Plain ones would call any two films alike."""
        background = self.phrasebook.sample[:_BACKGROUND_TEXTS]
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

    def _named(self, group: Sequence[Engagement]) -> Iterator[Candidate]:
        """The group under the phrase that best describes it, unless its items share none."""
        positives = liked(group)
        shared = [p for p in self.phrasebook.phrases(positives) if len(p.items) > 1]
        phrases = sorted(shared, key=lambda p: (-self._weight(p), p.key))[:_NAMES_TRIED]
        if not phrases:
            return
        texts = [item.object_text for item in positives]
        fits = self.matcher.encoder.similarities([phrase.spelling for phrase in phrases], texts)
        best = int(np.argmax(fits.mean(axis=1) * [self._weight(p) ** 0.5 for p in phrases]))
        nearest = [positives[at] for at in np.argsort(-fits[best], kind="stable")]
        cited = {item.object_id for item in positives}
        negatives = [item for item in group if item.object_id not in cited]
        name = self.phrasebook.name(phrases[best], self.phrasebook.companion(phrases[best], shared))
        yield Candidate(name, nearest + negatives, "A cluster of similar items")

    def _weight(self, phrase: Phrase) -> float:
        rarity = -math.log(self.phrasebook.share(phrase.key))
        return round(len(phrase.items) * math.sqrt(rarity) * phrase.readability, 9)
