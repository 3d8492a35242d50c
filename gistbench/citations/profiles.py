"""Rate the citations of the profiles in a store."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gistbench.citations.judging import CitationJudge, RatingSettings, estimate_rating
from gistbench.citations.ratings import (
    ZERO,
    RatedResponse,
    RatedStatement,
    SystemRating,
    mean_rating,
    ranked,
)
from gistbench.citations.records import (
    PASSAGES,
    WORST_GRADE,
    Passage,
    ProposedEdit,
    Response,
    Statement,
    StatementVerdict,
)
from gistbench.citations.report import CitationReport
from gistbench.client.engine import Engine
from gistbench.client.tasks import run_jobs, together
from gistbench.data.dataset import sample_ids
from gistbench.embeddings import off_loop
from gistbench.embeddings.topics import lexical_matcher
from gistbench.embeddings.words import is_silent, stem, words
from gistbench.errors import InputError
from gistbench.records.citation_rating import CitationEdit, CitationRating, ProfileRating
from gistbench.records.engagement import History
from gistbench.records.evidence import Finding
from gistbench.run.jobs import ROWS_IN_MEMORY, Estimate, Progress, ShowProgress
from gistbench.scoring import require_evidence_test
from gistbench.seeds import seeded
from gistbench.store import citation_ratings as stored_ratings
from gistbench.store.boards import StoredBoard
from gistbench.store.database import Database
from gistbench.store.results import load_history, load_result
from gistbench.text import listing, plural

log = logging.getLogger(__name__)

MOST_CITED = 30
MOST_UNCITED = 10
ITEM_CHARACTERS = 400

_QUERY = "What is this person interested in?"


class InterestResponse(NamedTuple):
    """An interest as a judge sees it, and the object id that each number stands for."""

    response: Response
    object_ids: dict[int, str]


class PassageSelector:
    """One user's objects, from which each interest's passages are drawn. It needs no model."""

    def __init__(self, history: History) -> None:
        self._objects = list(history.objects.values())
        self._texts = [row.object_text for row in self._objects]
        self._positions = {object_id: at for at, object_id in enumerate(history.objects)}

    def as_responses(self, findings: Sequence[Finding], seen: int | None) -> list[InterestResponse]:
        """Turn each finding into a response for the judge.

        Only the newest `seen` objects are offered uncited: the model was shown no others.
        """
        by_name = lexical_matcher().scores([f.name for f in findings], self._texts[:seen])
        return [
            self._as_response(f, likeness) for f, likeness in zip(findings, by_name, strict=True)
        ]

    def _as_response(self, finding: Finding, by_name: Any) -> InterestResponse:
        every = sorted({cited.object_id for cited in finding.citations} | {*finding.invented_ids})
        sample = seeded(finding.name, every).sample(every, min(len(every), MOST_CITED))
        real = [self._positions[id_] for id_ in every if id_ in self._positions]
        cited = {self._positions[id_] for id_ in sample if id_ in self._positions}
        shown = sorted([*cited, *self._nearest(real, by_name)])
        rows = {number: self._objects[at] for number, at in enumerate(shown, 1)}
        invented = dict(enumerate(sorted(set(sample) - self._positions.keys()), len(shown) + 1))
        numbers = [number for number, at in enumerate(shown, 1) if at in cited]
        passages = {
            number: Passage(row.object_text[:ITEM_CHARACTERS], row.interaction_type)
            for number, row in rows.items()
        }
        statement = Statement(finding.name, (*numbers, *invented))
        return InterestResponse(
            Response(finding.name, _QUERY, passages, [statement], is_interest=True),
            {number: row.object_id for number, row in rows.items()} | invented,
        )

    def _nearest(self, cited: list[int], by_name: Any) -> list[int]:
        """The uncited objects most like the name and the cited ones, the newest first in a tie."""
        likeness = by_name.astype(float)
        if cited:
            centre = np.asarray(self._vectors[cited].mean(axis=0)).ravel()
            likeness += (self._vectors @ centre)[: len(likeness)]
        # Rounded, so that no machine's last bits reach a prompt.
        order = np.argsort(-likeness.round(6), kind="stable")
        return [int(at) for at in order[~np.isin(order, cited)][:MOST_UNCITED]]

    @cached_property
    def _vectors(self) -> Any:
        from sklearn.feature_extraction.text import TfidfVectorizer

        return TfidfVectorizer(analyzer=_terms).fit_transform(self._texts)


def _terms(text: str) -> list[str]:
    """A text's stems. Never empty, since the vectorizer refuses a history without a word."""
    return [stem(word) for word in words(text) if not is_silent(word)] or [""]


