"""Stage 2: does the cited evidence hold?"""

from collections import Counter
from collections.abc import Sequence

from gistbench.client.tasks import together
from gistbench.judges.base import Judge
from gistbench.records.engagement import IMPLICIT_NEGATIVE, POSITIVE
from gistbench.records.evidence import (
    EXPLICIT_NEGATIVES,
    IMPLICIT_NEGATIVES,
    INVENTED_IDS,
    JUDGED_IRRELEVANT,
    NAME_TOO_LONG,
    TOO_FEW_POSITIVES,
    Counters,
    Finding,
    is_too_long,
)
from gistbench.records.rule import EvidenceRule


async def verify(
    findings: Sequence[Finding], rule: EvidenceRule, judge: Judge | None, counters: Counters
) -> None:
    """Give each finding its verdict. Without a judge, every citation is taken as relevant."""
    await together(_verify(finding, rule, judge, counters) for finding in findings)


async def _verify(
    finding: Finding, rule: EvidenceRule, judge: Judge | None, counters: Counters
) -> None:
    if is_too_long(finding.name):
        finding.verified, finding.reason = False, NAME_TOO_LONG
        return
    if not rule.enough_positives(finding.counts):  # no verdict could save it, so none is bought
        finding.verified, finding.reason = False, _why_too_few(finding, rule)
        return
    if judge:
        kept = await judge.relevant(finding.name, [cited.text for cited in finding.citations])
        counters.count_question(kept)
        if kept is None:
            return
        finding.citations = [
            cited._replace(relevant=position in kept)
            for position, cited in enumerate(finding.citations)
        ]
    counts = finding.counts
    finding.verified = rule.holds(counts)
    if finding.verified:
        return
    if not rule.enough_positives(counts):
        finding.reason = JUDGED_IRRELEVANT
    elif IMPLICIT_NEGATIVE in rule.exceeded(counts):
        finding.reason = IMPLICIT_NEGATIVES
    else:
        finding.reason = EXPLICIT_NEGATIVES


def _why_too_few(finding: Finding, rule: EvidenceRule) -> str:
    """Invented ids are to blame where they are all there is, or real ones would have sufficed."""
    invented = len(finding.invented_ids)
    would_suffice = any(
        rule.enough_positives(finding.counts + Counter({signal: invented})) for signal in POSITIVE
    )
    blamed = invented and (would_suffice or not finding.citations)
    return INVENTED_IDS if blamed else TOO_FEW_POSITIVES
