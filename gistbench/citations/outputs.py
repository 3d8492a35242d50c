"""Rate the citations in files of RAG systems' output."""

import logging
from collections.abc import Sequence
from itertools import chain
from typing import Any

from gistbench.citations.judging import RatingSettings, estimate_rating
from gistbench.citations.labels import check_labels, measure_agreement, read_labels
from gistbench.citations.ratings import RatedResponse, SystemRating, check_pairing, ranked
from gistbench.citations.reading import read_responses
from gistbench.citations.records import Response
from gistbench.citations.report import CitationReport
from gistbench.client.tasks import run_jobs, together
from gistbench.run.jobs import Estimate, Progress, ShowProgress
from gistbench.text import plural

log = logging.getLogger(__name__)


class SystemOutputs:
    """The responses of each file, which is one system's. `labels` are people's, of the first."""

    def __init__(self, files: Sequence[str], labels: str | None, settings: RatingSettings) -> None:
        self.names, self._settings = files, settings
        self._responses = {file: read_responses(file) for file in files}
        check_pairing(self._responses)
        self._labels = read_labels(labels) if labels else {}
        if labels:
            check_labels(self._labels, self._responses[files[0]], labels)
        self._progress = Progress("response", total=sum(map(len, self._responses.values())))
        self._rated: dict[tuple[str, str], RatedResponse] = {}

    def estimate(self) -> Estimate:
        responses = chain.from_iterable(self._responses.values())
        return estimate_rating(responses, plural(self._progress.total, "response"), self._settings)

    async def rate(self, show_progress: ShowProgress) -> None:
        """Rate every response. One that lost a call is unjudged."""
        settings, progress = self._settings, self._progress
        count = plural(progress.total, "response")
        log.info("Rating the citations of %s, judged by %s.", count, settings.judge.label)

        async def work(job: tuple[str, Response]) -> None:
            name, response = job
            unjudged = [None] * len(response.statements)
            answers: list[Any] = [unjudged, unjudged]
            with progress.job():
                answers = await together([judge.attribute(response), judge.edit(response)])
            self._rated[name, response.id] = settings.rate(response, *answers)

        jobs = [(name, response) for name, own in self._responses.items() for response in own]
        async with settings.open_judge(progress, show_progress) as (engine, judge):
            await run_jobs(engine, jobs, work)

    def rated(self, name: str) -> list[RatedResponse]:
        return [self._rated[name, response.id] for response in self._responses[name]]

    def report(self) -> CitationReport:
        rater, agreement = self._settings.rater, None
        if self._labels:
            agreement = measure_agreement(self.rated(self.names[0]), self._labels, rater.scenario)
        systems = ranked(SystemRating.of(name, self.rated(name)) for name in self.names)
        return CitationReport(rater, systems, self._progress, agreement)
