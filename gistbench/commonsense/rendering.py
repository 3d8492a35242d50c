"""The tables of `gistbench commonsense`."""

from collections.abc import Sequence
from statistics import fmean

from gistbench.commonsense.accuracy import Accuracies, AverageGap
from gistbench.report.numbers import figure, interval, p_value, percent, signed_interval
from gistbench.report.tables import Table
from gistbench.stats import Interval


def commonsense_tables(accuracies: Accuracies) -> list[Table]:
    models, sets = accuracies.models, accuracies.first.sets
    rows = []
    for name, asked in sets.items():
        cells = (_with_interval(m.sets[name].accuracy, m.sets[name].ci) for m in models)
        rows.append([name, f"{asked.n:,}", figure(asked.majority), *cells])
    count = sum(asked.n for asked in sets.values())
    majority = fmean(asked.majority for asked in sets.values())
    averages = (_with_interval(model.average, model.average_ci) for model in models)
    rows += [
        ["Average", f"{count:,}", figure(majority), *averages],
        ["Unanswered", "", "", *(percent(model.unanswered_rate) for model in models)],
    ]
    headings = ["Set", "Questions", "Majority", *(model.model for model in models)]
    notes = [
        "Intervals are 95%. Majority is the accuracy of always giving the commonest answer. A "
        "reply that names no label is unanswered, and wrong."
    ]
    accuracy = Table("Commonsense accuracy", headings, rows, notes)
    return [accuracy, _contrast_table(accuracies.comparisons)] if len(models) > 1 else [accuracy]


def _contrast_table(gaps: Sequence[AverageGap]) -> Table:
    rows = [
        [a, b, figure(difference, signed=True), signed_interval(ci), p_value(p)]
        for a, b, difference, ci, p in gaps
    ]
    headings = ["A", "B", "A - B", "95% interval", "p"]
    notes = ["A paired randomisation test over the questions, with Holm's correction."]
    return Table("Differences in the average", headings, rows, notes, keys=2, text=(0, 1))


def _with_interval(share: float, ci: Interval) -> str:
    return f"{figure(share)} ({interval(ci)})"
