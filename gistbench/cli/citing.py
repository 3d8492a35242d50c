"""The work of `cite`: check what was asked for, rate the citations, and print the result."""

import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from gistbench.citations.judging import (
    Judging,
    estimate_rating,
    make_citation_judge,
    rate_systems,
    why_incomplete,
)
from gistbench.citations.labels import HumanAgreement, check_labels, measure_agreement, read_labels
from gistbench.citations.profiles import StoredProfiles
from gistbench.citations.ratings import (
    PAPER,
    RatedResponse,
    SystemRating,
    Weights,
    check_pairing,
    compare,
    ranked,
)
from gistbench.citations.reading import read_responses
from gistbench.citations.records import Response
from gistbench.citations.rendering import CitationReport, fit_json, fit_terminal, statement_rows
from gistbench.citations.weights import fit_weights, read_weights, weights_name
from gistbench.cli.progress import showing_progress
from gistbench.cli.terminal import notice, show, show_json, write_rows
from gistbench.client.engine import Engine, EngineSettings
from gistbench.client.tasks import run_sync
from gistbench.errors import IncompleteError, InputError
from gistbench.files import cache_folder, check_writable, write_text
from gistbench.records.citation_rating import CITED, FULL, Rater
from gistbench.report.usage import estimate_table
from gistbench.run.jobs import Progress
from gistbench.run.settings import JudgeSettings
from gistbench.store.boards import find_board
from gistbench.store.database import Database, cache_path_of
from gistbench.text import listing, plural

T = TypeVar("T")
Rated = Callable[[str], Iterable[RatedResponse]]
"""A system's rated responses, by its name. A store's are read afresh, to spare memory."""


@dataclass(frozen=True)
class CiteRequest:
    """The command's arguments, as given."""

    files: Sequence[str]
    judge: JudgeSettings
    engine: EngineSettings
    results_db: str | None
    dataset: str | None
    board_id: int | None
    cited: bool
    as_json: bool
    output: str | None
    dry_run: bool
    call_cache: str | None
    models: Sequence[str]
    num_users: int
    seed: int | None
    labels: str | None
    fit_weights: str | None
    weights: str | None

    def execute(self) -> None:
        if self.fit_weights:
            return self._fit(self.fit_weights)
        self._check()
        return self._cite_store(self.results_db) if self.results_db else self._cite_files()

    def _check(self) -> None:
        if bool(self.files) == bool(self.results_db):
            raise InputError("Give either a FILE of a RAG system's output, or --results-db DB.")
        chosen = self.dataset or self.board_id or self.models or self.num_users
        if self.files and (chosen or self.seed is not None):
            raise InputError(
                "-d, --board, -m, -n and --seed choose among a store's profiles, not a FILE's."
            )
        if self.labels and len(self.files) != 1:
            raise InputError("--labels needs exactly one FILE: the output that was labelled.")
        if len({Path(file).resolve() for file in self.files}) < len(self.files):
            raise InputError("A FILE is given twice. Give each once.")
        self.judge.require_one()
        inputs = [*self.files, self.results_db, self.labels, self.weights]
        if self.output:
            check_writable(self.output, [*inputs, self._cache_path])
        if self.call_cache and not Path(self.call_cache).exists():
            check_writable(self.call_cache)
        elif self.call_cache and any(
            path and Path(path).resolve() == Path(self.call_cache).resolve() for path in inputs
        ):
            raise InputError(f"{self.call_cache} is an input. Give --call-cache a file of its own.")

    @cached_property
    def _weights(self) -> Weights:
        return read_weights(self.weights) if self.weights else PAPER

    @cached_property
    def _rater(self) -> Rater:
        return Rater(self.judge.label, CITED if self.cited else FULL, weights_name(self._weights))

    @property
    def _cache_path(self) -> Path | None:
        if self.call_cache:
            return Path(self.call_cache)
        return cache_path_of(self.results_db) if self.results_db else cache_folder() / "cite.cache"

    def _cite_files(self) -> None:
        systems = {file: read_responses(file) for file in self.files}
        check_pairing(systems)
        labels = read_labels(self.labels) if self.labels else None
        if self.labels and labels:
            check_labels(labels, systems[self.files[0]], self.labels)
        count = plural(sum(map(len, systems.values())), "response")
        if self.dry_run:
            return self._estimate(chain.from_iterable(systems.values()), count)
        notice(f"Rating the citations of {count}, judged by {self._rater.judge}.")
        progress = Progress("response")
        rated = run_sync(self._judging(progress, partial(rate_systems, systems=systems)))
        agreement = None
        if labels:
            agreement = measure_agreement(rated[self.files[0]], labels, self._rater.scenario)
        return self._present(self.files, rated.__getitem__, progress, agreement)

    def _cite_store(self, path: str) -> None:
        with Database(path) as db:
            stored = find_board(db, self.dataset, self.board_id, self.models)
            profiles = StoredProfiles(
                db, stored, self.models, self.num_users, self.seed, self._rater
            )
            if self.dry_run:
                questions = profiles.questions(fresh=self.engine.fresh)
                return self._estimate(questions, plural(profiles.count, "profile"))
            notice(
                f"Rating the citations of {listing(profiles.users)} on {stored.dataset}, judged by "
                f"{self._rater.judge}."
            )
            progress = Progress("profile")
            run_sync(self._judging(progress, profiles.rate))
            if earlier := progress.earlier:
                notice(f"{plural(earlier, 'profile')} had been rated already (--fresh asks again).")
            return self._present(list(profiles.users), profiles.rated, progress)

    async def _judging(self, progress: Progress, work: Callable[[Judging], Awaitable[T]]) -> T:
        async with Engine(self.engine, self._cache_path) as engine:
            judge = make_citation_judge(self.judge, engine)
            async with showing_progress(progress, engine.meter):
                return await work(Judging(engine, judge, self._rater, self._weights, progress))

    def _present(
        self,
        names: Sequence[str],
        rated: Rated,
        progress: Progress,
        agreement: HumanAgreement | None = None,
    ) -> None:
        summaries = ranked(SystemRating.of(name, rated(name)) for name in names)
        report = CitationReport(
            self._rater, summaries, compare(summaries), agreement, bool(self.results_db)
        )
        if self.output:
            rows = (row for name in names for r in rated(name) for row in statement_rows(name, r))
            write_rows(self.output, rows)
        if self.as_json:
            show_json(report.to_json())
        else:
            show(report.terminal())
        if reason := why_incomplete(progress, summaries):
            raise IncompleteError(reason)

    def _estimate(self, responses: Iterable[Response], subject: str) -> None:
        show(estimate_table(estimate_rating(responses, subject, self.judge, self.engine)))

    def _fit(self, path: str) -> None:
        judge = self.judge.name
        others = (self.files, self.results_db, judge, self.weights, self.output, self.dry_run)
        if not self.labels or any(others):
            raise InputError(
                "--fit-weights takes --labels FILE and nothing else. Then rate with --weights, on "
                "other data than was fitted."
            )
        check_writable(path, [self.labels])
        fit = fit_weights(read_labels(self.labels), self.labels)
        write_text(path, json.dumps(fit.weights, indent=2) + "\n")
        notice(f"Wrote {path}. Use it with --weights.")
        if self.as_json:
            show_json(fit_json(fit))
        else:
            show(fit_terminal(fit))
