"""`gistbench report`: a board as one HTML file."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gistbench.cli.help import Command, option
from gistbench.cli.options import (
    board_options,
    json_option,
    median_option,
    metric_option,
    results_db_option,
)
from gistbench.cli.protocol_options import scoring_options
from gistbench.cli.terminal import notice, show_json
from gistbench.errors import InputError
from gistbench.files import check_writable, write_text
from gistbench.text import plural

if TYPE_CHECKING:
    from gistbench.analysis.oracle_choice import OracleChoice


def _user_count(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    if text is None or text.isdecimal():
        return None if text is None else int(text)
    if text.lower() == "all":
        return sys.maxsize
    raise click.BadParameter(f"{text!r} is neither a whole number nor 'all'.")


@click.command(
    "report", cls=Command, example="gistbench report --results-db results.db -o report.html"
)
@results_db_option
@option("-o", "--output", metavar="FILE", default="report.html", help="The HTML file to write.")
@board_options
@option("--title", metavar="TEXT", help="The heading. By default it names the dataset.")
@option("--plots", metavar="DIR", help="Also save each plot in this folder, as SVG.")
@metric_option
@median_option
@json_option
@option(
    "--evidence-users",
    metavar="N|all",
    callback=_user_count,
    group="Evidence",
    help="Hold the evidence of this many users. By default 100, or fewer to keep the file small.",
)
@option(
    "--user",
    "user_ids",
    metavar="ID",
    multiple=True,
    group="Evidence",
    help="Hold this user's evidence, in place of the default set. Repeat it for more.",
)
@option(
    "--no-evidence",
    is_flag=True,
    group="Evidence",
    help="For private logs: leave out items, interests, replies, ids, paths and URLs.",
)
@scoring_options
def command(
    *,
    results_db: str,
    output: str,
    dataset: str | None,
    board_id: int | None,
    title: str | None,
    plots: str | None,
    as_json: bool,
    evidence_users: int | None,
    user_ids: tuple[str, ...],
    no_evidence: bool,
    metric: str | None,
    median: bool,
    choice: "OracleChoice",
) -> None:
    """Write the ranking, plots and evidence as one HTML file that opens offline.

    Where several boards fit, it reports the one that was run last, and lists the others.
    """
    from gistbench.analysis.leaderboard import boards_with, rank_entries
    from gistbench.report.html import write_report
    from gistbench.store.boards import describe_boards, find_board, find_boards
    from gistbench.store.database import Database

    if no_evidence and (user_ids or evidence_users is not None):
        raise InputError("--no-evidence leaves out every user. Drop --user and --evidence-users.")
    check_writable(output, [results_db, *choice.files])
    if plots:
        check_writable(Path(plots) / "spread.svg")

    with Database(results_db) as db:
        if choice.needs_one_board:
            board_id = find_board(db, dataset, board_id, choice.contributors).id
        stored, *others = boards_with(metric, find_boards(db, dataset, board_id))
        if others:
            notice(
                f"Reporting board {stored.id}, which was run last. --board N picks another:\n"
                + describe_boards(others)
            )
        report = write_report(
            db,
            rank_entries(db, choice.score(db, stored).ranked_by(metric), median=median),
            output,
            evidence=not no_evidence,
            user_ids=user_ids,
            evidence_users=evidence_users,
            title=title,
            taxonomy=choice.taxonomy_of(db, stored),
        )
    notice(f"Wrote {output}. {report.statement}")
    saved = {str(Path(plots, f"{name}.svg")): svg for name, svg in report.plots.items() if plots}
    for path, svg in saved.items():
        write_text(path, svg)
    if plots:
        notice(f"Wrote {plural(len(saved), 'plot')} to {plots}.")
    if as_json:
        held = report.evidence_users
        show_json({"report": output, "board": stored.id, "plots": [*saved], "evidence_users": held})
