"""The working from a user's categories to their score."""

from dataclasses import dataclass
from math import fsum

from gistbench.metrics import Scores


@dataclass(frozen=True)
class CategoryLine:
    """G_c and S_c. `in_oracle` is None where the oracle's categories are not known."""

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


def score_steps(lines: list[CategoryLine], scores: Scores, oracle_size: int) -> list[Step]:
    """The arithmetic behind `scores`. Each step's value is copied from them, not recomputed."""
    precision, recall, f1 = scores.precision, scores.recall, scores.f1
    specificity, score = scores.specificity, scores.score
    grounded = [line for line in lines if line.groundedness]
    found = fsum(line.groundedness for line in grounded)
    recalled = fsum(line.groundedness for line in grounded if line.in_oracle is not False)
    recall_formula = "sum of G_c in the oracle / the oracle's categories"
    if any(line.in_oracle is None for line in lines):
        recall_formula = "sum of G_c / the oracle's size, at most 1"
    tested = [line.specificity for line in grounded if line.specificity is not None]
    mean, final = "not measured", "not measured"
    if specificity is not None:
        mean, final = _ratio(fsum(tested), len(tested)), _harmonic(f1, specificity)
    return [
        Step("IG_P", "sum of G_c / categories named", _ratio(found, len(lines)), precision),
        Step("IG_R", recall_formula, _ratio(recalled, oracle_size), recall),
        Step("IG_F1", "harmonic mean of IG_P and IG_R", _harmonic(precision, recall), f1),
        Step("IS", "mean S_c where G_c > 0", mean, specificity),
        Step("Score", "harmonic mean of IG_F1 and IS", final, score),
    ]


def _ratio(part: float, whole: int) -> str:
    return f"{round(part, 3):g} / {whole}" if whole else "no category"


def _harmonic(a: float, b: float) -> str:
    return f"HM({a:.3f}, {b:.3f})"
