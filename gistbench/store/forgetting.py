"""Erase one user from a store: their own rows, and every other place that names them.

An item that only they had can be a distractor in other users' tests. There it is replaced by a
placeholder, so that those users' counts and scores stay as they are. Their group of the taste
test is dissolved, for every entry, and a control's results go where they are in the user's words.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from gistbench.records.board import Board
from gistbench.records.engagement import Item
from gistbench.records.events import QUOTING
from gistbench.records.holdout import OTHERS
from gistbench.records.taste import Group
from gistbench.store.boards import board_oracle, boards_by_id, set_board_oracle
from gistbench.store.database import Database
from gistbench.store.forgotten import Forgotten, add_forgotten
from gistbench.store.runs import list_runs, set_details
from gistbench.store.taste import board_groups, dissolve, load_test
from gistbench.text import name_key

FORGOTTEN_TEXT = "(an item of a forgotten user)"
FORGOTTEN_WARNING = "A warning that may have quoted a forgotten user was erased."

_SHORTEST_QUOTATION = 8  # a shorter id or text turns up in replies by chance
_NOBODY = ""  # which is no user's id
_OWN_TABLES = ("results", "histories", "mappings", "holdout_items", "events")
_TASTE_TABLES = ("taste_users", "taste_items", "taste_results")
_ITEM_TABLES = ("pool", "holdout_items")
_ID_LISTS = {
    "evidence": ("invented_ids", "test_items", "test_picks"),
    "holdout_results": ("selected_ids",),
}
# Who has which object, in which data. A held-out board's digest goes on after an `@`.
_HOLDINGS = f"""
    SELECT user_id, digest, object_id, text FROM histories JOIN datasets ON id = dataset_id
    UNION ALL
    SELECT user_id, digest, object_id, text FROM holdout_items
    JOIN boards ON boards.id = board_id JOIN datasets ON datasets.id = dataset_id
    WHERE kind != '{OTHERS}'
    UNION ALL
    SELECT user_id, digest, object_id, text FROM taste_items
    JOIN boards ON boards.id = board_id JOIN datasets ON datasets.id = dataset_id
