"""The oracle that a reporting command scores against. The choice is never stored."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gistbench.analysis.caveats import with_doubts
from gistbench.errors import InputError
from gistbench.records.oracle import MIN_ORACLE_MODELS, NO_ORACLE, GivenOracle, Oracle
from gistbench.records.taxonomy import Taxonomy
from gistbench.scoring import (
    BoardProfiles,
    BoardScores,
    load_profiles,
    require_evidence_test,
    score_board,
    score_profiles,
    users_of,
)
from gistbench.store.boards import (
    StoredBoard,
    board_oracle,
    board_taxonomy,
    find_board,
    find_boards,
)
from gistbench.store.database import Database
from gistbench.store.queries import held_out_results
from gistbench.taste_scoring import load_taste

_COMMA_BETWEEN_LABELS = re.compile(r",(?![^\[]*\])")


@dataclass(frozen=True)
class OracleChoice:
    """The fields are the options of the same names. With none, a board is scored as it was run."""

    oracle: str | None = None
    freeze_oracle: bool = False
    same_users: bool = False
    taxonomy: str | None = None
    oracle_from: Sequence[str] = ()

    def contributors(self, labels: Collection[str]) -> list[str]:
        """The names after --oracle-from. Commas may join them, unless the whole is in `labels`."""
        return [
            part.strip()
            for names in self.oracle_from
            for part in ([names] if names in labels else _COMMA_BETWEEN_LABELS.split(names))
        ]

    @property
    def needs_one_board(self) -> bool:
        """Whether these options apply to a single board.

        Another dataset's users may have the same ids, so a file is never tried on every board.
        """
        return bool(self._file or self.oracle_from or self.taxonomy)

    @property
    def files(self) -> list[str | None]:
        """The files that scoring reads, which no output may overwrite."""
        return [self.oracle, self.taxonomy]

    @property
    def _file(self) -> str | None:
        return None if self.oracle == NO_ORACLE else self.oracle

    def boards(self, db: Database, dataset: str | None, board_id: int | None) -> list[StoredBoard]:
        """The boards that `-d` and `--board` name, the last one run first."""
        boards = find_boards(db, dataset, board_id)
        if not self.needs_one_board:
            return boards
        labels = {label for stored in boards for label in stored.entries}
        return [find_board(db, dataset, board_id, self.contributors(labels))]

    def score(self, db: Database, stored: StoredBoard) -> BoardScores:
        """The scores of all of a board's users, ready to be shown."""
        with db.transaction(writing=False):
            scores = replace(self._score(db, stored), taste=load_taste(db, stored))
            return with_doubts(db, scores)

    def _score(self, db: Database, stored: StoredBoard) -> BoardScores:
        labels = [stored.label_of(name) for name in self.contributors(stored.entries)]
        if controls := [label for label in labels if stored.entries[label].is_control]:
            raise InputError(f"{controls[0]} is a control, which never adds to an oracle.")
        profiles = load_profiles(db, stored)
        given = self._given(db, stored, profiles)
        held_out = held_out_results(db, stored.id)
        scores = score_profiles(stored, profiles, given, held_out=held_out)
        if not labels or not scores.oracle:
            return scores
        # The choice changes the oracle, but scores no user whom the three-model rule holds back.
        scored = {
            label: {user: found for user, found in by_user.items() if user in scores.oracle}
            for label, by_user in profiles.items()
        }
        least = min(len({stored.models[label] for label in labels}), MIN_ORACLE_MODELS)
        return score_profiles(
            stored, scored, given, min_models=least, contributors=labels, held_out=held_out
        )

    def score_user(self, db: Database, stored: StoredBoard, user_id: str) -> BoardScores:
        """Score enough of the board to cover this user, since loading all of it takes seconds."""
        if self.oracle or self.freeze_oracle or self.needs_one_board:
            return self.score(db, stored)
        return with_doubts(db, score_board(db, stored, board_oracle(db, stored.id), [user_id]))

    def _given(
        self, db: Database, stored: StoredBoard, profiles: BoardProfiles
    ) -> GivenOracle | None:
        taxonomy = self.taxonomy_of(db, stored)
        if self._file:
            require_evidence_test(db, stored, "to score against an oracle")
            return GivenOracle.checked(
                Oracle.from_file(self._file),
                Path(self._file).name,
                taxonomy=taxonomy or stored.board.taxonomy,
                taxonomy_was_named=bool(self.taxonomy),
                user_ids=users_of(profiles),
                frozen=self.freeze_oracle,
                data_digest=None if self.same_users else stored.board.oracle_data,
            )
        kept = None if self.oracle else board_oracle(db, stored.id)
        if not self.freeze_oracle:
            return kept
        if not kept:
            raise InputError("--freeze-oracle needs the file to freeze. Give it with --oracle.")
        return replace(kept, frozen=True)

    def taxonomy_of(self, db: Database, stored: StoredBoard) -> Taxonomy | None:
        """The board's taxonomy, which --taxonomy must match. An imported board has none stored."""
        own, signature = board_taxonomy(db, stored.id), stored.board.taxonomy
        if not self.taxonomy or (own and signature.startswith(f"{self.taxonomy}@")):
            return own
        from gistbench.official import named_taxonomy

        named = named_taxonomy(self.taxonomy)
        if named.signature != signature:
            raise InputError(
                f"Board {stored.id} is in the taxonomy {signature}, not {named.signature}. "
                "Give the --taxonomy that it was run with."
            )
        return named
