"""From a run's settings to its plan. All that can be checked without a call is checked here."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from gistbench.client.calls import is_local
from gistbench.client.engine import EngineSettings
from gistbench.data import Dataset
from gistbench.data.dataset import sample_ids
from gistbench.data.holdout import Holdout, hold_out
from gistbench.errors import DownloadError, InputError
from gistbench.judges.base import LEXICAL, MINILM
from gistbench.judges.registry import built_in_judge
from gistbench.official import load_bundled_oracle, named_taxonomy
from gistbench.options.runs import BoardOptions
from gistbench.records.board import (
    NO_JUDGE,
    PROTOCOL_VERSION,
    SELF_JUDGE,
    Board,
    Entry,
    Sampling,
    check_runnable,
    is_llm,
)
from gistbench.records.events import Event, Kind, collecting, warn
from gistbench.records.oracle import NO_ORACLE, GivenOracle, Oracle
from gistbench.records.outcome import EVIDENCE, TASTE, TestName, UserJob
from gistbench.records.rule import EvidenceRule
from gistbench.records.taste import Group
from gistbench.records.taxonomy import (
    NO_TAXONOMY,
    OFFICIAL_SIGNATURE,
    Taxonomy,
    load_default_taxonomy,
)
from gistbench.run.connections import ClientConnection, place_of
from gistbench.run.forgotten import leave_out_forgotten
from gistbench.run.groups import choose_groups
from gistbench.run.language import require_english
from gistbench.run.origins import Continuations, check_origins
from gistbench.run.plan import Plan, Role
from gistbench.run.predictions import StoredUsers, gather_predictions
from gistbench.run.settings import JudgeSettings, ModelSettings, RunSettings
from gistbench.run.users_file import read_users_file
from gistbench.store import results, taste
from gistbench.store.boards import board_id_of, latest_judged_run, list_boards
from gistbench.store.database import Database
from gistbench.store.origins import stored_fingerprints
from gistbench.store.runs import RunDetails, unfinished_fresh_since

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

    @property
    def taste_user_ids(self) -> list[str]:
        """This shard's users for the taste test, a group at a time."""
        shard = self.settings.shard
        groups = shard.of_groups(self.groups) if shard else self.groups
        return [user for group in groups for user in group.members]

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
        board_id = board_id_of(db, plan.board) if db else None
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
    taxonomy, oracle = _taxonomy_and_oracle(settings, dataset, users)
    judge, mapper = JudgeSettings(NO_JUDGE), settings.mapper
    if not settings.no_judge or (taxonomy and not mapper):
        judge, mapper = _judge_and_mapper(settings, dataset, entries, db)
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
    by_test = {EVIDENCE: users, TASTE: [user for group in groups for user in group.members]}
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
        listed = set(settings.user_ids)
    elif settings.users is not None:
        listed = read_users_file(settings.users)
    else:
        return None
    for user in sorted(listed):
        dataset.history_length(user)  # refuses an unknown user
    return listed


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
    board_id = board_id_of(db, board) if db else None
    stored = taste.board_groups(db, board_id) if db and board_id else []
    groups = [group for group in stored if group.number]
    return choose_groups(holdout, board.seed, groups, settings.num_users, listed)


def _stored_users(db: Database | None, board: Board) -> StoredUsers:
    board_id = board_id_of(db, board) if db else None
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
        raise InputError("--predictions takes one -m: your own name for what made them.")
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


# The taxonomy and the oracle, each of which can imply the other


def _taxonomy_and_oracle(
    settings: RunSettings, dataset: Dataset, users: list[str]
) -> tuple[Taxonomy | None, GivenOracle | None]:
    oracle, name, path = None, "official", None
    if isinstance(settings.oracle, Oracle):
        oracle, name = settings.oracle, "given"
    elif settings.oracle and settings.oracle != NO_ORACLE:
        path = Path(settings.oracle)
        oracle, name = Oracle.from_file(settings.oracle), path.name

    taxonomy = _taxonomy(settings, dataset, oracle, path)
    if dataset.official and settings.oracle is None:
        if taxonomy and taxonomy.signature != OFFICIAL_SIGNATURE:
            log.info("The official oracle needs the official taxonomy, so it is not used.")
        else:
            oracle = load_bundled_oracle()
    if not oracle:
        if settings.freeze_oracle:
            raise InputError("--freeze-oracle needs the file to freeze. Give it with --oracle.")
        return taxonomy, None
    return taxonomy, GivenOracle.checked(
        oracle,
        name,
        taxonomy=taxonomy,
        taxonomy_was_named=bool(settings.taxonomy),
        user_ids=users,
        frozen=settings.freeze_oracle,
        data_digest=None if settings.same_users else dataset.digest,
    )


