"""The tables and the JSON of `gistbench commonsense`."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from gistbench.commonsense.accuracy import Answers, Share, contrasts, majority_share
from gistbench.report.numbers import figure, interval, p_value, percent, signed_interval
from gistbench.report.tables import Table


def commonsense_json(models: Sequence[Answers]) -> dict[str, Any]:
    """The first model's figures, then every model's, and the tests between them."""
    documents = [model.to_json() for model in models]
    tests = [contrast._asdict() for contrast in contrasts(models)]
    return {**documents[0], "models": documents, "comparisons": tests}


def commonsense_tables(models: Sequence[Answers]) -> list[Table]:
    sets = models[0].sets
    rows = [
        [
            name,
            f"{len(questions):,}",
            figure(majority_share(questions)),
            *(_with_interval(model.accuracy(name)) for model in models),
        ]
        for name, questions in sets.items()
    ]
    count, majority = sum(map(len, sets.values())), fmean(map(majority_share, sets.values()))
    rows += [
        ["Average", f"{count:,}", figure(majority), *(_with_interval(m.average) for m in models)],
        ["Unanswered", "", "", *(percent(model.unanswered_rate) for model in models)],
    ]
    headings = ["Set", "Questions", "Majority", *(model.model for model in models)]
    notes = [
        "Intervals are 95%. Majority is the accuracy of always giving the commonest answer. A "
        "reply that names no label is unanswered, and wrong."
    ]
    accuracy = Table("Commonsense accuracy", headings, rows, notes)
    return [accuracy, _contrast_table(models)] if len(models) > 1 else [accuracy]


def _contrast_table(models: Sequence[Answers]) -> Table:
    rows = [
        [a, b, figure(difference, signed=True), signed_interval(ci), p_value(p)]
        for a, b, difference, ci, p in contrasts(models)
    ]
    headings = ["A", "B", "A - B", "95% interval", "p"]
    notes = ["A paired randomisation test over the questions, with Holm's correction."]
    return Table("Differences in the average", headings, rows, notes, keys=2, text=(0, 1))


def _with_interval(share: Share) -> str:
    return f"{figure(share.value)} ({interval(share.ci)})"
