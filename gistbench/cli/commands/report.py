"""`gistbench report`: a board as one HTML file, or every board under a front page."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gistbench.cli.flags import scoring_options
from gistbench.cli.help import Command, option
from gistbench.cli.options import (
    board_options,
    json_option,
    median_option,
    metric_option,
    results_db_option,
)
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


@click.command("report", cls=Command, example="gistbench report -o report.html")
@results_db_option
@option("-o", "--output", metavar="FILE", default="report.html", help="The HTML file to write.")
@board_options
@option(
    "--summary",
    is_flag=True,
    help="Write the table of `score --summary`, linked to a report of each board beside it.",
)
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
    help="For private logs: leave out items, interests, replies, ids and paths.",
)
@scoring_options
def command(
    *,
    results_db: str,
    output: str,
    dataset: str | None,
    board_id: int | None,
    summary: bool,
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
    With --summary it reports them all.
    """
    from gistbench.analysis.leaderboard import rank_entries
    from gistbench.analysis.selection import Selection
    from gistbench.report.html import board_page, write_front_page, write_report
    from gistbench.store.boards import describe_boards
    from gistbench.store.database import Database
    from gistbench.store.outputs import check_output_of

    if no_evidence and (user_ids or evidence_users is not None):
        raise InputError("--no-evidence leaves out every user. Drop --user and --evidence-users.")
    if summary and user_ids:
        raise InputError("--user names a user of one board. Give --board N in place of --summary.")
    selection = Selection(metric)
    check_output_of(results_db, output, choice.files)
    if plots:
        check_writable(Path(plots) / "spread.svg")

    with Database(results_db) as db:
        boards = selection.boards(choice.boards(db, dataset, board_id))
        if not summary and len(boards) > 1:
            notice(
                f"Reporting board {boards[0].id}, which was run last. --summary reports them all, "
                f"and --board N picks another:\n{describe_boards(boards[1:])}"
            )
            del boards[1:]
        pages = [str(board_page(output, stored.id)) if summary else output for stored in boards]
        for page in pages:
            check_output_of(results_db, page, choice.files)
        leaderboards = [
            rank_entries(db, selection.apply(choice.score(db, stored)), median=median)
            for stored in boards
        ]
        written = []
        for stored, leaderboard, page in zip(boards, leaderboards, pages, strict=True):
            report = write_report(
                db,
                leaderboard,
                page,
                evidence=not no_evidence,
                user_ids=user_ids,
                evidence_users=evidence_users,
                title=None if summary else title,
                taxonomy=choice.taxonomy_of(db, stored),
                front_page=Path(output).name if summary else None,
            )
            notice(" ".join(filter(None, [f"Wrote {page}.", report.privacy, report.statement])))
            subfolder = f"board-{stored.id}" if summary else ""
            saved = _save_plots(report.plots, Path(plots, subfolder)) if plots else []
            held = report.evidence_users
            written.append(
                {"report": page, "board": stored.id, "plots": saved, "evidence_users": held}
            )
        if summary:
            write_front_page(db, leaderboards, output, evidence=not no_evidence, title=title)
            notice(f"Wrote {output}, the front page. Keep these files together.")
    if as_json:
        show_json({"report": output, "boards": written} if summary else written[0])


def _save_plots(plots: dict[str, str], folder: Path) -> list[str]:
    saved = {str(folder / f"{name}.svg"): svg for name, svg in plots.items()}
    for path, svg in saved.items():
        write_text(path, svg, private=False)
    notice(f"Wrote {plural(len(saved), 'plot')} to {folder}.")
    return list(saved)
