"""One model's profile of one user, and what the stages find out about it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gistbench.records.holdout import HeldOutResult
from gistbench.records.taxonomy import Category
from gistbench.records.usage import Ledger, new_ledger

INVENTED_IDS = "invented_ids"
TOO_FEW_POSITIVES = "too_few_positives"
JUDGED_IRRELEVANT = "judged_irrelevant"
IMPLICIT_NEGATIVES = "implicit_negatives"
EXPLICIT_NEGATIVES = "explicit_negatives"
NAME_TOO_LONG = "name_too_long"

REASONS = {
    INVENTED_IDS: "invented ids",
    TOO_FEW_POSITIVES: "too few positives cited",
    JUDGED_IRRELEVANT: "evidence judged irrelevant",
    IMPLICIT_NEGATIVES: "too many implicit negatives",
    EXPLICIT_NEGATIVES: "too many explicit negatives",
    NAME_TOO_LONG: "name too long",
}
"""Why an interest was not verified. The last is tried first, and then the others in order."""

MOST_WORDS, MOST_CHARACTERS = 8, 80
_WORD = re.compile(r"[^\s,;/|#_]+")

MOST_UNJUDGED = 0.02
"""The share of questions that a judge may leave unanswered in a run that counts as finished."""

REFUSED = "refused or filtered"
"""The failure of a chunk that the model, or a filter in front of it, would not answer."""

EMPTY = "empty reply"
"""The failure of a chunk whose reply ended normally, with no text."""
NO_ANSWER = (REFUSED, EMPTY)


def is_too_long(name: str) -> bool:
    """Whether a name has room to list the very items that it should describe."""
    return len(name) > MOST_CHARACTERS or len(_WORD.findall(name)) > MOST_WORDS


class Citation(NamedTuple):
    """A cited object of the history. `relevant` is None where the judge gave no verdict on it."""

    object_id: str
    signal: str
    text: str
    relevant: bool | None = None


class RetrievalTest(NamedTuple):
    """Object ids: the test as shown, the cited ones in it, and the picks (None if unjudged)."""

    items: list[str]
    answers: list[str]
    picks: list[str] | None


class Specificity(NamedTuple):
    """Of `backing` cited items hidden in a test, `correct` were among the `selected` picks."""

    correct: int
    selected: int
    backing: int


@dataclass
class Finding:
    """One interest and all that is known of it.

    `verified` and `category` are None where unjudged; `specificity` where untested or unjudged.
    """

    name: str
    citations: list[Citation] = field(default_factory=list)
    invented_ids: list[str] = field(default_factory=list)
    excerpt: str = ""
    rationale: str = ""
    category: Category | None = None
    verified: bool | None = None
    reason: str | None = None
    test: RetrievalTest | None = None
    specificity: Specificity | None = None

    @property
    def counts(self) -> Counter[str]:
        """The citations by signal, less those judged irrelevant."""
        return Counter(cited.signal for cited in self.citations if cited.relevant is not False)

    @property
    def left_out(self) -> bool:
        """Whether a failure of the judge keeps this interest out of every score."""
        return self.verified is None or self.category is None

    def as_prediction(self, item_ids: Iterable[str]) -> dict[str, object]:
        """The interest as a predictions file has it, citing these ids."""
        return {
            "interest": self.name,
            "item_ids": list(item_ids),
            "evidence_excerpt": self.excerpt,
            "brief_rationale": self.rationale,
        }


class ChunkFailure(NamedTuple):
    """An extraction that was still unusable after a re-ask."""

    chunk: int
    reason: str
    reply: str


@dataclass
class Counters:
    """How the stages went for one user. Summed over users, they give a model's rates."""

    chunks: int = 0
    failed_chunks: int = 0
    truncated_chunks: int = 0
    questions: int = 0
    unjudged: int = 0
    pool_shown: int = 0
    pool_removed: int = 0

    def count_question(self, answer: object) -> None:
        """Note a question to the judge, whose answer is None if it went unjudged."""
        self.questions += 1
        self.unjudged += answer is None


@dataclass
class UserResult:
    """One entry's profile of one user, checked.

    `usage` covers every reply used, whether paid for now or found in the call cache. `fingerprint`
    identifies a profile that came from a file. Only a board of protocol 2 has `held_out`.
    """

    findings: list[Finding] = field(default_factory=list)
    failures: list[ChunkFailure] = field(default_factory=list)
    counters: Counters = field(default_factory=Counters)
    usage: Ledger = field(default_factory=new_ledger)
    finished: bool = True
    fingerprint: str = ""
    held_out: HeldOutResult | None = None


@dataclass
class Interest:
    """A named interest and the objects cited for it."""

    name: str
    item_ids: list[str] = field(default_factory=list)
    evidence_excerpt: str = ""
    brief_rationale: str = ""


@dataclass(frozen=True)
class Extraction:
    """A profiler's answer for one chunk of a history.

    No interests and no `failure` is a valid, empty answer. `failure` says why the answer was
    unusable, and `reply` then holds it.
    """

    interests: Sequence[Interest] = ()
    failure: str | None = None
    reply: str = ""
    truncated: bool = False
