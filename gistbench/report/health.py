"""The smoke test's checks and the judge's exam, as tables."""

from collections.abc import Iterable

from gistbench.analysis.health import Trial
from gistbench.judges.exam import PASS_MARKS, ExamResult
from gistbench.report.numbers import figure
from gistbench.report.tables import Table

_RESULTS = {True: "ok", False: "FAILED", None: "skipped"}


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
