"""What the profilers that run in this process share."""

from abc import ABC, abstractmethod
from functools import cached_property
from weakref import WeakKeyDictionary

from gistbench.data.dataset import Dataset
from gistbench.embeddings import off_loop
from gistbench.embeddings.topics import Matcher, lexical_matcher, minilm_matcher
from gistbench.profilers.baselines.phrases import Phrasebook
from gistbench.profilers.setting import Setting
from gistbench.records.engagement import History
from gistbench.records.profile import Extraction, Interest

# The profilers of one run share a phrasebook, which lives no longer than its dataset.
_PHRASEBOOKS: WeakKeyDictionary[Dataset, dict[int, Phrasebook]] = WeakKeyDictionary()


class LocalProfiler(ABC):
    """Reads a history whole, on the worker thread."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    async def profile(self, history: History) -> list[Extraction]:
        return [Extraction(await off_loop(lambda: self.interests(history)))]

    @abstractmethod
    def interests(self, history: History) -> list[Interest]:
        """The user's interests, strongest first."""

    @cached_property
    def phrasebook(self) -> Phrasebook:
        dataset, seed = self.setting.dataset, self.setting.seed
        by_seed = _PHRASEBOOKS.setdefault(dataset, {})
        if seed not in by_seed:
            by_seed[seed] = Phrasebook(dataset, seed)
        return by_seed[seed]


class EmbeddingProfiler(LocalProfiler):
    """Loads its encoder when it is made, so that a failed download comes before any work."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.matcher: Matcher = lexical_matcher() if setting.lexical else minilm_matcher()
