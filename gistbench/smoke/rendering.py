"""The smoke test's checks, as a table."""

from collections.abc import Iterable

from gistbench.report.tables import Table
from gistbench.smoke.checks import Trial

_RESULTS = {True: "ok", False: "FAILED", None: "skipped"}


def health_table(trials: Iterable[Trial]) -> Table:
    headings = ["Dataset", "Model", "Stage", "Result", "Detail"]
    rows = [
        [dataset, model, check.stage, _RESULTS[check.passed], check.detail]
        for dataset, model, check in trials
    ]
    return Table("Smoke test", headings, rows, keys=3, text=range(len(headings)))
