"""Stage 5: from verdicts to scores. The formulas are in `gistbench.metrics`."""

from collections.abc import Iterable, Mapping, Sequence

from gistbench.metrics import category_scores, retrieval_score, score_user
from gistbench.records.evidence import Finding
from gistbench.records.scores import IGResult, ISResult, UserScore
from gistbench.records.taxonomy import Category

__all__ = ["compute_user_score"]


def can_be_scored(findings: Sequence[Finding], *, with_specificity: bool) -> bool:
    """False where the judge's failures leave no IG or no IS, which must not pass for a zero."""
    judged = [finding for finding in findings if not finding.left_out]
    categories = {finding.category for finding in judged if finding.verified}
    if not categories:
        might_have_verified = any(finding.verified is not False for finding in findings)
        return not might_have_verified and bool(judged or not findings)
    tested = (finding.specificity for finding in judged if finding.category in categories)
    return not with_specificity or any(found and found.backing for found in tested)


def compute_user_score(
    ig_results: Iterable[IGResult],
    is_results: Iterable[ISResult],
    user_id: str,
    dataset: str,
    model: str,
    oracle_count: int,
    category_map: Mapping[str, Category] | None = None,
) -> UserScore:
    """Score one user against an oracle of which only the size is known, with recall capped at 1.

    An interest that `category_map` lacks is a category of its own.
    """
    retrieved = {r.interest: retrieval_score(r.correct, r.backing) for r in is_results}
    categories = category_scores(
        ((category_map or {}).get(r.interest, r.interest), r.verified, retrieved.get(r.interest))
        for r in ig_results
    )
    return score_user(categories, int(oracle_count)).as_row(user_id, dataset, model, oracle_count)
