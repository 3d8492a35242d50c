"""What a run will evaluate, and the profilers and judges that do it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property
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
from gistbench.records.board import NO_JUDGE, SELF_JUDGE, Board, Entry, Sampling, is_llm
from gistbench.records.engagement import Item
from gistbench.records.events import Event, Kind, warn
from gistbench.records.outcome import EVIDENCE, TestName
from gistbench.records.taxonomy import Taxonomy, load_default_taxonomy
from gistbench.run.predictions import Predictions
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

    `tests` are those that the run makes. `predictions` has, by label, the entries whose profiles
    were made elsewhere. `holdout` is the dataset as the taste test splits it.
    """

    dataset: Dataset
    board: Board
    taxonomy: Taxonomy | None
    entries: Sequence[Entry]
    tests: Sequence[TestName]
    predictions: Mapping[str, Predictions]
    holdout: Holdout | None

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

    def tests_of(self, label: str) -> Sequence[TestName]:
        return self.predictions[label].tests if label in self.predictions else self.tests

    def taking(self, test: TestName) -> list[str]:
        """The labels of the entries that take this test."""
        return [label for label in self.labels if test in self.tests_of(label)]

    @cached_property
    def pool(self) -> list[Item]:
        """The objects that distractors are drawn from: the same for every user, model and shard."""
        size = self.board.pool_size if self.board.use_judge else 0
        return self._sample_objects(self.dataset, size)

    def _sample_objects(self, dataset: Dataset, n: int) -> list[Item]:
        return dataset.objects_at(draw_by_block(dataset.object_hashes, n, "pool", self.board.seed))

    def is_prompted(self, entry: Entry) -> bool:
        """Whether this entry's profiles come from calls to a language model."""
        return is_llm(entry.model) and entry.label not in self.predictions

    def fingerprint(self, label: str, test: TestName, user_id: str) -> str:
        """A text that changes when the entry's stored result for this user is out of date."""
        ready = self.predictions.get(label)
        return ready.profiler.fingerprint(test, user_id) if ready else ""

    def build_pipeline(self, connect: Connect) -> Pipeline:
        """Load or connect every profiler and judge. No call is made yet."""
        shared_judge = self.shared_judge(connect)
        mapper = None
        if name := self.board.mapper:
            key = ChatKey(Role.MAPPER, name, Sampling())
            mapper = make_judge(name, lambda: connect(key))
        models, contexts = {}, cache(self.profiler_context)
        for entry in self.entries:
            profilers, judge = self.profilers(entry, connect, contexts), shared_judge
            if self.board.judge == SELF_JUDGE:
                chat = connect(ChatKey(Role.MODEL, entry.label, self.board.judge_sampling))
                judge = LLMJudge(chat)
            models[entry.label] = ModelRun(entry, profilers, judge, mapper or judge)
        return Pipeline(self.dataset, self.holdout, self.board, self.taxonomy, self.pool, models)

    def shared_judge(self, connect: Connect) -> Judge | None:
        name = self.board.judge
        if name in (SELF_JUDGE, NO_JUDGE):
            return None
        key = ChatKey(Role.JUDGE, name, self.board.judge_sampling)
        judge = make_judge(name, lambda: connect(key))
        if isinstance(judge, EmbeddedJudge):  # before any model is paid for
            judge.warn_if_unreadable([item.text for item in self.pool])
        return judge

    def profilers(
        self, entry: Entry, connect: Connect, contexts: Callable[[TestName], ProfilerContext]
    ) -> Mapping[TestName, Profiler]:
        board, tests = self.board, self.tests_of(entry.label)
        if entry.label in self.predictions:
            return dict.fromkeys(tests, self.predictions[entry.label].profiler)
        if self.is_prompted(entry):
            chat = connect(ChatKey(Role.MODEL, entry.label, board.sampling_of(entry)))
            noun = self.dataset.config.object_name
            return dict.fromkeys(tests, LLMProfiler(chat, entry, board, noun))
        if board.judge == MULTILINGUAL:  # which gives no warning of its own about such text
            self._warn_if_foreign(entry)
        return {test: BUILT_IN_PROFILERS[entry.model](contexts(test)) for test in tests}

    def _warn_if_foreign(self, entry: Entry) -> None:
        if not entry.is_control and 4 * sum(is_foreign(i.text) for i in self.pool) > len(self.pool):
            message = (
                f"{entry.model} is made for English, and this log's text is in another script. Its "
                "score may say little."
            )
            warn(Event(Kind.BASELINE_CANNOT_READ, message, entry.label))

    def profiler_context(self, test: TestName) -> ProfilerContext:
        """For the taste test, not even a word's frequency comes from anybody's hidden rows."""
        dataset = self.holdout.visible if self.holdout and test != EVIDENCE else self.dataset
        return ProfilerContext(
            dataset=dataset,
            background=self._sample_objects(dataset, BACKGROUND_OBJECTS),
            rule=self.board.rule,
            taxonomy=self.taxonomy or load_default_taxonomy(),
            seed=self.board.seed,
            lexical=self.board.judge == LEXICAL,
        )
