"""The boards of a store: adding one, and finding the one that a user means."""

from collections.abc import Collection, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gistbench.errors import InputError
from gistbench.records.board import NO_JUDGE, Board, Entry
from gistbench.records.engagement import Item
from gistbench.records.oracle import GivenOracle
from gistbench.records.places import replicas_of
from gistbench.records.taxonomy import Taxonomy
from gistbench.serialising import json_shape
from gistbench.store.database import Database
from gistbench.store.forgotten import Forgotten
from gistbench.store.runs import Run, RunDetails, list_runs
from gistbench.text import listing, suggestion


@json_shape(
    only=["id", "dataset", "board.signature", "labels"], rename={"id": "board", "labels": "models"}
)
@dataclass(frozen=True)
class StoredBoard:
    """A board, with its runs (oldest first) and its entries that have results (by label)."""

    id: int
    dataset_id: int
    board: Board
    runs: Sequence[Run]
    entries: dict[str, Entry]

    @property
    def dataset(self) -> str:
        """The name under which its data was last run."""
        return self.runs[-1].details.dataset

    @property
    def labels(self) -> list[str]:
        return list(self.entries)

    def places_of(self, label: str) -> set[str]:
        """The replicas at which the entry's model has been asked."""
        places = (run.details.model_urls.get(label) for run in self.runs)
        return {replica for place in places for replica in replicas_of(place)}

    @cached_property
    def models(self) -> dict[str, str]:
        """By label, the first entry of the same model. One name at two endpoints is two models."""
        places = {label: self.places_of(label) for label in self.entries}

        def is_same(one: str, other: str) -> bool:
            are_apart = places[one] and places[other] and places[one].isdisjoint(places[other])
            has_same_name = self.entries[one].model == self.entries[other].model
            return has_same_name and (self.board.is_older or not are_apart)

        return {one: next(other for other in places if is_same(one, other)) for one in places}

    def model_name(self, label: str) -> str:
        """What to call an entry's model: its name, or where two share that, its first label."""
        name, firsts = self.entries[label].model, set(self.models.values())
        is_shared = sum(self.entries[first].model == name for first in firsts) > 1
        return self.models[label] if is_shared else name

    def has(self, model: str) -> bool:
        """Whether some entry has this label, or is of this model."""
        return any(model in (label, entry.model) for label, entry in self.entries.items())

    def label_of(self, model: str) -> str:
        """The entry that a user means: its label, or the name of a model with one entry."""
        if model in self.entries:
            return model
        of_model = [label for label, entry in self.entries.items() if entry.model == model]
        if len(of_model) == 1:
            return of_model[0]
        raise no_such_entry(f"Board {self.id}", model, self.entries)


def add_board(
    db: Database,
    board: Board,
    taxonomy: Taxonomy | None,
    pool: Iterable[Item] = (),
    size: tuple[int, int, int] | tuple[None, None, None] = (None, None, None),
) -> int:
    """The board's id, new or not. `size` is the dataset's users, objects and engagements."""
    with db.transaction():
        if board_id := board_id_of(db, board):
            if Forgotten(db):  # other objects are drawn in place of a forgotten user's
                db.insert("pool", ((board_id, *item) for item in pool), verb="INSERT OR IGNORE")
            return board_id
        db.insert("datasets", [(None, board.data, *size)], verb="INSERT OR IGNORE")
        dataset_id = db.value("SELECT id FROM datasets WHERE digest = ?", board.data)
        row = (dataset_id, board.signature, board.to_json())
        board_id = db.execute("INSERT INTO boards VALUES (NULL, ?, ?, ?, NULL)", *row)
        if taxonomy:
            names, domains = taxonomy.id_to_name.items(), taxonomy.domains
            db.insert("categories", ((board_id, id_, n, domains.get(id_)) for id_, n in names))
        db.insert("pool", ((board_id, *item) for item in pool))
        return board_id


def board_id_of(db: Database | None, board: Board) -> int | None:
    """None where the board, or the store itself, is yet to be made."""
    return db.value("SELECT id FROM boards WHERE signature = ?", board.signature) if db else None


def add_entry(db: Database, board_id: int, entry: Entry) -> int:
    """The entry's id, new or not."""
    row = (None, board_id, entry.label, entry.model, entry.to_json())
    db.insert("entries", [row], verb="INSERT OR IGNORE")
    # A label whose first run stored nothing is free for other settings.
    statement = """
        UPDATE entries SET model = ?, settings = ? WHERE board_id = ? AND label = ?
        AND NOT EXISTS (SELECT 1 FROM all_results WHERE entry_id = entries.id)
    """
    db.execute(statement, entry.model, entry.to_json(), board_id, entry.label)
    query = "SELECT id FROM entries WHERE board_id = ? AND label = ?"
    return int(db.value(query, board_id, entry.label))


