"""What a run will evaluate, and the profilers and judges that do it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from gistbench.client.calls import Chat
from gistbench.data import Dataset
from gistbench.data.holdout import Holdout
from gistbench.embeddings.words import is_foreign
from gistbench.errors import InputError
from gistbench.judges.base import LEXICAL, MULTILINGUAL, Judge
from gistbench.judges.embedded import EmbeddedJudge
from gistbench.judges.llm import LLMJudge
from gistbench.judges.registry import check_judge_name, make_judge
from gistbench.profilers.base import BACKGROUND_OBJECTS, Profiler, ProfilerContext
from gistbench.profilers.baselines import BASELINES
from gistbench.profilers.controls import CONTROLS
from gistbench.profilers.llm import LLMProfiler
from gistbench.profilers.predictions import PredictionsProfiler
from gistbench.records.board import NO_JUDGE, SELF_JUDGE, Board, Entry, Sampling, is_llm
from gistbench.records.engagement import Item
from gistbench.records.events import Event, Kind, warn
from gistbench.records.taxonomy import Taxonomy, load_default_taxonomy
from gistbench.sampling import draw_by_block
from gistbench.steps.stages import ModelRun, Pipeline
from gistbench.text import listing, suggestion

BUILT_IN_PROFILERS = {**BASELINES, **CONTROLS}


class Role(Enum):
    MODEL = auto()
    JUDGE = auto()
    MAPPER = auto()


class ChatKey(NamedTuple):
    """A language model that a plan needs. A `MODEL` is named by its entry's label."""

    role: Role
    name: str
    sampling: Sampling


Connect = Callable[[ChatKey], Chat]


@dataclass(frozen=True)
class Plan:
    """The entries to evaluate on one board. It holds no URL or key, so Ray can send it anywhere.

    `predictions` has, by label, the entries whose profiles were made elsewhere. `holdout` is the
    dataset as the board's `holdout` splits it.
    """

    dataset: Dataset
    board: Board
    taxonomy: Taxonomy | None
    entries: Sequence[Entry]
    predictions: Mapping[str, PredictionsProfiler] = field(default_factory=dict)
    holdout: Holdout | None = None

    def __post_init__(self) -> None:
        if twice := [label for label, n in Counter(self.labels).items() if n > 1]:
            raise InputError(f"The model {twice[0]} is given twice. Give each model once.")
        for entry in self.entries:
            self._check(entry)
        check_judge_name(self.board.judge)
        if self.board.mapper:
            self._check_mapper(self.board.mapper)
        needs_judge = self.board.use_judge or (self.taxonomy and not self.board.mapper)
        if self.board.judge == NO_JUDGE and needs_judge:
            raise InputError("To run without any judge, give --no-judge and --no-taxonomy.")

    def _check_mapper(self, name: str) -> None:
        if name in (SELF_JUDGE, NO_JUDGE):
            raise InputError(f"--mapper cannot be {name}. Give a language model or builtin:minilm.")
        check_judge_name(name)

    def _check(self, entry: Entry) -> None:
        model = entry.model
        if not model.strip() or not (is_llm(model) or model in BUILT_IN_PROFILERS):
            raise InputError(
                f"There is no model {model!r}.{suggestion(model, BUILT_IN_PROFILERS)} Give a "
                f"language model's name, or one of {listing(BUILT_IN_PROFILERS)}."
            )
        if self.board.judge == SELF_JUDGE and not self.is_prompted(entry):
            raise InputError(
                f"{model} cannot judge itself. Give --judge a language model or builtin:minilm."
            )

    @property
    def labels(self) -> list[str]:
        return [entry.label for entry in self.entries]

    @cached_property
    def pool(self) -> list[Item]:
        """The objects that distractors are drawn from: the same for every user, model and shard."""
        size = self.board.pool_size if self.board.use_judge else 0
        return self._sample_objects(self.dataset, size)

    @property
    def visible(self) -> Dataset:
        """All that a profiler may read: the dataset, without anybody's held-out rows."""
        return self.holdout.visible if self.holdout else self.dataset

    def _sample_objects(self, dataset: Dataset, n: int) -> list[Item]:
        return dataset.objects_at(draw_by_block(dataset.object_hashes, n, "pool", self.board.seed))

    def is_prompted(self, entry: Entry) -> bool:
        """Whether this entry's profiles come from calls to a language model."""
        return is_llm(entry.model) and entry.label not in self.predictions

    def fingerprint(self, label: str, user_id: str) -> str:
        """A text that changes when the entry's stored result for this user is out of date."""
        return self.predictions[label].fingerprint(user_id) if label in self.predictions else ""

    def build_pipeline(self, connect: Connect) -> Pipeline:
        """Load or connect every profiler and judge. No call is made yet."""
        shared_judge = self._shared_judge(connect)
        mapper = None
        if name := self.board.mapper:
            key = ChatKey(Role.MAPPER, name, Sampling())
            mapper = make_judge(name, lambda: connect(key))
        models = []
        for entry in self.entries:
            profiler, judge = self._profiler(entry, connect), shared_judge
            if self.board.judge == SELF_JUDGE:
                chat = connect(ChatKey(Role.MODEL, entry.label, self.board.judge_sampling))
                judge = LLMJudge(chat)
            models.append(ModelRun(entry, profiler, judge, mapper or judge))
        return Pipeline(self.board, self.taxonomy, self.pool, models, self.holdout)

    def _shared_judge(self, connect: Connect) -> Judge | None:
        name = self.board.judge
        if name in (SELF_JUDGE, NO_JUDGE):
            return None
        key = ChatKey(Role.JUDGE, name, self.board.judge_sampling)
        judge = make_judge(name, lambda: connect(key))
        if isinstance(judge, EmbeddedJudge):  # before any model is paid for
            judge.warn_if_unreadable([item.text for item in self.pool])
        return judge

    def _profiler(self, entry: Entry, connect: Connect) -> Profiler:
        board = self.board
        if entry.label in self.predictions:
            return self.predictions[entry.label]
        if self.is_prompted(entry):
            chat = connect(ChatKey(Role.MODEL, entry.label, board.sampling_of(entry)))
            return LLMProfiler(chat, entry, board, self.dataset.config.object_name)
        if board.judge == MULTILINGUAL:  # which gives no warning of its own about such text
            self._warn_if_foreign(entry)
        return BUILT_IN_PROFILERS[entry.model](self._profiler_context)

    def _warn_if_foreign(self, entry: Entry) -> None:
        if not entry.is_control and 4 * sum(is_foreign(i.text) for i in self.pool) > len(self.pool):
            message = (
                f"{entry.model} is made for English, and this log's text is in another script. Its "
                "score may say little."
            )
            warn(Event(Kind.BASELINE_CANNOT_READ, message, entry.label))

    @cached_property
    def _profiler_context(self) -> ProfilerContext:
        return ProfilerContext(
            dataset=self.visible,
            background=self._sample_objects(self.visible, BACKGROUND_OBJECTS),
            rule=self.board.rule,
            taxonomy=self.taxonomy or load_default_taxonomy(),
            seed=self.board.seed,
            lexical=self.board.judge == LEXICAL,
        )
