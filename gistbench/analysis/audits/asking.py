"""Put an audit's questions to a judge, and count those that go unanswered."""

from collections.abc import Sequence

from gistbench.client.calls import CallFailedError
from gistbench.judges.base import Judge
from gistbench.records.shortfall import run_again, too_many_unjudged, unjudged_reason
from gistbench.records.taxonomy import Taxonomy


class Asker:
    """A failed call leaves its own question unjudged, and the audit goes on.

    `total`, `done` and `earlier` are the audit's progress, in whatever it counts as a job.
    """

    def __init__(self, judge: Judge) -> None:
        self.total = self.done = self.earlier = 0
        self._judge = judge
        self._questions = self._unjudged = 0
        self._last_error = ""

    async def relevant(self, interest: str, texts: Sequence[str]) -> set[str] | None:
        """The texts that are about the interest, or None if unjudged."""
        try:
            kept = await self._judge.relevant(interest, texts)
        except CallFailedError as error:
            self._last_error, kept = str(error), None
        self._count([kept])
        return None if kept is None else {texts[position] for position in kept}

    async def categorize(self, names: Sequence[str], taxonomy: Taxonomy) -> list[int | None]:
        try:
            categories = await self._judge.categorize(names, taxonomy)
        except CallFailedError as error:
            self._last_error, categories = str(error), [None] * len(names)
        self._count(categories)
        return categories

    def shortfall(self) -> str | None:
        """Why the audit must be made again, if it must."""
        counts = (self._unjudged, self._questions)
        if not self._last_error and not too_many_unjudged(*counts):
            return None
        return run_again([unjudged_reason(*counts, "question")], self._last_error)

    def _count(self, answers: Sequence[object]) -> None:
        self._questions += len(answers)
        self._unjudged += sum(answer is None for answer in answers)


def batches(texts: Sequence[str], size: int) -> list[Sequence[str]]:
    return [texts[start : start + size] for start in range(0, len(texts), size)]
