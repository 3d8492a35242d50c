"""What the score cannot see: negatives that went uncited, and items cited again and again."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from gistbench.analysis.totals import share
from gistbench.audits.asking import Asker, batches
from gistbench.client.calls import CHARACTERS_PER_TOKEN
from gistbench.client.engine import Engine
from gistbench.client.prices import Price
from gistbench.client.tasks import run_jobs, together
from gistbench.data.dataset import sample_ids
from gistbench.errors import InputError
from gistbench.prompts.picking import relevance_request
from gistbench.records.engagement import POSITIVE, Engagement, History
from gistbench.records.rule import EvidenceRule
from gistbench.records.usage import Usage
from gistbench.run.jobs import priced_usage
from gistbench.store import results
from gistbench.store.boards import StoredBoard
from gistbench.store.database import Database
from gistbench.text import name_key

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
        return bool(self._rule.exceeded(Counter(row.interaction_type for row in rows)))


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


@dataclass
class EntryEvidence:
    """An entry's verified interests by standing, and the distinct items that it cites."""

    users: int = 0
    standings: Counter[Standing] = field(default_factory=Counter)
    cited_items: int = 0
    overcited_items: int = 0

    @property
    def contested_share(self) -> float | None:
        """Of the verified interests whose search was judged."""
        judged = self.standings.total() - self.standings[Standing.UNJUDGED]
        return share(self.standings[Standing.CONTESTED], judged)

    @property
    def over_limit(self) -> int:
        return self.standings[Standing.OVER_LIMIT] + self.standings[Standing.CONTESTED]

    @property
    def overcited_rate(self) -> float | None:
        return share(self.overcited_items, self.cited_items)

    def to_json(self) -> dict[str, Any]:
        return {
            "users": self.users,
            "verified": self.standings.total(),
            "over_limit": self.over_limit,
            "contested": self.standings[Standing.CONTESTED],
            "unjudged": self.standings[Standing.UNJUDGED],
            "contested_share": self.contested_share,
            "cited_items": self.cited_items,
            "overcited_items": self.overcited_items,
            "overcited_rate": self.overcited_rate,
        }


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


@dataclass(frozen=True)
class EvidenceAudit:
    """`entries` is by label. `contested` has the interests with the most negatives first."""

    stored: StoredBoard
    judge: str
    users: int
    entries: dict[str, EntryEvidence]
    contested: list[Contested]

    def to_json(self) -> dict[str, Any]:
        return {
            "board": self.stored.id,
            "dataset": self.stored.dataset,
            "signature": self.stored.board.signature,
            "judge": self.judge,
            "users": self.users,
            "models": [{"model": label, **own.to_json()} for label, own in self.entries.items()],
            "contested": [
                {**asdict(one), "negative_share": one.negative_share} for one in self.contested
            ],
        }


@dataclass
class _Claim:
    """A name that some entries verified for a user, with the cited texts that the judge kept."""

    name: str
    labels: list[str] = field(default_factory=list)
    kept: set[str] = field(default_factory=set)


class EvidenceAuditor:
    """Audits a seeded sample of a board's users: all of them if `users` is 0.

    `judge` is the label of the judge that will be asked. If that is the board's own, its stored
    rulings on citations stand. Without a `seed`, the board's picks the sample.
    """

    def __init__(
        self, db: Database, stored: StoredBoard, judge: str, users: int, seed: int | None
    ) -> None:
        self._db, self._stored, self._judge = db, stored, judge
        self._results: dict[str, dict[str, int]] = {}
        for user_id, label, result_id in results.finished_results(db, stored.id):
            if label in stored.entries:  # a run in another process may have added an entry
                self._results.setdefault(user_id, {})[label] = result_id
        if not self._results:
            raise InputError(f"Board {stored.id} has no finished result yet. Finish its run first.")
        self.user_ids = sample_ids(
            self._results, users, stored.board.seed if seed is None else seed
        )

    def estimate(self, price: Price | None) -> tuple[Usage, Usage]:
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

    async def audit(self, engine: Engine, asker: Asker) -> EvidenceAudit:
        entries = {label: EntryEvidence() for label in self._stored.entries}
        contested: list[Contested] = []

        async def audit_user(user_id: str) -> None:
            history = self._history(user_id)
            search = HistorySearch(history, self._stored.board.rule)
            claims = self._claims(user_id)
            if self._judge == self._stored.board.judge_label:
                self._add_rulings(claims, history)
            outcomes = await together(search.search(c.name, c.kept, asker) for c in claims.values())
            for claim, outcome in zip(claims.values(), outcomes, strict=True):
                for label in claim.labels:
                    entries[label].standings[outcome.standing] += 1
                if outcome.standing is Standing.CONTESTED:
                    contested.append(_contested(user_id, claim, outcome, search.negative_share))
            for label, result_id in self._results[user_id].items():
                self._count_citations(entries[label], result_id)
            asker.progress.done += 1

        def memory_share(user_id: str) -> float:
            objects = results.history_size(self._db, self._stored.dataset_id, user_id)
            return objects * len(self._claims(user_id)) / _TEXTS_IN_MEMORY

        asker.progress.total = len(self.user_ids)
        await run_jobs(engine, self.user_ids, audit_user, memory_share, jobs_are_users=True)
        contested.sort(key=lambda one: (-one.negatives, one.user_id, one.interest))
        return EvidenceAudit(self._stored, self._judge, len(self.user_ids), entries, contested)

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
