"""What `--no-evidence` takes out of a board's record, before any of it reaches the page."""

from dataclasses import replace

from gistbench.analysis.leaderboard import Leaderboard
from gistbench.records.engagement import DATASET_CONFIGS
from gistbench.store.boards import StoredBoard
from gistbench.store.runs import RunDetails
from gistbench.text import plural

PRIVATE_DATASET = "a private log"
STATEMENT = "This report holds no item text, interests or user ids. Users are numbered instead."

_PUBLIC_NAMES = {*DATASET_CONFIGS, "demo", "mock"}


def redact_board(stored: StoredBoard) -> StoredBoard:
    """Keep only the details that cannot hold private text. A file's name and a warning can."""

    def redact(details: RunDetails) -> RunDetails:
        public = details.dataset in _PUBLIC_NAMES
        count = plural(len(details.warnings), "warning")
        note = f"A run gave {count}, left out here since warnings can quote the data."
        return RunDetails(
            details.dataset if public else PRIVATE_DATASET,
            revision=details.revision if public else None,
            warnings=[note] if details.warnings else [],
            version=details.version,
        )

    return replace(stored, runs=[replace(r, details=redact(r.details)) for r in stored.runs])


def redact_leaderboard(leaderboard: Leaderboard) -> Leaderboard:
    scores = leaderboard.scores
    given = scores.given and replace(scores.given, name="(name left out)")
    return replace(
        leaderboard, scores=replace(scores, stored=redact_board(scores.stored), given=given)
    )
