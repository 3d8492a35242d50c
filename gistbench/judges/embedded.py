"""Judges that run in this process, with no key. Their verdicts are approximate."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gistbench.embeddings import Encoder, Matrix, load_minilm, off_loop
from gistbench.embeddings.categories import Sorter
from gistbench.embeddings.category_profiles import ProfileMatcher, ProfileSorter
from gistbench.embeddings.topics import MEANING_THRESHOLD, Matcher, lexical_matcher
from gistbench.judges.base import LEXICAL, MINILM, MULTILINGUAL
from gistbench.local import require_extra
from gistbench.records.events import Event, Kind, warn
from gistbench.records.taxonomy import Taxonomy
from gistbench.seeds import digest


class EmbeddedJudge:
    """Answers every question from a matcher's scores, and leaves none unjudged."""

    def __init__(
        self, name: str, matcher: Matcher, new_sorter: Callable[[Taxonomy], Sorter]
    ) -> None:
        self._name = name
        self.matcher = matcher
        self._new_sorter = new_sorter
        self._sorters: dict[Taxonomy, Sorter] = {}
        self._warned = False

    async def relevant(self, interest: str, texts: Sequence[str]) -> list[int]:
        return await self.overlapping([interest], texts)

    async def overlapping(self, interests: Sequence[str], texts: Sequence[str]) -> list[int]:
        about = await self._scores(interests, texts) >= self.matcher.threshold
        return [int(position) for position in np.flatnonzero(about.any(axis=0))]

    async def covered(self, interests: Sequence[str], texts: Sequence[str]) -> list[int]:
        return await self.overlapping(interests, texts)

    async def retrieve(self, interest: str, texts: Sequence[str], k: int) -> list[int]:
        """The best `k` relevant texts. A digest of the text breaks ties, not its position."""
        scores = (await self._scores([interest], texts))[0]
        fitting = [at for at, score in enumerate(scores) if score >= self.matcher.threshold]
        return sorted(fitting, key=lambda at: (-scores[at], digest(interest, texts[at])))[:k]

    async def categorize(self, names: Sequence[str], taxonomy: Taxonomy) -> list[int | None]:
        self.warn_if_unreadable(names)
        return list(await off_loop(lambda: self._sorter(taxonomy).categorize(names)))

    async def _scores(self, interests: Sequence[str], texts: Sequence[str]) -> Matrix:
        self.warn_if_unreadable(texts)
        return await off_loop(lambda: self.matcher.scores(interests, texts))

    def _sorter(self, taxonomy: Taxonomy) -> Sorter:
        if taxonomy not in self._sorters:
            self._sorters[taxonomy] = self._new_sorter(taxonomy)
        return self._sorters[taxonomy]

    def warn_if_unreadable(self, texts: Sequence[str]) -> None:
        if self._warned:
            return
        unreadable = sum(not self.matcher.encoder.can_read(text) for text in texts)
        # One stray title in a pool of English ones is not worth a warning.
        if 4 * unreadable > len(texts):
            self._warned = True
            message = (
                f"{self._name} reads English, and met text in another script. It can only match "
                "such text letter for letter, and its categories for it are arbitrary. "
                f"Use {MULTILINGUAL} in its place, or an LLM that reads the language."
            )
            warn(Event(Kind.JUDGE_CANNOT_READ, message))


def minilm_judge() -> EmbeddedJudge:
    """Raises DownloadError if the model cannot be had."""
    return _judge_by_meaning(MINILM, load_minilm())


def lexical_judge() -> EmbeddedJudge:
    return EmbeddedJudge(LEXICAL, lexical_matcher(), partial(Sorter, meaning=None))


def multilingual_judge() -> EmbeddedJudge:
    require_extra(MULTILINGUAL)
    from gistbench.local.multilingual import load_multilingual

    return _judge_by_meaning(MULTILINGUAL, load_multilingual())


def _judge_by_meaning(name: str, meaning: Encoder) -> EmbeddedJudge:
    matcher = ProfileMatcher(meaning, MEANING_THRESHOLD)
    return EmbeddedJudge(name, matcher, partial(ProfileSorter, meaning=meaning))
