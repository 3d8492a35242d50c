"""`gistbench export`: write a board's verdicts as CSV, its profiles, or training examples."""

import json
import logging
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gistbench.cli.data_options import layout_options
from gistbench.cli.help import Command, option
from gistbench.cli.options import (
    POSITIVE_INTEGER,
    Finite,
    board_options,
    models_option,
    results_db_option,
)
from gistbench.cli.terminal import notice, show
from gistbench.errors import InputError
from gistbench.files import check_writable
from gistbench.records.board import NO_JUDGE
from gistbench.text import listing, plural

if TYPE_CHECKING:
    from gistbench.data import Layout
    from gistbench.store.boards import StoredBoard
    from gistbench.store.database import Database
    from gistbench.tuning.export import TrainingExport, Written

log = logging.getLogger(__name__)

_TRAINING = "Training examples"


@click.command(
    "export",
    cls=Command,
    example="gistbench export --results-db results.db -o tables/\n"
    "gistbench export --results-db results.db -m gpt-5.4 --predictions gpt-5.4.jsonl\n"
    "gistbench export --results-db results.db -m gpt-5.4 --training train.jsonl --split 0.2",
)
@results_db_option
@board_options
@option("-o", "--output", metavar="DIR", help="Write metrics.csv and taxonomy.csv in this folder.")
@option("--predictions", metavar="FILE", help="Write one model's profiles, to be judged again.")
@models_option(
    help="Whose profiles, where the board has several. With --training it is repeatable, and by "
    "default every entry but the controls."
)
@option(
    "--verified-only",
    is_flag=True,
    help="With --predictions: only the verified interests, each with its category.",
)
@option(
    "--training",
    metavar="FILE",
    group=_TRAINING,
    help="Write each chunk's prompt and its verified interests, as chat-format JSON Lines.",
)
@option(
    "--split",
    metavar="SHARE",
    type=Finite(0, 1, min_open=True, max_open=True),
    group=_TRAINING,
    help="Hold out this share of the users, such as 0.2, in files beside FILE.",
)
@option(
    "--chunk-size",
    metavar="N",
    type=POSITIVE_INTEGER,
    group=_TRAINING,
    help="Engagements in each example. By default as the models were run, else 100.",
)
@option(
    "--keep-empty",
    is_flag=True,
    group=_TRAINING,
    help="Answer a chunk without a verified interest with [], and do not leave it out.",
)
@layout_options
def command(
    *,
    results_db: str,
    dataset: str | None,
    board_id: int | None,
    output: str | None,
    predictions: str | None,
    models: Sequence[str],
    verified_only: bool,
    training: str | None,
    layout: "Layout",
    **of_training: Any,
) -> None:
    """Write a board's verdicts as CSV, a model's profiles, or training examples.

    The CSV files are those of the reference implementation, and `import` reads them back.
    `run --predictions` reads the profiles. `train` and fine-tuning services read the examples.
    """
    from gistbench.store.boards import find_board
    from gistbench.store.database import Database
    from gistbench.store.exporting import export_predictions, export_tables, held_out_note
    from gistbench.store.reference import MAP_FILE, METRICS_FILE

    if training and (output or predictions):
        raise InputError("--training goes alone. Export -o or --predictions in another command.")
    if not (output or predictions or training):
        raise InputError(
            "Say what to write: -o DIR for the CSV files, --predictions FILE, or --training FILE."
        )
    if not training and (any(of_training.values()) or layout != type(layout)()):
        raise InputError(
            "--split, --chunk-size, --keep-empty and the options for your own log go with "
            "--training. Leave them out."
        )
    if models and not (predictions or training):
        raise InputError(
            "-m goes with --predictions or --training. The CSV files hold every model."
        )
    if predictions and len(models) > 1:
        raise InputError("--predictions takes only one -m. Run it once for each.")
    if verified_only and not predictions:
        raise InputError(
            "--verified-only goes with --predictions. The CSV files hold every verdict, and "
            "training examples only what is verified."
        )
    if output and Path(output).suffix.lower() == ".csv" and not Path(output).is_dir():
        raise InputError(f"-o takes a folder, for {METRICS_FILE} and {MAP_FILE}, not {output}.")
    tables = [Path(output, name) for name in (METRICS_FILE, MAP_FILE)] if output else []
    for table in tables:
        check_writable(table, [results_db, predictions])
    if predictions:
        check_writable(predictions, [results_db])
    with Database(results_db) as db:
        has_moved = training and _is_moved_log(db, dataset)
        stored = find_board(db, None if has_moved else dataset, board_id, models)
        if training:
            _export_training(db, stored, Path(training), models, dataset, layout, **of_training)
            return
        if predictions:
            if not models and len(stored.entries) > 1:
                raise InputError(f"Say whose profiles with -m: {listing(stored.entries, 20)}.")
            label = stored.label_of(next(iter(models or stored.entries)))
            count = export_predictions(db, stored, label, predictions, verified_only=verified_only)
            show(f"Wrote {predictions}: {plural(count, 'profile')} by {label}.")
        if output:
            count = export_tables(db, stored, Path(output))
            show(f"Wrote {tables[0]} and {tables[1]}: {plural(count, 'profile')}.")
        if note := held_out_note(stored):
            then = " Give `run --predictions` the same --holdout." if predictions else ""
            lost = " The CSV files do not say so, and hold no taste_auc." if output else ""
            notice(note + then + lost)
        if output:
            notice(
                f"The CSV files do not name the judge ({stored.board.judge_label}) or the "
                f"taxonomy. To read them back: gistbench import {shlex.quote(output)} "
                f"{_taxonomy_option(stored.board.taxonomy)} --results-db NEW.db"
            )


