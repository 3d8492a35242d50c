"""Carry out the audits that ask a judge."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from gistbench.analysis.audits.asking import Asker
from gistbench.analysis.audits.evidence import ASSUMPTIONS, STAGE, EvidenceAuditor
from gistbench.analysis.audits.label_files import read_labels
from gistbench.analysis.audits.labels import audit_labels
from gistbench.cli.judge_request import JudgeRequest
from gistbench.cli.progress import showing_progress
from gistbench.cli.terminal import notice, show, show_json
from gistbench.client.engine import Engine
from gistbench.client.tasks import run_sync
from gistbench.errors import IncompleteError
from gistbench.files import cache_folder
from gistbench.records.usage import Usage, new_ledger
from gistbench.report.audits import evidence_forecast, evidence_tables, label_tables
from gistbench.report.tables import Table, tables_terminal
from gistbench.report.usage import estimate_table
from gistbench.run.defaults import named_taxonomy
from gistbench.run.plan import make_judge
from gistbench.text import plural

T = TypeVar("T")


def check_against_labels(
    request: JudgeRequest, file: str, taxonomy: str | None, *, as_json: bool
) -> None:
    request.check()
    judge = request.label
    labels = read_labels(file, named_taxonomy(taxonomy) if taxonomy else None)
    if request.makes_calls:
        notice(f"This makes calls: asking {judge} about the labels in {file}.")
    work = partial(audit_labels, labels)
    audit, shortfall = run_sync(_ask(request, work, "label", cache_folder() / "audit.cache"))
    if as_json:
        show_json({"judge": judge, "labels": file, **audit.to_json()})
    else:
        show(tables_terminal(label_tables(audit, judge, file)))
    if shortfall:
        raise IncompleteError(shortfall)


def search_histories(
    request: JudgeRequest, auditor: EvidenceAuditor, cache: Path | None, *, as_json: bool
) -> None:
    notice(evidence_forecast(len(auditor.user_ids), request.label, _bounds(request, auditor)))
    audit, shortfall = run_sync(_ask(request, auditor.audit, "user", cache))
    if as_json:
        show_json(audit.to_json())
    else:
        show(tables_terminal(evidence_tables(audit)))
    if shortfall:
        raise IncompleteError(shortfall)


def estimate_search(request: JudgeRequest, auditor: EvidenceAuditor) -> Table:
    users, ledger = len(auditor.user_ids), new_ledger()
    if bounds := _bounds(request, auditor):
        ledger[STAGE, request.name] = bounds[1]
    table = estimate_table(ledger, plural(users, "user"), request.price_of, ASSUMPTIONS)
    if not bounds:
        return table
    return replace(table, notes=[evidence_forecast(users, request.label, bounds), *table.notes])


def _bounds(request: JudgeRequest, auditor: EvidenceAuditor) -> tuple[Usage, Usage] | None:
    return auditor.estimate(request.price_of(request.name)) if request.makes_calls else None


async def _ask(
    request: JudgeRequest,
    work: Callable[[Engine, Asker], Awaitable[T]],
    noun: str,
    cache: Path | None,
) -> tuple[T, str | None]:
    """What `work` gives, and why it must be done again, if it must."""
    async with request.engine(cache) as (engine, connect):
        asker = Asker(make_judge(request.name, request.judge_sampling, connect))
        async with showing_progress(asker, noun, engine.meter):
            return await work(engine, asker), asker.shortfall()
