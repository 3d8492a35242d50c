"""Two boards' judges, compared on the predictions that both have seen. No call is made."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from gistbench.audits.agreement import Agreement, RankAgreement
from gistbench.errors import InputError
from gistbench.metrics import retrieval_score
from gistbench.records.evidence import Finding
from gistbench.records.taxonomy import NO_TAXONOMY, Category
from gistbench.scoring import BoardProfiles, load_profiles, require_evidence_test, score_profiles
from gistbench.store.boards import StoredBoard, describe_boards, find_board, find_boards
from gistbench.store.database import Database
from gistbench.store.queries import users_on_both_boards
from gistbench.store.results import load_history, load_result
from gistbench.text import name_key

Prediction = tuple[str, tuple[str, ...]]
"""An interest's folded name and the objects that it cites: all that a judge is shown."""

Profile = dict[Prediction, Finding]
MatchedEntries = dict[tuple[str, str], list[str]]
"""For an entry of each board, the users of whom both gave the very same profile."""

_HOW = (
    "Write a model's profiles with `gistbench export --predictions FILE`, and give them to "
    "`gistbench run --predictions FILE` with the other --judge."
)


class ModelScores(NamedTuple):
    """An entry's label and mean score on each board, over the users with the same profile."""

    labels: tuple[str, str]
    users: int
    scores: tuple[float, float]


class JudgedBoard(NamedTuple):
    board: int
    judge: str
    signature: str


@dataclass(frozen=True)
class JudgeComparison:
    """How far the judges of two boards agree.

    `verdicts` covers the interests that both judges ruled on, and `items` their citations.
    `not_asked` ones cite too little for any judge to matter. `unjudged` ones lack a ruling.
    """

    dataset: str
    boards: list[JudgedBoard]
    verdicts: Agreement
    verified: tuple[int, int]
    items: Agreement
    categories: Agreement
    specificity: RankAgreement
    profiles: RankAgreement
    ranking: RankAgreement
    models: list[ModelScores]
    not_asked: int
    unjudged: int
    unshared: int
    caveats: list[str]


def find_judged_pair(
    db: Database, dataset: str | None, board_id: int | None, against: int | None
) -> tuple[StoredBoard, StoredBoard]:
    """Find the two boards to compare. A board that is not named must be the only one that fits."""
    named = [find_board(db, dataset, id_) for id_ in (board_id, against) if id_ is not None]
    for stored in named:
        if not _has_verdicts(stored):
            raise InputError(
                f"Board {stored.id} was imported or run with --no-judge, so it holds no judge's "
                "rulings on items. Choose another."
            )
    boards = sorted(filter(_has_verdicts, find_boards(db, dataset)), key=lambda stored: stored.id)
    pairs = [
        (a, b)
        for a in boards
        for b in boards
        if a.board.data == b.board.data and board_id in (None, a.id) and against in (None, b.id)
        if (a.id != b.id if named else a.id < b.id)
    ]
    if len(pairs) > 1:
        raise InputError(
            f"Choose two boards with --board N --against N:\n{describe_boards(boards)}"
        )
    if not pairs:
        raise InputError(
            f"Comparing judges takes two judged boards of one dataset. {_HOW} Or give --judge and "
            f"--labels. {db.path} holds:\n{describe_boards(find_boards(db))}"
        )
    return pairs[0]


def _has_verdicts(stored: StoredBoard) -> bool:
    return stored.board.use_judge and not stored.board.imported


def compare_judges(db: Database, a: StoredBoard, b: StoredBoard) -> JudgeComparison:
    """Compare two boards' judges. A prediction that several models made for a user counts once."""
    for stored in (a, b):
        require_evidence_test(db, stored, "to compare judges on")
    answers = _Answers()
    matched: MatchedEntries = defaultdict(list)
    for user_id in users_on_both_boards(db, a.id, b.id):
        first, second = (_profiles(db, stored, user_id) for stored in (a, b))
        answers.add_user(_pooled(first), _pooled(second))
        for labels in _matching_entries(first, second):
            matched[labels].append(user_id)
    if not answers.verdicts:
        raise InputError(f"Boards {a.id} and {b.id} have judged no prediction in common. {_HOW}")
    scored = _score_matched(db, a, b, matched)
    models = [
        ModelScores(labels, len(pairs), (fmean(x for x, _ in pairs), fmean(y for _, y in pairs)))
        for labels, pairs in scored.items()
    ]
    same_taxonomy = a.board.taxonomy == b.board.taxonomy != NO_TAXONOMY
    return JudgeComparison(
        a.dataset,
        [JudgedBoard(one.id, one.board.judge_label, one.board.signature) for one in (a, b)],
        Agreement.of(answers.verdicts),
        (sum(x for x, _ in answers.verdicts), sum(y for _, y in answers.verdicts)),
        Agreement.of(answers.items),
        Agreement.of(answers.categories if same_taxonomy else []),
        RankAgreement.of(answers.specificity),
        RankAgreement.of([pair for pairs in scored.values() for pair in pairs]),
        RankAgreement.of([model.scores for model in models]),
        sorted(models, key=lambda model: (-model.scores[0], model.labels)),
        answers.not_asked,
        answers.unjudged,
        answers.unshared,
        _other_differences(a, b),
    )


