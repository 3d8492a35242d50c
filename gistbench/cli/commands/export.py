"""`gistbench export`: write a board's verdicts as CSV, its profiles, or training examples."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gistbench.cli.flags import layout_options
from gistbench.cli.help import Command, option
from gistbench.cli.options import (
    POSITIVE_INTEGER,
    Finite,
    board_options,
    models_option,
    results_db_option,
)
from gistbench.cli.run_commands import run_flags
from gistbench.cli.terminal import notice, show
from gistbench.errors import InputError
from gistbench.records.outcome import EVIDENCE, TASTE
from gistbench.text import listing, plural

if TYPE_CHECKING:
    from gistbench.data import Layout
    from gistbench.tuning.export import Exported

_TRAINING = "Training examples"


@click.command(
    "export",
    cls=Command,
    example="gistbench export -o tables/\n"
    "gistbench export -m gpt-5.4 --predictions gpt-5.4.jsonl\n"
    "gistbench export -m gpt-5.4 --training train.jsonl --split 0.2",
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
@option(
    "--taste", is_flag=True, group=_TRAINING, help="Teach likes and dislikes, and not interests."
)
@option(
    "--prompt-completion",
    is_flag=True,
    group=_TRAINING,
    help="Write the columns prompt and completion, for TRL to train on the answers alone.",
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
    from gistbench.analysis.shortfall import find_shortfalls, shortfall_caveats
    from gistbench.scoring import require_evidence_test
    from gistbench.store.boards import find_board
    from gistbench.store.database import Database
    from gistbench.store.exporting import export_predictions, export_tables, held_out_note
    from gistbench.store.outputs import check_output_of
    from gistbench.store.queries import tests_taken
    from gistbench.store.reference import MAP_FILE, METRICS_FILE
    from gistbench.tuning.board_log import is_moved_log
    from gistbench.tuning.export import export_examples

    if training and (output or predictions):
        raise InputError("--training goes alone. Export -o or --predictions in another command.")
    if not (output or predictions or training):
        raise InputError(
            "Say what to write: -o DIR for the CSV files, --predictions FILE, or --training FILE."
        )
    if not training and (any(of_training.values()) or layout != type(layout)()):
        raise InputError(
            "The options for training examples, and for your own log, go with --training. Leave "
            "them out."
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
        check_output_of(results_db, table, [predictions])
    if predictions:
        check_output_of(results_db, predictions)
    with Database(results_db) as db:
        has_moved = training and is_moved_log(db, dataset)
        stored = find_board(db, None if has_moved else dataset, board_id, models)
        for caveat in shortfall_caveats(find_shortfalls(db, stored)):
            notice(caveat)
        if training:
            path = Path(training)
            _show_exported(
                export_examples(db, stored, path, models, dataset, layout, **of_training)
            )
            return
        if output or verified_only:
            require_evidence_test(db, stored, "to export")
        taken = tests_taken(db, stored.id)
        if predictions:
            if not models and len(stored.entries) > 1:
                raise InputError(f"Say whose profiles with -m: {listing(stored.entries, 20)}.")
            label = stored.label_of(next(iter(models or stored.entries)))
            count = export_predictions(db, stored, label, predictions, verified_only=verified_only)
            show(f"Wrote {predictions}: {plural(count, 'profile')} by {label}.")
            if TASTE in taken and not verified_only:
                notice(_how_to_get_lift(stored.board.holdout, EVIDENCE in taken))
        if output:
            count = export_tables(db, stored, Path(output))
            show(f"Wrote {tables[0]} and {tables[1]}: {plural(count, 'profile')}.")
        if note := held_out_note(stored):
            then = " Give `run --predictions` the same --holdout." if predictions else ""
            lost = " The CSV files do not say so, and hold no taste_auc." if output else ""
            notice(note + then + lost)
        if output and TASTE in taken:
            notice(
                "The CSV files hold the evidence test alone. `score -o` writes each user's lift."
            )
        if output:
            notice(
                f"The CSV files do not name the judge ({stored.board.judge_label}) or the "
                f"taxonomy. To read them back: gistbench import {shlex.quote(output)} "
                f"{_taxonomy_option(stored.board.taxonomy)} --results-db NEW.db"
            )


def _how_to_get_lift(share: float | None, has_interests: bool) -> str:
    advice = f"For lift from its likes and dislikes, give `run --predictions` --holdout {share}"
    if has_interests:
        return f"{advice}, and take out the interests, which were made from whole histories."
    return f"{advice}."


def _taxonomy_option(signature: str) -> str:
    name = signature.partition("@")[0]
    return {"none": "--no-taxonomy", "custom": "--taxonomy FILE"}.get(name, f"--taxonomy {name}")


def _show_exported(exported: "Exported") -> None:
    for file in exported.files:
        empty = f", {file.empty:,} of them answered []" if file.empty else ""
        users = plural(len(file.users), "user")
        show(f"Wrote {file.path}: {plural(file.examples, 'example')} from {users}{empty}.")
    if exported.held_out:
        options = exported.run_options
        show(f"Wrote {options['users']}: {plural(len(exported.held_out), 'held-out user')}.")
        words = ["gistbench", "run", "-m", "MODEL", "-d", options["path"], *run_flags(options)]
        show(f"To evaluate a model on them:\n  {shlex.join(words)}")
