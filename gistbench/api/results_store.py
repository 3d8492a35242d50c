"""The store, as the public API offers it."""

import logging
from dataclasses import replace

from gistbench.analysis.caveats import board_caveats, with_doubts
from gistbench.files import StrPath
from gistbench.records.oracle import MIN_ORACLE_MODELS, GivenOracle, Oracle
from gistbench.records.scores import UserScore
from gistbench.scoring import BoardProfiles, load_profiles, score_profiles, users_of
from gistbench.store.boards import StoredBoard, board_taxonomy, list_boards
from gistbench.store.database import Database
from gistbench.store.queries import held_out_results
from gistbench.taste_scoring import load_taste

log = logging.getLogger(__name__)


class ResultsStore:
    """A results store, made if it does not exist. Use it with `with`, or call `close`.

    Where a dataset has several boards, each method reads the one that was run last.
    """

    def __init__(self, path: StrPath) -> None:
        self.database = Database(path, create=True)

    def __enter__(self) -> "ResultsStore":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def list_models(self, dataset: str) -> list[str]:
        """The entries' labels, sorted."""
        stored = self._board(dataset)
        return sorted(stored.entries) if stored else []

    def list_users(self, dataset: str) -> list[str]:
        """The users whom any model has finished, sorted."""
        stored = self._board(dataset)
        return users_of(load_profiles(self.database, stored)) if stored else []

    def rescore_all(self, dataset: str, min_models: int = MIN_ORACLE_MODELS) -> list[UserScore]:
        """Score against the store's own oracle each user whom `min_models` models have finished."""
        if not (stored := self._board(dataset)):
            return []
        profiles = load_profiles(self.database, stored)
        return self._score(stored, profiles, None, min_models)

    def rescore_with_oracle(
        self, dataset: str, oracle: Oracle, *, same_users: bool = False
    ) -> list[UserScore]:
        """Score against this oracle alone. Users whom it lacks fall under the three-model rule."""
        if not (stored := self._board(dataset)):
            return []
        profiles = load_profiles(self.database, stored)
        given = GivenOracle.checked(
            oracle,
            "given",
            taxonomy=board_taxonomy(self.database, stored.id) or stored.board.taxonomy,
            taxonomy_was_named=False,
            user_ids=users_of(profiles),
            frozen=True,
            data_digest=None if same_users else stored.board.oracle_data,
        )
        return self._score(stored, profiles, given, MIN_ORACLE_MODELS)

    def _score(
        self,
        stored: StoredBoard,
        profiles: BoardProfiles,
        given: GivenOracle | None,
        min_models: int,
    ) -> list[UserScore]:
        held_out = held_out_results(self.database, stored.id)
        scores = score_profiles(stored, profiles, given, min_models=min_models, held_out=held_out)
        scores = replace(scores, taste=load_taste(self.database, stored))
        for caveat in board_caveats(with_doubts(self.database, scores)):
            log.warning("%s", caveat)
        rows = scores.user_scores()
        # The taste test has users of its own, and a caller of these methods expects scores.
        return [row for row in rows if row.oracle_count is not None or not stored.board.tests_taste]

    def _board(self, dataset: str) -> StoredBoard | None:
        boards = list_boards(self.database, dataset)
        if len(boards) > 1:
            log.warning(
                "%r has %d boards, whose scores do not compare. Using the one run last: %s",
                *(dataset, len(boards), boards[0].board.signature),
            )
        return boards[0] if boards else None
