"""What the score cannot see: negatives that went uncited, and items cited again and again."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from gistbench.analysis.totals import share
from gistbench.audits.asking import Asker, asking, batches
from gistbench.client.calls import CHARACTERS_PER_TOKEN
from gistbench.client.engine import EngineSettings
from gistbench.client.prices import Price
from gistbench.client.tasks import run_jobs, together
from gistbench.data.dataset import sample_ids
from gistbench.errors import InputError
from gistbench.prompts.picking import relevance_request
from gistbench.records.engagement import POSITIVE, Engagement, History, count_signals
from gistbench.records.rule import EvidenceRule
from gistbench.records.usage import Usage
from gistbench.report.usage import money
from gistbench.run.connections import Endpoint, place_of
from gistbench.run.jobs import Estimate, Progress, ShowProgress, priced_usage
from gistbench.run.judge_choice import misplaced_judge
from gistbench.run.settings import JudgeSettings
from gistbench.scoring import require_evidence_test
from gistbench.serialising import json_shape
from gistbench.store import results
from gistbench.store.boards import StoredBoard
from gistbench.store.database import Database, cache_path_of
from gistbench.text import name_key, plural

log = logging.getLogger(__name__)

TEXTS_PER_CALL = 200


class Standing(Enum):
    """An interest is contested if it is over the limit, and skipped more than the user's rate."""

    WITHIN_LIMIT = "within_limit"
    OVER_LIMIT = "over_limit"
    CONTESTED = "contested"
    UNJUDGED = "unjudged"


class Outcome(NamedTuple):
    """The relevant objects found. Only a contested interest's positives are counted to the end."""

    standing: Standing
    negatives: Sequence[Engagement] = ()
    positives: int = 0


class HistorySearch:
    """The questions depend on the history and the name alone, so every model shares them."""

    def __init__(self, history: History, rule: EvidenceRule) -> None:
        rows = history.objects.values()
        self._rule = rule
        self._positives = [row for row in rows if row.interaction_type in POSITIVE]
        self._negatives = [row for row in rows if row.interaction_type not in POSITIVE]
        searched = self._negatives if self._over_limit(self._negatives) else []
        self._negative_batches = _text_batches(searched)
        self._positive_batches = _text_batches(self._positives)

    @property
    def negative_share(self) -> float:
        return len(self._negatives) / (len(self._negatives) + len(self._positives))

    def questions(self, *, at_most: bool) -> list[Sequence[str]]:
        """The texts of each question that every interest takes, or that one can take at most."""
        further = self._positive_batches if at_most and self._negative_batches else []
        return self._negative_batches + further

    async def search(self, interest: str, known: Collection[str], asker: Asker) -> Outcome:
        """`known` are texts that this judge has already found to be about the interest."""
        about = set(known)
        for kept in await together(asker.relevant(interest, b) for b in self._negative_batches):
            if kept is None:
                return Outcome(Standing.UNJUDGED)
            about |= kept
        negatives = [row for row in self._negatives if row.object_text in about]
        if not self._over_limit(negatives):
            return Outcome(Standing.WITHIN_LIMIT)

        # Further positives can only clear an interest, so the search ends as soon as they have.
        unread = list(self._positive_batches)
        while True:
            positives = sum(row.object_text in about for row in self._positives)
            if len(negatives) * len(self._positives) <= len(self._negatives) * positives:
                return Outcome(Standing.OVER_LIMIT)
            if not unread:
                return Outcome(Standing.CONTESTED, negatives, positives)
            if (kept := await asker.relevant(interest, unread.pop(0))) is None:
                return Outcome(Standing.UNJUDGED)
            about |= kept

    def _over_limit(self, rows: Sequence[Engagement]) -> bool:
        return bool(self._rule.exceeded(count_signals(rows)))


def _text_batches(rows: Sequence[Engagement]) -> list[Sequence[str]]:
    return batches(list(dict.fromkeys(row.object_text for row in rows)), TEXTS_PER_CALL)


MOST_INTERESTS_PER_ITEM = 2
_TEXTS_IN_MEMORY = 1_000_000
_TOKENS_PER_REPLY = 20

STAGE = "relevance"
ASSUMPTIONS = (
    "The table has the most that it can take, if every positive has to be read. Prompts are "
    f"measured at {CHARACTERS_PER_TOKEN} characters a token, and a reply is taken to be "
    f"{_TOKENS_PER_REPLY} tokens, with no re-asks, reasoning tokens or discounts."
)


