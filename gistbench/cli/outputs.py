"""The files that a run leaves beside its store."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from gistbench.cli.help import Decorator, option, options
from gistbench.cli.terminal import notice
from gistbench.files import write_text

if TYPE_CHECKING:
    from gistbench.records.scores import UserScore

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


def write_user_scores(path: str, scores: Iterable["UserScore"]) -> None:
    """The JSON of `-o`: a row per model and user."""
    write_text(path, json.dumps([asdict(score) for score in scores], indent=2) + "\n")
    notice(f"Wrote {path}.")
