"""The options of a run: its models' settings, its board's, its oracle and its users."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field, InstanceOf, PlainValidator

from gistbench.options.base import (
    MOST,
    Count,
    Flag,
    InputFile,
    Integer,
    NamesFile,
    NumbersOnly,
    Options,
    PathsAsText,
    PositiveCount,
    Switch,
    as_texts,
)
from gistbench.options.calls import (
    EndpointOptions,
    EngineOptions,
    JudgeCallOptions,
    SamplingOptions,
    entry_flag,
    spending_flag,
)
from gistbench.options.logs import LogOptions
from gistbench.records.board import PROTOCOL_VERSION, Board, Entry
from gistbench.records.oracle import NO_ORACLE, Oracle
from gistbench.records.outcome import TestName
from gistbench.records.rule import EvidenceRule
from gistbench.records.taste import DEFAULT_HOLDOUT, Group
from gistbench.records.taxonomy import Taxonomy
from gistbench.seeds import digest
from gistbench.text import listing

_oracle = partial(Flag, group="Oracle and taxonomy")
_board = partial(Flag, group="The board's settings (only runs that share them are compared)")
_beyond = partial(Flag, group="Beyond one process")

_MOST_SHARDS = 100_000
_THRESHOLDS = [f.name.replace("_", "-") for f in fields(EvidenceRule) if f.name != "signals"]


class Shard(NamedTuple):
    """One process's share of a run's users: share `number` of `shares`, counted from 1."""

    number: int
    shares: int

    def of(self, user_ids: Iterable[str]) -> list[str]:
        """This shard's users. A user's shard depends on their id alone."""
        return [u for u in user_ids if int(digest("shard", u), 16) % self.shares == self.number - 1]

    def of_groups(self, groups: Iterable[Group]) -> list[Group]:
        """This shard's groups of the taste test. Each goes whole with its first member."""
        return [group for group in groups if self.of(group.members[:1])]


def _shard(value: object) -> Shard:
    if isinstance(value, Shard):
        return value
    number, _slash, shares = str(value).partition("/")
    if not (number.isdecimal() and shares.isdecimal() and 1 <= int(number) <= int(shares)):
        raise ValueError(f"{value!r} is not I/N with I from 1 to N, such as 1/4.")
    if int(shares) > _MOST_SHARDS:
        raise ValueError(f"give at most {_MOST_SHARDS:,} shards.")
    return Shard(int(number), int(shares))


def _thresholds(value: object) -> dict[str, int]:
    thresholds = {}
    for pair in as_texts(value):
        name, _equals, count = (part.strip() for part in pair.replace("_", "-").partition("="))
        least = 0 if name.startswith("max") else 1
        if name not in _THRESHOLDS or not count.isdecimal() or not least <= int(count) <= MOST:
            raise ValueError(
                f"{pair!r} is not NAME=N, with N from {least} and NAME one of "
                f"{listing(_THRESHOLDS)}."
            )
        thresholds[name.replace("-", "_")] = int(count)
    return thresholds


UsersFile = Annotated[InputFile, Flag("FILE", "Take only these users: one id a line.")]
Batch = Annotated[Switch, spending_flag(None, "Use the Batch API: half price, but slow.")]
ShardOrNone = Annotated[Shard | None, PlainValidator(_shard)]


class PromptOptions(SamplingOptions):
    """How a model is asked about a history. One that `Entry` has too makes a labelled entry."""

    max_history: Annotated[
        PositiveCount | None, entry_flag("N", "Show only the newest N engagements.")
    ] = None
    chunk_size: Annotated[PositiveCount, entry_flag("N", "Engagements in each call.")] = (
        Entry.chunk_size
    )
    prompt: Annotated[
        InputFile,
        entry_flag("FILE", "Your own instructions. `gistbench prompt` prints the default ones."),
    ] = None
    taste_prompt: Annotated[
        InputFile,
        entry_flag("FILE", "Likewise for the taste test: see `gistbench prompt --taste`."),
    ] = None
    rename_ids: Annotated[
        Switch,
        entry_flag(
            None,
            "Show the model fresh ids, so that `compare` measures what memory of ids is worth.",
        ),
    ] = False
    temperature: Annotated[
        float,
        Field(ge=0, le=100, allow_inf_nan=False),
        NumbersOnly,
        entry_flag("T", "For the model, not the judge."),
    ] = 0.0


class EntryOptions(PromptOptions):
    """Settings that several models can share."""

    repeats: Annotated[
        int,
        Field(ge=1, le=1000),
        NumbersOnly,
        entry_flag("N", "Sample each model this often, as separate entries."),
    ] = 1


class ModelOptions(EntryOptions):
    """All the settings of one model."""

    label: Annotated[
        str | None, entry_flag("NAME", "What to call the entry, in place of its settings.")
    ] = None
    predictions: Annotated[InputFile, Flag("FILE", "Score these profiles, under the -m name.")] = (
        None
    )


