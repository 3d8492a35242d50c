"""`baseline:categories`: items sorted straight into the taxonomy."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from gistbench.embeddings.categories import Sorter
from gistbench.profilers.baselines.citing import INTERESTS_PER_ITEM, Candidate, choose, strength
from gistbench.profilers.baselines.local import EmbeddingProfiler
from gistbench.profilers.baselines.phrases import noun_of
from gistbench.records.engagement import Engagement, History
from gistbench.records.profile import Interest

_LEAST_FIT = 0.35
_RUNNER_UP_SHARE = 0.85
_ITEMS_AT_ONCE = 500


class Categories(EmbeddingProfiler):
    """Puts each item in its best category, and in the next if that is close. Names are theirs."""

    def interests(self, history: History) -> list[Interest]:
        items = list(history.objects.values())
        members = defaultdict(list)
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            for name, fit, item in self._sorted(items[start : start + _ITEMS_AT_ONCE]):
                members[name].append((fit, item))
        candidates = [
            Candidate(
                name,
                [item for _, item in sorted(fits, key=lambda pair: -pair[0])],
                "Sorted into this category",
            )
            for name, fits in members.items()
        ]
        candidates.sort(key=lambda candidate: (-strength(candidate.items), candidate.name))
        return choose(candidates, history, self.setting.rule)

    @cached_property
    def _sorter(self) -> Sorter:
        return Sorter(self.setting.taxonomy, self.matcher.meaning)

    def _sorted(self, items: Sequence[Engagement]) -> Iterator[tuple[str, float, Engagement]]:
        texts = [item.object_text for item in items]
        for item, fits in zip(
            items, self._sorter.item_scores(texts, noun_of(self.setting.dataset)), strict=True
        ):
            least = max(_LEAST_FIT, _RUNNER_UP_SHARE * fits.max())
            for at in np.argsort(-fits, kind="stable")[:INTERESTS_PER_ITEM]:
                if fits[at] >= least:
                    yield self._sorter.names[at], float(fits[at]), item