"""


class LoggedItems(NamedTuple):
    """What a log says of a user, where the store knows only the users whom it has evaluated.

    `shared` has the text that other users have for each of the user's objects, if any of them does.
    """

    digest: str
    items: Collection[Item]
    shared: Mapping[str, str]


class Borrowed(NamedTuple):
    """Other users' results of a control that are in the user's words, which are `names`."""

    results: list[int]
    tastes: list[tuple[int, int, str]]  # board, entry and user
    names: set[str]


@dataclass(frozen=True)
class Traces:
    """What a store holds of one user.

    `rows` counts by table. `private_ids` has, by board, the objects that nobody else is known to
    have, and `distractors` counts those of them that are in a pool or in another user's test.
    `quotable` has the ids and texts of those, and of such objects in their group's taste test,
    which a reply or a warning might repeat. `quoting` has the ids of the events, other than the
    user's own, whose messages must go. `groups` has their group on each board. `reworded` has,
    by board and id, others' text for a shared object that is shown in the user's own words.
    """

    rows: dict[str, int]
    private_ids: dict[int, set[str]]
    distractors: int
    quotable: set[str]
    oracles: list[int]
    quoting: list[int]
    groups: dict[int, Group]
    private_items: set[tuple[str, str]]
    reworded: dict[tuple[int, str], str]
    borrowed: Borrowed

    @property
    def warnings(self) -> int:
        return self.rows["events"] + len(self.quoting)

    @property
    def wholly_quotable(self) -> set[str]:
        """Also what no judge was shown for others, but a probe of the whole log may have been."""
        parts = (part for item in self.private_items for part in item)
        return self.quotable | {part for part in parts if len(part) >= _SHORTEST_QUOTATION}

    def __bool__(self) -> bool:
        elsewhere = [self.distractors, self.oracles, self.quoting, self.reworded, *self.borrowed]
        return any([*self.rows.values(), *elsewhere])


class _Holdings:
    """Objects, each known by its id within one dataset, and by its id and text across them."""

    def __init__(self) -> None:
        self.ids: defaultdict[str, set[str]] = defaultdict(set)
        self.items: set[tuple[str, str]] = set()

    def add(self, digest: str, object_id: str, text: str) -> None:
        self.ids[digest.partition("@")[0]].add(object_id)
        self.items.add((object_id, text))

    def among(self, digest: str, items: Iterable[tuple[str, str]]) -> set[str]:
        """The ids held in this dataset, and those of any of its `items` that are held elsewhere."""
        return self.ids[digest] | {id_ for id_, _ in self.items.intersection(items)}


def stored_users(db: Database) -> set[str]:
    """Everybody whom the store names."""
    selects = (f"SELECT user_id FROM {table}" for table in (*_OWN_TABLES, *_TASTE_TABLES))
    query = " UNION ".join([*selects, "SELECT lender FROM taste_results"])
    users = {user_id for (user_id,) in db.rows(query) if user_id}
    for (board_id,) in db.rows("SELECT id FROM boards"):
        if given := board_oracle(db, board_id):
            users.update(given.oracle.category_ids)
    return users


def datasets_in_doubt(db: Database, user_id: str) -> set[str]:
    """The digests of the data of which only the log can tell whether some item is the user's.

    Their history is not stored, and somebody's items are, whose owner the store does not know.
    """
    query = f"""
        SELECT DISTINCT boards.id, settings FROM boards JOIN (
            SELECT board_id, object_id, text FROM pool UNION
            SELECT board_id, object_id, text FROM holdout_items WHERE kind = '{OTHERS}'
        ) ON board_id = boards.id
        WHERE text != ? AND (object_id, text) NOT IN (SELECT object_id, text FROM ({_HOLDINGS}))
    """
    digests = {Board.from_json(settings).data for _, settings in db.rows(query, FORGOTTEN_TEXT)}
    query = (
        "SELECT DISTINCT digest FROM histories JOIN datasets ON id = dataset_id WHERE user_id = ?"
    )
    return digests - {digest for (digest,) in db.rows(query, user_id)}


def find_traces(db: Database, user_id: str, logs: Sequence[LoggedItems] = ()) -> Traces:
    with db.transaction(writing=False):
        own, shared, shared_texts = _holdings(db, user_id, logs)
        others_words = dict(sorted(shared.items, reverse=True))
        own_words = {item for item in own.items if item[1] not in shared_texts}
        private_ids, distractors, oracles, quoted, reworded = {}, set(), [], set(), {}
        for board_id, board in boards_by_id(db).items():
            digest, shown = board.data, _shown_items(db, board_id, user_id)
            private = own.among(digest, shown) - shared.among(digest, shown)
            private_ids[board_id] = private
            distractors |= {(id_, text) for id_, text in shown if id_ in private}
            for id_, _ in own_words.intersection(shown):
                if id_ not in private:
                    reworded[board_id, id_] = others_words[id_]
            tested = load_test(db, board_id, [user_id])[user_id]  # as judged for their group mates
            quoted |= {(one.object_id, one.text) for one in tested if one.object_id in private}
            if (given := board_oracle(db, board_id)) and user_id in given.oracle.category_ids:
                oracles.append(board_id)
        rows = {
            table: db.value(f"SELECT COUNT(*) FROM {table} WHERE user_id = ?", user_id)
            for table in (*_OWN_TABLES, *_TASTE_TABLES)
        }
        quoted |= distractors
        ids, texts = {id_ for id_, _ in quoted}, {text for _, text in quoted}
        texts |= {text for id_, text in own_words if id_ in others_words}
        borrowed = _borrowed(db, user_id, {text for _, text in own.items})
        quotable = ids | (texts - shared_texts) | borrowed.names
        quotable = {one for one in quotable if len(one) >= _SHORTEST_QUOTATION}
        quoting = _quoting_events(db, user_id, quotable)
        if any([*rows.values(), ids, oracles]):  # and so not a mistyped id
            quoting |= _ownerless_quotations(db)
        return Traces(
            rows=rows,
            private_ids=private_ids,
            distractors=len({id_ for id_, _ in distractors}),
            quotable=quotable,
            oracles=oracles,
            quoting=sorted(quoting),
            groups=_groups_of(db, user_id),
            private_items=(own.items - shared.items) | distractors,
            reworded=reworded,
            borrowed=borrowed,
        )


def _borrowed(db: Database, user_id: str, own_texts: Collection[str]) -> Borrowed:
    """`control:shuffled` lends a user's lists, and in a small log `control:popular` their words."""
    query = """
        SELECT board_id, entry_id, user_id, lender IS ?1, likes, dislikes
        FROM taste_results JOIN entries ON entries.id = entry_id
        WHERE user_id != ?1 AND (lender = ?1 OR model = 'control:popular')
    """
    tastes = [
        ((board_id, entry_id, user), is_lent, {*orjson.loads(likes), *orjson.loads(dislikes)})
        for board_id, entry_id, user, is_lent, likes, dislikes in db.rows(query, user_id)
    ]
    query = """
        SELECT results.id, name FROM entries JOIN results ON entry_id = entries.id
        JOIN interests ON result_id = results.id WHERE model = 'control:popular' AND user_id != ?
    """
    interests = db.rows(query, user_id)
    names = {name for _, name in interests}.union(*(own for _, _, own in tastes))
    theirs = _in_their_words(db, user_id, names, own_texts)
    return Borrowed(
        results=sorted({result_id for result_id, name in interests if name in theirs}),
        tastes=[place for place, is_lent, own in tastes if is_lent or own & theirs],
        names=theirs,
    )