class StoredProfiles:
    """The finished profiles of some entries and users of a board. No `models` means all.

    Without a `seed`, the board's picks the sample of users.
    """

    def __init__(
        self,
        db: Database,
        stored: StoredBoard,
        models: Sequence[str],
        num_users: int,
        seed: int | None,
        settings: RatingSettings,
    ) -> None:
        require_evidence_test(db, stored, "to rate")
        self._db, self._stored, self._settings = db, stored, settings
        self._rater, self._progress = settings.rater, Progress("profile")
        ratable = stored_ratings.ratable_profiles(db, stored.id)
        self._lengths = {user: length for _, user, length in ratable}
        users = set(
            sample_ids(self._lengths, num_users, stored.board.seed if seed is None else seed)
        )
        labels = [stored.label_of(model) for model in models] or list(stored.entries)
        self._users: dict[str, list[str]] = {}
        for label in dict.fromkeys(labels):
            if own := [user for entry, user, _ in ratable if entry == label and user in users]:
                self._users[label] = own
            else:
                log.warning("%s has no finished profile with a stored history to rate.", label)
        if not self._users:
            advice = "Finish its run first."
            if stored.board.imported:
                advice = "Imported results keep no citations: make profiles with `gistbench run`."
            raise InputError(f"Board {stored.id} has nothing to rate. {advice}")
        self.names = list(self._users)
        self._count = sum(map(len, self._users.values()))

    def estimate(self) -> Estimate:
        return estimate_rating(self._questions(), plural(self._count, "profile"), self._settings)

    def _questions(self) -> Iterator[Response]:
        """The interests that `rate` would put to the judge."""
        for user_id, labels in self._pending().items():
            history = self._history(user_id)
            selector = PassageSelector(history)
            for label in labels:
                interests = selector.as_responses(
                    self._findings(label, history), self._max_history(label)
                )
                yield from (interest.response for interest in interests if _needs_judge(interest))

    async def rate(self, show_progress: ShowProgress) -> None:
        """Rate and store whichever profiles have anything left to ask."""
        subject = f"{listing(self.names)} on {self._stored.dataset}"
        log.info("Rating the citations of %s, judged by %s.", subject, self._rater.judge)
        with self._db.in_use():
            async with self._settings.open_judge(self._progress, show_progress) as (engine, judge):
                await self._rate_pending(engine, judge)
        if earlier := self._progress.earlier:
            log.info("%s had been rated already (--fresh asks again).", plural(earlier, "profile"))

    async def _rate_pending(self, engine: Engine, judge: CitationJudge) -> None:
        pending = self._pending()
        self._progress.add_jobs(self._count, sum(map(len, pending.values())))
        stored_ratings.choose_rater(self._db, self._stored.id, self._rater)

        async def work(user_id: str) -> None:
            history = self._history(user_id)
            selector = PassageSelector(history)
            await together(
                self._rate_profile(judge, label, history, selector) for label in pending[user_id]
            )

        def memory_share(user_id: str) -> float:
            return self._lengths[user_id] * len(pending[user_id]) / ROWS_IN_MEMORY

        await run_jobs(engine, pending, work, memory_share, jobs_are_users=True)

    def rated(self, label: str) -> Iterator[RatedResponse]:
        """An entry's profiles as the store has them now, one at a time."""
        done = self._unjudged()
        for user in self._users[label]:
            findings = self._findings(label, self._history(user))
            place = (self._stored.id, label, user)
            ratings = stored_ratings.load_citation_ratings(self._db, *place, self._rater)
            profile = _profile(user, findings, ratings)
            yield profile if (label, user) in done else replace(profile, rating=None)

    def report(self) -> CitationReport:
        systems = ranked(SystemRating.of(label, self.rated(label)) for label in self.names)
        return CitationReport(self._rater, systems, self._progress, profiles=True)

    async def _rate_profile(
        self, judge: CitationJudge, label: str, history: History, selector: PassageSelector
    ) -> None:
        findings = self._findings(label, history)
        interests = await off_loop(
            lambda: selector.as_responses(findings, self._max_history(label))
        )
        with self._progress.job():
            rated = await together(_rate_interest(one, judge, self._settings) for one in interests)
            ratings = {position: rating for position, rating in enumerate(rated) if rating}
            profile = _profile(history.user_id, findings, ratings)
            unjudged = sum(interest.unjudged for interest in profile.statements)
            kept = ProfileRating(
                profile.rating.rating if profile.rating else None, ratings, unjudged
            )
            with self._db.transaction():
                if self._findings(label, history) == findings:  # else a run has replaced it
                    place = (self._stored.id, label, history.user_id)
                    stored_ratings.save_citation_ratings(self._db, *place, self._rater, kept)

    def _pending(self) -> dict[str, list[str]]:
        """For each user with anything left to ask, the labels of the entries concerned."""
        unjudged = {} if self._settings.engine.fresh else self._unjudged()
        pending: dict[str, list[str]] = {}
        for label, users in self._users.items():
            for user in users:
                if unjudged.get((label, user)) != 0:
                    pending.setdefault(user, []).append(label)
        if pending:
            self._stored.board.require_current("for new ratings")
        return pending

    def _unjudged(self) -> dict[tuple[str, str], int]:
        return stored_ratings.rated_profiles(self._db, self._stored.id, self._rater)

    def _history(self, user_id: str) -> History:
        return load_history(self._db, self._stored.dataset_id, user_id)

    def _findings(self, label: str, history: History) -> list[Finding]:
        result = load_result(self._db, self._stored.id, label, history)
        return result.findings if result else []

    def _max_history(self, label: str) -> int | None:
        return self._stored.entries[label].max_history


