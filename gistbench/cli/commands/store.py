"""`gistbench store`: list what a store holds, remove results from it, or erase a user."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gistbench.cli.flags import layout_options
from gistbench.cli.help import Command, Group, option
from gistbench.cli.options import (
    json_option,
    models_option,
    only_one,
    results_db_option,
    user_option,
)
from gistbench.cli.results import show_result
from gistbench.cli.terminal import notice, show
from gistbench.errors import GistbenchError, IncompleteError, InputError
from gistbench.text import listing, plural, suggestion

if TYPE_CHECKING:
    from gistbench.client.cache import CallCache
    from gistbench.data import Layout

_yes_option = option("--yes", is_flag=True, help="Go ahead without asking.")


@click.group("store", cls=Group, example="gistbench store list")
def command() -> None:
    """List what a store holds, remove results, or erase a user."""


@command.command("list", cls=Command, example="gistbench store list")
@results_db_option
@json_option
def list_(results_db: str, as_json: bool) -> None:
    """Show boards, entries, runs, dates and spending."""
    from gistbench.analysis.shortfall import find_shortfalls, shortfall_caveats
    from gistbench.report.inventory import inventory_tables
    from gistbench.store.boards import list_boards
    from gistbench.store.database import Database
    from gistbench.store.inventory import take_inventory

    with Database(results_db) as db:
        inventory = take_inventory(db)
        for stored in list_boards(db):
            for caveat in shortfall_caveats(find_shortfalls(db, stored)):
                notice(f"Board {stored.id}: {caveat}")
    show_result(inventory, inventory_tables(inventory), as_json)


@command.command(
    "remove",
    cls=Command,
    example="gistbench store remove -m gpt-5.4-nano\ngistbench store remove --board 2 --yes",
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
    from gistbench.store.database import Database, cache_path_of

    if not models and board_id is None:
        raise InputError("Say what to remove: -m LABEL or --board N. `store list` shows both.")
    with Database(results_db) as db, db.in_use(alone=True), _alone(cache_path_of(db.path)):
        plan = removing.plan_removal(db, models, board_id)
        _confirm(describe_removal(plan), yes)
        removing.remove(db, plan)
    removed = plural(sum(e.results for removal in plan.removals for e in removal.entries), "result")
    if plan.exposures:
        removed += f" and {plural(len(plan.exposures), 'contamination finding')}"
    show(f"Removed {removed} from {results_db}.")


@command.command("forget", cls=Command, example="gistbench store forget --user 1234")
@results_db_option
@user_option
@option(
    "-d",
    "--dataset",
    metavar="NAME|PATH",
    help="The log, if it is no longer where it was run. It tells which items are theirs alone.",
)
@_yes_option
@layout_options
def forget(results_db: str, user_id: str, dataset: str | None, yes: bool, layout: "Layout") -> None:
    """Erase a user from a store and its call cache.

    Their id, rows, profiles and calls go, and so does any item that only they had. Their group of
    the taste test is dissolved, and later runs and merges leave them out. It says what will go, and
    asks first. What was spent stays in the totals.
    """
    from gistbench.download import open_dataset
    from gistbench.embeddings.minilm import erase_vectors
    from gistbench.files.database import erasing
    from gistbench.report.inventory import describe_erasure
    from gistbench.run.engines import call_cache
    from gistbench.run.recorded_logs import find_in_logs
    from gistbench.store.database import Database, cache_path_of
    from gistbench.store.forgetting import find_traces, forget_user, stored_users
    from gistbench.store.forgotten import Forgotten

    with (
        Database(results_db) as db,
        db.in_use(alone=True),
        _alone(cache_path_of(db.path)) as cache,
        _alone(call_cache("audit")) as audit_cache,
    ):
        logs, unread = find_in_logs(db, user_id, open_dataset(dataset, layout) if dataset else None)
        traces = find_traces(db, user_id, logs)
        calls = cache.calls_to_erase(user_id, traces.quotable)
        audit_calls = audit_cache.calls_to_erase(
            user_id, traces.wholly_quotable, keep_ownerless=True
        )
        advice = f"Give -d the log that was {listing(unread)}, as it was, to find their items."
        if not (traces or logs or calls.own or calls.shared or user_id in Forgotten(db)):
            advice = f" {advice}" if unread else ""
            if calls.ownerless:
                advice += f" To be sure of the calls of unknown users, delete {results_db}.cache."
            raise InputError(
                f"{results_db} holds nothing of the user {user_id!r}."
                f"{suggestion(user_id, sorted(stored_users(db)))}{advice}"
            )
        _confirm(describe_erasure(user_id, traces, calls), yes)
        with erasing(db.execute):
            cache.erase(user_id, calls)
            audit_cache.erase(user_id, audit_calls)
            erase_vectors()
            forget_user(db, user_id, logs)
    if unread:
        raise IncompleteError(
            f"All that is known to be of the user {user_id!r} was erased, but some of their items "
            f"may remain among other users' distractors. {advice}"
        )
    show(f"Erased the user {user_id!r} from {results_db} and its call cache.")
    notice("The log, reports, exports, other stores and what the endpoints keep are not touched.")


@contextmanager
def _alone(path: Path | None) -> Iterator["CallCache"]:
    """The call cache, or an empty one, which no other process may use meanwhile."""
    from gistbench.client.cache import CallCache

    with closing(CallCache(path if path and path.exists() else None)) as cache:
        cache.shut_others_out()
        yield cache


def _confirm(plan: str, yes: bool) -> None:
    notice(plan)
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("Nothing was changed: there is no terminal to ask at. Give --yes.")
    if not click.confirm("This cannot be undone. Go ahead?", err=True):
        raise GistbenchError("Nothing was changed.")
