"""Command lines for a user to copy. They hold paths and URLs, so no report has them."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gistbench.cli.terminal import notice
from gistbench.files.locations import default_store
from gistbench.options.base import as_texts
from gistbench.options.runs import BoardOptions, RunOptions
from gistbench.records.places import urls_of
from gistbench.text import as_flag, listing

if TYPE_CHECKING:
    from gistbench.analysis.leaderboard import Leaderboard
    from gistbench.store.boards import StoredBoard
    from gistbench.store.database import Database


def advise_what_next(
    db: "Database", leaderboard: "Leaderboard", dataset: str, options: "RunOptions"
) -> None:
    """Give the one command that takes a finished run furthest towards shipped profiles."""
    from gistbench.store.origins import entry_origins

    stored, best = leaderboard.scores.stored, leaderboard.verdict.best_by_lift
    if options.shard:
        return
    models = [entry for entry in stored.entries.values() if not entry.is_control]
    is_self_judged = any(map(stored.board.is_judged_by, models))
    if is_self_judged and len(models) > 1:
        advise_on_self_judging(db, stored)
        return
    last = stored.runs[-1].details
    kept = options.model_dump(include={"num_users", "users", "only"}, exclude_unset=True)
    kept["base_url"] = urls_of(last.model_url) if options.base_url else None
    if is_self_judged:
        purpose = "compare it with another model, under a judge from outside"
        words = ["run", "-d", dataset, "-m", models[0].model, "-m", "OTHER", "--judge", "JUDGE"]
        kept |= BoardOptions.of(options).given
    elif len(models) == 1:
        purpose, words = "compare it with another model", ["run", "-d", dataset, "-m", "OTHER"]
        if options.base_url or options.judge_base_url:
            kept["judge_base_url"] = urls_of(last.judge_url)
    elif best and not any(
        one.from_file for one in entry_origins(db, stored.id, stored.entries[best])
    ):
        purpose = "write every user's profile"
        words = ["profile", "-d", dataset, "-m", best, "-o", "profiles.jsonl"]
        *_, own = (run.details for run in stored.runs if best in run.details.entries)
        kept = {"base_url": urls_of(own.model_urls.get(best)) if options.base_url else None}
    else:
        purpose, kept = "read the evidence", {}
        words = ["report", "--board", str(stored.id), "-o", "report.html"]
    notice(_next(purpose, [*words, *run_flags(kept)], db))


def _next(purpose: str, words: Sequence[str], db: "Database") -> str:
    store = [] if db.path == Path(default_store()) else ["--results-db", str(db.path)]
    return f"Next, {purpose}:\n  {shlex.join(['gistbench', *words, *store])}"


def advise_on_self_judging(db: "Database", stored: "StoredBoard") -> None:
    """Give the commands that judge a board again."""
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
            yield from (as_flag(name), str(value))
    for name, flag in RunOptions.flags().items():
        value = options.get(name)
        if value is None or value == RunOptions.model_fields[name].default:
            continue
        spelled = as_flag(flag.name or name)
        if isinstance(value, bool):
            yield spelled if value else str(flag.opposite)
        else:
            yield from (word for member in as_texts(value) for word in (spelled, member))
