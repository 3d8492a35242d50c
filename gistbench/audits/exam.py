"""Give a judge its exam outside a run."""

import logging
from pathlib import Path

from gistbench.audits.asking import connect_judge
from gistbench.client.calls import CallFailedError
from gistbench.client.engine import Engine, EngineSettings
from gistbench.errors import IncompleteError
from gistbench.judges.base import Judge
from gistbench.judges.exam import ExamResult, examine
from gistbench.run.engines import call_cache, open_engine
from gistbench.run.jobs import Progress, ShowProgress
from gistbench.run.settings import JudgeSettings

log = logging.getLogger(__name__)


async def audit_by_exam(
    judge: JudgeSettings, settings: EngineSettings, show_progress: ShowProgress
) -> ExamResult:
    """The exam of `audit judge`, whose replies are cached, so that it can be resumed."""
    judge.require_one()
    if judge.makes_calls:
        log.info("This makes about ten calls to %s.", judge.label)
    try:
        return await give_exam(judge, None, settings, call_cache("audit"), show_progress)
    except CallFailedError as error:
        raise IncompleteError(f"{error} Run the same command to go on.") from None


async def give_exam(
    judge: JudgeSettings,
    mapper: JudgeSettings | None,
    settings: EngineSettings,
    cache: Path | None,
    show_progress: ShowProgress,
) -> ExamResult:
    def connect(engine: Engine) -> tuple[Judge, Judge | None]:
        return connect_judge(judge, engine), connect_judge(mapper, engine) if mapper else None

    progress = Progress("exam", total=1)
    async with open_engine(settings, cache, connect, progress, show_progress) as (_, candidates):
        return await examine(*candidates)
