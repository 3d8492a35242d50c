"""Whether each stage worked, by the results that it left."""

from collections.abc import Sequence
from typing import NamedTuple

from gistbench.records.evidence import UserResult
from gistbench.records.taste import TasteResult
from gistbench.run.jobs import Unjudged
from gistbench.store import taste
from gistbench.store.boards import list_boards
from gistbench.store.database import Database
from gistbench.store.results import load_history, load_result
from gistbench.text import one_line, plural

MOST_UNUSABLE = 0.5


class Check(NamedTuple):
    """`passed` is None for a stage that an earlier failure left with nothing to do."""

    stage: str
    passed: bool | None
    detail: str


class Trial(NamedTuple):
    """A check of one model on one dataset. Where the dataset could not be had, `model` is empty."""

    dataset: str
    model: str
    check: Check


def stored_results(db: Database, user_ids: Sequence[str]) -> list[UserResult]:
    """Every result that the store has for these users."""
    results = (
        load_result(db, stored.id, label, load_history(db, stored.dataset_id, user_id))
        for stored in list_boards(db)
        for label in stored.entries
        for user_id in user_ids
    )
    return [result for result in results if result]


def stored_tastes(db: Database) -> list[TasteResult]:
    return [
        result
        for stored in list_boards(db)
        for label in stored.entries
        for result in taste.load_results(db, stored.id, label).values()
    ]


def check_taste_stages(results: Sequence[TasteResult]) -> list[Check]:
    if not results:
        return [Check(stage, None, "no user has hidden items") for stage in ("taste", "holdout")]
    profiles = [result.profile for result in results]
    likes = sum(len(profile.likes) for profile in profiles)
    dislikes = sum(len(profile.dislikes) for profile in profiles)
    detail = f"{plural(likes, 'like')} and {plural(dislikes, 'dislike')}"
    detail += f" from {plural(len(profiles), 'user')}"
    if failed := [profile for profile in profiles if profile.failure]:
        detail += _unusable(len(failed), failed[0].failure or "", failed[0].reply)
    named = likes + dislikes > 0
    profiling = Check("taste", named and len(failed) <= len(profiles) * MOST_UNUSABLE, detail)
    if not (questions := sum(result.questions for result in results)):
        return [profiling, *_not_reached("holdout")]

    matched = sum(len(result.about_likes | result.about_dislikes) for result in results)
    unjudged = sum(result.unjudged for result in results)
    outcome = f"{plural(matched, 'hidden item')} matched"
    return [profiling, _judged("holdout", unjudged, questions, outcome, useful=matched > 0)]


def check_evidence_stages(results: Sequence[UserResult]) -> list[Check]:
    findings = [finding for result in results for finding in result.findings]
    extraction = _extraction(results, len(findings))
    if not findings:
        return [extraction, *_not_reached("relevance", "categorize", "shortlist", "retrieve")]

    no_verdict = sum(finding.verified is None for finding in findings)
    verified = sum(bool(finding.verified) for finding in findings)
    no_category = sum(finding.category is None for finding in findings)
    outcome = (
        f"{verified} of {len(findings)} verified" if verified else "the model verified nothing"
    )
    categories = plural(len({f.category for f in findings} - {None}), "category", "categories")
    checks = [
        extraction,
        _judged("relevance", no_verdict, len(findings), outcome, useful=verified > 0),
        _judged("categorize", no_category, len(findings), categories),
    ]
    if not (tests := [finding.test for finding in findings if finding.test]):
        return [*checks, *_not_reached("shortlist", "retrieve")]

    no_picks = sum(test.picks is None for test in tests)
    found = sum(f.specificity.correct for f in findings if f.specificity)
    unjudged = sum(result.counters.unjudged for result in results)
    failed_blocks = unjudged - no_verdict - no_category - no_picks
    removed = sum(result.counters.pool_removed for result in results)
    return [
        *checks,
        _judged("shortlist", failed_blocks, len(results), f"{plural(removed, 'object')} removed"),
        _judged(
            "retrieve", no_picks, len(tests), f"{plural(found, 'item')} found", useful=found > 0
        ),
    ]


def _extraction(results: Sequence[UserResult], interests: int) -> Check:
    chunks = sum(result.counters.chunks for result in results)
    failures = [failure for result in results for failure in result.failures]
    detail = f"{plural(interests, 'interest')} from {plural(chunks, 'chunk')}"
    if failures:
        _, reason, reply = failures[0]
        detail += _unusable(len(failures), reason, reply)
    elif not interests:
        detail += ", so the model verified nothing"
    return Check("extract", interests > 0 and len(failures) <= chunks * MOST_UNUSABLE, detail)


def _unusable(count: int, reason: str, reply: str) -> str:
    return f"; {count} unusable ({reason}: {one_line(reply)[:60]!r})"


def _judged(stage: str, unjudged: int, asked: int, detail: str, *, useful: bool = True) -> Check:
    passed = useful and not Unjudged(unjudged, asked).too_many
    return Check(stage, passed, f"{detail}; {unjudged} unjudged" if unjudged else detail)


def _not_reached(*stages: str) -> list[Check]:
    return [Check(stage, None, "not reached") for stage in stages]
