"""Write and read the citation ratings of stored profiles.

A board can hold the ratings of several raters. Every reader here gives those of one alone: unless
told otherwise, the rater that `gistbench cite` last used on the board.
"""

from collections import defaultdict
from statistics import fmean

from gistbench.records.citation_rating import CitationEdit, CitationRating, ProfileRating, Rater
from gistbench.store.database import Database, stored_now
from gistbench.store.results import load_history

_OF_BOARD = """
    FROM rated_profiles JOIN results ON results.id = result_id JOIN entries ON entries.id = entry_id
    WHERE board_id = ?
"""
_RESULT_ID = """
    SELECT results.id FROM results JOIN entries ON entries.id = entry_id
    WHERE board_id = ? AND label = ? AND user_id = ?
"""


def citation_rater(db: Database, board_id: int) -> Rater | None:
    """The rater whose ratings the board shows, or None if it has none."""
    text = db.value(f"SELECT rater {_OF_BOARD} ORDER BY chosen DESC, rater LIMIT 1", board_id)
    return Rater.from_json(text) if text else None


def profile_ratings(db: Database, board_id: int) -> dict[str, dict[str, float]]:
    """Each rated profile's CiteEval-Auto, by entry label and user."""
    ratings: dict[str, dict[str, float]] = {}
    if rater := citation_rater(db, board_id):
        query = f"""
            SELECT label, user_id, rating {_OF_BOARD} AND rater = ? AND rating IS NOT NULL
            ORDER BY entry_id, user_id
        """
        for label, user_id, rating in db.rows(query, board_id, rater.to_json()):
            ratings.setdefault(label, {})[user_id] = rating
    return ratings


def citation_quality(db: Database, board_id: int) -> dict[str, float]:
    """The mean CiteEval-Auto of each entry that has ratings. Show `citation_note` with it."""
    return {label: fmean(own.values()) for label, own in profile_ratings(db, board_id).items()}


def citation_note(db: Database, board_id: int) -> str | None:
    """The note to show wherever `citation_quality` appears, or None if there are no ratings."""
    if not (rater := citation_rater(db, board_id)):
        return None
    approximate = ", approximate" if rater.approximate else ""
    note = f"Citation quality is CiteEval-Auto ({rater.signature}{approximate})."
    if len({frozenset(own) for own in profile_ratings(db, board_id).values()}) > 1:
        note += " The models were rated on different users: run `gistbench cite` again."
    if db.value(f"SELECT 1 {_OF_BOARD} AND rater != ? LIMIT 1", board_id, rater.to_json()):
        note += " Ratings made with other settings are kept, and not shown."
    return note


def load_citation_ratings(
    db: Database, board_id: int, label: str, user_id: str, rater: Rater | None = None
) -> dict[int, CitationRating]:
    """The rated interests of one profile, by their position in it."""
    with db.transaction(writing=False):
        if not (rater := rater or citation_rater(db, board_id)):
            return {}
        place = (db.value(_RESULT_ID, board_id, label, user_id), rater.to_json())
        dataset_id = db.value("SELECT dataset_id FROM boards WHERE id = ?", board_id)
        objects = load_history(db, dataset_id, user_id).objects
        edits = defaultdict(list)
        query = """
            SELECT position, kind, object_id FROM citation_edits
            WHERE result_id = ? AND rater = ? ORDER BY position, rank
        """
        for position, kind, object_id in db.rows(query, *place):
            text = objects[object_id].object_text if object_id in objects else None
            edits[position].append(CitationEdit(kind, object_id, text))
        query = """
            SELECT position, iter_coe, edit_dist FROM rated_interests
            WHERE result_id = ? AND rater = ? ORDER BY position
        """
        return {
            position: CitationRating(iter_coe, edit_dist, edits[position])
            for position, iter_coe, edit_dist in db.rows(query, *place)
        }


def ratable_profiles(db: Database, board_id: int) -> list[tuple[str, str, int]]:
    """The label, user and history's length of each finished profile whose history is stored."""
    query = """
        SELECT label, user_id, history_length FROM results JOIN entries ON entries.id = entry_id
        WHERE board_id = ? AND finished AND history_length ORDER BY entry_id, user_id
    """
    return db.rows(query, board_id)


def rated_profiles(db: Database, board_id: int, rater: Rater) -> dict[tuple[str, str], int]:
    """The number of interests left unjudged in each profile of this rater, by label and user."""
    query = f"SELECT label, user_id, rated_profiles.unjudged {_OF_BOARD} AND rater = ?"
    return {(label, user): n for label, user, n in db.rows(query, board_id, rater.to_json())}


def choose_rater(db: Database, board_id: int, rater: Rater) -> None:
    """Show this rater's ratings from now on, if the board has any."""
    query = f"""
        UPDATE rated_profiles SET chosen = ?
        WHERE rater = ? AND result_id IN (SELECT result_id {_OF_BOARD})
    """
    db.execute(query, stored_now(), rater.to_json(), board_id)


def save_citation_ratings(
    db: Database, board_id: int, label: str, user_id: str, rater: Rater, profile: ProfileRating
) -> None:
    """Replace what this rater said of one profile, and make it the rater that the board shows."""
    interests = profile.interests.items()
    with db.transaction():
        place = (db.value(_RESULT_ID, board_id, label, user_id), rater.to_json())
        for table in ("rated_profiles", "rated_interests", "citation_edits"):
            db.execute(f"DELETE FROM {table} WHERE result_id = ? AND rater = ?", *place)
        db.insert("rated_profiles", [(*place, stored_now(), profile.rating, profile.unjudged)])
        db.insert("rated_interests", ((*place, n, r.iter_coe, r.edit_dist) for n, r in interests))
        db.insert(
            "citation_edits",
            (
                (*place, position, rank, edit.kind, edit.object_id)
                for position, rated in interests
                for rank, edit in enumerate(rated.edits)
            ),
        )
