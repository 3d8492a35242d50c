"""Put an audit's questions to a judge, and count those that go unanswered."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from gistbench.client.calls import CallFailedError
from gistbench.client.engine import Engine, EngineSettings
from gistbench.judges.base import Judge
from gistbench.judges.registry import make_judge
from gistbench.records.taxonomy import Taxonomy
from gistbench.run.engines import open_engine
from gistbench.run.jobs import Progress, ShowProgress, Unjudged
from gistbench.run.settings import JudgeSettings


class Asker:
    """Asks an audit's questions. A failed call leaves only its own question unjudged."""

    def __init__(self, engine: Engine, judge: Judge, progress: Progress) -> None:
        self.engine, self.progress = engine, progress
        self._judge = judge
        self._questions = self._unjudged = 0

    async def relevant(self, interest: str, texts: Sequence[str]) -> set[str] | None:
        """The texts that are about the interest, or None if unjudged."""
        try:
            kept = await self._judge.relevant(interest, texts)
        except CallFailedError as error:
            self.progress.record_failure(str(error))
            kept = None
        self._count([kept])
        return None if kept is None else {texts[position] for position in kept}

    async def categorize(self, names: Sequence[str], taxonomy: Taxonomy) -> list[int | None]:
        try:
            categories = await self._judge.categorize(names, taxonomy)
        except CallFailedError as error:
            self.progress.record_failure(str(error))
            categories = [None] * len(names)
        self._count(categories)
        return categories

    def why_incomplete(self) -> str | None:
        return self.progress.why_incomplete([Unjudged(self._unjudged, self._questions)])

    def _count(self, answers: Sequence[object]) -> None:
        self._questions += len(answers)
        self._unjudged += sum(answer is None for answer in answers)


@asynccontextmanager
async def asking(
    judge: JudgeSettings,
    settings: EngineSettings,
    cache: Path | None,
    progress: Progress,
    show_progress: ShowProgress,
) -> AsyncIterator[Asker]:
    def connect(engine: Engine) -> Judge:
        name = judge.require_one()
        return make_judge(name, partial(judge.connection.connect, engine, name, judge.sampling))

    async with open_engine(settings, cache, connect, progress, show_progress) as (engine, asked):
        yield Asker(engine, asked, progress)


def batches(texts: Sequence[str], size: int) -> list[Sequence[str]]:
    return [texts[start : start + size] for start in range(0, len(texts), size)]
