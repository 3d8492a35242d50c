"""Options that several commands share, so that a flag means the same thing everywhere."""

import math
from collections.abc import Callable
from datetime import datetime
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from gistbench.cli.help import Decorator, option, options
from gistbench.errors import InputError
from gistbench.files.locations import DEFAULT_STORE, STORE_VARIABLE, default_store
from gistbench.judges.registry import BUILT_IN_JUDGES
from gistbench.metrics import METRICS
from gistbench.options.base import MOST
from gistbench.records.board import PROTOCOL_VERSION, check_runnable
from gistbench.text import listing


class Finite(click.FloatRange):
    """A range of floats that also refuses `nan` and `inf`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a finite number.", param, ctx)
        return number


def only_one(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> str | None:
    """For a flag that other commands let repeat, where click would take the last in silence."""
    if len(given) > 1:
        raise click.BadParameter("this command takes only one. Run it once for each.")
    return given[0] if given else None


def _runnable(_: click.Context, __: click.Parameter, protocol: int | None) -> int | None:
    if protocol is not None:
        check_runnable(protocol)
    return protocol


COUNT = click.IntRange(0, MOST)
POSITIVE_INTEGER = click.IntRange(1, MOST)
POSITIVE_NUMBER = Finite(min=0, min_open=True)

results_db_option: Decorator = option(
    "--results-db",
    metavar="DB",
    default=default_store,
    show_default=False,
    help=f"The SQLite store of results; by default {STORE_VARIABLE}, else {DEFAULT_STORE}.",
)
board_options: Decorator = options(
    option(
        "-d",
        "--dataset",
        metavar="NAME|PATH",
        help="The dataset, as `run` took it. Not needed where the store has only one.",
    ),
    option(
        "--board",
        "board_id",
        metavar="N",
        type=int,
        help="The board's number, as `score` shows it, where a dataset has several.",
    ),
)
user_option: Decorator = option(
    "--user",
    "user_id",
    metavar="ID",
    required=True,
    multiple=True,
    callback=only_one,
    help="The user's id.",
)
dataset_output_option: Decorator = option(
    "-o",
    "--output",
    metavar="FILE",
    required=True,
    help="The dataset to write: .parquet, .csv or .jsonl, the last two also with .gz.",
)
json_option: Decorator = option("--json", "as_json", is_flag=True, help="Print JSON.")
dry_run_option: Decorator = option(
    "--dry-run", is_flag=True, help="Estimate calls, tokens and cost, and call nothing."
)
median_option: Decorator = option(
    "--median", is_flag=True, help="Rank by the median over users, not the mean."
)
metric_option: Decorator = option(
    "--metric",
    metavar="KEY",
    type=click.Choice(list(METRICS), case_sensitive=False),
    help=f"Rank by this, not the score: {listing(METRICS)}. Only recall, ig_f1 and the score wait "
    "for three models.",
)
keep_first_option: Decorator = option(
    "--keep-first",
    is_flag=True,
    help="In a conflict, keep what the store or the earlier input has, and add the rest.",
)

# A command calls these with its own help and group.
models_option = partial(option, "-m", "--model", "models", metavar="NAME", multiple=True)
log_option = partial(
    option,
    "-d",
    "--dataset",
    metavar="NAME|PATH",
    help="A log's file or folder, hf:owner/name, or synthetic, demo or mock.",
)
num_users_option = partial(
    option,
    "-n",
    "--num-users",
    metavar="N",
    type=COUNT,
    default=0,
    help="How many users to sample; 0 is all.",
)
seed_option = partial(option, "--seed", metavar="N", type=int, default=42)
protocol_option = partial(
    option,
    "--protocol",
    metavar="N",
    type=int,
    callback=_runnable,
    expose_value=False,
    help=f"Stop unless this is the current protocol, which is {PROTOCOL_VERSION}.",
)
taxonomy_option = partial(option, "--taxonomy", metavar="default|official|FILE")


def judge_option(more_help: str = "", **settings: Any) -> Decorator:
    text = f"A model, or one of {listing(BUILT_IN_JUDGES)}. {more_help}"
    return option("--judge", metavar="NAME", help=text.strip(), **settings)


def sample_options(**settings: Any) -> Decorator:
    """Choose some of a board's users."""
    seed_help = "For the sample of users. By default the board's."
    return options(
        num_users_option(**settings), seed_option(default=None, help=seed_help, **settings)
    )


def format_options(command: Callable[..., Any]) -> Any:
    """Add `--format` and `--json`, and pass the command the one `output_format` that they give."""

    @option(
        "--format",
        "named",
        type=click.Choice(["terminal", "json", "csv", "markdown", "latex"], case_sensitive=False),
        help="How to print the result. By default, for a terminal.",
    )
    @json_option
    @wraps(command)
    def with_format(named: str | None, as_json: bool, **values: Any) -> Any:
        if as_json and named not in (None, "json"):
            raise InputError(f"Give --json or --format {named}, not both.")
        return command(**values, output_format="json" if as_json else named or "terminal")

    return with_format


report_options: Decorator = options(
    option(
        "--report",
        metavar="FILE",
        group="Output",
        help="Write a report: HTML if the name ends in .html, else Markdown.",
    ),
    option(
        "--report-dir",
        metavar="DIR",
        group="Output",
        help="Write the report in this folder, under a dated name unless --report gives one.",
    ),
)


def report_path(report: str | None, report_dir: str | None, kind: str) -> Path | None:
    if report is None and report_dir is None:
        return None
    return Path(report_dir or "") / (report or f"{kind}-{datetime.now():%Y%m%d-%H%M%S}.md")


def is_html(report: Path) -> bool:
    return report.suffix.lower() in (".html", ".htm")


def check_dry_run(dry_run: bool, as_json: bool) -> None:
    if dry_run and as_json:
        raise InputError("--dry-run prints a table. Leave --json out.")
