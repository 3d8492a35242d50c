"""Write, read and delete the findings of the contamination audit."""

from gistbench.records.contamination import Exposure
from gistbench.store.database import Database


def save_exposure(db: Database, exposure: Exposure) -> None:
    """Add a finding, in place of one with the same settings."""
    row = (*_key(exposure), exposure.audited, exposure.to_stored())
    db.insert("contamination", [row], verb="REPLACE")


def delete_exposure(db: Database, exposure: Exposure) -> None:
    statement = "DELETE FROM contamination WHERE digest = ? AND model = ? AND settings = ?"
    db.execute(statement, *_key(exposure))


def list_exposures(db: Database) -> list[Exposure]:
    """Every finding, oldest first."""
    rows = db.rows("SELECT finding FROM contamination ORDER BY audited, model")
    return [Exposure.from_stored(text) for (text,) in rows]


def exposures_to(db: Database, digest: str) -> dict[str, Exposure]:
    """Each model's strongest finding on this dataset."""
    findings = sorted(list_exposures(db), key=lambda exposure: exposure.strength)
    return {exposure.model: exposure for exposure in findings if exposure.data == digest}


def _key(exposure: Exposure) -> tuple[str, str, str]:
    return exposure.data, exposure.model, exposure.settings