def _in_their_words(
    db: Database, user_id: str, names: set[str], own_texts: Collection[str]
) -> set[str]:
    """The names with a word that is in the user's texts, and in no other stored user's."""
    theirs = _words(names) & _words(own_texts)
    if theirs:
        query = f"SELECT DISTINCT text FROM ({_HOLDINGS}) WHERE user_id != ?"
        theirs -= _words(text for (text,) in db.each_row(query, user_id))
    return {name for name in names if _words([name]) & theirs}


def _words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in re.findall(r"[^\W_]+", text.casefold())}


def _groups_of(db: Database, user_id: str) -> dict[int, Group]:
    query = "SELECT board_id FROM taste_users WHERE user_id = ? ORDER BY board_id"
    return {
        board_id: group
        for (board_id,) in db.rows(query, user_id)
        for group in board_groups(db, board_id)
        if user_id in group.members
    }


def forget_user(db: Database, user_id: str, logs: Sequence[LoggedItems] = ()) -> None:
    """Delete every trace of the user, all or nothing. Inside `erasing`, no byte is left."""
    with db.transaction():
        traces = find_traces(db, user_id, logs)
        add_forgotten(db, [user_id, *traces.private_items])
        for table in _OWN_TABLES:  # a result takes its evidence and citation ratings with it
            db.execute(f"DELETE FROM {table} WHERE user_id = ?", user_id)
        _delete_borrowed(db, traces.borrowed)
        for board_id, group in traces.groups.items():  # their group mates' results hold their items
            dissolve(db, board_id, group)
        forgotten = Forgotten(db)
        for board_id, ids in traces.private_ids.items():
            if ids:
                _replace_items(db, board_id, {id_: forgotten.placeholder(id_) for id_ in ids})
        for (board_id, object_id), text in traces.reworded.items():
            for table in _ITEM_TABLES:
                statement = f"UPDATE {table} SET text = ? WHERE board_id = ? AND object_id = ?"
                db.execute(statement, text, board_id, object_id)
        for board_id in traces.oracles:
            given = board_oracle(db, board_id)
            assert given
            del given.oracle.category_ids[user_id]
            set_board_oracle(db, board_id, given)
        for event_id in traces.quoting:  # the event stays: it may be another user's failure
            statement = "UPDATE OR REPLACE events SET message = ? WHERE id = ?"
            db.execute(statement, FORGOTTEN_WARNING, event_id)
        _erase_from_options(db, user_id)


def forget_again(db: Database) -> None:
    """Erase whoever and whatever is among the store's hashes, as in a copy from before."""
    forgotten, logs = Forgotten(db), []
    for board_id, board in boards_by_id(db).items():
        items = [Item(*item) for item in _shown_items(db, board_id, _NOBODY) if item in forgotten]
        logs.append(LoggedItems(board.data, items, {}))
    for user_id in sorted(forgotten.among(stored_users(db))) or [_NOBODY]:
        forget_user(db, user_id, logs)


def _delete_borrowed(db: Database, borrowed: Borrowed) -> None:
    """The control keeps its lift, on the groups that are still whole."""
    for result_id in borrowed.results:
        db.execute("DELETE FROM results WHERE id = ?", result_id)
    for name in borrowed.names:
        db.execute("DELETE FROM mappings WHERE name_key = ?", name_key(name))
    for board_id, entry_id, user_id in borrowed.tastes:
        for member in _groups_of(db, user_id)[board_id].members:
            for table in ("taste_results", "taste_due"):
                statement = f"DELETE FROM {table} WHERE entry_id = ? AND user_id = ?"
                db.execute(statement, entry_id, member)


