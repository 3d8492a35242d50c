"""The study file that makes a store's results again, and what each run records for that."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import tomli_w

from gistbench.data import Layout
from gistbench.data.catalogue import CATALOGUE, OFFICIAL, OFFICIAL_REPOSITORY
from gistbench.download import HUB_PREFIX, is_bundled, is_dataset_name
from gistbench.options.base import Options
from gistbench.options.runs import OracleOptions
from gistbench.records.board import Board, Entry, Sampling, is_llm
from gistbench.records.oracle import NO_ORACLE
from gistbench.records.places import urls_of
from gistbench.records.rule import EvidenceRule
from gistbench.records.taste import DEFAULT_HOLDOUT
from gistbench.records.taxonomy import NO_TAXONOMY
from gistbench.run.connections import Connection, Endpoint
from gistbench.run.prepare import PreparedRun
from gistbench.store.boards import StoredBoard, board_oracle, find_boards
from gistbench.store.database import Database
from gistbench.store.origins import entry_origins
from gistbench.store.queries import board_users, dataset_size, tests_taken
from gistbench.store.runs import RunDetails
from gistbench.store.taste import board_groups
from gistbench.text import one_line

Table = dict[str, Any]
"""A table of a study file, as TOML and a run's record hold it."""

_NOT_OPTIONS = (
    "data",
    "judge",
    "taxonomy",
    "rule",
    "judge_sampling",
    "use_judge",
    "seed",
    "holdout",
)


def data_options(name_or_path: str, layout: Layout) -> Table:
    """How a dataset was named and read, as a study's [[datasets]] table says it."""
    options = {"path": name_or_path if is_dataset_name(name_or_path) else _absolute(name_or_path)}
    return options | layout.model_dump(exclude_defaults=True) | _absolute_paths(layout)


def options_to_repeat(run: PreparedRun) -> Table:
    """What it takes to make the run again that neither its board nor its entries hold."""
    settings, labels = run.settings, run.plan.labels
    dataset = {**settings.data, "num_users": settings.num_users, "precision": settings.precision}
    if settings.vouches_for_holdout:
        dataset["holdout"] = settings.holdout
    if settings.same_users:
        dataset["same_users"] = True
    dataset |= _absolute_paths(OracleOptions.of(settings))
    models = {}
    for label, model in zip(labels, settings.models, strict=True):
        models[label] = _key_variable(model.connection)
        if isinstance(model.predictions, str):
            models[label]["predictions"] = _absolute(model.predictions)
    judge, inputs = _key_variable(settings.judge.connection), [*map(_absolute, settings.inputs)]
    return {"dataset": dataset, "models": models, "judge": judge, "inputs": inputs}


def study_of_store(db: Database) -> str:
    """A study file for the boards that share the judge of the one run last. It holds no key."""
    found = find_boards(db)
    every = [stored for stored in found if not stored.board.is_older]
    if not every:
        found[0].board.require_current("for a study")
    latest = every[0]
    notes = ["Name each endpoint's key with api_key_env, where it needs one."]
    notes += [
        f"Board {stored.id} is left out: it was imported, or is of an older protocol."
        for stored in found
        if stored.board.is_older
    ]
    datasets: dict[str, Table] = {}
    boards = []
    for stored in every:  # the latest first, so that its settings of a dataset win
        table = dataset_table(db, stored)
        held = datasets.get(stored.dataset, table)
        if stored.board.judge_label != latest.board.judge_label or held != table:
            notes.append(f"Board {stored.id} is left out: it has another judge or other settings.")
            continue
        datasets[stored.dataset] = table
        boards.append(stored)
        notes += _added_users_notes(db, stored, table)
    boards.sort(key=lambda stored: stored.id)
    seeds = sorted({stored.board.seed for stored in boards})
    models = model_tables(db, boards, notes)
    entries = sum(len(stored.entries) for stored in boards)
    if entries != len(datasets) * len(seeds) * sum(table.get("repeats", 1) for table in models):
        notes.append("The store lacks some of these models, datasets and seeds: this adds them.")
    for name, table in datasets.items():
        words = _words_for_holdout(db, [one for one in boards if one.dataset == name])
        if words == {True}:
            table.setdefault("holdout", DEFAULT_HOLDOUT)
        elif True in words:
            notes.append(
                f"On {name}, only some predictions were run with --holdout. None gets lift here, "
                "since `holdout` would say of them all that they saw no hidden row."
            )
        if not table["path"]:
            notes.append(f"{name} came from a DataFrame. Save it, and give its path.")
    document = {
        "results_db": str(db.path.absolute()),
        "seeds": seeds,
        "judge": _judge_table(latest),
    }
    parts = ["".join(f"# {one_line(note)}\n" for note in notes), tomli_w.dumps(document)]
    in_order = [datasets[name] for name in dict.fromkeys(stored.dataset for stored in boards)]
    for kind, tables in (("datasets", in_order), ("models", models)):
        parts += [
            f"[[{kind}]]\n{tomli_w.dumps(_flat(table), multiline_strings=True)}" for table in tables
        ]
    return "\n".join(parts)


