"""Command lines of `gistbench run`, for a user to copy."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from gistbench.cli.terminal import notice
from gistbench.options.base import as_texts
from gistbench.options.runs import RunOptions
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
    """Those of these options that `run` has, and that are not at their defaults, as its flags."""
    for name in ("dataset", "judge", "results_db"):  # which the command declares itself
        if value := options.get(name):
            yield from (f"--{name.replace('_', '-')}", str(value))
    for name, flag in RunOptions.flags().items():
        value = options.get(name)
        if value is None or value == RunOptions.model_fields[name].default:
            continue
        spelled = f"--{flag.name or name}".replace("_", "-")
        if isinstance(value, bool):
            yield spelled if value else str(flag.opposite)
        else:
            yield from (word for member in as_texts(value) for word in (spelled, member))
