"""The options that say how a result is printed, and where a report goes."""

from datetime import datetime
from pathlib import Path

import click

from gistbench.cli.help import Decorator, bundled, option, options
from gistbench.cli.options import json_option
from gistbench.errors import InputError


def _chosen(named: str | None, as_json: bool) -> str:
    if as_json and named not in (None, "json"):
        raise InputError(f"Give --json or --format {named}, not both.")
    return "json" if as_json else named or "terminal"


format_options: Decorator = bundled(
    "output_format",
    _chosen,
    named=option(
        "--format",
        "named",
        type=click.Choice(["terminal", "json", "csv", "markdown", "latex"], case_sensitive=False),
        help="How to print the result. By default, for a terminal.",
    ),
    as_json=json_option,
)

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
