"""Command lines of `gistbench run`, for a user to copy."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from gistbench.cli.terminal import notice
from gistbench.text import listing

if TYPE_CHECKING:
    from gistbench.store.boards import StoredBoard
    from gistbench.store.database import Database


def advise_on_self_judging(db: "Database", stored: "StoredBoard") -> None:
    """Give the commands that judge a board again. They hold paths and URLs, so no report does."""
    own = [label for label, entry in stored.entries.items() if stored.board.is_judged_by(entry)]
    if not own or stored.board.is_older:
        return
    from gistbench.run.reproduction import dataset_table, model_tables

    data = dataset_table(db, stored)
    data |= {"dataset": data["path"] or "LOG", "results_db": str(db.path)}
    data |= {"seed": stored.board.seed, "protocol": None}
    by_flags: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for table in model_tables(db, [stored], []):
        for kind in ("prompt", "taste_prompt"):  # the store has their texts, and not their paths
            if f"{kind}_text" in table:
                table[kind] = f"{table.get(f'{kind}_name', 'custom')}.txt"
        by_flags[tuple(run_flags(data | table))] += ["-m", table["model"]]
    lines = (
        shlex.join(["gistbench", "run", *models, *flags, "--judge", "OTHER_MODEL"])
        for flags, models in by_flags.items()
    )
    heading = f"{listing(own)} judged itself. To judge the board again, from its cached profiles:"
    notice("\n  ".join([heading, *lines]))


def run_flags(options: Mapping[str, Any]) -> Iterator[str]:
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