def list_boards(db: Database, dataset: str | None = None) -> list[StoredBoard]:
    """The boards that hold results, the last one run first.

    `dataset` is a name or a path that `run` took, or the start of a digest.
    """
    runs = list_runs(db)
    boards = []
    for id_, dataset_id, settings in db.rows("SELECT id, dataset_id, settings FROM boards"):
        query = """
            SELECT label, settings FROM entries WHERE board_id = ?
            AND EXISTS (SELECT 1 FROM all_results WHERE entry_id = entries.id) ORDER BY id
        """
        entries = {label: Entry.from_json(text) for label, text in db.rows(query, id_)}
        if entries:
            own = [run for run in runs if run.board_id == id_]
            boards.append(StoredBoard(id_, dataset_id, Board.from_json(settings), own, entries))
    boards.sort(key=lambda stored: (stored.runs[-1].started, stored.runs[-1].id), reverse=True)
    return boards if dataset is None else _of_dataset(boards, dataset)


def stored_board(db: Database, board_id: int) -> StoredBoard | None:
    """The board with this id, unless it holds no results."""
    return next((stored for stored in list_boards(db) if stored.id == board_id), None)


def boards_by_id(db: Database) -> dict[int, Board]:
    """Every board's settings, also of those that hold no results."""
    return {id_: Board.from_json(text) for id_, text in db.rows("SELECT id, settings FROM boards")}


def latest_judged_run(db: Database, digests: set[str]) -> tuple[Board, RunDetails] | None:
    """The latest run on this dataset that had a judge, with its board."""
    boards = boards_by_id(db)
    for run in reversed(list_runs(db)):
        board = boards.get(run.board_id)
        if board and board.data in digests and board.judge != NO_JUDGE:
            return board, run.details
    return None


def _of_dataset(boards: list[StoredBoard], dataset: str) -> list[StoredBoard]:
    known = [(stored.board.data, run.details) for stored in boards for run in stored.runs]
    path = Path(dataset).expanduser()
    for digests in (
        {data for data, run in known if run.dataset == dataset},
        {data for data, run in known if run.source in (dataset, str(path.resolve()))},
        {data for data, _ in known if len(dataset) >= 6 and data.startswith(dataset)},
        {data for data, run in known if Path(run.source).name == path.name and not path.exists()},
    ):
        if digests:
            return [stored for stored in boards if stored.board.data in digests]
    return []


def find_boards(
    db: Database, dataset: str | None = None, board_id: int | None = None
) -> list[StoredBoard]:
    """Like `list_boards`, but finding none is an error."""
    boards = [b for b in list_boards(db, dataset) if board_id in (None, b.id)]
    if boards:
        return boards
    if not (every := list_boards(db)):
        raise InputError(f"{db.path} holds no results yet. Add some with `gistbench run`.")
    wanted = f"board {board_id}" if board_id is not None else f"dataset {dataset!r}"
    raise InputError(f"{db.path} has no {wanted}. It holds:\n{describe_boards(every)}")


def find_board(
    db: Database,
    dataset: str | None = None,
    board_id: int | None = None,
    models: Sequence[str] = (),
) -> StoredBoard:
    """The one board that fits, preferring those that have all of `models`."""
    boards = find_boards(db, dataset, board_id)
    fitting = [stored for stored in boards if all(map(stored.has, models))]
    if len(fitting or boards) > 1:
        raise InputError(
            f"{db.path} holds several boards. Choose one with --board N, or with -d where their "
            f"datasets differ:\n{describe_boards(fitting or boards)}"
        )
    return (fitting or boards)[0]


def describe_boards(boards: Iterable[StoredBoard]) -> str:
    return "\n".join(
        f"  {stored.id}: {stored.dataset}, {stored.board.signature} ({listing(stored.entries, 4)})"
        for stored in sorted(boards, key=lambda stored: stored.id)
    )


def board_taxonomy(db: Database, board_id: int) -> Taxonomy | None:
    rows = db.rows("SELECT category_id, name, domain FROM categories WHERE board_id = ?", board_id)
    domains = {id_: domain for id_, _, domain in rows if domain}
    return Taxonomy({id_: name for id_, name, _ in rows}, domains) if rows else None


def board_pool(db: Database, board_id: int) -> dict[str, str]:
    """The text of each object that can be a distractor, by id."""
    return dict(db.rows("SELECT object_id, text FROM pool WHERE board_id = ?", board_id))


def board_oracle(db: Database, board_id: int) -> GivenOracle | None:
    text = db.value("SELECT oracle FROM boards WHERE id = ?", board_id)
    return GivenOracle.from_json(text) if text else None


def set_board_oracle(db: Database, board_id: int, given: GivenOracle | None) -> None:
    if given and (gone := Forgotten(db).among(given.oracle.category_ids)):
        given = deepcopy(given)
        for user_id in gone:
            del given.oracle.category_ids[user_id]
    db.execute("UPDATE boards SET oracle = ? WHERE id = ?", given and given.to_json(), board_id)


def no_such_entry(place: object, name: str, labels: Collection[str]) -> InputError:
    return InputError(
        f"{place} has no entry {name!r}.{suggestion(name, labels)} "
        f"It has: {listing(labels, 20) or 'none'}."
    )
