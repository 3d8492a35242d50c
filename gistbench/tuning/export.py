"""Training examples from a board: a run's real prompts, with its teachers' answers."""

import json
import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from gistbench.data import Dataset, Layout
from gistbench.data.holdout import hold_out
from gistbench.errors import InputError
from gistbench.files import replacing
from gistbench.records.board import NO_JUDGE, Entry, is_llm
from gistbench.records.outcome import TASTE
from gistbench.records.places import urls_of
from gistbench.records.taste import DEFAULT_HOLDOUT, users_in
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
from gistbench.store.taste import board_groups
from gistbench.text import listing, plural
from gistbench.tuning.board_log import find_log, licence_notice
from gistbench.tuning.lessons import InterestLessons, Lessons, Student, TasteLessons

log = logging.getLogger(__name__)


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
    taste: bool,
    prompt_completion: bool,
) -> Exported:
    """Write what `models` verified. `dataset` and `layout` say where the log is, if it moved."""
    if not taste:
        require_evidence_test(db, stored, "to train on, but for --taste")
    teachers = choose_teachers(stored, models)
    student = student_of(db, stored, teachers, chunk_size, taste=taste)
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

    lessons = (
        TasteLessons(db, stored, data, teachers, student)
        if taste
        else InterestLessons(db, stored, data, teachers, student, keep_empty)
    )
    with db.transaction(writing=False):
        files = _write_files(lessons, path, held_out, student, prompt_completion)
    log.info("Taught by %s.", listing(entry.label for entry in teachers))
    for (noun, reason), count in lessons.left_out.items():
        log.info("Left out: %s %s.", plural(count, noun), reason)
    for note in [*stored.board.caveats, licence_notice(data)]:
        log.info("%s", note)

    options |= {"users": beside.users, "chunk_size": student.chunk_size}
    if student.prompt:
        options["taste_prompt" if taste else "prompt"] = beside.prompt
    if taste:
        options["only"] = TASTE
    if student.object_name != data.config.object_name:
        options["object_name"] = student.object_name
    return Exported(files, held_out, options | _options_to_join(db, stored))


def _new_texts(beside: SplitFiles, held_out: Sequence[str], student: Student) -> dict[Path, bytes]:
    """The files for `run --users` and `--prompt`, unless they are there as they should be."""
    texts = {beside.users: users_file_text(held_out).encode()}
    if prompt := student.prompt:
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


def student_of(
    db: Database,
    stored: StoredBoard,
    teachers: Sequence[Entry],
    chunk_size: int | None,
    *,
    taste: bool,
) -> Student:
    """The settings that the prompted teachers share. Where they differ, the defaults."""
    prompted, object_names = [], []
    for entry in teachers:
        origins = entry_origins(db, stored.id, entry)
        if origins and is_llm(entry.model) and not origins[-1].from_file:
            prompted.append(entry)
            object_names.append(origins[-1].object_name)
    sizes = {one.chunk_size for one in prompted}
    prompts = {one.taste_prompt if taste else one.prompt for one in prompted}
    if len(prompts) > 1:
        log.warning("The teachers had different prompts, so the examples have the default one.")
    return Student(
        chunk_size or (sizes.pop() if len(sizes) == 1 else Entry.chunk_size),
        prompts.pop() if len(prompts) == 1 else None,
        object_names[0] if prompted else stored.runs[-1].details.object_name,
    )


def held_out_users(db: Database, stored: StoredBoard, data: Dataset, share: float) -> list[str]:
    """The board's users who are for testing, whoever teaches. Each side gets at least one."""
    board, groups = stored.board, board_groups(db, stored.id)
    users = {*board_users(db, stored.id), *users_in(groups)}
    testing = users_for_testing(hold_out(data, board.holdout or DEFAULT_HOLDOUT), board.seed, share)
    held_out = users & testing or {min(users, key=lambda user: digest("split", board.seed, user))}
    if held_out == users:
        raise InputError(
            f"--split {share:g} leaves none of the {plural(len(users), 'user')} of board "
            f"{stored.id} to train on. Run more users, or lower it."
        )
    return sorted(held_out)


def _write_files(
    lessons: Lessons, path: Path, held_out: Sequence[str], student: Student, in_columns: bool
) -> list[Written]:
    """Write the training file, and the files of any `held_out` users. All, or none."""
    beside, prompts_seen = SplitFiles.beside(path), set[str]()

    def write(target: Path, users: Iterable[str]) -> Written:
        written, scratch = Written(target), files.enter_context(replacing(target))
        with scratch.open("w", encoding="utf-8", newline="") as file:
            for user_id, (prompt, answer) in ((u, one) for u in users for one in lessons.of(u)):
                if (key := digest(prompt)) in prompts_seen:
                    lessons.left_out["repeated prompt", "that another user has too"] += 1
                    continue
                prompts_seen.add(key)
                reply = [{"role": "assistant", "content": _compact(answer)}]
                columns = {"prompt": prompt, "completion": reply}
                file.write(_compact(columns if in_columns else {"messages": prompt + reply}) + "\n")
                written.examples += 1
                written.empty += not answer
                written.users.add(user_id)
        return written

    with ExitStack() as files:
        others = []
        if held_out:  # first, so that a prompt which both sides have is not trained on
            others.append(write(beside.examples, sorted(lessons.users.intersection(held_out))))
            for target, text in _new_texts(beside, held_out, student).items():
                files.enter_context(replacing(target)).write_bytes(text)
        training = write(path, users := sorted(lessons.users.difference(held_out)))
        if training.examples == training.empty:
            raise InputError(
                f"There is nothing to train on for {plural(len(users), 'training user')}: "
                f"{lessons.why_none}"
            )
    return [training, *others]


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
