"""Give a judge its exam outside a run."""

import logging
from pathlib import Path

from gistbench.client.calls import CallFailedError, Chat
from gistbench.client.engine import Engine, EngineSettings
from gistbench.client.tasks import together
from gistbench.errors import IncompleteError
from gistbench.judges.base import Judge
from gistbench.judges.exam import ExamResult, RetractableChat, examine
from gistbench.judges.registry import make_judge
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
    chats: list[RetractableChat] = []

    def candidate(one: JudgeSettings, engine: Engine) -> Judge:
        name = one.require_one()

        def chat() -> Chat:
            chats.append(RetractableChat(one.connection.connect(engine, name, one.sampling)))
            return chats[-1]

        return make_judge(name, chat)

    def connect(engine: Engine) -> tuple[Judge, Judge | None]:
        return candidate(judge, engine), candidate(mapper, engine) if mapper else None

    progress = Progress("exam", total=1)
    async with open_engine(settings, cache, connect, progress, show_progress) as (_, candidates):
        result = await examine(*candidates)
        if not result.passed:
            await together(chat.retract() for chat in chats)
        return result
