"""Explain an entry's score for one user, from the cited items to the final arithmetic."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from math import fsum
from typing import Any

from gistbench.analysis.verdicts import ExplainedInterest, explain_finding
from gistbench.errors import InputError
from gistbench.metrics import CategoryScore, Scores
from gistbench.records.evidence import UserResult
from gistbench.records.oracle import MIN_ORACLE_MODELS, need_models
from gistbench.records.taxonomy import Category, Taxonomy, category_name
from gistbench.scoring import BoardScores
from gistbench.store.boards import board_pool, board_taxonomy
from gistbench.store.citation_ratings import citation_rater, load_citation_ratings
from gistbench.store.database import Database
from gistbench.store.queries import board_users
from gistbench.store.results import load_history, load_result
from gistbench.text import listing, plural, suggestion

SCORED, WAITING, UNFINISHED, MISSING = "scored", "waiting", "unfinished", "missing"

_MISSING_NOTE = (
    "No result is stored: this model was not run on this user, or its calls failed. That is not "
    "a zero. Run it again to fill the gap."
)
_UNFINISHED_NOTE = (
    "Unfinished, which is not a zero: the judge's failures leave nothing to score. Run the same "
    "command to ask again."
)


@dataclass(frozen=True)
class CategoryLine:
    """One category of a profile, with its G_c and S_c.

    `in_oracle` is None where the oracle's categories are not known.
    """

    name: str
    interests: int
    verified: int
    groundedness: float
    specificity: float | None
    in_oracle: bool | None


@dataclass(frozen=True)
class Step:
    """A line of arithmetic: `name = formula = working = value`. Unmeasured, `value` is None."""

    name: str
    formula: str
    working: str
    value: float | None


def score_steps(lines: list[CategoryLine], scores: Scores, oracle_size: int) -> list[Step]:
    """The arithmetic behind `scores`. Each step's value is copied from them, not recomputed."""
    precision, recall, f1 = scores.precision, scores.recall, scores.f1
    specificity, score = scores.specificity, scores.score
    if recall is None or f1 is None:
        return []
    grounded = [line for line in lines if line.groundedness]
    found = fsum(line.groundedness for line in grounded)
    recalled = fsum(line.groundedness for line in grounded if line.in_oracle is not False)
    recall_formula = "sum of G_c in the oracle / the oracle's categories"
    if any(line.in_oracle is None for line in lines):
        recall_formula = "sum of G_c / the oracle's size, at most 1"
    tested = [line.specificity for line in grounded if line.specificity is not None]
    mean, final = "not measured", "not measured"
    if specificity is not None:
        mean, final = _ratio(fsum(tested), len(tested)), _harmonic(f1, specificity)
    return [
        Step("IG_P", "sum of G_c / categories named", _ratio(found, len(lines)), precision),
        Step("IG_R", recall_formula, _ratio(recalled, oracle_size), recall),
        Step("IG_F1", "harmonic mean of IG_P and IG_R", _harmonic(precision, recall), f1),
        Step("IS", "mean S_c where G_c > 0", mean, specificity),
        Step("Score", "harmonic mean of IG_F1 and IS", final, score),
    ]


def _ratio(part: float, whole: int) -> str:
    return f"{round(part, 3):g} / {whole}" if whole else "no category"


def _harmonic(a: float, b: float) -> str:
    return f"HM({a:.3f}, {b:.3f})"


@dataclass(frozen=True)
class FailedChunk:
    """A chunk of the history whose extraction failed. `chunk` counts from 1."""

    chunk: int
    reason: str
    reply: str


@dataclass(frozen=True)
class UserMissedCategory:
    """A category of one user's oracle that the entry did not verify.

    `found_by` has the interests that other entries verified in it, and is empty where only an
    oracle file holds it. `named` is whether this entry had an interest in it, unverified.
    """

    name: str
    found_by: dict[str, list[str]]
    named: bool