def _quoting_events(db: Database, user_id: str, quotable: Collection[str]) -> set[int]:
    """Others' events in which a server has echoed the user's id, or one of their items.

    A single character is no echo, and nor is a short number, such as the 500 of `HTTP 500`.
    """
    by_chance = len(user_id) < (_SHORTEST_QUOTATION if user_id.isdigit() else 2)
    whole_id = re.compile(rf"(?<![\w-]){re.escape(user_id)}(?![\w-])")
    query = "SELECT id, message FROM events WHERE user_id IS NOT ? AND message != ?"
    return {
        event_id
        for event_id, message in db.rows(query, user_id, FORGOTTEN_WARNING)
        if (not by_chance and whole_id.search(message)) or any(one in message for one in quotable)
    }


def _ownerless_quotations(db: Database) -> set[int]:
    query = "SELECT id, kind FROM events WHERE user_id IS NULL AND message != ?"
    quoting = {kind.value for kind in QUOTING}
    return {event_id for event_id, kind in db.rows(query, FORGOTTEN_WARNING) if kind in quoting}


def _erase_from_options(db: Database, user_id: str) -> None:
    for run in list_runs(db, even_failed=True):
        for setting in run.details.options.get("dataset", {}).values():
            if isinstance(setting, dict):  # such as a column that was set to the user's id
                setting.update({name: "forgotten" for name in setting if setting[name] == user_id})
        set_details(db, run.id, run.details)


def _holdings(
    db: Database, user_id: str, logs: Sequence[LoggedItems]
) -> tuple[_Holdings, _Holdings, set[str]]:
    """The user's objects, those of them that others have too, and likewise their texts."""
    own, shared = _Holdings(), _Holdings()
    for _, *held in db.rows(f"SELECT * FROM ({_HOLDINGS}) WHERE user_id = ?", user_id):
        own.add(*held)
    for logged in logs:
        for object_id, text in logged.items:
            own.add(logged.digest, object_id, text)
        for object_id, text in logged.shared.items():
            shared.add(logged.digest, object_id, text)
    own_ids, own_texts = {id_ for id_, _ in own.items}, {text for _, text in own.items}
    shared_texts = own_texts & {text for _, text in shared.items}
    for holder, digest, object_id, text in db.each_row(_HOLDINGS):
        if object_id in own_ids and holder != user_id:
            shared.add(digest, object_id, text)
        if text in own_texts and holder != user_id:
            shared_texts.add(text)
    return own, shared, shared_texts


def _shown_items(db: Database, board_id: int, user_id: str) -> list[tuple[str, str]]:
    """The objects that a board shows in other users' tests, whoever they belong to."""
    query = """
        SELECT object_id, text FROM pool WHERE board_id = ?1 UNION
        SELECT object_id, text FROM holdout_items
        WHERE board_id = ?1 AND kind = ?2 AND user_id != ?3
    """
    return db.rows(query, board_id, OTHERS, user_id)


def _replace_items(db: Database, board_id: int, new_ids: dict[str, str]) -> None:
    db.connection.create_function("new_id", 1, new_ids.get)
    for table in _ITEM_TABLES:
        statement = f"""
            UPDATE OR REPLACE {table} SET object_id = new_id(object_id), text = ?
            WHERE board_id = ? AND new_id(object_id) IS NOT NULL
        """
        db.execute(statement, FORGOTTEN_TEXT, board_id)

    query = (
        "SELECT results.id FROM results JOIN entries ON entries.id = entry_id WHERE board_id = ?"
    )
    statement = f"""
        UPDATE citation_edits SET object_id = new_id(object_id)
        WHERE new_id(object_id) IS NOT NULL AND result_id IN ({query})
    """
    db.execute(statement, board_id)
    for (result_id,) in db.rows(query, board_id):
        for table, columns in _ID_LISTS.items():
            for column in columns:
                _replace_in_lists(db, table, column, result_id, new_ids)


def _replace_in_lists(
    db: Database, table: str, column: str, result_id: int, new_ids: dict[str, str]
) -> None:
    query = f"SELECT rowid, {column} FROM {table} WHERE result_id = ? AND {column} IS NOT NULL"
    for row, text in db.rows(query, result_id):
        if not new_ids.keys().isdisjoint(ids := orjson.loads(text)):
            replaced = orjson.dumps([new_ids.get(id_, id_) for id_ in ids]).decode()
            db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", replaced, row)
