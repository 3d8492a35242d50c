"""Training examples from a board: each chunk's real prompt, answered with verified evidence."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from gistbench.client.calls import Messages
from gistbench.data import Dataset, Layout
from gistbench.data.holdout import hold_out
from gistbench.errors import InputError
from gistbench.files import replacing
from gistbench.profilers.llm import chunk_requests
from gistbench.records.board import NO_JUDGE, Entry, is_llm
from gistbench.records.engagement import History
from gistbench.records.evidence import UserResult
from gistbench.records.places import urls_of
from gistbench.records.taste import DEFAULT_HOLDOUT
from gistbench.run.reproduction import Table
from gistbench.run.split import users_for_testing
from gistbench.run.users_file import users_file_text
from gistbench.scoring import require_evidence_test
from gistbench.seeds import digest
from gistbench.store.boards import StoredBoard
from gistbench.store.database import Database
from gistbench.store.origins import entry_origins
from gistbench.store.outputs import check_output_of
from gistbench.store.queries import board_users
from gistbench.store.results import load_history, load_result
from gistbench.store.taste import board_groups
from gistbench.text import listing, name_key, plural
from gistbench.tuning.answers import TaughtInterest, count_signals, taught_in_chunk
from gistbench.tuning.board_log import find_log, licence_notice

log = logging.getLogger(__name__)

_WHY_LEFT_OUT = {
    "user": "whom no teacher has finished",
    "chunk": "with no verified interest (see --keep-empty)",
    "verified interest": "with too little evidence of their own in any one chunk",
    "repeated prompt": "that another user has too",
}


@dataclass
class Written:
    """What went into one file of examples."""

    path: Path
    examples: int = 0
    empty: int = 0
    users: set[str] = field(default_factory=set)


class SplitFiles(NamedTuple):
    """What `--split` writes beside the training file. `prompt` is only for custom instructions."""

    examples: Path
    users: Path
    prompt: Path

    @classmethod
    def beside(cls, path: Path) -> "SplitFiles":
        endings = (f"heldout{path.suffix}", "heldout-users.txt", "prompt.txt")
        return cls(*(path.parent / f"{path.stem}.{ending}" for ending in endings))


class Exported(NamedTuple):
    """The files of examples, and the users held out. `run_options` evaluate a model on those."""

    files: list[Written]
    held_out: list[str]
    run_options: Table


def export_examples(
    db: Database,
    stored: StoredBoard,
    path: Path,
    models: Sequence[str],
    dataset: str | None,
    layout: Layout,
    *,
    split: float | None,
    chunk_size: int | None,
    keep_empty: bool,
) -> Exported:
    """Write what `models` verified. `dataset` and `layout` say where the log is, if it moved."""
    require_evidence_test(db, stored, "to train on")
    teachers = choose_teachers(stored, models)
    student = student_of(db, stored, teachers, chunk_size)
    if layout.object_name:
        student = student._replace(object_name=layout.object_name)
    data, options = find_log(db, stored, dataset, layout)
    held_out = held_out_users(db, stored, data, split) if split else []
    beside = SplitFiles.beside(path)
    if not split and beside.users.exists():
        raise InputError(
            f"{beside.users} is from an earlier --split, and {path} would now train on those "
            "users. Give --split again, or another file."
        )
    texts = _new_texts(beside, held_out, student) if split else {}
    for target in (path, *([beside.examples] if split else ()), *texts):
        check_output_of(db.path, target, [options["path"], options.get("items")])

    export = TrainingExport(db, stored, data, teachers, student, keep_empty)
    files = export.write(path, held_out)
    export.log_notes()

    options |= {"users": beside.users, "chunk_size": student.entry.chunk_size}
    if student.entry.prompt:
        options["prompt"] = beside.prompt
    if student.object_name != data.config.object_name:
        options["object_name"] = student.object_name
    return Exported(files, held_out, options | _options_to_join(db, stored))


def _new_texts(
    beside: SplitFiles, held_out: Sequence[str], student: "Student"
) -> dict[Path, bytes]:
    """The files for `run --users` and `--prompt`, unless they are there as they should be."""
    texts = {beside.users: users_file_text(held_out).encode()}
    if prompt := student.entry.prompt:
        texts[beside.prompt] = prompt.encode()
    return {
        path: text
        for path, text in texts.items()
        if not path.is_file() or path.read_bytes() != text
    }


def _options_to_join(db: Database, stored: StoredBoard) -> Table:
    """Those that add a model to this board, with no limit on its users."""
    board = stored.board
    sampling = {f"judge_{name}": value for name, value in asdict(board.judge_sampling).items()}
    if body := board.judge_sampling.extra_body:
        sampling["judge_extra_body"] = json.dumps(body)
    urls = [urls_of(run.details.judge_url) for run in stored.runs if run.details.judge_url]
    return {
        "num_users": None,
        "precision": None,
        "seed": board.seed,
        "judge": None if board.judge == NO_JUDGE else board.judge,
        "judge_base_url": urls[-1] if urls else None,
        **sampling,
        "results_db": db.path,
    }


def choose_teachers(stored: StoredBoard, models: Sequence[str]) -> list[Entry]:
    """The entries named, in that order; else all but the controls, with the baselines last."""
    stored.board.require_current("for training examples")
    if not models:
        teachers = [entry for entry in stored.entries.values() if not entry.is_control]
        if not teachers:
            raise InputError(f"Board {stored.id} has only controls. Run a model or a baseline.")
        return sorted(teachers, key=lambda entry: not is_llm(entry.model))
    teachers = [stored.entries[label] for label in dict.fromkeys(map(stored.label_of, models))]
    if controls := [entry.label for entry in teachers if entry.is_control]:
        raise InputError(
            f"{controls[0]} is a control, whose profiles are wrong on purpose. Give -m a model, a "
            "baseline or predictions."
        )
    return teachers


class Student(NamedTuple):
    """How the model in training is prompted. `entry` has the chunk size and the instructions."""

    entry: Entry
    object_name: str


def student_of(
    db: Database, stored: StoredBoard, teachers: Sequence[Entry], chunk_size: int | None
) -> Student:
    """The settings that the prompted teachers share. Where they differ, the defaults."""
    prompted, object_names = [], []
    for entry in teachers:
        origins = entry_origins(db, stored.id, entry)
        if origins and is_llm(entry.model) and not origins[-1].from_file:
            prompted.append(entry)
            object_names.append(origins[-1].object_name)
    sizes, prompts = {one.chunk_size for one in prompted}, {one.prompt for one in prompted}
    if len(prompts) > 1:
        log.warning("The teachers had different prompts, so the examples have the default one.")
    entry = Entry(
        "student",
        chunk_size=chunk_size or (sizes.pop() if len(sizes) == 1 else Entry.chunk_size),
        prompt=prompts.pop() if len(prompts) == 1 else None,
    )
    return Student(entry, object_names[0] if prompted else stored.runs[-1].details.object_name)


def held_out_users(db: Database, stored: StoredBoard, data: Dataset, share: float) -> list[str]:
    """The board's users who are for testing, whoever teaches. Each side gets at least one."""
    board, groups = stored.board, board_groups(db, stored.id)
    users = {*board_users(db, stored.id), *(user for group in groups for user in group.members)}
    testing = users_for_testing(hold_out(data, board.holdout or DEFAULT_HOLDOUT), board.seed, share)
    held_out = users & testing or {min(users, key=lambda user: digest("split", board.seed, user))}
    if held_out == users:
        raise InputError(
            f"--split {share:g} leaves none of the {plural(len(users), 'user')} of board "
            f"{stored.id} to train on. Run more users, or lower it."
        )
    return sorted(held_out)