@dataclass(frozen=True)
class Explanation:
    """How one entry's result for one user came about.

    `status` is scored, waiting (for an oracle), unfinished or missing, and `notes` say why. Only a
    scored one has `steps`.
    """

    model: str
    user_id: str
    status: str
    notes: list[str]
    failed_chunks: list[FailedChunk] = field(default_factory=list)
    interests: list[ExplainedInterest] = field(default_factory=list)
    missed: list[UserMissedCategory] = field(default_factory=list)
    categories: list[CategoryLine] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class Explainer:
    """Explains the users whose profiles `scores` was made from, from the store alone.

    `taxonomy` names the categories of an imported board, which holds only their ids.
    """

    def __init__(self, db: Database, scores: BoardScores, taxonomy: Taxonomy | None = None) -> None:
        self._db, self._scores, self._stored = db, scores, scores.stored
        self._taxonomy = taxonomy or board_taxonomy(db, self._stored.id)
        self._pool = board_pool(db, self._stored.id)
        self._rated = citation_rater(db, self._stored.id) is not None

    def explain(self, user_id: str) -> dict[str, Explanation]:
        """Every entry's explanation, by label."""
        db, stored = self._db, self._stored
        with db.transaction(writing=False):
            history = load_history(db, stored.dataset_id, user_id)
            results = {
                label: result
                for label in stored.entries
                if (result := load_result(db, stored.id, label, history))
            }
            return {label: self._explain(label, user_id, results) for label in stored.entries}

    def _explain(self, label: str, user_id: str, results: Mapping[str, UserResult]) -> Explanation:
        if (result := results.get(label)) is None:
            return Explanation(label, user_id, MISSING, [_MISSING_NOTE])
        scores, notes = self._scores, _result_notes(result, self._stored.board.imported)
        failed = [FailedChunk(chunk + 1, reason, reply) for chunk, reason, reply in result.failures]
        interests = self._interests(label, user_id, result)
        if not result.finished:
            notes.insert(0, _UNFINISHED_NOTE)
            return Explanation(label, user_id, UNFINISHED, notes, failed, interests)
        finished = {other: own for other, own in results.items() if own.finished}
        oracle, values = scores.oracle.get(user_id), scores.by_entry[label].get(user_id)
        lines = self._category_lines(result, scores.profiles[label].get(user_id, {}), oracle)
        status_notes = (
            _oracle_notes(label, user_id, scores) if values else [self._waiting(finished)]
        )
        return Explanation(
            label,
            user_id,
            SCORED if values else WAITING,
            [*status_notes, *notes],
            failed,
            interests,
            self._missed(result, finished, oracle),
            lines,
            score_steps(lines, values, scores.oracle_size(user_id)) if values else [],
        )

    def _interests(self, label: str, user_id: str, result: UserResult) -> list[ExplainedInterest]:
        board, place = self._stored.board, (self._stored.id, label, user_id)
        ratings = load_citation_ratings(self._db, *place) if self._rated else {}
        return [
            explain_finding(
                finding,
                None if finding.category is None else self._name(finding.category),
                board,
                self._pool,
                ratings.get(position),
            )
            for position, finding in enumerate(result.findings)
        ]

    def _waiting(self, finished: Iterable[str]) -> str:
        entries = (self._stored.entries[label] for label in finished)
        models = len({entry.model for entry in entries if not entry.is_control})
        if models < MIN_ORACLE_MODELS:
            return f"Not scored yet. {need_models(models)}"
        return "Not scored: too few of the models that feed this oracle have finished this user."

    def _name(self, category: Category) -> str:
        return category_name(category, self._taxonomy)

    def _category_lines(
        self,
        result: UserResult,
        profile: Mapping[Category, CategoryScore],
        oracle: set[Category] | int | None,
    ) -> list[CategoryLine]:
        judged = [finding for finding in result.findings if not finding.left_out]
        named = Counter(finding.category for finding in judged)
        verified = Counter(finding.category for finding in judged if finding.verified)
        lines = [
            CategoryLine(
                self._name(category),
                named[category],
                verified[category],
                *values,
                category in oracle if isinstance(oracle, set) else None,
            )
            for category, values in profile.items()
        ]
        return sorted(lines, key=lambda line: (-line.groundedness, line.name))

    def _missed(
        self,
        result: UserResult,
        finished: Mapping[str, UserResult],
        oracle: set[Category] | int | None,
    ) -> list[UserMissedCategory]:
        """The oracle's categories that this result did not verify.

        Where they are not known, those that the other entries verified are used.
        """
        found: dict[Category, dict[str, list[str]]] = {}
        for label in filter(finished.__contains__, self._scores.contributors):
            for finding in finished[label].findings:
                if finding.verified and finding.category is not None:
                    by_label = found.setdefault(finding.category, {})
                    by_label.setdefault(label, []).append(finding.name)
        wanted = oracle if isinstance(oracle, set) else set(found)
        named = {finding.category for finding in result.findings if not finding.left_out}
        verified = {finding.category for finding in result.findings if finding.verified}
        missed = [
            UserMissedCategory(self._name(category), found.get(category, {}), category in named)
            for category in wanted
            if category not in verified
        ]
        return sorted(missed, key=lambda category: (-len(category.found_by), category.name))


def require_users(db: Database, board_id: int, user_ids: Iterable[str]) -> None:
    """Refuse an id that has no result on the board."""
    known = board_users(db, board_id)
    for user_id in user_ids:
        if user_id not in known:
            raise InputError(
                f"Board {board_id} has no result for the user {user_id!r}."
                f"{suggestion(user_id, known)} It has {plural(len(known), 'user')}: "
                f"{listing(known)}."
            )


def _result_notes(result: UserResult, imported: bool) -> list[str]:
    counters, notes = result.counters, []
    if imported:
        notes.append("An imported result has verdicts, but not the items behind them.")
    if not result.findings:
        notes.append("The model gave no usable interest for this user.")
    if counters.truncated_chunks:
        notes.append(
            f"The reply was cut off in {counters.truncated_chunks} of "
            f"{plural(counters.chunks, 'chunk')}. Its whole interests were kept."
        )
    if counters.unjudged:
        notes.append(
            f"The judge left {counters.unjudged} of {plural(counters.questions, 'question')} "
            "unjudged, which never counts against the model."
        )
    return notes


def _oracle_notes(label: str, user_id: str, scores: BoardScores) -> list[str]:
    given, notes = scores.given, []
    if given and user_id in given.oracle.category_ids:
        if given.sizes_only:
            notes.append(
                f"Only the sizes of the oracle {given.name} are used, so recall counts every "
                "verified category, up to 1."
            )
        elif given.frozen:
            notes.append(f"The oracle is {given.name} alone: the board's models add nothing to it.")
        else:
            notes.append(f"The oracle is {given.name}, with what the board's models verified.")
    if scores.stored.entries[label].is_control:
        notes.append("A control is scored against the oracle, but never adds to it.")
    return notes