def _taxonomy_option(signature: str) -> str:
    name = signature.partition("@")[0]
    return {"none": "--no-taxonomy", "custom": "--taxonomy FILE"}.get(name, f"--taxonomy {name}")


def _is_moved_log(db: "Database", dataset: str | None) -> bool:
    """Whether `-d` is a log that no run knew by that name, and so cannot choose the board."""
    from gistbench.store.boards import list_boards
    from gistbench.tuning.board_log import is_log

    return dataset is not None and is_log(dataset) and not list_boards(db, dataset)


def _export_training(
    db: "Database",
    stored: "StoredBoard",
    path: Path,
    models: Sequence[str],
    dataset: str | None,
    layout: "Layout",
    *,
    split: float | None,
    chunk_size: int | None,
    keep_empty: bool,
) -> None:
    from gistbench.store.exporting import held_out_note
    from gistbench.tuning import board_log
    from gistbench.tuning import export as training_data

    teachers = training_data.choose_teachers(stored, models)
    student = training_data.student_of(db, stored, teachers, chunk_size)
    if layout.object_name:
        student = student._replace(object_name=layout.object_name)
    held_out = training_data.held_out_users(db, stored, split) if split else []
    data, options = board_log.find_log(db, stored, dataset, layout)
    beside = training_data.SplitFiles.beside(path)
    for target in (path, *(beside if split else ())):
        check_writable(target, [db.path, options["path"], options.get("items")])

    export = training_data.TrainingExport(db, stored, data, teachers, student, keep_empty)
    _show_written(export, export.write(path, held_out))
    for note in filter(None, [*stored.board.caveats, held_out_note(stored)]):
        notice(note)
    notice(board_log.licence_notice(data))
    if split:
        show(f"Wrote {beside.users}: {plural(len(held_out), 'held-out user')}.")
        options |= {"users": beside.users, "chunk_size": student.entry.chunk_size}
        if student.entry.prompt:
            options["prompt"] = beside.prompt
        if student.object_name != data.config.object_name:
            options["object_name"] = student.object_name
        show(f"To evaluate a model on them:\n  {_run_command(db, stored, options)}")
    elif beside.users.exists():
        log.warning("%s is from an earlier --split. This file holds nobody out.", beside.users)


def _show_written(export: "TrainingExport", files: Sequence["Written"]) -> None:
    teachers = listing(entry.label for entry in export.teachers)
    notice(f"Taught by {teachers}, in chunks of {export.student.entry.chunk_size}.")
    for file in files:
        empty = f", {file.empty:,} of them answered []" if file.empty else ""
        users = plural(len(file.users), "user")
        show(f"Wrote {file.path}: {plural(file.examples, 'example')} from {users}{empty}.")
    reasons = {
        "user": "whom no teacher has finished",
        "chunk": "with no verified interest (see --keep-empty)",
        "verified interest": "with too little evidence of their own in any one chunk",
        "repeated prompt": "that another user has too",
    }
    for noun, reason in reasons.items():
        if count := export.left_out[noun]:
            notice(f"Left out: {plural(count, noun)} {reason}.")


def _run_command(db: "Database", stored: "StoredBoard", options: Mapping[str, Any]) -> str:
    """The command that adds a model to this board, given `run`'s other options by name."""
    board = stored.board
    sampling = {f"judge_{name}": value for name, value in asdict(board.judge_sampling).items()}
    if body := board.judge_sampling.extra_body:
        sampling["judge_extra_body"] = json.dumps(body)
    urls = [run.details.judge_url for run in stored.runs if run.details.judge_url]
    named = {
        **options,
        "num_users": None,
        "precision": None,
        "seed": board.seed,
        "judge": None if board.judge == NO_JUDGE else board.judge,
        "judge_base_url": urls[-1].split() if urls else None,
        **sampling,
        "results_db": db.path,
    }
    return shlex.join(["gistbench", "run", "-m", "MODEL", "-d", options["path"], *_flags(named)])


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    """Options by name, as the flags that `run` declares for them."""
    from gistbench.cli.commands.run import command as run_command

    for declared in run_command.params:
        if (value := options.get(declared.name or "")) is None or value == declared.default:
            continue
        if isinstance(value, bool):
            yield from declared.opts if value else declared.secondary_opts
            continue
        if isinstance(value, Mapping):
            value = [f"{name}={member}" for name, member in value.items()]
        for member in value if isinstance(value, list | tuple) else [value]:
            yield from (declared.opts[-1], str(member))
