"""The whole audit: search a corpus, probe each model, and keep its finding in a store."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gistbench.client.calls import Chat, is_local
from gistbench.client.engine import Engine, EngineSettings
from gistbench.client.tasks import run_sync
from gistbench.contamination.audit import Auditor, ModelAudit
from gistbench.contamination.corpus import CorpusOverlap, search_corpus
from gistbench.contamination.probes import Subject
from gistbench.data import Dataset
from gistbench.data.catalogue import OFFICIAL_REPOSITORY
from gistbench.errors import InputError
from gistbench.records.board import Sampling, is_llm
from gistbench.records.places import replicas_of
from gistbench.run.connections import Endpoint, find_local
from gistbench.run.engines import call_cache, open_engine
from gistbench.run.forgotten import leave_out_forgotten
from gistbench.run.jobs import Estimate, Progress, ShowProgress
from gistbench.serialising import json_shape
from gistbench.store.contamination import save_exposure
from gistbench.store.database import Database, existing_store
from gistbench.text import listing, plural

log = logging.getLogger(__name__)

_PUBLISHED_NAMES = {
    "amazon_digital_music": "Amazon Reviews, Digital Music",
    "goodreads": "Goodreads",
    "kuairec": "KuaiRec",
    "mind": "MIND (Microsoft News Dataset)",
    "movielens": "MovieLens",
    "yelp": "Yelp Open Dataset",
}


def published_name(dataset: Dataset) -> str:
    """What the dataset would be called in a model's training data."""
    if dataset.official:
        return OFFICIAL_REPOSITORY
    return _PUBLISHED_NAMES.get(dataset.config.name, dataset.name)


@json_shape(omit=["why_incomplete"])
class Findings(NamedTuple):
    dataset: str
    models: list[ModelAudit]
    corpus: CorpusOverlap | None
    why_incomplete: str | None


@dataclass(frozen=True)
class ContaminationAudit:
    """The `models` to probe with the probes in `stages`, and the `corpus` to search.

    Making one checks all that needs no log, since a log can take long to read.
    """

    models: Sequence[str]
    stages: Collection[str]
    corpus: Sequence[str]
    results_db: str | None
    endpoint: Endpoint
    sampling: Sampling
    settings: EngineSettings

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

    def permitted(self, dataset: Dataset) -> Dataset:
        """The dataset without the users whom the store has forgotten."""
        if self.results_db is None:
            return dataset
        with existing_store(self.results_db) as db:
            return leave_out_forgotten(dataset, dataset.user_ids, db)[0]

    def estimate(self, subject: Subject) -> Estimate:
        prices = {model: self.settings.price(model, self.endpoint.address) for model in self.models}
        return Auditor(subject, self.stages, self.sampling).estimate(prices)

    def run(self, subject: Subject, show_progress: ShowProgress) -> Findings:
        # The corpus goes first, since a file of it may prove unreadable.
        overlap = search_corpus(subject.dataset, self.corpus) if self.corpus else None
        progress = Progress("call")
        audits = run_sync(self._probe(subject, progress, show_progress)) if self.models else []
        return Findings(subject.dataset.name, audits, overlap, progress.why_incomplete())

    async def _probe(
        self, subject: Subject, progress: Progress, show_progress: ShowProgress
    ) -> list[ModelAudit]:
        """Model by model, so that a stop loses no finding of an earlier one."""
        auditor, audits = Auditor(subject, self.stages, self.sampling), []
        progress.total = len(self.models) * len(list(auditor.calls()))
        cache = call_cache("audit", self.results_db)
        opening = open_engine(self.settings, cache, self._connect, progress, show_progress)
        async with opening as (engine, chats):
            if progress.total:
                self._announce(subject, progress.total)
            for model, chat in chats.items():
                replies = await auditor.ask(engine, chat, progress)
                audits.append(audit := auditor.conclude(model, replies, self._sources(model)))
                if self.results_db and audit.is_complete:
                    with Database(self.results_db, create=True) as db:
                        save_exposure(db, audit.exposure)
        return audits

    def _connect(self, engine: Engine) -> dict[str, Chat]:
        return {model: self.endpoint.connect(engine, model, self.sampling) for model in self.models}

    def _sources(self, model: str) -> set[str]:
        return {find_local(model).identity} if is_local(model) else replicas_of(self.endpoint.place)

    def _announce(self, subject: Subject, calls: int) -> None:
        log.info("Asking about the dataset %r, in %s.", subject.name, plural(calls, "call"))
        if remote := [model for model in self.models if not is_local(model)]:
            log.info(
                "This sends rows of %s (ids of users and objects, signals and texts) to the "
                "endpoint of %s.",
                subject.dataset.name,
                listing(remote),
            )