def _other_differences(a: StoredBoard, b: StoredBoard) -> list[str]:
    return [
        f"The boards also differ in {name} ({first} and {second}), so not every difference is the "
        "judges'."
        for name, (first, second) in a.board.differences(b.board).items()
        if name != "judge"
    ]


@dataclass
class _Answers:
    """The two judges' answers to the same questions, in pairs."""

    verdicts: list[tuple[bool, bool]] = field(default_factory=list)
    items: list[tuple[bool | None, bool | None]] = field(default_factory=list)
    categories: list[tuple[Category, Category]] = field(default_factory=list)
    specificity: list[tuple[float, float]] = field(default_factory=list)
    not_asked: int = 0
    unjudged: int = 0
    unshared: int = 0

    def add_user(self, first: Profile, second: Profile) -> None:
        self.unshared += len(first.keys() ^ second.keys())
        mapped = {}
        for key in sorted(first.keys() & second.keys()):
            a, b = first[key], second[key]
            self._add_rulings(a, b)
            if a.category is not None and b.category is not None:
                mapped[key[0]] = (a.category, b.category)
            if a.test and b.test and (x := a.specificity) and (y := b.specificity):
                self.specificity.append(
                    (retrieval_score(x.correct, x.backing), retrieval_score(y.correct, y.backing))
                )
        self.categories += mapped.values()

    def _add_rulings(self, a: Finding, b: Finding) -> None:
        rulings = [(x.relevant, y.relevant) for x, y in zip(a.citations, b.citations, strict=True)]
        if a.verified is None or b.verified is None:
            self.unjudged += 1
        elif not rulings or None in rulings[0]:  # counting these would flatter the agreement
            self.not_asked += 1
        else:
            self.verdicts.append((a.verified, b.verified))
            self.items += rulings


def _profiles(db: Database, stored: StoredBoard, user_id: str) -> dict[str, Profile]:
    history = load_history(db, stored.dataset_id, user_id)  # which under protocol 2 may be a part
    return {
        label: {
            (name_key(f.name), tuple(cited.object_id for cited in f.citations)): f
            for f in result.findings
        }
        for label in stored.entries
        if (result := load_result(db, stored.id, label, history))
    }


def _pooled(profiles: Mapping[str, Profile]) -> Profile:
    return {key: finding for profile in profiles.values() for key, finding in profile.items()}


def _matching_entries(
    first: Mapping[str, Profile], second: Mapping[str, Profile]
) -> Iterator[tuple[str, str]]:
    """Pairs of entries with the same predictions, under one label or re-run under another."""
    for a, profile in first.items():
        alike = [b for b, other in second.items() if profile.keys() == other.keys()]
        renamed = [b for b in alike if b not in first and a not in second and profile]
        yield from ((a, b) for b in ([a] if a in alike else renamed[:1]))


def _score_matched(
    db: Database, a: StoredBoard, b: StoredBoard, matched: MatchedEntries
) -> dict[tuple[str, str], list[tuple[float, float]]]:
    """Score the shared profiles on each board.

    Each oracle is built from those profiles alone, so that only the judge differs.
    """
    first, second = load_profiles(db, a), load_profiles(db, b)
    finished = {
        (x, y): [user for user in users if user in first[x] and user in second[y]]
        for (x, y), users in matched.items()
    }
    scored = []
    for side, (stored, profiles) in enumerate([(a, first), (b, second)]):
        shared: BoardProfiles = {label: {} for label in profiles}
        for labels, users in finished.items():
            shared[labels[side]] |= {user: profiles[labels[side]][user] for user in users}
        scored.append(score_profiles(stored, shared, None, min_models=0))
    on_a, on_b = ({label: own.headlines(label) for label in own.by_entry} for own in scored)
    return {
        (x, y): [(on_a[x][user], on_b[y][user]) for user in users]
        for (x, y), users in finished.items()
        if users
    }
