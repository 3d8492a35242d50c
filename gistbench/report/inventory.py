"""What a store holds, and what is about to be taken out of it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from gistbench.records.usage import Usage
from gistbench.report.tables import Table
from gistbench.report.usage import cost
from gistbench.store.forgetting import Traces
from gistbench.store.inventory import Inventory, ListedBoard, ListedEntry
from gistbench.store.removing import RemovalPlan
from gistbench.text import listing, plural

if TYPE_CHECKING:
    from gistbench.client.cache import CallsToErase


def inventory_tables(inventory: Inventory) -> list[Table]:
    tables = [table for board in inventory.boards for table in _board_tables(board)]
    if inventory.exposures:
        rows = [
            [one.model, one.dataset, one.verdict, _date(one.audited), one.settings]
            for one in inventory.exposures
        ]
        headings = ["Model", "Dataset", "Finding", "Audited (UTC)", "Settings"]
        tables.append(Table("Contamination audits", headings, rows, text={0, 1, 2, 4}))
    notes = [] if inventory.boards else ["The store has no board."]
    if inventory.spent_on_removed.calls:
        notes.append(f"Spent on removed boards: {_spent(inventory.spent_on_removed)}.")
    return [*tables, Table("", notes=[*notes, f"Spent in all: {_spent(inventory.spent)}."])]


def _board_tables(board: ListedBoard) -> list[Table]:
    columns: dict[str, Callable[[ListedEntry], str]] = {
        "Entry": lambda entry: entry.label,
        "Users": lambda entry: f"{entry.users:,}",
        "Finished": lambda entry: f"{entry.finished:,}",
        "Taste test": lambda entry: f"{entry.taste_finished:,} of {entry.taste_due:,}",
        "Last result (UTC)": lambda entry: _date(entry.last_run),
    }
    if not any(entry.taste_due for entry in board.entries):
        del columns["Taste test"]
    entries = [[cell(entry) for cell in columns.values()] for entry in board.entries]
    runs = [
        [
            str(run.id),
            _date(run.started),
            run.status,
            listing(run.entries, 4),
            f"{run.spent.calls:,}",
            cost(run.spent),
        ]
        for run in board.runs
    ]
    return [
        Table(f"Board {board.id}: {board.dataset}", list(columns), entries),
        Table(
            "",
            ["Run", "Started (UTC)", "Status", "Entries", "Calls", "Cost"],
            runs,
            notes=[f"Spent on this board: {_spent(board.spent)}."],
            signature=board.signature,
            text={2, 3},
        ),
    ]


def _date(stored: str | None) -> str:
    return stored[:16].replace("T", " ") if stored else "none"


def _spent(usage: Usage) -> str:
    return f"{plural(usage.calls, 'call')}, cost {cost(usage)}" if usage.calls else "nothing"


def describe_removal(plan: RemovalPlan) -> str:
    removals, lines = plan.removals, ["This removes:"]
    for removal in removals:
        board = f"board {removal.board.id} ({removal.board.dataset})"
        lines.append(f"  all of {board}" if removal.is_whole_board else f"  from {board}")
        lines += [
            f"    {entry.label}: {plural(entry.results, 'result')}" for entry in removal.entries
        ]
    lines += [
        f"  the contamination finding of {one.model} on {one.dataset}: {one.verdict}"
        for one in plan.exposures
    ]
    if not all(removal.is_whole_board for removal in removals):
        lines.append("The other entries' scores can change, since an entry adds to the oracle.")
    lines.append(
        "What was spent stays in the totals, and replies stay in the call cache. If a name will "
        "stand for another model, run it with --fresh."
    )
    return "\n".join(lines)


def describe_erasure(user_id: str, traces: Traces, calls: "CallsToErase") -> str:
    rows, borrowed = traces.rows, traces.borrowed
    counted = [
        (rows["results"], "profile", ", with all their evidence and ratings"),
        (rows["taste_results"], "profile", " of their likes and dislikes"),
        (rows["histories"], "row", " of history"),
        (rows["holdout_items"] + rows["taste_items"], "hidden item", " that they were tested on"),
        (rows["mappings"], "mapping", " of their interests to categories"),
        (traces.distractors, "item", " known to be theirs alone, in the pool or others' tests"),
        (len(traces.reworded), "shared item", " there, whose text is theirs"),
        (len(borrowed.results) + len(borrowed.tastes), "result", " of a control, in their words"),
        (len(traces.oracles), "line", " of a board's oracle"),
        (traces.warnings, "warning", " with their id or items"),
        (len(calls.own), "call", " of theirs in the call cache"),
        (len(calls.quoting), "cached call", " of other users, where the reply quotes their items"),
    ]
    lines = [f"This erases the user {user_id!r}:"]
    lines += [f"  {plural(count, noun)}{rest}" for count, noun, rest in counted if count]
    lines += [
        f"  their {group.name} of the taste test on board {board_id}"
        for board_id, group in traces.groups.items()
        if group.number
    ]
    if any(group.number for group in traces.groups.values()):
        lines.append(
            "A group is dissolved for every entry, with its other members' likes and dislikes, so "
            "lift can change. Other users' evidence scores stay."
        )
    if calls.shared:
        lines.append(f"{plural(len(calls.shared), 'cached call')} that others also made will stay.")
    if calls.ownerless:
        lines.append(
            f"It also drops {plural(len(calls.ownerless), 'cached call')} of unknown users, such "
            "as an older gistbench or a contamination audit wrote. No stored result is lost, but "
            "a run that needs one of them pays for it again."
        )
    lines.append("This machine's cached embeddings go too, and are computed again when needed.")
    return "\n".join([*lines, "What was spent stays in the totals."])
