"""How runs went: whether each stage worked, who is unfinished, and which warnings still hold."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gistbench.records.evidence import UserResult
from gistbench.run.jobs import Unjudged
from gistbench.store.boards import StoredBoard, list_boards
from gistbench.store.database import Database
from gistbench.store.queries import result_summaries
from gistbench.store.results import load_history, load_result
from gistbench.store.runs import DONE, Run, runs_with_results
from gistbench.text import listing, one_line, plural

MOST_FAILED_CHUNKS = 0.5

# Warnings of where a run stood, and not of its results. The next run repeats those that still hold.
_OF_PROGRESS = re.compile(
    r" has moved on since |^Precision \S+ was not reached| is set aside, | is gone, so its calls"
)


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


def unfinished_users(db: Database, stored: StoredBoard) -> dict[str, set[str]]:
    """By label, the users whom failed calls or the judge's failures have left unfinished."""
    labels = [*stored.entries, *(label for run in stored.runs for label in run.details.entries)]
    unfinished = {
        label: {one.user_id for one in result_summaries(db, stored.id, label) if not one.finished}
        for label in dict.fromkeys(labels)
    }
    return {label: users for label, users in unfinished.items() if users}


def unended_runs(stored: StoredBoard) -> list[str]:
    """A sentence for each run that did not end well, unless a later one took up its entries."""
    notes = []
    for run, labels in _latest_runs(stored):
        if run.status != DONE:
            entries = f" of {listing(labels)}" if labels else ""
            shard = " (shard {}/{})".format(*run.details.shard) if run.details.shard else ""
            notes.append(f"The last run{entries}{shard} is recorded as {run.status}.")
    return notes


def current_warnings(db: Database, stored: StoredBoard) -> list[str]:
    """What the runs warned of and the engine adapted, each once, without what is since put right.

    A failed call stands until its user is finished, and a warning of a run's progress until its
    entries are run again. The rest stand until all of the run's results are replaced too.
    """
    unfinished, with_results = unfinished_users(db, stored), runs_with_results(db)
    latest = {run.id for run, _ in _latest_runs(stored)}
    notes = []
    for run in stored.runs:
        counts = run.id in latest or run.id in with_results
        for warning in run.details.warnings:
            if failure := run.details.failure_in(warning):
                label, user_id = failure
                holds = user_id in unfinished.get(label, ())
            else:
                holds = run.id in latest if _OF_PROGRESS.search(warning) else counts
            if holds:
                notes.append(warning)
        if counts:
            notes += _observations(run)
    return list(dict.fromkeys(notes))


def _observations(run: Run) -> list[str]:
    notes = []
    for model, seen in run.details.observations.items():
        notes += [f"{model} was served as {n}." for n in seen.get("served_as", ()) if n != model]
        notes += [f"Adapted for {model}: {change}." for change in seen.get("adaptations", ())]
    return notes


def _latest_runs(stored: StoredBoard) -> list[tuple[Run, list[str]]]:
    """Each run that is the last of some entries, or of their shard, with those entries' labels."""
    latest = []
    for position, run in enumerate(stored.runs, 1):
        later = [other.details for other in stored.runs[position:]]
        again = [other for other in later if other.shard in (None, run.details.shard)]
        taken_up = {label for other in again for label in other.entries}
        labels = [one for one in run.details.entries if one in stored.entries.keys() - taken_up]
        if labels or not later:
            latest.append((run, labels))
    return latest
