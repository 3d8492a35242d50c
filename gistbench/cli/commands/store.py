"""`gistbench store`: list what a store holds, remove results from it, or erase a user."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import click

from gistbench import serialising
from gistbench.cli.flags import layout_options
from gistbench.cli.help import Command, Group, option
from gistbench.cli.options import (
    json_option,
    models_option,
    only_one,
    results_db_option,
    user_option,
)
from gistbench.cli.terminal import notice, show, show_json
from gistbench.errors import GistbenchError, InputError
from gistbench.text import plural, suggestion

if TYPE_CHECKING:
    from gistbench.client.cache import CallCache
    from gistbench.data import Layout
    from gistbench.store.database import Database
    from gistbench.store.forgetting import LoggedItems

_yes_option = option("--yes", is_flag=True, help="Go ahead without asking.")


@click.group("store", cls=Group, example="gistbench store list --results-db results.db")
def command() -> None:
    """List what a store holds, remove results, or erase a user."""


@command.command("list", cls=Command, example="gistbench store list --results-db results.db")
@results_db_option
@json_option
def list_(results_db: str, as_json: bool) -> None:
    """Show boards, entries, runs, dates and spending."""
    from gistbench.analysis.shortfall import find_shortfalls, shortfall_caveats
    from gistbench.report.inventory import inventory_tables
    from gistbench.report.tables import tables_terminal
    from gistbench.store.boards import list_boards
    from gistbench.store.database import Database
    from gistbench.store.inventory import take_inventory

    with Database(results_db) as db:
        inventory = take_inventory(db)
        for stored in list_boards(db):
            for caveat in shortfall_caveats(find_shortfalls(db, stored)):
                notice(f"Board {stored.id}: {caveat}")
    if as_json:
        show_json(serialising.as_json(inventory))
    else:
        show(tables_terminal(inventory_tables(inventory)))


@command.command(
    "remove",
    cls=Command,
    example="gistbench store remove --results-db results.db -m gpt-5.4-nano\n"
    "gistbench store remove --results-db results.db --board 2 --yes",
)
@results_db_option
@models_option(help="An entry's label, to remove from every board, or from --board. Repeatable.")
@option(
    "--board",
    "board_id",
    metavar="N",
    type=int,
    multiple=True,
    callback=only_one,
    help="The board's number. Without -m, the whole board goes.",
)
@_yes_option
def remove(results_db: str, models: tuple[str, ...], board_id: int | None, yes: bool) -> None:
    """Remove an entry, or a whole board.

    It says what will go, and asks first. What was spent stays in the totals.
    """
    from gistbench.report.inventory import describe_removal
    from gistbench.store import removing
    from gistbench.store.database import Database

    if not models and board_id is None:
        raise InputError("Say what to remove: -m LABEL or --board N. `store list` shows both.")
    with Database(results_db) as db, _call_cache_alone(db):
        plan = removing.plan_removal(db, models, board_id)
        _confirm(db, describe_removal(plan), yes)
        removing.remove(db, plan)
    removed = plural(sum(e.results for removal in plan.removals for e in removal.entries), "result")
    if plan.exposures:
        removed += f" and {plural(len(plan.exposures), 'contamination finding')}"
    show(f"Removed {removed} from {results_db}.")


@command.command(
    "forget", cls=Command, example="gistbench store forget --results-db results.db --user 1234"
)
@results_db_option
@user_option
@option(
    "-d",
    "--dataset",
    metavar="NAME|PATH",
    help="The log, while it still has the user. It tells which items are theirs alone, even if "
    "they were never evaluated.",
)
@_yes_option
@layout_options
def forget(results_db: str, user_id: str, dataset: str | None, yes: bool, layout: "Layout") -> None:
    """Erase a user from a store and its call cache.

    Their id, rows, profiles and calls go, and so does any item that only they had. Their group of
    the taste test is dissolved. It says what will go, and asks first. What was spent stays in the
    totals.
    """
    from gistbench.files.database import erasing
    from gistbench.report.inventory import describe_erasure
    from gistbench.store.database import Database
    from gistbench.store.forgetting import find_traces, forget_user, stored_users

    with Database(results_db) as db, _call_cache_alone(db) as cache:
        logged = _logged_items(dataset, layout, user_id) if dataset else None
        traces = find_traces(db, user_id, logged)
        calls = cache.calls_to_erase(user_id, traces.quotable)
        if not (traces or calls.own or calls.shared):
            advice = "" if dataset else " If they were never evaluated, give their log with -d."
            if calls.ownerless:
                advice += f" To be sure of the calls of unknown users, delete {results_db}.cache."
            raise InputError(
                f"{results_db} holds nothing of the user {user_id!r}."
                f"{suggestion(user_id, stored_users(db))}{advice}"
            )
        plan = describe_erasure(user_id, traces, calls)
        if not dataset and not traces.rows["histories"]:
            plan += "\nTheir history is not stored. Give the log with -d to find all their items."
        elif not dataset and traces.distractors:
            plan += "\nGive the log with -d to keep items that users outside this store share."
        _confirm(db, plan, yes)
        with erasing(db.execute):
            cache.erase(user_id, calls)
            forget_user(db, user_id, logged)
    show(f"Erased the user {user_id!r} from {results_db} and its call cache.")
    notice(
        "Take them out of the log too, or a later run stores them again. Reports, exports, other "
        "stores and what the endpoints keep are not touched."
    )


def _logged_items(name: str, layout: "Layout", user_id: str) -> "LoggedItems":
    from gistbench.download import open_dataset
    from gistbench.records.engagement import Item
    from gistbench.store.forgetting import LoggedItems

    dataset = open_dataset(name, layout)
    items = [Item(id_, row.object_text) for id_, row in dataset.history(user_id).objects.items()]
    return LoggedItems(dataset.digest, items, dataset.shared_objects(user_id))


@contextmanager
def _call_cache_alone(db: "Database") -> Iterator["CallCache"]:
    """The store's call cache, or an empty one, which no other process may use meanwhile."""
    from gistbench.client.cache import CallCache
    from gistbench.store.database import cache_path_of

    path = cache_path_of(db.path)
    with closing(CallCache(path if path and path.exists() else None)) as cache:
        cache.shut_others_out()
        yield cache


def _confirm(db: "Database", plan: str, yes: bool) -> None:
    from gistbench.store.inventory import take_inventory
    from gistbench.store.runs import RUNNING

    notice(plan)
    for board in take_inventory(db).boards:
        if board.runs and board.runs[-1].status == RUNNING:
            notice(f"Warning: The last run of board {board.id} was killed, or is still going.")
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("Nothing was changed: there is no terminal to ask at. Give --yes.")
    if not click.confirm("This cannot be undone. Go ahead?", err=True):
        raise GistbenchError("Nothing was changed.")
