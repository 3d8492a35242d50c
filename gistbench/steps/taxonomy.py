"""Stage 4: map each interest to a category."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from gistbench.client.tasks import together
from gistbench.judges.base import Judge
from gistbench.records.evidence import Counters, Finding
from gistbench.records.taxonomy import Taxonomy, load_default_taxonomy
from gistbench.text import name_key

__all__ = ["Taxonomy", "load_default_taxonomy"]

NAMES_PER_CALL = 40


class Categorizer:
    """Maps one user's interests, so that a name keeps its category for every later model.

    Models take turns in the order of `labels`, whichever of them is ready first.
    """

    def __init__(
        self, taxonomy: Taxonomy | None, known: Mapping[str, int], labels: Sequence[str]
    ) -> None:
        self.newly_mapped: dict[str, int] = {}
        self._taxonomy = taxonomy
        self._known = dict(known)
        self._labels = list(labels)
        self._turn_over = {label: asyncio.Event() for label in labels}

    async def categorize(
        self, label: str, findings: Sequence[Finding], judge: Judge | None, counters: Counters
    ) -> None:
        """Give each finding its category. Without a taxonomy, that is its own name."""
        names = {name_key(finding.name): finding.name for finding in findings}
        if self._taxonomy and judge:
            for earlier in self._labels[: self._labels.index(label)]:
                await self._turn_over[earlier].wait()
            new = sorted(names.keys() - self._known.keys())
            await together(
                self._map({key: names[key] for key in batch}, self._taxonomy, judge, counters)
                for batch in (
                    new[n : n + NAMES_PER_CALL] for n in range(0, len(new), NAMES_PER_CALL)
                )
            )
        self._turn_over[label].set()
        for key, finding in zip(names, findings, strict=True):
            finding.category = self._known.get(key) if self._taxonomy else key

    @contextmanager
    def turn_of(self, label: str) -> Iterator[None]:
        """However the block ends, later models no longer wait for this one."""
        try:
            yield
        finally:
            self._turn_over[label].set()

    async def _map(
        self, names: dict[str, str], taxonomy: Taxonomy, judge: Judge, counters: Counters
    ) -> None:
        categories = await judge.categorize(list(names.values()), taxonomy)
        for key, category in zip(names, categories, strict=True):
            counters.count_question(category)
            if category is not None:
                self._known[key] = self.newly_mapped[key] = category
