"""Explain an entry's figures for one user, from the items to the final arithmetic."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from gistbench.analysis.arithmetic import CategoryLine, Step, held_out_steps, score_steps
from gistbench.analysis.health import unfinished_users
from gistbench.analysis.taste_explanation import ExplainedTaste, explain_taste, why_no_taste
from gistbench.analysis.verdicts import ExplainedInterest, explain_finding
from gistbench.errors import InputError
from gistbench.metrics import CategoryScore, Scores
from gistbench.records.evidence import UserResult
from gistbench.records.holdout import (
    FEWEST_PER_GROUP,
    GROUPS,
    HeldOutItem,
    HeldOutResult,
)
from gistbench.records.oracle import MIN_ORACLE_MODELS, need_models
from gistbench.records.taste import users_in
from gistbench.records.taxonomy import Category, Taxonomy, category_name
from gistbench.scoring import BoardScores
from gistbench.store.boards import board_pool, board_taxonomy
from gistbench.store.citation_ratings import citation_rater, load_citation_ratings
from gistbench.store.database import Database
from gistbench.store.queries import board_users, stale_labels
from gistbench.store.results import load_held_out_items, load_history, load_result
from gistbench.store.taste import board_groups
from gistbench.text import listing, plural, suggestion

SCORED, WAITING, UNFINISHED, MISSING = "scored", "waiting", "unfinished", "missing"

_MISSING_NOTE = (
    "No result is stored: this model was not run on this user, or its calls failed. That is not "
    "a zero. Run it again to fill the gap."
)
_TASTE_ONLY_NOTE = "This user took only the taste test, and so has no score."
_STALE_NOTE = (
    "The stored result is out of date: this model has since been run afresh, or from another "
    "predictions file. That is not a zero. Run it on this user again."
)
_UNFINISHED_NOTE = (
    "Unfinished, which is not a zero: the judge's failures leave nothing to score. Run the same "
    "command to ask again."
)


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
class CoveredItem:
    """A held-out item, and whether it is about any interest of the profile (None if unmeasured)."""

    object_id: str
    text: str
    covered: bool | None


@dataclass(frozen=True)
class HeldOutGroup:
    """The items of one of `GROUPS`, and how many of them the profile covers."""

    group: str
    name: str
    covered: int | None
    items: list[CoveredItem]


@dataclass(frozen=True)
class ExplainedHoldout:
    """A profile's held-out stage in protocol 2. Unmeasured, it has no `steps`; `notes` say why."""

    groups: list[HeldOutGroup]
    steps: list[Step]
    hidden_cited: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Explanation:
    """How one entry's result for one user came about.

    `status` is that of the evidence test: scored, waiting (for an oracle), unfinished or missing,
    and `notes` say why. Only a scored one has `steps`, and only a waiting one `early_steps`. Both
    have `held_out`, on a board with protocol 2's held-out stage. Where others took the taste test
    and there is no `taste`, `why_no_taste` says so.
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
    early_steps: list[Step] = field(default_factory=list)
    held_out: ExplainedHoldout | None = None
    taste: ExplainedTaste | None = None
    why_no_taste: str | None = None


class Explainer:
    """Explains the users whose profiles `scores` was made from, from the store alone.

    `taxonomy` names the categories of an imported board, which holds only their ids.
    """

    def __init__(self, db: Database, scores: BoardScores, taxonomy: Taxonomy | None = None) -> None:
        self._db, self._scores, self._stored = db, scores, scores.stored
        self._taxonomy = taxonomy or board_taxonomy(db, self._stored.id)
        self._pool = board_pool(db, self._stored.id)
        self._rated = citation_rater(db, self._stored.id) is not None
        self._taste_only = taste_only_users(db, scores)

    def explain(self, user_id: str) -> dict[str, Explanation]:
        """Every entry's explanation, by label."""
        return {
            label: replace(
                explanation,
                taste=explain_taste(self._scores, label, user_id),
                why_no_taste=why_no_taste(self._scores, label, user_id),
            )
            for label, explanation in self._of_evidence(user_id).items()
        }

    def _of_evidence(self, user_id: str) -> dict[str, Explanation]:
        db, stored = self._db, self._stored
        if user_id in self._taste_only:
            notes = [_TASTE_ONLY_NOTE]
            return {label: Explanation(label, user_id, MISSING, notes) for label in stored.entries}
        with db.transaction(writing=False):
            history = load_history(db, stored.dataset_id, user_id)
            results = {
                label: result
                for label in stored.entries
                if (result := load_result(db, stored.id, label, history))
            }
            items = load_held_out_items(db, stored.id, user_id)
            explanations = {
                label: self._explain(label, user_id, results, items) for label in stored.entries
            }
            for label in stale_labels(db, stored.id, user_id):
                explanations[label] = Explanation(label, user_id, MISSING, [_STALE_NOTE])
            return explanations

    def _explain(
        self,
        label: str,
        user_id: str,
        results: Mapping[str, UserResult],
        held_out_items: list[HeldOutItem],
    ) -> Explanation:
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
        early, sample = scores.early[label].get(user_id), self._stored.board.is_sample
        held_out = None
        if result.held_out and (measured := values or early):
            held_out = _explain_holdout(held_out_items, result.held_out, measured)
        return Explanation(
            label,
            user_id,
            SCORED if values else WAITING,
            [*status_notes, *notes],
            failed,
            interests,
            self._missed(result, finished, oracle),
            lines,
            score_steps(lines, values, scores.oracle_size(user_id), sample) if values else [],
            score_steps(lines, early, None, sample) if early else [],
            held_out,
        )

    def _interests(self, label: str, user_id: str, result: UserResult) -> list[ExplainedInterest]:
        board, place = self._stored.board, (self._stored.id, label, user_id)
        ratings = load_citation_ratings(self._db, *place) if self._rated else {}
        verified = {finding.category for finding in result.findings if finding.verified}
        return [
            explain_finding(
                finding,
                None if finding.category is None else self._name(finding.category),
                board,
                self._pool,
                ratings.get(position),
                category_verified=finding.category in verified,
            )
            for position, finding in enumerate(result.findings)
        ]

    def _waiting(self, finished: Iterable[str]) -> str:
        feeding = (label for label in finished if not self._stored.entries[label].is_control)
        models = len({self._stored.models[label] for label in feeding})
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


