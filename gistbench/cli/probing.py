"""The work of `audit contamination`: check what was asked for, probe, store and print."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gistbench.cli.progress import showing_progress
from gistbench.cli.terminal import notice, show, show_json
from gistbench.client.calls import is_local
from gistbench.client.engine import Engine, EngineSettings
from gistbench.client.tasks import run_sync
from gistbench.contamination.audit import Auditor, ModelAudit, published_name
from gistbench.contamination.corpus import CorpusOverlap, search_corpus
from gistbench.contamination.probes import Subject
from gistbench.contamination.rendering import audit_tables, corpus_table
from gistbench.data import Dataset
from gistbench.errors import IncompleteError, InputError
from gistbench.records.board import Sampling, is_llm
from gistbench.report.tables import tables_terminal
from gistbench.report.usage import estimate_table
from gistbench.run.connections import Endpoint
from gistbench.run.jobs import Progress
from gistbench.store.contamination import save_exposure
from gistbench.store.database import Database, existing_store
from gistbench.text import listing, plural


@dataclass(frozen=True)
class ContaminationRequest:
    """The command's arguments. `cache` is the call cache's path."""

    endpoint: Endpoint
    sampling: Sampling
    engine: EngineSettings
    cache: Path | None
    models: Sequence[str]
    corpus: Sequence[str]
    results_db: str | None
    stages: Sequence[str]
    questions: int
    seed: int
    dataset_name: str | None
    as_json: bool

    def __post_init__(self) -> None:
        if not (self.models or self.corpus):
            raise InputError("Give -m MODEL to probe a model, or --corpus PATH to search files.")
        for model in self.models:
            if not (model.strip() and is_llm(model)):
                raise InputError(f"{model!r} cannot be probed. Give -m a language model's name.")
        if self.results_db is not None:
            if not self.models:
                raise InputError("--results-db keeps a model's finding. Give -m, or leave it out.")
            with existing_store(self.results_db) as db:
                if db:
                    with db.transaction():  # refuses a store that cannot be written
                        pass

    def estimate(self, dataset: Dataset) -> None:
        prices = {model: self.engine.price(model, self.endpoint.address) for model in self.models}
        show(estimate_table(self._auditor(dataset).estimate(prices)))

    def execute(self, dataset: Dataset) -> None:
        # The corpus goes first, since a file of it may prove unreadable.
        overlap = search_corpus(dataset, self.corpus) if self.corpus else None
        progress = Progress("call")
        audits = run_sync(self._probe(self._auditor(dataset), progress)) if self.models else []
        self._present(dataset, audits, overlap)
        if why_incomplete := progress.why_incomplete():
            raise IncompleteError(why_incomplete)

    def _auditor(self, dataset: Dataset) -> Auditor:
        name = self.dataset_name or published_name(dataset)
        subject = Subject(dataset, name, self.questions, self.seed)
        return Auditor(subject, self.stages, self.sampling)

    async def _probe(self, auditor: Auditor, progress: Progress) -> list[ModelAudit]:
        """Model by model, so that a stop loses no finding of an earlier one."""
        audits = []
        async with Engine(self.engine, self.cache) as engine:
            chats = [self.endpoint.connect(engine, model, self.sampling) for model in self.models]
            progress.total = len(chats) * len(list(auditor.calls()))
            if progress.total:
                self._announce(auditor.subject, progress.total)
            async with showing_progress(progress, engine.meter):
                for model, chat in zip(self.models, chats, strict=True):
                    replies = await auditor.ask(engine, chat, progress)
                    audits.append(audit := auditor.conclude(model, replies))
                    if self.results_db and audit.is_complete:
                        with Database(self.results_db, create=True) as db:
                            save_exposure(db, audit.exposure)
        return audits

    def _announce(self, subject: Subject, calls: int) -> None:
        notice(f"Asking about the dataset {subject.name!r}, in {plural(calls, 'call')}.")
        if remote := [model for model in self.models if not is_local(model)]:
            notice(
                f"This sends rows of {subject.dataset.name} (ids of users and objects, signals and "
                f"texts) to the endpoint of {listing(remote)}."
            )

    def _present(
        self, dataset: Dataset, audits: list[ModelAudit], overlap: CorpusOverlap | None
    ) -> None:
        if self.as_json:
            models = [audit.to_json() for audit in audits]
            corpus = overlap.to_json() if overlap else None
            show_json({"dataset": dataset.name, "models": models, "corpus": corpus})
            return
        tables = audit_tables(audits) if audits else []
        if overlap:
            tables.append(corpus_table(overlap, dataset.name))
        show(tables_terminal(tables))
