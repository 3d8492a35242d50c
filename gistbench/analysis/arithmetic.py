"""The working behind one user's figures. Each value is copied from the scores, not recomputed."""

from dataclasses import dataclass
from math import fsum

from gistbench.metrics import METRICS, TASTE_AUC, Scores
from gistbench.records.holdout import FEWEST_PER_GROUP, GROUPS, OTHERS, PASSED_OVER, HeldOutCounts

NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class CategoryLine:
    """One category of a profile, with its G_c and S_c.

    `in_oracle` is None where the oracle's categories are not known.
    """

    name: str
    interests: int
    verified: int
    groundedness: float
    specificity: float | None
    in_oracle: bool | None


@dataclass(frozen=True)
class Step:
    """A line of arithmetic: `name = formula = working = value`.

    Unmeasured, `value` is None. `working` is empty for a metric that this module has none for.
    """

    name: str
    formula: str
    working: str
    value: float | None


def score_steps(
    lines: list[CategoryLine], scores: Scores, oracle_size: int | None, is_sample: int | None
) -> list[Step]:
    """Every step from the categories to the score. Without an oracle, those that need none."""
    grounded = [line for line in lines if line.groundedness]
    tested = [line.specificity for line in grounded if line.specificity is not None]
    recalled = fsum(line.groundedness for line in lines if line.in_oracle is not False)
    workings = {
        "ig_precision": _ratio(fsum(line.groundedness for line in grounded), len(lines)),
        "ig_recall": _ratio(recalled, oracle_size),
        "ig_f1": _harmonic(scores.precision, scores.recall),
        "is": NOT_MEASURED if scores.specificity is None else _ratio(fsum(tested), len(tested)),
        "score": _harmonic(scores.f1, scores.specificity),
    }
    formulas = {key: metric.formula for key, metric in METRICS.items() if not metric.held_out}
    if is_sample:
        formulas["is"] += f", over a sample of at most {is_sample}"
    if any(line.in_oracle is None for line in lines):
        formulas["ig_recall"] = "sum of G_c / the oracle's size, at most 1"
    # Any other metric comes first, so that the last measured step is the user's score.
    return [
        Step(METRICS[key].heading, formulas[key], workings.get(key, ""), scores.value(key))
        for key in sorted(formulas, key=lambda key: key in workings)
        if oracle_size is not None or not METRICS[key].needs_oracle
    ]


def held_out_steps(counts: HeldOutCounts, scores: Scores) -> list[Step]:
    """The figures of protocol 2's held-out stage. `c` is the share of a group that is covered."""
    liked, steps = f"{counts.liked.selected}/{counts.liked.shown}", []
    for key, group, rivals in (
        (TASTE_AUC, PASSED_OVER, counts.passed_over),
        ("identity_auc", OTHERS, counts.others),
    ):
        formula = f"0.5 + (c(liked) - c({GROUPS[group]})) / 2"
        working = f"0.5 + ({liked} - {rivals.selected}/{rivals.shown}) / 2"
        if scores.value(key) is None:
            working = f"{NOT_MEASURED}: under {FEWEST_PER_GROUP} {GROUPS[group]} items"
        steps.append(Step(METRICS[key].heading, formula, working, scores.value(key)))
    return [*steps, Step(METRICS["coverage"].heading, "c(liked)", liked, scores.coverage)]


def _ratio(part: float, whole: int | None) -> str:
    return f"{round(part, 3):g} / {whole}" if whole else "no category"


def _harmonic(a: float | None, b: float | None) -> str:
    return NOT_MEASURED if a is None or b is None else f"HM({a:.3f}, {b:.3f})"
