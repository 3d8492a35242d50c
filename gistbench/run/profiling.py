"""`profile`: every user's likes and dislikes, from their newest rows, as the taste test asks."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from gistbench.client.calls import Chat
from gistbench.client.engine import Engine, EngineSettings
from gistbench.client.keys import HIDDEN
from gistbench.client.tasks import run_jobs, run_sync
from gistbench.data import Dataset
from gistbench.data.dataset import sample_ids
from gistbench.errors import EndpointError, IncompleteError, InputError
from gistbench.files import StrPath, writing_text
from gistbench.judges.base import MINILM
from gistbench.options.runs import ModelOptions, ProfileOptions, PromptOptions
from gistbench.profilers.base import Profiler
from gistbench.profilers.predictions import WHOLE_HISTORY
from gistbench.records.board import Board, Entry, Sampling
from gistbench.records.evidence import NO_ANSWER, UserResult
from gistbench.records.outcome import TASTE
from gistbench.records.rule import EvidenceRule
from gistbench.records.taxonomy import NO_TAXONOMY
from gistbench.run.engines import open_engine
from gistbench.run.estimate import add_lacking, sample_of
from gistbench.run.forgotten import check_nobody_was_forgotten, leave_out_forgotten
from gistbench.run.inheriting import boards_of
from gistbench.run.jobs import Estimate, Progress, ShowProgress, rows_at_once
from gistbench.run.monitor import MOST_REFUSED_USERS
from gistbench.run.plan import Plan
from gistbench.run.rehearsal import rehearsing
from gistbench.run.settings import ModelSettings, engine_settings, model_endpoint, model_settings
from gistbench.run.users_file import read_users_file
from gistbench.steps.extraction import extract
from gistbench.store.boards import board_taxonomy
from gistbench.store.database import Database, cache_path_of
from gistbench.store.origins import entry_origins
from gistbench.store.taste import row_limit
from gistbench.text import plural

log = logging.getLogger(__name__)

Record = dict[str, Any]

_USERS_REHEARSED = 1000
_ASSUMPTIONS = (
    f"The prompts of up to {_USERS_REHEARSED:,} users are measured, and looked up in the call "
    "cache. Replies are taken to be of the usual length, with no re-asks or reasoning tokens."
)


@dataclass(frozen=True)
class Profiling:
    """A checked job. `row_limit` is the most rows that the taste test could show the model."""

    plan: Plan
    model: ModelSettings
    engine: EngineSettings
    user_ids: Sequence[str]
    row_limit: int | None
    with_interests: bool

    @classmethod
    def prepare(
        cls,
        name: str,
        options: ProfileOptions,
        dataset: Dataset,
        db: Database | None,
        *,
        with_interests: bool,
    ) -> "Profiling":
        """A `name` that is an entry of this dataset's boards is asked as that entry was."""
        endpoint = model_endpoint(options)
        model = model_settings(name, ModelOptions.of(options), endpoint)
        signals, taxonomy, limit = dataset.config.signals, None, None
        board = Board(dataset.digest, MINILM, NO_TAXONOMY, EvidenceRule(signals), seed=options.seed)
        label = model.entry.label
        stored = next((one for one in boards_of(dataset, db) if label in one.entries), None)
        if db and stored:
            log.info("%s is asked as it was on board %d.", label, stored.id)
            board = replace(stored.board, rule=replace(stored.board.rule, signals=signals))
            taxonomy, limit = board_taxonomy(db, stored.id), row_limit(db, stored.id, label)
            if not PromptOptions.of(options).given:
                model = replace(model, entry=_as_stored(stored.entries[label]))
            if (origins := entry_origins(db, stored.id, model.entry)) and not options.object_name:
                dataset.config = replace(dataset.config, object_name=origins[-1].object_name)

        listed = dataset.known(read_users_file(options.users)) if options.users else None
        users = sample_ids(listed or dataset.user_ids, options.num_users, options.seed)
        dataset, users = leave_out_forgotten(dataset, users, db)
        return cls(
            Plan(dataset, board, taxonomy, [model.entry], [TASTE], {}, None),
            model,
            engine_settings(options, endpoint, batch=options.batch),
            options.shard.of(users) if options.shard else users,
            limit,
            with_interests,
        )

    def estimate(self, store: StrPath) -> Estimate:
        estimate = Estimate(plural(len(self.user_ids), "user"), _ASSUMPTIONS)
        model, users = self.model, sample_of(self.user_ids, self.plan.dataset, _USERS_REHEARSED)
        if not users or not self.plan.is_prompted(model.entry):
            return estimate

        async def rehearse(profiler: Profiler) -> None:
            for user in users:
                await self._profile(profiler, user)

        with rehearsing(self.engine, cache_path_of(store)) as rehearsal:
            chat = partial(rehearsal.chat, model.name, model.connection)
            run_sync(rehearse(self._profiler(chat)))
        prices = {model.name: self.engine.price(model.name, model.connection.address)}
        add_lacking(estimate, rehearsal, len(self.user_ids) / len(users), prices)
        return estimate

    async def write(self, path: Path, store: StrPath, show_progress: ShowProgress) -> "Written":
        """Write a line for each user, in order, as their replies come.

        The store is made if it is new, since `store forget` erases a user's calls through it.
        """
        progress = Progress("user", total=len(self.user_ids))

        def connect(engine: Engine) -> Profiler:
            return self._profiler(partial(self.model.connection.connect, engine, self.model.name))

        opening = open_engine(self.engine, cache_path_of(store), connect, progress, show_progress)
        async with opening as (engine, profiler):
            with Database(store, create=True) as db, db.in_use(), _writing(path, self) as written:
                check_nobody_was_forgotten(self.plan.dataset, db)
                await self._profile_all(engine, profiler, progress, written)
                if why := progress.why_incomplete():
                    raise IncompleteError(why)
        return written

    async def _profile_all(
        self, engine: Engine, profiler: Profiler, progress: Progress, written: "Written"
    ) -> None:
        dataset, most_rows = self.plan.dataset, rows_at_once(self.engine.batch)

        async def work(user_id: str) -> None:
            record = None
            with progress.job():
                record = await self._profile(profiler, user_id)
            written.add(user_id, record)
            self._require_an_answer(written, MOST_REFUSED_USERS)

        def memory_share(user_id: str) -> float:
            return dataset.history_length(user_id) / most_rows

        await run_jobs(engine, self.user_ids, work, memory_share, jobs_are_users=True)
        self._require_an_answer(written, 1)

    def _require_an_answer(self, written: "Written", after_users: int) -> None:
        if written.unanswered == written.users >= after_users:
            raise EndpointError(
                f"Every prompt sent to {self.model.name} was refused, filtered or answered with "
                "nothing. Check the account, its content filter and the server's chat template."
            )

    def _profiler(self, chat: Callable[[Sampling], Chat]) -> Profiler:
        """`chat` is called only for a language model."""
        plan, entry = self.plan, self.model.entry
        profilers = plan.profilers(entry, lambda key: chat(key.sampling), plan.profiler_context)
        return profilers[TASTE]

    async def _profile(self, profiler: Profiler, user_id: str) -> Record:
        history, most_rows = self.plan.dataset.history(user_id), self.model.entry.max_history
        taste = await profiler.taste(history.newest(most_rows), self.row_limit)
        record: Record = {"user_id": user_id, "likes": taste.likes, "dislikes": taste.dislikes}
        if self.with_interests:
            await extract(profiler, history, most_rows, result := UserResult())
            record["interests"] = [
                finding.as_prediction(cited.object_id for cited in finding.citations)
                for finding in result.findings
                if finding.citations
            ]
        return (
            record | ({"failure": taste.failure} if taste.failure else {}) | {WHOLE_HISTORY: True}
        )


