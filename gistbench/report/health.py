"""The entries' failure rates, the smoke test's checks and the judge's exam, as tables."""

from collections.abc import Iterable

from gistbench.analysis.health import Trial
from gistbench.analysis.leaderboard import EntrySummary
from gistbench.judges.exam import PASS_MARKS, ExamResult
from gistbench.report.numbers import figure, percent
from gistbench.report.tables import Table
from gistbench.report.usage import cost_cells

_RESULTS = {True: "ok", False: "FAILED", None: "skipped"}
_RATES = {
    "Bad format": "format_failure_rate",
    "Filtered": "filtered_rate",
    "Cut": "truncation_rate",
    "Unjudged": "unjudged_rate",
    "Pool removed": "pool_removed_rate",
}


def rates_table(title: str, entries: Iterable[EntrySummary]) -> Table:
    """Each entry's failure rates, unfinished users and share of the calls."""
    rows = [
        [
            entry.model,
            *(percent(getattr(entry.totals, rate)) for rate in _RATES.values()),
            f"{entry.totals.unfinished:,}",
            *cost_cells(entry.totals),
        ]
        for entry in entries
    ]
    return Table(title, ["Model", *_RATES, "Unfinished", "Tokens", "Cost", "Judge cost"], rows)


def health_table(trials: Iterable[Trial]) -> Table:
    headings = ["Dataset", "Model", "Stage", "Result", "Detail"]
    rows = [
        [dataset, model, check.stage, _RESULTS[check.passed], check.detail]
        for dataset, model, check in trials
    ]
    return Table("Smoke test", headings, rows, keys=3, text=range(len(headings)))


def exam_table(result: ExamResult, judge: str) -> Table:
    headings = ["Question", "Accuracy", "Pass mark", "Unjudged", "Result"]
    rows = [
        [
            grade.stage,
            figure(grade.accuracy),
            figure(PASS_MARKS[grade.stage]),
            str(grade.unjudged),
            _RESULTS[grade.passed],
        ]
        for grade in result.grades
    ]
    notes = ["Passed. The questions are plain, so this shows no more than basic ability."]
    return Table(
        f"The exam of {judge}", headings, rows, notes if result.passed else [], text=(0, 4)
    )
