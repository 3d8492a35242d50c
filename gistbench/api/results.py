"""A board's results as DataFrames."""

import html
import logging
import os
import weakref
from collections.abc import Iterator
from itertools import product
from typing import Any

import pandas as pd

from gistbench.analysis.caveats import lacking_users
from gistbench.analysis.comparison import compare
from gistbench.analysis.leaderboard import rank_entries
from gistbench.analysis.oracle_choice import OracleChoice
from gistbench.errors import GateError, InputError
from gistbench.files import StrPath
from gistbench.metrics import METRICS, retrieval_score
from gistbench.records.taxonomy import category_name
from gistbench.report.comparison import gate_verdict
from gistbench.report.leaderboard import held_out_warnings
from gistbench.scoring import BoardScores
from gistbench.serialising import as_json
from gistbench.store.boards import (
    StoredBoard,
    board_taxonomy,
    describe_boards,
    find_boards,
)
from gistbench.store.database import Database
from gistbench.store.results import load_history, load_result
from gistbench.text import listing

log = logging.getLogger(__name__)

_INTEREST_COLUMNS = (
    "model",
    "user_id",
    "interest",
    "category",
    "category_id",
    "verified",
    "reason",
    "specificity",
    "item_ids",
    "invented_ids",
)


class Results:
    """One board's results. What was not measured is missing from a frame, and never 0.

    It keeps its store open for as long as it lives.
    """

    def __init__(self, db: Database, stored: StoredBoard) -> None:
        self._db = db
        self._scores = OracleChoice().score(db, stored)
        weakref.finalize(self, db.close)
        for caveat in lacking_users(self._scores):  # for which a frame has no place
            log.warning("%s", caveat)

    @property
    def signature(self) -> str:
        """The board's settings. Cite it with any figure."""
        return self._scores.stored.board.signature

    def leaderboard(self, metric: str | None = None) -> pd.DataFrame:
        """A row per model, best first, with the columns of `score --json`."""
        board = rank_entries(self._db, self._ranked_by(metric))
        frame = pd.DataFrame(as_json(board.entries))
        return _with_numeric_metrics(frame)

    def users(self) -> pd.DataFrame:
        """A row per model and user finished in either test, with every metric."""
        scores = self._scores
        groups = {user: group.number for user, group in scores.taste.group_of.items()}
        rows = [
            (label, user, *map(own.value, METRICS), groups.get(user))
            for label, user in product(scores.by_entry, scores.user_ids)
            if (own := scores.of_user(label, user))
        ]
        columns = ["model", "user_id", *METRICS, "taste_group"]
        return _with_numeric_metrics(pd.DataFrame(rows, columns=columns))

    def interests(self) -> pd.DataFrame:
        """A row per interest, with its `category`, whether it was `verified`, and its citations."""
        frame = pd.DataFrame(self._interest_rows(), columns=_INTEREST_COLUMNS)
        return frame.astype({"verified": "boolean", "category_id": "Int64", "specificity": float})

    def compare(
        self,
        a: str,
        b: str,
        *more: str,
        metric: str | None = None,
        no_worse_than: float | None = None,
    ) -> pd.DataFrame:
        """The paired test of a - b: a row per pair, with the columns of `compare --json`.

        `no_worse_than` is the margin of a gate, which raises `GateError` unless it is met.
        """
        if no_worse_than is not None and not 0 <= no_worse_than < 1:
            raise InputError("no_worse_than must be a margin from 0 to below 1, such as 0.02.")
        scores = self._ranked_by(metric)
        labels = [scores.stored.label_of(model) for model in (a, b, *more)]
        taxonomy = board_taxonomy(self._db, scores.stored.id)
        result = compare(scores, labels, margin=no_worse_than, taxonomy=taxonomy)
        scores = result.scores
        if result.gate and not result.gate.passed:
            raise GateError(gate_verdict(result.gate, result))
        shared = {"metric": scores.metric, "users_due": scores.users_due(scores.metric)}
        return pd.DataFrame([as_json(one) | {"ci": one.ci} | shared for one in result.contrasts])

    def __repr__(self) -> str:
        table = self._brief().to_string(index=False, float_format="{:.3f}".format, na_rep="n/a")
        return "\n".join([table, *self._notes()])

    def _repr_html_(self) -> str:
        table = self._brief().to_html(index=False, float_format="{:.3f}".format, na_rep="n/a")
        return "".join([table, *(f"<p>{html.escape(note)}</p>" for note in self._notes())])

    def _brief(self) -> pd.DataFrame:
        columns = ["rank", "model", *self._scores.metrics_taken, "users"]
        return self.leaderboard().reindex(columns=columns)

    def _notes(self) -> list[str]:
        board = rank_entries(self._db, self._scores)
        notes = [*board.verdict.paragraphs, *held_out_warnings(board), *board.caveats]
        return [*filter(None, notes), f"Signature: {self.signature}"]

    def _ranked_by(self, metric: str | None) -> BoardScores:
        if metric is not None and metric not in METRICS:
            raise InputError(f"There is no metric {metric!r}. Give one of {listing(METRICS)}.")
        return self._scores.ranked_by(metric)

    def _interest_rows(self) -> Iterator[tuple[Any, ...]]:
        db, stored = self._db, self._scores.stored
        taxonomy = board_taxonomy(db, stored.id)
        for user in self._scores.models_finished:
            history = load_history(db, stored.dataset_id, user)
            for label in stored.entries:
                result = load_result(db, stored.id, label, history)
                for finding in result.findings if result and result.finished else ():
                    category, test = finding.category, finding.specificity
                    yield (
                        label,
                        user,
                        finding.name,
                        None if category is None else category_name(category, taxonomy),
                        category if isinstance(category, int) else None,
                        finding.verified,
                        finding.reason,
                        retrieval_score(test.correct, test.backing) if test else None,
                        [citation.object_id for citation in finding.citations],
                        finding.invented_ids,
                    )


def load_results(path: StrPath, dataset: str | None = None, board: int | None = None) -> Results:
    """The results in a store. Where it has several boards, `dataset` or `board` chooses one.

    Otherwise it is the one that was run last, with a warning.
    """
    db = Database(os.fspath(path))
    try:
        stored, *others = find_boards(db, dataset, board)
    except InputError:
        db.close()
        raise
    if others:
        log.warning(
            "Using board %d, which was run last. board=N chooses another:\n%s",
            stored.id,
            describe_boards(others),
        )
    return Results(db, stored)


def _with_numeric_metrics(frame: pd.DataFrame) -> pd.DataFrame:
    """A metric that nobody has would otherwise be a column of None, on which arithmetic fails."""
    kinds = {**dict.fromkeys(METRICS, "float"), "rank": "Int64", "taste_group": "Int64"}
    return frame.astype({name: kind for name, kind in kinds.items() if name in frame})
