"""Which boards, entries and users a leaderboard lists. The choice never changes an oracle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gistbench.errors import InputError
from gistbench.records.board import Entry
from gistbench.scoring import BoardScores, cannot_measure
from gistbench.store.boards import StoredBoard, no_such_entry
from gistbench.text import listing


def label_of_repeats(entry: Entry) -> str:
    """The label that all the repeats of an entry go by: that of the first."""
    return replace(entry, repeat=1).label


@dataclass(frozen=True)
class Selection:
    """The options `--metric`, `-m` and `--shared-users`.

    With `repeats`, a name among `models` stands for all the repeats of its entry.
    """

    metric: str | None = None
    models: Sequence[str] = ()
    shared_users: bool = False
    repeats: bool = False

    def boards(self, boards: list[StoredBoard]) -> list[StoredBoard]:
        """Those that can measure the metric, if any can, and that have one of the models."""
        boards = [stored for stored in boards if not cannot_measure(stored, self.metric)] or boards
        for name in self.models:
            if not any(self._labels(stored, name) for stored in boards):
                known = sorted({label for stored in boards for label in stored.entries})
                raise no_such_entry("The store", name, known)
        return [stored for stored in boards if self._listed(stored)]

    def apply(self, scores: BoardScores) -> BoardScores:
        """The same scores, ranked by the metric, and limited to the chosen entries and users."""
        scores = scores.ranked_by(self.metric)
        if not self.models and not self.shared_users:
            return scores
        labels = self._listed(scores.stored)
        finished = [
            frozenset(scores.profiles[label])
            for label in labels
            if scores.profiles[label] or label not in scores.taste.entries
        ] or [frozenset()]
        saw_future = {label: n for label, n in scores.saw_future.items() if label in labels}
        taste = scores.taste.of(labels, shared=self.shared_users)
        scores = replace(scores, only_labels=labels, saw_future=saw_future, taste=taste)
        if not self.shared_users:
            return replace(scores, only_users=frozenset.union(*finished))
        users = frozenset.intersection(*finished)
        if not users and not any(entry.by_user for entry in taste.entries.values()):
            raise InputError(
                f"On board {scores.stored.id}, no user was finished by all of {listing(labels)}. "
                "Choose fewer entries with -m, or run them with the same -n and --seed."
            )
        return replace(scores, only_users=users)

    def _listed(self, stored: StoredBoard) -> list[str]:
        named = {label for name in self.models for label in self._labels(stored, name)}
        return sorted(named if self.models else stored.entries)

    def _labels(self, stored: StoredBoard, name: str) -> list[str]:
        """What a name means on a board: a label, or a model that has only one entry there."""
        entries = stored.entries
        names = {
            label: label_of_repeats(entry) if self.repeats else label
            for label, entry in entries.items()
        }
        if exact := [label for label in entries if name in (label, names[label])]:
            return exact
        of_model = [label for label, entry in entries.items() if entry.model == name]
        return of_model if len({names[label] for label in of_model}) == 1 else []