class OracleOptions(Options):
    """What a board is scored against. Python may give the objects themselves."""

    oracle: Annotated[
        str | InstanceOf[Oracle] | None,
        PathsAsText,
        NamesFile(keywords=(NO_ORACLE,)),
        _oracle(
            "FILE",
            "Score against this oracle, united with the store's. `none` uses the store's alone.",
        ),
    ] = None
    freeze_oracle: Annotated[Switch, _oracle(None, "Use the --oracle file alone.")] = False
    same_users: Annotated[
        Switch, _oracle(None, "The oracle file was made on these users' log before it grew.")
    ] = False
    taxonomy: Annotated[
        str | InstanceOf[Taxonomy] | None,
        PathsAsText,
        NamesFile(keywords=("default", "official")),
        _oracle(
            "default|official|FILE", "The categories, and what the ids of an oracle file mean."
        ),
    ] = None


class ScoringOptions(OracleOptions):
    """How stored results are scored again."""

    oracle_from: Annotated[
        tuple[str, ...],
        _oracle("MODEL", "Build the store's oracle from these entries alone.", repeats=True),
    ] = ()


class BoardOptions(Options):
    """A board's settings. One that `Board` has too reaches it, and so the signature."""

    seed: Annotated[Integer, _board("N", "For the users, the pool and the tests.")] = Board.seed
    holdout: Annotated[
        float,
        Field(ge=0, lt=1, allow_inf_nan=False),
        NumbersOnly,
        _board("SHARE", "The newest share of each history that the taste test hides; 0 for none."),
    ] = DEFAULT_HOLDOUT
    is_sample: Annotated[
        PositiveCount | None,
        _board("N", "Measure IS on at most N categories a user, to spend less."),
    ] = None
    no_judge: Annotated[
        Switch, _board(None, "Take citations at their word, and measure no IS.")
    ] = False
    no_taxonomy: Annotated[Switch, _board(None, "Use the interests' names as categories.")] = False
    test_set_size: Annotated[PositiveCount, _board("N", "Items in a retrieval test.")] = (
        Board.test_set_size
    )
    max_backing: Annotated[PositiveCount, _board("N", "The most cited items in a test.")] = (
        Board.max_backing
    )
    pool_size: Annotated[PositiveCount, _board("N", "Objects to draw distractors from.")] = (
        Board.pool_size
    )
    threshold: Annotated[
        Mapping[str, int],
        BeforeValidator(_thresholds),
        _board("NAME=N", f"Change the evidence rule: {listing(_THRESHOLDS)}.", repeats=True),
    ] = {}

    @property
    def hidden_share(self) -> float | None:
        """The board's `holdout`. Without a judge it has none, unless one is asked for."""
        if self.no_judge and "holdout" not in self.given:
            return None
        return self.holdout or None


class SharedOptions(OracleOptions, BoardOptions):
    """What holds for all the models of a run: the board, the oracle, the users and the place."""

    num_users: Annotated[
        Count, Flag("N", "How many users each test takes. 0 is all, or 200 for taste.", short="-n")
    ] = 0
    users: UsersFile = None
    only: Annotated[
        TestName | None, Flag("evidence|taste", "Make one of the two tests, and not both.")
    ] = None
    precision: Annotated[
        float | None,
        Field(ge=1e-6, le=1, allow_inf_nan=False),
        NumbersOnly,
        spending_flag(
            "HALF_WIDTH", "Stop the evidence test once every interval is this narrow, such as 0.01."
        ),
    ] = None
    protocol: Annotated[
        Integer | None,
        _board("N", f"Give {PROTOCOL_VERSION} to start a board beside one of an older protocol."),
    ] = None
    skip_exam: Annotated[
        Switch,
        Flag(None, "Give the judge no exam, whatever it answers.", group="An LLM judge's settings"),
    ] = False
    shard: Annotated[
        ShardOrNone,
        _beyond("I/N", "Take share I of N (from 1) of the users; `merge` joins the stores."),
    ] = None
    ray: Annotated[
        str | None, _beyond("ADDRESS", "Evaluate users on this Ray cluster; `local` starts one.")
    ] = None


class RunOptions(LogOptions, SharedOptions, ModelOptions, JudgeCallOptions):
    """Every option of a run, but for its dataset, its models' names, its store and its outputs."""

    mapper: Annotated[
        str | None,
        _board(
            "NAME",
            "Who maps names to categories, if not the judge: a built-in judge, a local model, or "
            "a model at the judge's endpoint.",
        ),
    ] = None
    batch: Batch = False


class ProfileOptions(LogOptions, PromptOptions, EngineOptions, EndpointOptions):
    """The options of `profile`, but for its dataset, its model's name, its store and its output."""

    num_users: Annotated[Count, Flag("N", "How many users to sample; 0 is all.", short="-n")] = 0
    users: UsersFile = None
    seed: Annotated[Integer, Flag("N", "For the sample of users.")] = Board.seed
    shard: Annotated[ShardOrNone, Flag("I/N", "Take share I of N (from 1) of the users.")] = None
    batch: Batch = False