def dataset_table(db: Database, stored: StoredBoard) -> Table:
    """The [[datasets]] table of a study that continues this board."""
    board, run = stored.board, stored.runs[-1].details
    recorded: Table = {}
    layout_names = Layout.model_fields
    for one in stored.runs:
        own = one.details.options.get("dataset", {})
        if "path" in own:  # an earlier run may have read the same rows from another kind of file
            recorded = {name: value for name, value in recorded.items() if name not in layout_names}
        recorded |= own
    table = {"path": source_of(run), "name": stored.dataset, **recorded}
    table.pop("holdout", None)
    if board.use_judge and board.holdout != DEFAULT_HOLDOUT:
        table["holdout"] = board.holdout or 0
    users = _users_taken(db, stored)
    if table.get("num_users"):  # the latest run may have been smaller than an earlier one
        table["num_users"] = max(table["num_users"], users)
    if "path" not in recorded:  # a run on a DataFrame
        table["num_users"] = users
        if table["path"] not in CATALOGUE and run.object_name != "item":
            table["object_name"] = run.object_name
    defaults = Board(board.data, board.judge, board.taxonomy)
    table |= {k: v for k, v in departures(board, defaults).items() if k not in _NOT_OPTIONS}
    table["protocol"] = board.protocol
    if len(taken := tests_taken(db, stored.id)) == 1 and board.tests_taste:
        [table["only"]] = taken
    table["threshold"] = departures(board.rule, EvidenceRule(board.rule.signals))
    table["no_judge"] = not board.use_judge
    kind = board.taxonomy.partition("@")[0]
    if kind == NO_TAXONOMY:
        table["no_taxonomy"] = True
    elif kind != "custom" or "taxonomy" not in table:
        table["taxonomy"] = "the-custom-taxonomy.csv" if kind == "custom" else kind
    if not (oracle := board_oracle(db, stored.id)):
        table["oracle"] = NO_ORACLE if table["path"] == OFFICIAL else None
    elif oracle.name != "official":
        table.setdefault("oracle", oracle.name)
    table["freeze_oracle"] = bool(oracle and oracle.frozen)
    # An empty value is the default, except that `holdout` and `disliked_to` may be 0.
    always = ("path", "holdout", *layout_names)
    return {name: value for name, value in table.items() if value or name in always}


def _words_for_holdout(db: Database, boards: Sequence[StoredBoard]) -> set[bool]:
    """For the entries with ready profiles, whether their last runs gave `--holdout` outright."""
    words = set()
    for stored in (one for one in boards if one.board.tests_taste):
        for label, entry in stored.entries.items():
            if any(origin.from_file for origin in entry_origins(db, stored.id, entry)):
                *_, last = (run.details for run in stored.runs if label in run.details.entries)
                words.add("holdout" in last.options.get("dataset", {}))
    return words


def _users_taken(db: Database, stored: StoredBoard) -> int:
    """The users of the evidence test, or of the taste test where the board has no other."""
    tested = sum(len(group.members) for group in board_groups(db, stored.id))
    return len(board_users(db, stored.id)) or tested


def _added_users_notes(db: Database, stored: StoredBoard, table: Table) -> list[str]:
    """A note if the study takes every user and the board has fewer, as after `--users`."""
    size, users = dataset_size(db, stored.dataset_id), len(board_users(db, stored.id))
    if "num_users" in table or "precision" in table or not size or not 0 < users < size.users:
        return []
    return [
        f"Board {stored.id} has {users:,} of the {size.users:,} users of {stored.dataset}: this "
        "adds the rest. To take only some, give `users` a file of their ids."
    ]


