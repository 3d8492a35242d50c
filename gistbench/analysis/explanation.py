"""From one user's items to an entry's score for them. The terminal and the report both show it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from math import fsum
from typing import Any

from gistbench.analysis.verdicts import Verdict, explain_finding
from gistbench.errors import InputError
from gistbench.metrics import CategoryScore, Figures, verified_categories
from gistbench.records.engagement import History
from gistbench.records.evidence import UserResult
from gistbench.records.oracle_use import need_models
from gistbench.records.taxonomy import Category
from gistbench.store.boards import board_pool, board_taxonomy
from gistbench.store.citation_ratings import citation_rater, load_citation_ratings
from gistbench.store.database import Database
from gistbench.store.results import load_history, load_result
from gistbench.store.scores import BoardScores
from gistbench.text import listing, plural, suggestion

SCORED, WAITING, UNFINISHED, MISSING = "scored", "waiting", "unfinished", "missing"


@dataclass(frozen=True)
class FailedChunk:
    """`chunk` counts from 1."""

    chunk: int
    reason: str
    reply: str


@dataclass(frozen=True)
class CategoryLine:
    """G_c and S_c. `in_oracle` is None where the oracle's categories are not known."""

    name: str
    interests: int
    verified: int
    groundedness: float
    specificity: float | None
    in_oracle: bool | None


@dataclass(frozen=True)
class MissedCategory:
    """`found_by` has the interests that other entries verified in it, and is empty where only an
    oracle file holds it. `named` is whether this entry had an interest in it, unverified.
    """

    name: str
    found_by: dict[str, list[str]]
    named: bool


@dataclass(frozen=True)
class Step:
    """A line of arithmetic: `name = formula = working = value`. Unmeasured, `value` is None."""

    name: str
    formula: str
    working: str
    value: float | None


@dataclass(frozen=True)
class Explanation:
    """`status` is scored, waiting (for an oracle), unfinished or missing, and `notes` say why.

    Only a scored one has `steps`.
    """

    model: str
    user_id: str
    status: str
    notes: list[str]
    failed_chunks: list[FailedChunk]
    interests: list[Verdict]
    missed: list[MissedCategory]
    categories: list[CategoryLine]
    steps: list[Step]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class Explainer:
    """Explains the users whose profiles `scores` was made from, from the store alone."""

    def __init__(self, db: Database, scores: BoardScores) -> None:
        self._db, self._scores, self._stored = db, scores, scores.stored
        taxonomy = board_taxonomy(db, self._stored.id)
        self._names: Mapping[Any, str] = taxonomy.id_to_name if taxonomy else {}
        self._pool = board_pool(db, self._stored.id)
        self._rated = citation_rater(db, self._stored.id) is not None

    def explain(self, user_id: str) -> dict[str, Explanation]:
        """Every entry's explanation, by label."""
        db, stored = self._db, self._stored
        history = load_history(db, stored.dataset_id, user_id)
        results = {
            label: result
            for label in stored.entries
            if (result := load_result(db, stored.id, label, history))
        }
        return {label: self._explain(label, history, results) for label in stored.entries}

    def _explain(
        self, label: str, history: History, results: Mapping[str, UserResult]
    ) -> Explanation:
        scores = self._scores
        user_id, result = history.user_id, results.get(label)
        if result is None:
            note = (
                "No result is stored: this model was not run on this user, or its calls failed. "
                "That is not a zero. Run it again to fill the gap."
            )
            return Explanation(label, user_id, MISSING, [note], [], [], [], [], [])
        board, has_citations = self._stored.board, bool(history.engagements)
        place = (self._stored.id, label, user_id)
        ratings = load_citation_ratings(self._db, *place) if self._rated else {}
        interests = [
            explain_finding(
                finding,
                None if finding.category is None else self._name(finding.category),
                board,
                self._pool,
                ratings.get(position),
                has_citations=has_citations,
            )
            for position, finding in enumerate(result.findings)
        ]
        failed = [FailedChunk(chunk + 1, reason, reply) for chunk, reason, reply in result.failures]
        notes = _result_notes(result, has_citations)
        profile = scores.profiles[label].get(user_id)
        if profile is None:
            note = (
                "Unfinished, which is not a zero: the judge's failures leave nothing to score. "
                "Run the same command to ask again."
            )
            return Explanation(
                label, user_id, UNFINISHED, [note, *notes], failed, interests, [], [], []
            )
        oracle, figures = scores.oracle.get(user_id), scores.figures[label].get(user_id)
        lines = self._category_lines(result, profile, oracle)
        return Explanation(
            label,
            user_id,
            SCORED if figures else WAITING,
            [*_oracle_notes(label, user_id, scores), *notes],
            failed,
            interests,
            self._missed(profile, results, scores.contributors, oracle),
            lines,
            _steps(lines, figures, scores.oracle_size(user_id)) if figures else [],
        )

    def _name(self, category: Category) -> str:
        unnamed = category if isinstance(category, str) else f"category {category}"
        return self._names.get(category, unnamed)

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
                *figures,
                category in oracle if isinstance(oracle, set) else None,
            )
            for category, figures in profile.items()
        ]
        return sorted(lines, key=lambda line: (-line.groundedness, line.name))

    def _missed(
        self,
        profile: Mapping[Category, CategoryScore],
        results: Mapping[str, UserResult],
        contributors: list[str],
        oracle: set[Category] | int | None,
    ) -> list[MissedCategory]:
        """Where the oracle's categories are not known, what the other entries verified."""
        found: dict[Category, dict[str, list[str]]] = {}
        for label in contributors:
            if label in results and results[label].finished:
                for finding in results[label].findings:
                    if finding.verified and finding.category is not None:
                        by_label = found.setdefault(finding.category, {})
                        by_label.setdefault(label, []).append(finding.name)
        wanted = oracle if isinstance(oracle, set) else set(found)
        missed = [
            MissedCategory(self._name(category), found.get(category, {}), category in profile)
            for category in wanted - verified_categories(profile)
        ]
        return sorted(missed, key=lambda category: (-len(category.found_by), category.name))


def board_users(db: Database, board_id: int) -> list[str]:
    """Everyone with a result on the board, scored or not."""
    query = """
        SELECT DISTINCT user_id FROM results JOIN entries ON entries.id = entry_id
        WHERE board_id = ? ORDER BY user_id
    """
    return [user_id for (user_id,) in db.rows(query, board_id)]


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


def _result_notes(result: UserResult, has_citations: bool) -> list[str]:
    counters, notes = result.counters, []
    if not has_citations:
        notes.append("This result was imported. It has verdicts, but not the items behind them.")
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
    if user_id not in scores.oracle:
        notes.append(f"Not scored yet. {need_models(scores.models_finished.get(user_id, 0))}")
    elif given and user_id in given.oracle.category_ids:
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


def _steps(lines: list[CategoryLine], figures: Figures, oracle_size: int) -> list[Step]:
    precision, recall, f1, specificity, score = figures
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
