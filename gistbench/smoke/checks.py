"""Whether each stage worked, by the results that it left."""

from collections.abc import Sequence
from typing import NamedTuple

from gistbench.records.evidence import UserResult
from gistbench.run.jobs import Unjudged
from gistbench.store.boards import list_boards
from gistbench.store.database import Database
from gistbench.store.results import load_history, load_result
from gistbench.text import one_line, plural

MOST_FAILED_CHUNKS = 0.5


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


def check_stages(results: Sequence[UserResult]) -> list[Check]:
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
        detail += f"; {len(failures)} unusable ({reason}: {one_line(reply)[:60]!r})"
    elif not interests:
        detail += ", so the model verified nothing"
    return Check("extract", interests > 0 and len(failures) <= chunks * MOST_FAILED_CHUNKS, detail)


def _judged(stage: str, unjudged: int, asked: int, detail: str, *, useful: bool = True) -> Check:
    passed = useful and not Unjudged(unjudged, asked).too_many
    return Check(stage, passed, f"{detail}; {unjudged} unjudged" if unjudged else detail)


def _not_reached(*stages: str) -> list[Check]:
    return [Check(stage, None, "not reached") for stage in stages]