def _taxonomy(
    settings: RunSettings, dataset: Dataset, oracle: Oracle | None, oracle_path: Path | None
) -> Taxonomy | None:
    """The one that was named; else the official one for the official oracle or split; else ours."""
    if settings.no_taxonomy:
        if settings.taxonomy:
            raise InputError("Give --taxonomy or --no-taxonomy, not both.")
        return None
    if given := settings.taxonomy:
        return given if isinstance(given, Taxonomy) else named_taxonomy(given)
    implied = oracle.taxonomy if oracle else None
    if implied != OFFICIAL_SIGNATURE and (implied or not dataset.official):
        return load_default_taxonomy()
    beside = oracle_path.with_name("categories.csv") if oracle_path else None
    if beside and beside.is_file():  # as in the reference's checkout, which spares a download
        try:
            if (found := Taxonomy.from_csv(beside)).signature == OFFICIAL_SIGNATURE:
                return found
        except InputError:
            log.debug("%s is not a taxonomy", beside)
    return named_taxonomy("official")


# The judge


def available_embedded_judge() -> str:
    """MiniLM if it is here or can be downloaded, else the judge that needs no download."""
    try:
        built_in_judge(MINILM)
    except DownloadError:
        log.warning("MiniLM could not be downloaded, so the cruder %s is the judge.", LEXICAL)
        return LEXICAL
    return MINILM


def _judge_and_mapper(
    settings: RunSettings, dataset: Dataset, entries: list[Entry], db: Database | None
) -> tuple[JudgeSettings, JudgeSettings | None]:
    """Those that were named; else those of this dataset's latest run; else the default."""
    judge, mapper = settings.judge, settings.mapper
    if judge.name is None:
        if latest := latest_judged_run(db, dataset.stored_digests) if db else None:
            board, run = latest
            judge = _at_its_models_client(judge.or_that_of(board), settings.models)
            _check_inherited_judge(judge, run, settings.models, entries)
            log.info("Judge: %s, as in this dataset's latest run.", board.judge_label)
            if board.mapper and not mapper and not settings.no_taxonomy:
                mapper = JudgeSettings(board.mapper, connection=judge.connection)
                _check_inherited_judge(mapper, run, settings.models, entries)
                log.info("Mapper: %s, likewise.", board.mapper)
        else:
            judge = replace(judge, name=_default_judge(settings, dataset))
            judge = _at_its_models_client(judge, settings.models)
    if not judge.makes_calls and judge.name != SELF_JUDGE:
        judge = replace(judge, sampling=Sampling())
    return judge, None if mapper and mapper.label == judge.label != SELF_JUDGE else mapper


def _default_judge(settings: RunSettings, dataset: Dataset) -> str:
    """The first model, if it is the only language model; or MiniLM, if it is none."""
    prompted = [one for one in settings.models if is_llm(one.name) and not one.predictions]
    models = {(one.name, place_of(one.connection, one.name)) for one in prompted}
    if len(models) > 1 and not settings.no_judge:
        raise InputError(
            "Several language models need a --judge, since each may favour its own answers. Give "
            f"one from outside the ranking, or {MINILM}, which needs no key."
        )
    if prompted and prompted[0] is settings.models[0]:
        return prompted[0].name
    require_english(dataset)
    return MINILM


def _at_its_models_client(judge: JudgeSettings, models: Sequence[ModelSettings]) -> JudgeSettings:
    """A default judge that is one of a Python caller's clients is reached through that client."""
    for model in models:
        if model.name == judge.name and isinstance(model.connection, ClientConnection):
            return replace(judge, connection=model.connection)
    return judge


def _check_inherited_judge(
    judge: JudgeSettings, latest: RunDetails, models: Sequence[ModelSettings], entries: list[Entry]
) -> None:
    """A judge may follow its own model to a new URL, but not somebody else's."""
    if not judge.makes_calls or judge.url_was_given or is_local(judge.name):
        return
    if latest.judge_url == place_of(judge.connection, judge.name):
        return
    is_a_model = any(model.name == judge.name and not model.predictions for model in models)
    same_models = {entry.label for entry in entries} <= set(latest.entries)
    if not is_a_model and not (same_models and latest.judge_url == latest.model_url):
        raise misplaced_judge(judge, latest, "This dataset's judge", "this run")


def misplaced_judge(judge: JudgeSettings, last: RunDetails, whose: str, what: str) -> InputError:
    """The refusal to look for a stored judge at a URL that nobody has said it is at."""
    return InputError(
        f"{whose} is {judge.name}, last reached at {last.judge_url or 'a client in Python'}, but "
        f"{what} would look for it at {place_of(judge.connection, judge.name)}. Say where it is "
        "with --judge-base-url, or choose another --judge."
    )


# Resuming


def _engine_to_resume_with(
    settings: RunSettings, plan: Plan, db: Database | None
) -> EngineSettings:
    """Let a --fresh run go on where the same one stopped, so that it too pays for no call twice."""
    board_id = board_id_of(db, plan.board) if db else None
    shard = list(settings.shard) if settings.shard else None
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