@json_shape(add=["contested_share", "overcited_rate"])
@dataclass
class EntryEvidence:
    """An entry's verified interests by standing, and the distinct items that it cites."""

    model: str
    users: int = 0
    verified: int = 0
    over_limit: int = 0
    contested: int = 0
    unjudged: int = 0
    cited_items: int = 0
    overcited_items: int = 0

    def add_interest(self, standing: Standing) -> None:
        self.verified += 1
        self.over_limit += standing in (Standing.OVER_LIMIT, Standing.CONTESTED)
        self.contested += standing is Standing.CONTESTED
        self.unjudged += standing is Standing.UNJUDGED

    @property
    def contested_share(self) -> float | None:
        """Of the verified interests whose search was judged."""
        return share(self.contested, self.verified - self.unjudged)

    @property
    def overcited_rate(self) -> float | None:
        return share(self.overcited_items, self.cited_items)


@json_shape(add=["negative_share"])
@dataclass(frozen=True)
class Contested:
    """An interest that `models` verified, and what the whole history holds about it."""

    user_id: str
    interest: str
    models: list[str]
    positives: int
    negatives: int
    user_negative_share: float
    negative_ids: list[str]

    @property
    def negative_share(self) -> float:
        return self.negatives / (self.negatives + self.positives)


@json_shape(omit=["why_incomplete"])
@dataclass(frozen=True)
class EvidenceAudit:
    """`contested` has the interests with the most negatives first."""

    board: int
    dataset: str
    signature: str
    judge: str
    users: int
    models: list[EntryEvidence]
    contested: list[Contested]
    why_incomplete: str | None


@dataclass
class _Claim:
    """A name that some entries verified for a user, with the cited texts that the judge kept."""

    name: str
    labels: list[str] = field(default_factory=list)
    kept: set[str] = field(default_factory=set)