def _needs_judge(interest: InterestResponse) -> bool:
    """Without a citation that exists, an interest's rating is known."""
    return bool(interest.response.valid(interest.response.statements[0]))


async def _rate_interest(
    interest: InterestResponse, judge: CitationJudge, settings: RatingSettings
) -> CitationRating | None:
    """Every interest claims to come from the history, so none needs attributing."""
    response, object_ids = interest
    verdicts: Sequence[StatementVerdict | None] = [StatementVerdict([], WORST_GRADE)]
    if _needs_judge(interest):
        verdicts = await judge.edit(response)
    (rated,) = settings.rate(response, [PASSAGES], verdicts).statements
    edits = [
        CitationEdit(edit.kind, object_ids.get(edit.citation))
        for edit in rated.edits
        if isinstance(edit, ProposedEdit)
    ]
    return rated.rating and replace(rated.rating, edits=edits)


def _profile(
    user_id: str, findings: Sequence[Finding], ratings: dict[int, CitationRating]
) -> RatedResponse:
    """The mean over the rated interests. Silence gains nothing: a profile without any gets 0.

    It is unjudged if every interest that cites a real object is.
    """
    interests = []
    for position, finding in enumerate(findings):
        cited = [*(citation.object_id for citation in finding.citations), *finding.invented_ids]
        rating = ratings.get(position)
        edits, unjudged = rating.edits if rating else [], bool(cited) and not rating
        interests.append(
            RatedStatement(
                finding.name, cited, finding.invented_ids, PASSAGES, edits, rating, unjudged
            )
        )
    asked = [position in ratings for position, f in enumerate(findings) if f.citations]
    mean = mean_rating([*ratings.values()] or [ZERO]) if any(asked) or not asked else None
    return RatedResponse(user_id, mean, interests)
