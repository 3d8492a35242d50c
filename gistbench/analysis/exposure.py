"""Which of the contamination audit's findings belongs to which entry."""

from gistbench.client.calls import is_local
from gistbench.records.contamination import Exposure
from gistbench.store.boards import StoredBoard
from gistbench.store.contamination import list_exposures
from gistbench.store.database import Database
from gistbench.store.origins import entry_origins, served_names


def exposures_of(db: Database, stored: StoredBoard) -> dict[str, Exposure]:
    """By label, the strongest finding of each entry's model on the board's dataset."""
    findings = [one for one in list_exposures(db) if one.data == stored.board.data]
    strongest = {}
    for label, entry in stored.entries.items() if findings else ():
        sources = stored.places_of(label)
        if is_local(entry.model):
            sources = served_names(entry_origins(db, stored.id, entry))
        if own := [one for one in findings if one.is_of(entry.model, sources)]:
            strongest[label] = max(own, key=lambda one: one.strength)
    return strongest