class EvidenceAuditor:
    """Audits a seeded sample of a board's users: all of them if `users` is 0.

    The judge is the board's unless another is named. The stored rulings of the board's own on
    citations stand. Without a `seed`, the board's picks the sample.
    """

    def __init__(
        self,
        db: Database,
        stored: StoredBoard,
        judge: JudgeSettings,
        settings: EngineSettings,
        users: int,
        seed: int | None,
    ) -> None:
        stored.board.require_current("for an audit of its evidence")
        require_evidence_test(db, stored, "to audit")
        self._db, self._stored, self._settings = db, stored, settings
        self._judge, self._is_judge_inherited = judge.or_that_of(stored.board), not judge.name
        self._judge.require_one()
        self._results: dict[str, dict[str, int]] = {}
        for user_id, label, result_id in results.finished_results(db, stored.id):
            if label in stored.entries:  # a run in another process may have added an entry
                self._results.setdefault(user_id, {})[label] = result_id
        if not self._results:
            raise InputError(f"Board {stored.id} has no finished result yet. Finish its run first.")
        self.user_ids = sample_ids(
            self._results, users, stored.board.seed if seed is None else seed
        )

    def estimate(self) -> Estimate:
        """The most that the search can take, with a note of the least."""
        judge, users = self._judge, plural(len(self.user_ids), "user")
        estimate, task = Estimate(users, ASSUMPTIONS), f"Searching the histories of {users}"
        if not judge.makes_calls:
            estimate.notes = [f"{task} takes no calls, since {judge.label} runs in this process."]
            return estimate
        price = judge.price(self._settings)
        least, most = self._bounds(price)
        estimate.add(STAGE, judge.require_one(), price, most)
        cost = f" ({money(least)} to {money(most)})" if most.cost else ""
        estimate.notes = [
            f"{task} takes {least.calls:,} to {plural(most.calls, 'call')} to {judge.label}, of "
            f"about {least.tokens:,} to {most.tokens:,} tokens{cost}, less those in the call "
            "cache. -n takes fewer users."
        ]
        return estimate

    async def audit(self, show_progress: ShowProgress) -> EvidenceAudit:
        self._check_judge_is_where_it_was()
        log.info("%s", " ".join(self.estimate().notes))
        cache, progress = cache_path_of(self._db.path), Progress("user", len(self.user_ids))
        async with asking(self._judge, self._settings, cache, progress, show_progress) as asker:
            return await self._search(asker)

    def _check_judge_is_where_it_was(self) -> None:
        """Refuse to send histories to an endpoint that only the environment has named."""
        judge, last_run = self._judge, self._stored.runs[-1].details
        shared = judge.connection.models if isinstance(judge.connection, Endpoint) else None
        is_url_given = judge.url_was_given or (shared and shared.base_urls)
        if self._is_judge_inherited and judge.makes_calls and not is_url_given:
            url = place_of(judge.connection, judge.name)
            if url and url != last_run.judge_url:
                raise misplaced_judge(judge, last_run, "This board's judge", "this audit")

    def _bounds(self, price: Price | None) -> tuple[Usage, Usage]:
        """The least and the most that an LLM judge can take, with no re-ask and nothing cached."""
        bounds = {False: Usage(), True: Usage()}  # by `at_most`
        for user_id in self.user_ids:
            search = HistorySearch(self._history(user_id), self._stored.board.rule)
            names = [claim.name for claim in self._claims(user_id).values()]
            for at_most in (False, True) if names else ():
                for texts in search.questions(at_most=at_most):
                    given = len(names) * round(relevance_request(names[0], texts).estimated_tokens)
                    written = len(names) * _TOKENS_PER_REPLY
                    bounds[at_most] += priced_usage(len(names), given, written, price)
        return bounds[False], bounds[True]

    async def _search(self, asker: Asker) -> EvidenceAudit:
        entries = {label: EntryEvidence(label) for label in self._stored.entries}
        contested: list[Contested] = []

        async def audit_user(user_id: str) -> None:
            history = self._history(user_id)
            search = HistorySearch(history, self._stored.board.rule)
            claims = self._claims(user_id)
            if self._judge.label == self._stored.board.judge_label:
                self._add_rulings(claims, history)
            outcomes = await together(search.search(c.name, c.kept, asker) for c in claims.values())
            for claim, outcome in zip(claims.values(), outcomes, strict=True):
                for label in claim.labels:
                    entries[label].add_interest(outcome.standing)
                if outcome.standing is Standing.CONTESTED:
                    contested.append(_contested(user_id, claim, outcome, search.negative_share))
            for label, result_id in self._results[user_id].items():
                self._count_citations(entries[label], result_id)
            asker.progress.done += 1

        def memory_share(user_id: str) -> float:
            objects = results.history_size(self._db, self._stored.dataset_id, user_id)
            return objects * len(self._claims(user_id)) / _TEXTS_IN_MEMORY

        await run_jobs(asker.engine, self.user_ids, audit_user, memory_share, jobs_are_users=True)
        contested.sort(key=lambda one: (-one.negatives, one.user_id, one.interest))
        return EvidenceAudit(
            self._stored.id,
            self._stored.dataset,
            self._stored.board.signature,
            self._judge.label,
            len(self.user_ids),
            list(entries.values()),
            contested,
            asker.why_incomplete(),
        )

    def _history(self, user_id: str) -> History:
        return results.load_history(self._db, self._stored.dataset_id, user_id)

    def _claims(self, user_id: str) -> dict[str, _Claim]:
        """By folded name, spelled as the earliest entry did, so that later ones change no call."""
        claims: dict[str, _Claim] = {}
        for label, result_id in self._results[user_id].items():
            for name in results.verified_names(self._db, result_id):
                claims.setdefault(name_key(name), _Claim(name)).labels.append(label)
        return claims

    def _add_rulings(self, claims: dict[str, _Claim], history: History) -> None:
        for result_id in self._results[history.user_id].values():
            for name, object_id in results.relevant_citations(self._db, result_id):
                claims[name_key(name)].kept.add(history.objects[object_id].object_text)

    def _count_citations(self, entry: EntryEvidence, result_id: int) -> None:
        interests = results.times_cited(self._db, result_id)
        entry.users += 1
        entry.cited_items += len(interests)
        entry.overcited_items += sum(count > MOST_INTERESTS_PER_ITEM for count in interests)


def _contested(user_id: str, claim: _Claim, outcome: Outcome, usual: float) -> Contested:
    ids = [row.object_id for row in outcome.negatives]
    return Contested(user_id, claim.name, claim.labels, outcome.positives, len(ids), usual, ids)
