"""What is taught about one user: each prompt as a run sends it, with its answer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gistbench.client.calls import Messages
from gistbench.data import Dataset
from gistbench.data.holdout import hold_out
from gistbench.errors import InputError
from gistbench.profilers.llm import chunk_requests, taste_question
from gistbench.records.board import Entry
from gistbench.records.engagement import History, count_signals
from gistbench.records.evidence import UserResult
from gistbench.store import taste
from gistbench.store.boards import StoredBoard
from gistbench.store.database import Database
from gistbench.store.queries import board_users
from gistbench.store.results import load_history, load_result
from gistbench.text import listing, name_key, plural
from gistbench.tuning.answers import taught_in_chunk

Lesson = tuple[Messages, object]
LeftOut = Counter[tuple[str, str]]
"""What could not be used, by its noun and the reason."""


class Student(NamedTuple):
    """How the model in training is prompted. Without a `prompt`, it gets the default."""

    chunk_size: int
    prompt: str | None
    object_name: str


class InterestLessons:
    """Each chunk, answered with its verified interests.

    A chunk with nothing to teach is answered `[]` where it has too few positives for any interest.
    Otherwise nothing shows that `[]` is right, and the chunk is left out unless `keep_empty`.
    """

    def __init__(
        self,
        db: Database,
        stored: StoredBoard,
        dataset: Dataset,
        teachers: Sequence[Entry],
        student: Student,
        keep_empty: bool,
    ) -> None:
        self._db, self._stored, self._dataset, self._teachers = db, stored, dataset, teachers
        self._entry = Entry("student", student.chunk_size, prompt=student.prompt)
        self._object_name, self._keep_empty = student.object_name, keep_empty
        self.users, self.left_out = set(board_users(db, stored.id)), LeftOut()
        self.why_none = (
            f"{listing(one.label for one in teachers)} verified no interest whose evidence meets "
            f"the rule within {plural(student.chunk_size, 'row')}. Finish the run, choose another "
            "-m, or raise --chunk-size."
        )

    def of(self, user_id: str) -> Iterator[Lesson]:
        if not (profiles := self._profiles(user_id)):
            self.left_out["user", "whom no teacher has finished"] += 1
            return
        board, history = self._stored.board, self._dataset.history(user_id)
        rows = len(history.engagements)
        history = history.newest(max(teacher.max_history or rows for teacher in profiles))
        keeps_empty = self._keep_empty and all(map(_is_complete, profiles.values()))
        untaught = {
            name_key(finding.name)
            for result in profiles.values()
            for finding in result.findings
            if finding.verified
        }
        requests = chunk_requests(history, self._entry, board, self._object_name)
        for chunk, request in zip(history.chunks(self._entry.chunk_size), requests, strict=True):
            shown = History(user_id, chunk).objects
            taught = taught_in_chunk(shown, profiles, board.rule)
            untaught -= {name_key(one.finding.name) for one in taught}
            could_hold_one = board.rule.enough_positives(count_signals(shown.values()))
            if not taught and could_hold_one and not keeps_empty:
                self.left_out["chunk", "with no verified interest (see --keep-empty)"] += 1
            else:
                yield request.messages, [one.as_reply() for one in taught]
        if untaught:
            reason = "with too little evidence of their own in any one chunk"
            self.left_out["verified interest", reason] += len(untaught)

    def _profiles(self, user_id: str) -> dict[Entry, UserResult]:
        """The user's finished results, in the order of the teachers."""
        db, stored = self._db, self._stored
        history = load_history(db, stored.dataset_id, user_id)
        results = {one: load_result(db, stored.id, one.label, history) for one in self._teachers}
        return {entry: result for entry, result in results.items() if result and result.finished}


def _is_complete(result: UserResult) -> bool:
    """Whether a chunk's lack of a verified interest cannot be due to a failure."""
    lost = result.failures or result.counters.truncated_chunks
    return not lost and all(finding.verified is not None for finding in result.findings)


class TasteLessons:
    """Each user's visible rows, answered by the first teacher that gave them whole lists.

    No answer is chosen by its lift, which would teach the hidden rows.
    """

    def __init__(
        self,
        db: Database,
        stored: StoredBoard,
        dataset: Dataset,
        teachers: Sequence[Entry],
        student: Student,
    ) -> None:
        self._results = {one: taste.load_results(db, stored.id, one.label) for one in teachers}
        self.users, self.left_out = set[str]().union(*self._results.values()), LeftOut()
        self.why_none = (
            f"{listing(one.label for one in teachers)} gave no likes or dislikes. Run the taste "
            "test, or choose another -m."
        )
        if not (self.users and stored.board.holdout):
            raise InputError(f"There is nothing to train on: {self.why_none}")
        self._board, self._holdout = stored.board, hold_out(dataset, stored.board.holdout)
        self._entry = Entry("student", student.chunk_size, taste_prompt=student.prompt)
        self._object_name = student.object_name

    def of(self, user_id: str) -> Iterator[Lesson]:
        for teacher, results in self._results.items():
            profile = results[user_id].profile if user_id in results else None
            if profile and (profile.likes or profile.dislikes) and not profile.truncated:
                visible = self._holdout.visible_history(user_id).newest(teacher.max_history)
                rows = min(self._entry.taste_rows, profile.row_limit or self._entry.taste_rows)
                request = taste_question(visible, rows, self._entry, self._board, self._object_name)
                yield request.messages, {"likes": profile.likes, "dislikes": profile.dislikes}
                return
        self.left_out["user", "for whom no teacher gave whole lists"] += 1


Lessons = InterestLessons | TasteLessons
