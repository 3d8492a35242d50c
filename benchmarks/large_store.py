"""Write a large store of random verdicts. No model made them: they only give code work to do.

python -m benchmarks.large_store large.db
"""

import random
import sys
from pathlib import Path

from gistbench.records.board import Board, Entry
from gistbench.records.engagement import (
    IMPLICIT_NEGATIVE,
    IMPLICIT_POSITIVE,
    Engagement,
    History,
    Item,
)
from gistbench.records.evidence import (
    REASONS,
    Citation,
    Counters,
    Finding,
    RetrievalTest,
    Specificity,
    UserResult,
)
from gistbench.records.outcome import UserOutcome
from gistbench.records.taxonomy import load_default_taxonomy
from gistbench.records.usage import Usage, new_ledger
from gistbench.seeds import digest, seeded
from gistbench.store import runs
from gistbench.store.boards import add_board, add_entry
from gistbench.store.database import Database
from gistbench.store.results import save_outcome

CATEGORIES_PER_USER = 60
CITED = 4
_REASONS = list(REASONS)


def write_large_store(
    path: str | Path,
    models: int = 8,
    users: int = 1000,
    interests: int = 150,
    *,
    evidence: bool = False,
) -> None:
    """One board, on which `model-0` is the best by a little, and so on down.

    `evidence` adds each interest's citations and retrieval test, which scoring never reads.
    """
    taxonomy = load_default_taxonomy()
    board = Board(digest("large", users), "random-judge", taxonomy.signature)
    labels = [f"model-{number}" for number in range(models)]
    pool = [Item(f"p{n}", f"Distractor number {n}") for n in range(board.pool_size)]
    details = runs.RunDetails("large", entries=labels)
    with Database(path, create=True) as db, db.transaction():
        board_id = add_board(db, board, taxonomy, pool)
        for label in labels:
            add_entry(db, board_id, Entry(label))
        run_id = runs.start_run(db, board_id, details)
        for number in range(users):
            rng = seeded("large", number)
            history = _history(f"u{number:05}", rng)
            outcome = UserOutcome(history.user_id)
            liked = rng.sample(list(taxonomy.id_to_name), CATEGORIES_PER_USER)
            ease = rng.uniform(0.4, 0.9)
            for rank, label in enumerate(labels):
                skill = ease * 0.99 ** (rank * rank / 2)
                findings = [_finding(n, rng.choice(liked), skill, rng) for n in range(interests)]
                if evidence:
                    for finding in findings:
                        _add_evidence(finding, history, pool, rng)
                outcome.results[label] = _result(label, findings, rng)
            save_outcome(db, board_id, run_id, history, outcome)
        runs.update_run(db, run_id, runs.DONE, details, new_ledger())


def _history(user_id: str, rng: random.Random) -> History:
    signals = rng.choices([IMPLICIT_POSITIVE, IMPLICIT_NEGATIVE], k=rng.randint(20, 200))
    rows = [Engagement(user_id, f"o{n}", f"Video number {n}", s) for n, s in enumerate(signals)]
    return History(user_id, rows)


def _finding(number: int, category: int, skill: float, rng: random.Random) -> Finding:
    verified = rng.random() < skill
    return Finding(
        f"Interest {number} in category {category}",
        category=category,
        verified=verified,
        reason=None if verified else rng.choice(_REASONS),
        specificity=Specificity(round(rng.uniform(skill / 2, 1) * CITED), CITED, CITED),
    )


def _add_evidence(finding: Finding, history: History, pool: list[Item], rng: random.Random) -> None:
    assert finding.specificity
    finding.citations = [
        Citation(row.object_id, row.interaction_type, row.object_text, finding.verified)
        for row in rng.sample(history.engagements, CITED)
    ]
    answers = [cited.object_id for cited in finding.citations]
    items = answers + [object_id for object_id, _ in rng.sample(pool, 50 - CITED)]
    missed = CITED - finding.specificity.correct
    finding.test = RetrievalTest(items, answers, items[missed : missed + CITED])


def _result(label: str, findings: list[Finding], rng: random.Random) -> UserResult:
    questions = 2 * len(findings)
    counters = Counters(40, int(rng.random() < 0.2), 0, questions, 0, 1000, rng.randint(100, 400))
    result = UserResult(findings, counters=counters)
    result.usage["extract", label] = Usage(40, 160_000, 0, 12_000, dollars=0.031)
    result.usage["retrieve", "random-judge"] = Usage(questions, 300_000, 0, 3_000, dollars=0.047)
    return result


if __name__ == "__main__":
    write_large_store(sys.argv[1])