def _as_stored(entry: Entry) -> Entry:
    if HIDDEN in json.dumps(entry.sampling.extra_body):
        raise InputError(
            f"{entry.label} had a key in its extra body, which no store keeps. Give -m "
            f"{entry.model} with its settings."
        )
    return entry


class Written:
    """Writes records in the order of `user_ids`, and counts the users who have one."""

    def __init__(self, file: TextIO, user_ids: Sequence[str]) -> None:
        self.users = self.unusable = self.unanswered = 0
        self._file, self._user_ids, self._position = file, user_ids, 0
        self._waiting: dict[str, Record | None] = {}

    def add(self, user_id: str, record: Record | None) -> None:
        """A user whose call failed has no record."""
        if record:
            self.users += 1
            self.unusable += "failure" in record
            self.unanswered += record.get("failure") in NO_ANSWER
        self._waiting[user_id] = record
        while self._waiting and (user := self._user_ids[self._position]) in self._waiting:
            self._write(self._waiting.pop(user))
            self._position += 1

    def finish(self) -> None:
        """Write the records that wait for a user whom a stop has cut short."""
        for user in sorted(self._waiting):
            self._write(self._waiting.pop(user))

    def _write(self, record: Record | None) -> None:
        if record:
            print(json.dumps(record, ensure_ascii=False), file=self._file, flush=True)


@contextmanager
def _writing(path: Path, job: Profiling) -> Iterator[Written]:
    """An incomplete job keeps what it has, unless that would replace a file with more users."""
    stop = None
    with writing_text(path) as file:
        written = Written(file, job.user_ids)
        try:
            yield written
        except IncompleteError as error:
            written.finish()
            if written.users == written.unanswered or written.users < _lines_in(path):
                raise IncompleteError(f"{error} {path} was not written.") from None
            users = f"{written.users:,} of {plural(len(job.user_ids), 'user')}"
            stop = IncompleteError(f"{error} {path} has only {users}.")
    if stop:
        raise stop


def _lines_in(path: Path) -> int:
    if not path.is_file():
        return 0
    with path.open("rb") as file:
        return sum(1 for _ in file)
