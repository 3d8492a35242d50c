"""Write, read and delete the findings of the contamination audit."""

from gistbench.records.contamination import Exposure
from gistbench.store.database import Database


def save_exposure(db: Database, exposure: Exposure) -> None:
    """Add a finding, in place of one with the same settings and sources."""
    row = (*_key(exposure), exposure.audited, exposure.to_stored())
    db.insert("contamination", [row], verb="REPLACE")


def delete_exposure(db: Database, exposure: Exposure) -> None:
    statement = "DELETE FROM contamination WHERE digest = ? AND model = ? AND settings = ?"
    db.execute(statement, *_key(exposure))


def list_exposures(db: Database) -> list[Exposure]:
    """Every finding, oldest first."""
    rows = db.rows("SELECT finding FROM contamination ORDER BY audited, model")
    return [Exposure.from_stored(text) for (text,) in rows]


def _key(exposure: Exposure) -> tuple[str, str, str]:
    return exposure.data, exposure.model, " ".join([exposure.settings, *exposure.sources])
