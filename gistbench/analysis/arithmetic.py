"""The working behind one user's figures. Each value is copied from the scores, not recomputed."""

from dataclasses import dataclass
from math import fsum

from gistbench.metrics import METRICS, Scores
from gistbench.records.holdout import FEWEST_PER_GROUP, GROUPS, OTHERS, PASSED_OVER, HeldOutCounts

_NOT_MEASURED = "not measured"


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
    """A line of arithmetic: `name = formula = working = value`. Unmeasured, `value` is None."""

    name: str
    formula: str
    working: str
    value: float | None


def early_steps(lines: list[CategoryLine], scores: Scores, is_sample: int | None) -> list[Step]:
    """IG_P and IS, which need no oracle."""
    grounded = [line for line in lines if line.groundedness]
    found = fsum(line.groundedness for line in grounded)
    tested = [line.specificity for line in grounded if line.specificity is not None]
    mean = _NOT_MEASURED if scores.specificity is None else _ratio(fsum(tested), len(tested))
    sampled = f", over a sample of at most {is_sample}" if is_sample else ""
    return [
        Step("IG_P", "sum of G_c / categories named", _ratio(found, len(lines)), scores.precision),
        Step("IS", f"mean S_c where G_c > 0{sampled}", mean, scores.specificity),
    ]


def score_steps(
    lines: list[CategoryLine], scores: Scores, oracle_size: int, is_sample: int | None
) -> list[Step]:
    """Every step from the categories to the score. There are none without an oracle."""
    recall, f1 = scores.recall, scores.f1
    if recall is None or f1 is None:
        return []
    precision, specificity = early_steps(lines, scores, is_sample)
    recalled = fsum(line.groundedness for line in lines if line.in_oracle is not False)
    recall_formula = "sum of G_c in the oracle / the oracle's categories"
    if any(line.in_oracle is None for line in lines):
        recall_formula = "sum of G_c / the oracle's size, at most 1"
    final = _NOT_MEASURED if scores.specificity is None else _harmonic(f1, scores.specificity)
    return [
        precision,
        Step("IG_R", recall_formula, _ratio(recalled, oracle_size), recall),
        Step("IG_F1", "harmonic mean of IG_P and IG_R", _harmonic(scores.precision, recall), f1),
        specificity,
        Step("Score", "harmonic mean of IG_F1 and IS", final, scores.score),
    ]


def held_out_steps(counts: HeldOutCounts, scores: Scores) -> list[Step]:
    """The two AUCs and the coverage. `c` is the share of a group that the profile covers."""
    liked = f"{counts.liked.selected}/{counts.liked.shown}"
    steps = []
    for key, group, rivals in (
        ("taste_auc", PASSED_OVER, counts.passed_over),
        ("identity_auc", OTHERS, counts.others),
    ):
        value = scores.value(key)
        working = f"0.5 + ({liked} - {rivals.selected}/{rivals.shown}) / 2"
        if value is None:
            working = f"{_NOT_MEASURED}: under {FEWEST_PER_GROUP} {GROUPS[group]} items"
        formula = f"0.5 + (c(liked) - c({GROUPS[group]})) / 2"
        steps.append(Step(METRICS[key].heading, formula, working, value))
    return [*steps, Step(METRICS["coverage"].heading, "c(liked)", liked, scores.coverage)]


def _ratio(part: float, whole: int) -> str:
    return f"{round(part, 3):g} / {whole}" if whole else "no category"


def _harmonic(a: float, b: float) -> str:
    return f"HM({a:.3f}, {b:.3f})"
