"""The lines and CSV columns that say where scores come from."""

from typing import Any

from gistbench.analysis.caveats import board_caveats
from gistbench.analysis.leaderboard import board_json, oracle_contributors
from gistbench.metrics import LIFT, METRICS
from gistbench.scoring import BoardScores


def board_title(scores: BoardScores) -> str:
    return f"{scores.stored.dataset} (board {scores.stored.id})"


def metric_name(metric: str) -> str:
    """A metric's name as it reads in a sentence."""
    return metric if metric in ("score", LIFT) else METRICS[metric].heading


def provenance_notes(scores: BoardScores) -> list[str]:
    """The caveats, and the oracle's digest and contributors."""
    if not scores.oracle:
        return board_caveats(scores)
    sources = oracle_contributors(scores)
    if given := scores.given:
        frozen = " (frozen)" if given.frozen else ""
        sources.insert(0, f"the file {given.name}{frozen}")
    return [*board_caveats(scores), f"Oracle: {scores.oracle_digest}, from {', '.join(sources)}."]


def with_provenance(scores: BoardScores, records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Rows for a CSV file, each of which can be cited alone."""
    board = board_json(scores)
    first = {key: board.pop(key) for key in ("dataset", "board")}
    oracle = {f"oracle_{key}": value for key, value in board.pop("oracle").items()}
    return [{**first, **_flat(record), **board, **oracle} for record in records]


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if key == "ci" or key.endswith("_ci"):
            flat[f"{key}_low"], flat[f"{key}_high"] = value or (None, None)
        else:
            flat[key] = value
    return flat
