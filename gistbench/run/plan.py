"""What a run will do, and who plays each part in it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gistbench.client.calls import Chat
from gistbench.data import Dataset
from gistbench.errors import InputError
from gistbench.judges.base import Judge
from gistbench.judges.embedded import EMBEDDED_JUDGES, EmbeddedJudge
from gistbench.judges.llm import LLMJudge
from gistbench.profilers.base import Profiler
from gistbench.profilers.baselines import BASELINES
from gistbench.profilers.controls import CONTROLS
from gistbench.profilers.llm import LLMProfiler
from gistbench.profilers.predictions import PredictionsProfiler
from gistbench.profilers.setting import Setting
from gistbench.records.board import (
    BASELINE_PREFIX,
    CONTROL_PREFIX,
    EMBEDDED_PREFIX,
    NO_JUDGE,
    SELF_JUDGE,
    Board,
    Entry,
    Sampling,
)
from gistbench.records.engagement import Item
from gistbench.records.taxonomy import Taxonomy, load_default_taxonomy
from gistbench.text import listing, suggestion

Connect = Callable[[str, Sampling], Chat]
"""Finds a language model by name."""

BUILT_IN_PROFILERS = {**BASELINES, **CONTROLS}


def is_llm(name: str) -> bool:
    """Whether a model's or a judge's name stands for something behind an endpoint."""
    reserved = name.startswith((BASELINE_PREFIX, CONTROL_PREFIX, EMBEDDED_PREFIX))
    return not reserved and name not in (SELF_JUDGE, NO_JUDGE)


def check_judge_name(name: str) -> None:
    if not name.strip() or not (is_llm(name) or name in (*EMBEDDED_JUDGES, SELF_JUDGE, NO_JUDGE)):
        raise InputError(
            f"There is no judge {name!r}.{suggestion(name, EMBEDDED_JUDGES)} Give a language "
            f"model's name, or one of {listing(EMBEDDED_JUDGES)}."
        )


def make_judge(name: str, sampling: Sampling, connect: Connect) -> Judge:
    """An embedded judge, loaded, or a language model as one."""
    check_judge_name(name)
    return EMBEDDED_JUDGES[name]() if name in EMBEDDED_JUDGES else LLMJudge(connect(name, sampling))


class ModelRun(NamedTuple):
    """An entry with its profiler and judge. Only a run that needs no judge has none."""

    entry: Entry
    profiler: Profiler
    judge: Judge | None


@dataclass(frozen=True)
class Plan:
    """Entries to evaluate on one board. `predictions` stands in for the only entry's model."""

    dataset: Dataset
    board: Board
    taxonomy: Taxonomy | None
    entries: Sequence[Entry]
    predictions: PredictionsProfiler | None = None

    def __post_init__(self) -> None:
        if twice := [label for label, n in Counter(self.labels).items() if n > 1]:
            raise InputError(f"The model {twice[0]} is given twice. Give each model once.")
        for entry in self.entries:
            self._check(entry.model)
        check_judge_name(self.board.judge)
        if self.board.judge == NO_JUDGE and (self.board.use_judge or self.taxonomy):
            raise InputError("To run without any judge, give --no-judge and --no-taxonomy.")

    def _check(self, model: str) -> None:
        if self.predictions and (len(self.entries) > 1 or not is_llm(model)):
            raise InputError("--predictions takes one -m: your own name for what made them.")
        if not model.strip() or not (is_llm(model) or model in BUILT_IN_PROFILERS):
            raise InputError(
                f"There is no model {model!r}.{suggestion(model, BUILT_IN_PROFILERS)} Give a "
                f"language model's name, or one of {listing(BUILT_IN_PROFILERS)}."
            )
        if self.board.judge == SELF_JUDGE and not self.calls(model):
            raise InputError(
                f"{model} cannot judge itself. Give --judge a language model or builtin:minilm."
            )

    @property
    def labels(self) -> list[str]:
        return [entry.label for entry in self.entries]

    @cached_property
    def pool(self) -> list[Item]:
        """The distractors' source: the same for every user, model and shard."""
        size = self.board.pool_size if self.board.use_judge else 0
        return self.dataset.sample_objects(size, self.board.seed)

    def calls(self, model: str) -> bool:
        """Whether this entry's profiles come from an endpoint."""
        return is_llm(model) and not self.predictions

    def fingerprint(self, user_id: str) -> str:
        """Changes when a stored result for this user is out of date."""
        return self.predictions.fingerprint(user_id) if self.predictions else ""

    def build_models(self, connect_model: Connect, connect_judge: Connect) -> list[ModelRun]:
        """Load or connect every profiler and judge. No call is made yet."""
        board = self.board

        def judge_of(entry: Entry) -> Judge:
            return LLMJudge(connect_model(entry.model, board.judge_sampling))

        shared = None
        if board.judge not in (SELF_JUDGE, NO_JUDGE):
            shared = make_judge(board.judge, board.judge_sampling, connect_judge)
        if isinstance(shared, EmbeddedJudge):  # before any model is paid for
            shared.warn_if_unreadable([item.text for item in self.pool])
        return [
            ModelRun(
                entry,
                self._profiler(entry, connect_model),
                judge_of(entry) if board.judge == SELF_JUDGE else shared,
            )
            for entry in self.entries
        ]

    def _profiler(self, entry: Entry, connect: Connect) -> Profiler:
        board = self.board
        if self.predictions:
            return self.predictions
        if self.calls(entry.model):
            chat = connect(entry.model, entry.sampling)
            return LLMProfiler(chat, entry, board.rule, self.dataset.config.object_name)
        taxonomy = self.taxonomy or load_default_taxonomy()
        lexical = board.judge == "builtin:lexical"
        setting = Setting(self.dataset, board.rule, taxonomy, board.seed, lexical)
        return BUILT_IN_PROFILERS[entry.model](setting)
