"""From a run's settings to its plan. All that can be checked without a call is checked here."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from gistbench.client.engine import EngineSettings
from gistbench.data import Dataset
from gistbench.data.dataset import sample_ids
from gistbench.data.holdout import Holdout, hold_out
from gistbench.errors import InputError
from gistbench.options.runs import BoardOptions
from gistbench.records.board import (
    NO_JUDGE,
    PROTOCOL_VERSION,
    Board,
    Entry,
    check_runnable,
    is_llm,
)
from gistbench.records.events import Event, Kind, collecting, warn
from gistbench.records.oracle import GivenOracle
from gistbench.records.outcome import EVIDENCE, TASTE, TestName, UserJob
from gistbench.records.rule import EvidenceRule
from gistbench.records.taste import Group, groups_by_user, users_in
from gistbench.records.taxonomy import (
    NO_TAXONOMY,
)
from gistbench.run.connections import Connection
from gistbench.run.forgotten import leave_out_forgotten
from gistbench.run.groups import choose_groups
from gistbench.run.judge_choice import judge_and_mapper
from gistbench.run.oracles import taxonomy_and_oracle
from gistbench.run.origins import Continuation, Continuations, check_origins
from gistbench.run.plan import ChatKey, Plan, Role
from gistbench.run.predictions import StoredUsers, gather_predictions
from gistbench.run.settings import JudgeSettings, ModelSettings, RunSettings
from gistbench.run.users_file import read_users_file
from gistbench.store import results, taste
from gistbench.store.boards import board_id_of, list_boards
from gistbench.store.database import Database
from gistbench.store.origins import stored_fingerprints
from gistbench.store.runs import unfinished_fresh_since

log = logging.getLogger(__name__)

_NOBODY_FOR_TASTE = (
    "Nobody can take the taste test: these users have no hidden object, or make no whole group on "
    "this board. Give more users, raise --holdout, or give a new --results-db."
)


@dataclass(frozen=True)
class PreparedRun:
    """A checked run, ready to be executed or estimated.

    `user_ids` are this shard's users for the evidence test. `groups` are those of the taste test,
    of every shard. `events` came of checking the run, and are stored when it is executed.
    `all_user_ids` are every shard's users for the evidence test.
    """

    settings: RunSettings
    plan: Plan
    user_ids: list[str]
    groups: list[Group]
    oracle: GivenOracle | None
    continuations: Continuations
    events: Sequence[Event]
    all_user_ids: list[str]
    prepared_at: float = field(default_factory=time.time)

    def model(self, label: str) -> ModelSettings:
        """The settings that the entry with this label was made from."""
        return self.settings.models[self.plan.labels.index(label)]

    def find(self, key: ChatKey) -> tuple[str, Connection, Continuation]:
        """The name of a model that the plan needs, the way to it, and what it must agree with."""
        earlier = self.continuations.get((key.role, key.name), Continuation())
        if key.role is Role.MODEL:
            model = self.model(key.name)
            return model.name, model.connection, earlier
        mapper = self.settings.mapper if key.role is Role.MAPPER else None
        return key.name, (mapper or self.settings.judge).connection, earlier

    @cached_property
    def group_of(self) -> dict[str, Group]:
        return groups_by_user(self.groups)

    @property
    def taste_user_ids(self) -> list[str]:
        """This shard's users for the taste test, a group at a time."""
        shard = self.settings.shard
        groups = shard.of_groups(self.groups) if shard else self.groups
        return users_in(groups)

    @property
    def has_new_judge(self) -> bool:
        """Whether --fresh takes the judge or the mapper to another endpoint."""
        judges = [one for (role, _), one in self.continuations.items() if role is not Role.MODEL]
        return any(one.is_new for one in judges)

    def current_since(self, label: str) -> float:
        """The entry's results from before this time are replaced.

        That is all of them where a client has no name, since they may be another client's.
        """
        settings = self.settings
        judges = filter(None, (settings.judge, settings.mapper))
        connections = [self.model(label).connection, *(judge.connection for judge in judges)]
        is_named = all(connection.is_named for connection in connections)
        return settings.engine.fresh_since if is_named else self.prepared_at

    def pending(
        self, db: Database | None, users: Mapping[TestName, Sequence[str]] | None = None
    ) -> dict[str, UserJob]:
        """A job for each of the run's users, or of these, who has anything left to ask."""
        plan = self.plan
        users = users or {TASTE: self.taste_user_ids, EVIDENCE: self.user_ids}
        board_id = board_id_of(db, plan.board)
        left: dict[str, defaultdict[TestName, list[str]]] = {
            user: defaultdict(list) for user_ids in users.values() for user in user_ids
        }
        for test, user_ids in users.items():
            for label in plan.taking(test):
                since = self.current_since(label)
                settled = self._settled(db, board_id, label, test, since) if db and board_id else {}
                for user in user_ids:
                    if settled.get(user) != plan.fingerprint(label, test, user):
                        left[user][test].append(label)
        return {user: UserJob(user, own[EVIDENCE], own[TASTE]) for user, own in left.items() if own}

    def _settled(
        self, db: Database, board_id: int, label: str, test: TestName, since: float
    ) -> dict[str, str]:
        if test == EVIDENCE:
            return results.settled_users(db, board_id, label, since)
        # A user who was tested alone, and now joins a group, is tested again.
        stored = {group.members for group in taste.board_groups(db, board_id)}
        same = {user for group in self.groups if group.members in stored for user in group.members}
        settled = taste.settled_users(db, board_id, label, since)
        return {user: fingerprint for user, fingerprint in settled.items() if user in same}


