"""The work of the audits that ask a judge."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from gistbench.audits.asking import Asker
from gistbench.audits.evidence import ASSUMPTIONS, STAGE, EvidenceAuditor
from gistbench.audits.label_files import read_labels
from gistbench.audits.labels import audit_labels
from gistbench.audits.rendering import evidence_forecast, evidence_tables, label_tables
from gistbench.cli.progress import showing_progress
from gistbench.cli.terminal import notice, show, show_json
from gistbench.client.calls import CallFailedError
from gistbench.client.engine import Engine, EngineSettings
from gistbench.client.tasks import run_sync
from gistbench.errors import GateError, IncompleteError
from gistbench.files import cache_folder
from gistbench.judges.base import Judge
from gistbench.judges.exam import ExamResult, examine
from gistbench.judges.registry import make_judge
from gistbench.official import named_taxonomy
from gistbench.records.usage import Usage
from gistbench.report.health import exam_table
from gistbench.report.tables import tables_terminal
from gistbench.run.jobs import Estimate, Progress
from gistbench.run.settings import JudgeSettings
from gistbench.text import plural

T = TypeVar("T")


@dataclass(frozen=True)
class AuditRequest:
    """The judge that an audit asks, how it is called, and how the result is printed."""

    judge: JudgeSettings
    engine: EngineSettings
    as_json: bool

    def check_against_labels(self, file: str, taxonomy: str | None) -> None:
        self.judge.require_one()
        judge = self.judge.label
        labels = read_labels(file, named_taxonomy(taxonomy) if taxonomy else None)
        if self.judge.makes_calls:
            notice(f"This makes calls: asking {judge} about the labels in {file}.")
        work = partial(audit_labels, labels)
        audit, why_incomplete = run_sync(self._ask(work, "label", audit_cache()))
        if self.as_json:
            show_json({"judge": judge, "labels": file, **audit.to_json()})
        else:
            show(tables_terminal(label_tables(audit, judge, file)))
        if why_incomplete:
            raise IncompleteError(why_incomplete)

    def give_exam(self) -> None:
        self.judge.require_one()
        judge = self.judge.label
        if self.judge.makes_calls:
            notice(f"This makes about ten calls to {judge}.")
        try:
            result = run_sync(examine_judge(self.judge, self.engine, audit_cache()))
        except CallFailedError as error:
            raise IncompleteError(f"{error} Run the same command to go on.") from None
        if self.as_json:
            show_json({"judge": judge, **result.to_json()})
        else:
            show(exam_table(result, judge))
        if not result.passed:
            raise GateError("\n".join(result.failures(judge)))

    def search_histories(self, auditor: EvidenceAuditor, cache: Path | None) -> None:
        notice(evidence_forecast(len(auditor.user_ids), self.judge.label, self._bounds(auditor)))
        audit, why_incomplete = run_sync(self._ask(auditor.audit, "user", cache))
        if self.as_json:
            show_json(audit.to_json())
        else:
            show(tables_terminal(evidence_tables(audit)))
        if why_incomplete:
            raise IncompleteError(why_incomplete)

    def estimate_search(self, auditor: EvidenceAuditor) -> Estimate:
        users, judge = len(auditor.user_ids), self.judge
        estimate = Estimate(plural(users, "user"), ASSUMPTIONS)
        if bounds := self._bounds(auditor):
            estimate.add(STAGE, judge.require_one(), judge.price(self.engine), bounds[1])
            estimate.notes.append(evidence_forecast(users, judge.label, bounds))
        return estimate

    def _bounds(self, auditor: EvidenceAuditor) -> tuple[Usage, Usage] | None:
        return auditor.estimate(self.judge.price(self.engine)) if self.judge.makes_calls else None

    async def _ask(
        self,
        work: Callable[[Engine, Asker], Awaitable[T]],
        noun: str,
        cache: Path | None,
    ) -> tuple[T, str | None]:
        """What `work` gives, and why it must be done again, if it must."""
        async with Engine(self.engine, cache) as engine:
            asker = Asker(_connect(self.judge, engine), Progress(noun))
            async with showing_progress(asker.progress, engine.meter):
                return await work(engine, asker), asker.why_incomplete()


async def examine_judge(
    judge: JudgeSettings,
    settings: EngineSettings,
    cache: Path | None = None,
    mapper: JudgeSettings | None = None,
) -> ExamResult:
    """Give the exam through an engine of its own, and show what it spends."""
    progress = Progress("exam", total=1)
    async with Engine(settings, cache) as engine:
        candidate = _connect(judge, engine)
        its_mapper = _connect(mapper, engine) if mapper else None
        async with showing_progress(progress, engine.meter):
            result = await examine(candidate, its_mapper)
            progress.done = 1
    return result


def _connect(judge: JudgeSettings, engine: Engine) -> Judge:
    name = judge.require_one()
    return make_judge(name, partial(judge.connection.connect, engine, name, judge.sampling))


def audit_cache() -> Path:
    """The call cache of the audits that have no store."""
    return cache_folder() / "audit.cache"
