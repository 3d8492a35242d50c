"""One interest's verdict in words, with the items and counts that it rests on."""

from collections.abc import Mapping
from dataclasses import dataclass

from gistbench.metrics import retrieval_score
from gistbench.records.board import Board
from gistbench.records.citation_rating import CitationRating
from gistbench.records.engagement import POSITIVE, SIGNALS
from gistbench.records.evidence import MOST_CHARACTERS, MOST_WORDS, NAME_TOO_LONG, REASONS, Finding
from gistbench.records.rule import Counts, EvidenceRule
from gistbench.store.forgetting import FORGOTTEN_TEXT
from gistbench.text import plural

VERIFIED, NOT_VERIFIED, LEFT_OUT = "verified", "not_verified", "left_out"


@dataclass(frozen=True)
class CitedItem:
    """An item that an interest cites.

    `relevant` is None without a verdict, and `retrieved` None where it was in no judged test.
    """

    object_id: str
    signal: str
    text: str
    relevant: bool | None
    retrieved: bool | None


@dataclass(frozen=True)
class Distractor:
    """An object that the judge picked in place of a cited one."""

    object_id: str
    text: str


@dataclass(frozen=True)
class RuleCheck:
    """One side of the evidence rule, such as `2 implicit positives, needs 3`."""

    text: str
    met: bool


@dataclass(frozen=True)
class Retrieval:
    """The outcome of an interest's retrieval test.

    `score` is None where the interest was not tested, or the test went unjudged.
    """

    summary: str
    score: float | None
    wrong_picks: list[Distractor]


@dataclass(frozen=True)
class ExplainedEdit:
    """A change to the citations that `gistbench cite` proposed. `action` is `add` or `remove`."""

    action: str
    kind: str
    phrase: str
    object_id: str | None
    text: str | None


@dataclass(frozen=True)
class ExplainedInterest:
    """One interest's verdict, with the evidence for it.

    `reason` is a key of `REASONS`. `note` says which of the items the checks count.
    """

    name: str
    category: str | None
    status: str
    reason: str | None
    summary: str
    note: str | None
    excerpt: str
    rationale: str
    checks: list[RuleCheck]
    items: list[CitedItem]
    invented_ids: list[str]
    retrieval: Retrieval
    citation_rating: float | None
    edits: list[ExplainedEdit]


def explain_finding(
    finding: Finding,
    category: str | None,
    board: Board,
    pool: Mapping[str, str],
    rated: CitationRating | None,
    *,
    category_verified: bool,
) -> ExplainedInterest:
    """Put a stored finding into words.

    `pool` has the distractors' texts by id. `category_verified` is whether the profile has any
    verified interest in this one's category.
    """
    test = finding.test
    retrieved = {}
    if test and test.picks is not None:
        retrieved = {id_: id_ in test.picks for id_ in test.answers}
    too_long = finding.reason == NAME_TOO_LONG
    counted = finding.verified is not None and not board.imported and not too_long
    status, summary = _outcome(finding)
    return ExplainedInterest(
        name=finding.name,
        category=category,
        status=status,
        reason=finding.reason,
        summary=summary,
        note=_counting_note(finding, board),
        excerpt=finding.excerpt,
        rationale=finding.rationale,
        checks=rule_checks(finding.counts, board.rule) if counted else [],
        items=[CitedItem(*cited, retrieved.get(cited.object_id)) for cited in finding.citations],
        invented_ids=finding.invented_ids,
        retrieval=_retrieval(finding, board, pool, category_verified),
        citation_rating=rated.rating if rated else None,
        edits=[
            ExplainedEdit("add" if edit.adds else "remove", edit.kind, edit.phrase, *edit[1:])
            for edit in (rated.edits if rated else ())
        ],
    )


def rule_checks(counts: Counts, rule: EvidenceRule) -> list[RuleCheck]:
    """Check the positives against the rule's nearest clause, then each kind of negative."""
    checks = [RuleCheck(_positives(counts, rule), rule.enough_positives(counts))]
    exceeded = rule.exceeded(counts)
    for signal, most in rule.limits.items():
        if count := counts.get(signal, 0):
            text = f"{plural(count, signal_name(signal))}, at most {most} allowed"
            checks.append(RuleCheck(text, signal not in exceeded))
    return checks


def signal_name(signal: str) -> str:
    return signal.replace("_", " ")


def _positives(counts: Counts, rule: EvidenceRule) -> str:
    held = [signal for signal in SIGNALS if signal in POSITIVE and counts.get(signal)]
    have = " and ".join(plural(counts[s], signal_name(s)) for s in held) or "no positives"
    if not rule.minimums:
        return f"{have}, and this dataset has none to cite"

    def distance(clause: Counts) -> tuple[int, int]:
        lacking = sum(max(least - counts.get(signal, 0), 0) for signal, least in clause.items())
        return lacking, len(clause.keys() - held)

    nearest = min(rule.minimums, key=distance)
    if len(held) == 1 and list(nearest) == held:
        return f"{have}, needs {nearest[held[0]]}"
    needs = " and ".join(f"{n} {signal.removesuffix('_positive')}" for signal, n in nearest.items())
    return f"{have}, needs {needs}"


def _outcome(finding: Finding) -> tuple[str, str]:
    if finding.left_out:
        lacking = "verdict" if finding.verified is None else "category"
        return LEFT_OUT, f"Left out of the score: the judge gave no usable {lacking}"
    if finding.verified:
        return VERIFIED, "Verified"
    return NOT_VERIFIED, "Not verified" + (f": {REASONS[finding.reason]}" if finding.reason else "")


def _counting_note(finding: Finding, board: Board) -> str | None:
    if finding.reason == NAME_TOO_LONG:
        return f"A name of over {MOST_WORDS} words or {MOST_CHARACTERS} characters is not judged."
    if any(cited.relevant is False for cited in finding.citations):
        return "Items that were judged irrelevant are not counted."
    if finding.verified is None or all(c.relevant is not None for c in finding.citations):
        return None
    if not board.use_judge:
        return "With no judge, the citations are taken at their word."
    return "The judge was not asked: these would be too few even if all were relevant."


def _retrieval(
    finding: Finding, board: Board, pool: Mapping[str, str], category_verified: bool
) -> Retrieval:
    test, result = finding.test, finding.specificity
    if result is None:
        return Retrieval(_why_untested(finding, board, category_verified), None, [])
    score = retrieval_score(result.correct, result.backing)
    if finding.reason == NAME_TOO_LONG:
        return Retrieval("A name that is too long is not tested, and scores 0.", score, [])
    if not result.backing:
        return Retrieval("There is no valid citation to find, which scores 0.", score, [])
    summary = f"The judge found {result.correct} of {plural(result.backing, 'cited item')}"
    if test is None:
        return Retrieval(f"{summary}.", score, [])
    wrong = [
        Distractor(id_, pool.get(id_, FORGOTTEN_TEXT))
        for id_ in test.picks or ()
        if id_ not in test.answers
    ]
    return Retrieval(f"{summary} in a test of {len(test.items)}.", score, wrong)


def _why_untested(finding: Finding, board: Board, category_verified: bool) -> str:
    if not board.use_judge:
        return "Not measured on this board."
    if finding.left_out:
        return "Not tested, since the interest is left out."
    if finding.test:
        return "The judge gave no usable answer, so this test is left out of S_c."
    if board.imported:
        return "No result was imported."
    if category_verified and board.is_sample:
        return f"Not tested, since --is-sample {board.is_sample} did not draw its category."
    return "Not tested, since no interest in its category is verified."