def source_of(run: RunDetails) -> str:
    """The dataset of a run that did not record how it was named."""
    if run.source == OFFICIAL_REPOSITORY:
        return OFFICIAL
    if run.revision:
        return f"{HUB_PREFIX}{run.source}@{run.revision}"
    return run.dataset if is_bundled(run.dataset, run.source) else run.source


def _judge_table(stored: StoredBoard) -> Table:
    board, run = stored.board, stored.runs[-1].details
    table = {"model": board.judge, **_url(run.judge_url), **run.options.get("judge", {})}
    return _flat(table | departures(board.judge_sampling, Sampling()))


def model_tables(db: Database, boards: Sequence[StoredBoard], notes: list[str]) -> list[Table]:
    """A table for each entry but the repeats of one, in the order in which they were first run."""
    tables: dict[str, Table] = {}
    files: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for stored in boards:
        for label, entry in stored.entries.items():
            first = replace(entry, repeat=1)
            table = tables.setdefault(first.label, _entry_options(first))
            if entry.repeat > table.get("repeats", 1):
                table["repeats"] = entry.repeat
            runs = [run.details for run in stored.runs if label in run.details.entries]
            recorded = dict(runs[-1].options.get("models", {}).get(label, {}))
            if not any(origin.from_file for origin in entry_origins(db, stored.id, entry)):
                if is_llm(entry.model):
                    url = runs[-1].model_urls.get(label, runs[-1].model_url)
                    table |= {**_url(url), **recorded}
                continue
            files[first.label][stored.dataset] = recorded.get(
                "predictions", "its-predictions.jsonl"
            )
            if "predictions" not in recorded:
                notes.append(f"Give the path of the predictions of {label}.")
    for label, paths in files.items():
        pattern = _common_pattern(paths)
        tables[label]["predictions"] = pattern or "{dataset}.jsonl"
        if not pattern:
            held = "; ".join(f"{path} for {dataset}" for dataset, path in paths.items())
            notes.append(f"Name the predictions of {label} after their datasets. They are {held}.")
    return list(tables.values())


def _common_pattern(paths: Mapping[str, str]) -> str | None:
    """The one path that gives each dataset its own, with `{dataset}` in it if they differ."""
    candidates = [*paths.values()]
    for dataset, path in paths.items():
        candidates += ["{dataset}".join(path.rsplit(dataset, n)) for n in (1, -1)]
    for pattern in candidates:
        if all(pattern.replace("{dataset}", name) == path for name, path in paths.items()):
            return pattern
    return None


def _entry_options(entry: Entry) -> Table:
    renamed = {"prompt": "prompt_text", "taste_prompt": "taste_prompt_text", "given_label": "label"}
    own = departures(entry, Entry(entry.model))
    own.pop("sampling", None)
    options = {renamed.get(name, name): value for name, value in own.items()}
    return {"model": entry.model, **options, **departures(entry.sampling, Sampling())}


def departures(record: Any, default: Any) -> Table:
    """The fields of a dataclass that differ from those of `default`."""
    values = {one.name: getattr(record, one.name) for one in fields(record)}
    return {name: value for name, value in values.items() if value != getattr(default, name)}


def _flat(table: Table) -> Table:
    """The table with its mappings as a command line has them, since TOML has no null."""
    flat = dict(table)
    for name, value in table.items():
        if name == "extra_body":
            flat[name] = json.dumps(value)
        elif isinstance(value, dict):
            flat[name] = [f"{key}={member}" for key, member in value.items()]
    return flat


def _url(stored_url: str | None) -> Table:
    urls = urls_of(stored_url)
    return {"base_url": urls if len(urls) > 1 else urls[0]} if urls else {}


def _key_variable(connection: Connection) -> Table:
    named = isinstance(connection, Endpoint) and connection.key_variable
    return {"api_key_env": named} if named else {}


def _absolute_paths(options: Options) -> dict[str, str]:
    return {name: _absolute(path) for name, path in options.paths.items()}


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())