def prepare_run(settings: RunSettings, dataset: Dataset, db: Database | None) -> PreparedRun:
    """Check the settings, and choose what they leave open.

    `db` is the store, if it exists already. It is only read.
    """
    events: list[Event] = []
    with collecting(events):
        return _prepare(settings, dataset, db, events)


def _prepare(
    settings: RunSettings, dataset: Dataset, db: Database | None, events: Sequence[Event]
) -> PreparedRun:
    _check_protocol(settings.protocol, dataset, db)
    tests = _tests(settings)
    listed = _listed_users(settings, dataset)
    users = _evidence_users(settings, dataset, listed)
    dataset, users = leave_out_forgotten(dataset, users, db)  # last, so the sample stays the same
    entries = [_entry(model) for model in settings.models]
    taxonomy, oracle = taxonomy_and_oracle(settings, dataset, users)
    judge, mapper = JudgeSettings(NO_JUDGE), settings.mapper
    if not settings.no_judge or (taxonomy and not mapper):
        judge, mapper = judge_and_mapper(settings, dataset, entries, db)
    same_names = BoardOptions.of(settings).shared_with(Board)
    same_names["holdout"] = settings.hidden_share
    board = Board(
        data=dataset.digest,
        judge=judge.name or "",
        taxonomy=taxonomy.signature if taxonomy else NO_TAXONOMY,
        rule=EvidenceRule(dataset.config.signals, **settings.threshold),
        judge_sampling=judge.sampling,
        use_judge=not settings.no_judge,
        mapper=mapper.name if mapper else None,
        **same_names,
    )
    if oracle and oracle.oracle.judge not in (None, board.judge_label):
        message = f"The oracle {oracle.name} was made with another judge, {oracle.oracle.judge}."
        warn(Event(Kind.ORACLE_OF_OTHER_JUDGE, message))
    holdout = hold_out(dataset, board.holdout) if board.holdout and TASTE in tests else None
    groups = _groups(settings, board, holdout, listed, db) if holdout else []
    by_test = {EVIDENCE: users, TASTE: users_in(groups)}
    by_test = {test: by_test[test] for test in tests if by_test[test]}
    if not by_test:
        raise InputError(_NOBODY_FOR_TASTE)
    if holdout and not groups:
        log.warning(_NOBODY_FOR_TASTE)
    predictions = gather_predictions(settings, dataset, holdout, by_test, _stored_users(db, board))
    plan = Plan(dataset, board, taxonomy, entries, list(by_test), predictions, holdout)
    engine = _engine_to_resume_with(settings, plan, db)
    settings = RunSettings.of(settings, judge=judge, mapper=mapper, engine=engine)
    own_users = settings.shard.of(users) if settings.shard else users
    return PreparedRun(
        settings,
        plan,
        own_users if plan.taking(EVIDENCE) else [],
        groups if plan.taking(TASTE) else [],
        oracle,
        check_origins(settings, plan, db),
        events,
        users,
    )