def _is_complete(result: UserResult) -> bool:
    """Whether a chunk's lack of a verified interest cannot be due to a failure."""
    lost = result.failures or result.counters.truncated_chunks
    return not lost and all(finding.verified is not None for finding in result.findings)


@dataclass
class TrainingExport:
    """Writes a board's examples, and counts in `left_out` what it could not use.

    A chunk with nothing to teach is answered `[]` where it has too few positives for any interest.
    Otherwise nothing shows that `[]` is right, and the chunk is left out unless `keep_empty`.
    """

    db: Database
    stored: StoredBoard
    dataset: Dataset
    teachers: Sequence[Entry]
    student: Student
    keep_empty: bool = False
    left_out: Counter[str] = field(default_factory=Counter)
    _prompts_seen: set[str] = field(default_factory=set)

    def write(self, path: Path, held_out: Sequence[str] = ()) -> list[Written]:
        """Write the training file, and the files of any `held_out` users. All, or none."""
        beside, written = SplitFiles.beside(path), []
        with self.db.transaction(writing=False), ExitStack() as files:
            if held_out:  # first, so that a prompt which both sides have is not trained on
                scratch = files.enter_context(replacing(beside.examples))
                written.append(self._write(beside.examples, scratch, held_out))
                for target, text in _new_texts(beside, held_out, self.student).items():
                    files.enter_context(replacing(target)).write_bytes(text)
            users = sorted(set(board_users(self.db, self.stored.id)) - set(held_out))
            training = self._write(path, files.enter_context(replacing(path)), users)
            if training.examples == training.empty:
                raise InputError(
                    f"There is nothing to train on: {listing(e.label for e in self.teachers)} "
                    "verified no interest whose evidence meets the rule within "
                    f"{plural(self.student.entry.chunk_size, 'row')}, for "
                    f"{plural(len(users), 'training user')}. Finish the run, choose another -m, or "
                    "raise --chunk-size."
                )
        return [training, *written]

    def log_notes(self) -> None:
        """Say who taught, what was left out, and what to know before training."""
        teachers = listing(entry.label for entry in self.teachers)
        log.info("Taught by %s, in chunks of %d.", teachers, self.student.entry.chunk_size)
        for noun, reason in _WHY_LEFT_OUT.items():
            if count := self.left_out[noun]:
                log.info("Left out: %s %s.", plural(count, noun), reason)
        for note in [*self.stored.board.caveats, licence_notice(self.dataset)]:
            log.info("%s", note)

    def _write(self, path: Path, scratch: Path, users: Sequence[str]) -> Written:
        written = Written(path)
        with scratch.open("w", encoding="utf-8", newline="") as file:
            for user_id in users:
                for prompt, taught in self._examples(self.dataset.history(user_id)):
                    answer = _compact([one.as_reply() for one in taught])
                    messages = [*prompt, {"role": "assistant", "content": answer}]
                    file.write(_compact({"messages": messages}) + "\n")
                    written.examples += 1
                    written.empty += not taught
                    written.users.add(user_id)
        return written

    def _examples(self, history: History) -> Iterator[tuple[Messages, list[TaughtInterest]]]:
        if not (profiles := self._profiles(history.user_id)):
            self.left_out["user"] += 1
            return
        board, (entry, object_name) = self.stored.board, self.student
        rows = len(history.engagements)
        history = history.newest(max(teacher.max_history or rows for teacher in profiles))
        keeps_empty = self.keep_empty and all(map(_is_complete, profiles.values()))
        untaught = {
            name_key(finding.name)
            for result in profiles.values()
            for finding in result.findings
            if finding.verified
        }
        requests = chunk_requests(history, entry, board, object_name)
        for chunk, request in zip(history.chunks(entry.chunk_size), requests, strict=True):
            shown = History(history.user_id, chunk).objects
            taught = taught_in_chunk(shown, profiles, board.rule)
            untaught -= {name_key(one.finding.name) for one in taught}
            could_hold_one = board.rule.enough_positives(count_signals(shown.values()))
            if not taught and could_hold_one and not keeps_empty:
                self.left_out["chunk"] += 1
            elif (key := digest(request.messages)) in self._prompts_seen:
                self.left_out["repeated prompt"] += 1
            else:
                self._prompts_seen.add(key)
                yield request.messages, taught
        self.left_out["verified interest"] += len(untaught)

    def _profiles(self, user_id: str) -> dict[Entry, UserResult]:
        """The user's finished results, in the order of the teachers."""
        history = load_history(self.db, self.stored.dataset_id, user_id)
        results = {
            entry: load_result(self.db, self.stored.id, entry.label, history)
            for entry in self.teachers
        }
        return {entry: result for entry, result in results.items() if result and result.finished}


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
