"""Carry out the audits that ask a judge."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from gistbench.analysis.audits.asking import Asker
from gistbench.analysis.audits.evidence import EvidenceAuditor, check_has_histories
from gistbench.analysis.audits.label_files import read_labels
from gistbench.analysis.audits.labels import audit_labels
from gistbench.cli.engine_options import Endpoints
from gistbench.cli.progress import showing_progress
from gistbench.cli.terminal import notice, show, show_json
from gistbench.client.engine import Engine, EngineSettings
from gistbench.client.tasks import run_sync
from gistbench.errors import IncompleteError, InputError
from gistbench.files import cache_folder
from gistbench.records.board import NO_JUDGE, SELF_JUDGE, Entry, Sampling
from gistbench.report.audits import evidence_sheets, label_sheets
from gistbench.report.sheets import sheets_terminal
from gistbench.report.usage import money
from gistbench.steps.choices import named_taxonomy
from gistbench.steps.plan import check_judge_name, is_llm, make_judge
from gistbench.store.boards import StoredBoard
from gistbench.store.database import Database, cache_path_of
from gistbench.text import plural

T = TypeVar("T")


@dataclass(frozen=True)
class JudgeRequest:
    """The judge to ask, as the options gave it. Without a name, it is a board's."""

    judge: str | None
    judge_sampling: Sampling
    endpoints: Endpoints
    engine_settings: EngineSettings

    @property
    def name(self) -> str:
        name = self.judge or NO_JUDGE
        if name in (SELF_JUDGE, NO_JUDGE):
            raise InputError(
                "This audit needs one judge to ask. Give --judge a language model's name, or "
                "builtin:minilm, which needs no key."
            )
        check_judge_name(name)
        return name

    @property
    def label(self) -> str:
        """The name with its settings, as a signature has it."""
        return Entry(self.name, sampling=self.judge_sampling).label

    def on_board(self, stored: StoredBoard) -> "JudgeRequest":
        """The board's judge with its settings, unless another is named."""
        if self.judge not in (None, stored.board.judge):
            return self
        own = self.judge_sampling if self.judge_sampling.departures else stored.board.judge_sampling
        return replace(self, judge=stored.board.judge, judge_sampling=own)

    def check_address(self, stored: StoredBoard) -> None:
        """Refuse to look for the board's judge at a URL that nobody has said it is at."""
        endpoints, last = self.endpoints, stored.runs[-1].details.judge_url
        told = endpoints.judge_base_urls or endpoints.base_urls
        if is_llm(self.name) and not told and last != str(endpoints.judge):
            raise InputError(
                f"This board's judge is {self.name}, last reached at "
                f"{last or 'a client in Python'}, but this audit would look for it at "
                f"{endpoints.judge}. Say where it is with --judge-base-url, or choose another "
                "--judge."
            )

    async def ask(
        self, work: Callable[[Engine, Asker], Awaitable[T]], noun: str, cache: Path | None
    ) -> tuple[T, str | None]:
        """What `work` gives, and why it must be done again, if it must."""
        async with Engine(self.engine_settings, cache) as engine:
            connect = partial(self.endpoints.connect_judge, engine)
            asker = Asker(make_judge(self.name, self.judge_sampling, connect))
            async with showing_progress(asker, noun, engine.meter):
                return await work(engine, asker), asker.shortfall()


def check_against_labels(
    request: JudgeRequest, file: str, taxonomy: str | None, *, as_json: bool
) -> None:
    judge = request.label
    labels = read_labels(file, named_taxonomy(taxonomy) if taxonomy else None)
    if is_llm(request.name):
        notice(f"This makes calls: asking {judge} about the labels in {file}.")
    work = partial(audit_labels, labels)
    audit, shortfall = run_sync(request.ask(work, "label", cache_folder() / "audit.cache"))
    if as_json:
        show_json({"judge": judge, "labels": file, **audit.to_json()})
    else:
        show(sheets_terminal(label_sheets(audit, judge, file)))
    if shortfall:
        raise IncompleteError(shortfall)


def search_histories(
    given: JudgeRequest,
    db: Database,
    stored: StoredBoard,
    sample: tuple[int, int],
    *,
    dry_run: bool,
    as_json: bool,
) -> None:
    """`sample` is how many users, and the seed that picks them."""
    check_has_histories(stored)
    request = given.on_board(stored)
    auditor = EvidenceAuditor(db, stored, request.label, *sample)
    if dry_run:
        return show(_forecast(request, auditor))
    if not given.judge:
        request.check_address(stored)
    notice(_forecast(request, auditor))
    audit, shortfall = run_sync(request.ask(auditor.audit, "user", cache_path_of(db.path)))
    if as_json:
        show_json(audit.to_json())
    else:
        show(sheets_terminal(evidence_sheets(audit)))
    if shortfall:
        raise IncompleteError(shortfall)
    return None


def _forecast(request: JudgeRequest, auditor: EvidenceAuditor) -> str:
    task = f"Searching the whole histories of {plural(len(auditor.user_ids), 'user')}"
    if not is_llm(request.name):
        return f"{task} takes no calls, since {request.name} runs in this process."
    price = request.engine_settings.price(request.name, request.endpoints.judge)
    least, most = auditor.estimate(price)
    cost = f" ({money(least)} to {money(most)})" if price else ""
    return (
        f"{task} takes {least.calls:,} to {plural(most.calls, 'call')} to {request.label}, of "
        f"about {least.tokens:,} to {most.tokens:,} tokens{cost}, less those in the call cache. "
        "-n takes fewer users."
    )