# The tests and their users


def _tests(settings: RunSettings) -> list[TestName]:
    if settings.shard and settings.precision:
        raise InputError("--precision needs all the users in one place. Leave out --shard.")
    if settings.only != TASTE:
        return [EVIDENCE, TASTE] if settings.hidden_share and not settings.only else [EVIDENCE]
    if settings.precision:
        raise InputError("--precision governs the evidence test. With --only taste, give -n.")
    if not settings.hidden_share:
        raise InputError("--only taste needs the taste test. Leave out --holdout 0 and --no-judge.")
    return [TASTE]


def _listed_users(settings: RunSettings, dataset: Dataset) -> set[str] | None:
    """The only users whom the run may take, if any were named."""
    if settings.user_ids is not None:
        return dataset.known(settings.user_ids)
    return None if settings.users is None else dataset.known(read_users_file(settings.users))


def _evidence_users(settings: RunSettings, dataset: Dataset, listed: set[str] | None) -> list[str]:
    if settings.user_ids is not None:
        return list(settings.user_ids)
    return sample_ids(listed or dataset.user_ids, settings.num_users, settings.seed)


def _groups(
    settings: RunSettings,
    board: Board,
    holdout: Holdout,
    listed: set[str] | None,
    db: Database | None,
) -> list[Group]:
    board_id = board_id_of(db, board)
    stored = taste.board_groups(db, board_id) if db and board_id else []
    groups = [group for group in stored if group.number]
    return choose_groups(holdout, board.seed, groups, settings.num_users, listed)


def _stored_users(db: Database | None, board: Board) -> StoredUsers:
    board_id = board_id_of(db, board)
    if not db or not board_id:
        return lambda label, test: ()
    return partial(stored_fingerprints, db, board_id)


def _check_protocol(asked: int | None, dataset: Dataset, db: Database | None) -> None:
    """Nobody pays for a new board in the belief that they are continuing an older one."""
    if asked is not None:
        check_runnable(asked)
    elif db:
        own = [stored for stored in list_boards(db) if stored.board.data in dataset.stored_digests]
        if own and all(stored.board.is_older for stored in own):
            raise InputError(
                f"The results on {dataset.name} in {db.path} are of protocol "
                f"{own[0].board.protocol}, which can be read but not added to. --protocol "
                f"{PROTOCOL_VERSION} starts a new board, whose calls are paid for again."
            )


# The entries


def _entry(model: ModelSettings) -> Entry:
    entry = model.entry
    if model.predictions and not is_llm(model.name):
        raise InputError(f"{model.name} is built in. Give --predictions a -m name of your own.")
    if model.predictions and entry.max_history and not callable(model.predictions):
        raise InputError("--max-history cannot apply to --predictions, which are already made.")
    if is_llm(model.name) and not model.predictions:
        return entry
    plain = Entry(model.name, max_history=entry.max_history, given_label=entry.given_label)
    if plain != entry:
        log.info(
            "%s makes no LLM call, so prompt and sampling options are ignored for it.", model.name
        )
    return plain


# Resuming


def _engine_to_resume_with(
    settings: RunSettings, plan: Plan, db: Database | None
) -> EngineSettings:
    """Let a --fresh run go on where the same one stopped, so that it too pays for no call twice."""
    board_id = board_id_of(db, plan.board)
    shard = settings.recorded_shard
    since = unfinished_fresh_since(db, board_id, plan.labels, shard) if db and board_id else None
    if not since:
        return settings.engine
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(since))
    if settings.engine.fresh:
        log.info("Going on with the --fresh run of %s, which did not end.", when)
        return replace(settings.engine, fresh_since=since)
    log.warning(
        "The --fresh run of %s did not end, so users whom it did not reach may be missing. Give "
        "--fresh to finish it.",
        when,
    )
    return settings.engine