def explained_users(db: Database, board_id: int) -> list[str]:
    """The sorted ids of the users of either test."""
    grouped = users_in(board_groups(db, board_id))
    return sorted({*board_users(db, board_id), *grouped})


def taste_only_users(db: Database, scores: BoardScores) -> set[str]:
    """The taste test's users on whom the evidence test was never tried."""
    users = scores.taste.group_of.keys() - board_users(db, scores.stored.id)
    return users.difference(*unfinished_users(db, scores.stored).values()) if users else users


def require_users(db: Database, board_id: int, user_ids: Iterable[str]) -> None:
    """Refuse an id that is in neither of the board's tests."""
    known = explained_users(db, board_id)
    for user_id in user_ids:
        if user_id not in known:
            raise InputError(
                f"Board {board_id} has no result for the user {user_id!r}."
                f"{suggestion(user_id, known)} It has {plural(len(known), 'user')}: "
                f"{listing(known)}."
            )


def _explain_holdout(
    items: list[HeldOutItem], result: HeldOutResult, scores: Scores
) -> ExplainedHoldout:
    counts, selected = result.counts, set(result.selected_ids)
    groups = []
    for group, name in GROUPS.items():
        own = [
            CoveredItem(item.object_id, item.text, item.object_id in selected if counts else None)
            for item in items
            if item.group == group
        ]
        covered = getattr(counts, group).selected if counts else None
        groups.append(HeldOutGroup(group, name, covered, own))
    notes = []
    liked, *rivals = (len(group.items) for group in groups)
    if min(liked, max(rivals)) < FEWEST_PER_GROUP:
        notes.append(
            f"The held-out figures are not measured: they need {FEWEST_PER_GROUP} liked items, and "
            f"{FEWEST_PER_GROUP} in another group."
        )
    elif not counts:
        notes.append(
            "The held-out figures are not measured: the judge gave no usable answer. Run the same "
            "command to ask again."
        )
    if result.hidden_cited:
        notes.append(
            f"This profile saw the future: it cites held-out objects "
            f"({listing(result.hidden_cited)}), so its held-out figures cannot be trusted."
        )
    steps = held_out_steps(counts, scores) if counts else []
    return ExplainedHoldout(groups, steps, result.hidden_cited, notes)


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
