"""What must be said wherever a board's scores appear. Every format shows this one list."""

from dataclasses import replace

from gistbench.analysis.health import doubts
from gistbench.analysis.shortfall import find_shortfalls, out_of, shortfall_caveats
from gistbench.profilers.predictions import NOT_PREDICTED
from gistbench.records.oracle import MIN_ORACLE_MODELS
from gistbench.scoring import BoardScores
from gistbench.store.database import Database
from gistbench.store.queries import users_with_hidden_citations
from gistbench.store.results import failed_chunks
from gistbench.text import listing, plural


def with_doubts(db: Database, scores: BoardScores) -> BoardScores:
    """The same scores, with all that the store records against them."""
    stored = scores.stored
    return replace(
        scores,
        saw_future=users_with_hidden_citations(db, stored.id),
        doubts=doubts(db, stored),
        shortfalls=find_shortfalls(db, stored),
        unpredicted={
            label: failed_chunks(db, stored.id, label, NOT_PREDICTED) for label in stored.entries
        },
    )


def board_caveats(scores: BoardScores) -> list[str]:
    """The caveats of the board's settings, its oracle, the choice of entries, and its runs."""
    caveats = [*scores.stored.board.caveats, *lacking_users(scores), *_oracle_caveats(scores)]
    if own := listing(label for label in scores.labels if scores.judged_itself(label)):
        caveats.append(
            f"Its own judge, and so never the winner: {own}. To judge it again, repeat its "
            "`gistbench run` with another --judge."
        )
    if scores.only_labels is not None:
        caveats.append(
            "Limited to chosen entries or users. The oracle is still that of the whole board."
        )
    caveats += [
        f"{label} cites held-out objects for {plural(users, 'user')}: its profiles saw the future, "
        "so its held-out figures cannot be trusted."
        for label, users in scores.saw_future.items()
    ]
    caveats += [
        f"{label} has too little context, so its taste prompts showed only {rows} rows."
        for label, entry in scores.taste.entries.items()
        if (rows := entry.row_limit) and rows < scores.stored.entries[label].taste_rows
    ]
    return [*caveats, *scores.doubts]


def lacking_users(scores: BoardScores) -> list[str]:
    """The caveats that say which users the figures lack, and why."""
    caveats = shortfall_caveats(scores.shortfalls)
    if 0 < (scored := len(scores.oracle)) < len(scores.models_finished):
        caveats.append(
            f"The scores stand on {out_of(scored, len(scores.models_finished))}, since the others "
            "are in no oracle file, and too few models have finished them."
        )
    return caveats


def _oracle_caveats(scores: BoardScores) -> list[str]:
    caveats, given = [], scores.given
    if given and given.oracle.judge not in (None, scores.stored.board.judge_label):
        caveats.append(f"The oracle {given.name} was made with another judge.")
    if given and (given.sizes_only or given.oracle.sizes):
        caveats.append(
            f"Recall uses only the sizes of the oracle {given.name}, and is capped at 1."
        )
    from_file = given.oracle.category_ids if given else {}
    if any(
        scores.models_finished[user] < MIN_ORACLE_MODELS
        for user in scores.oracle
        if user not in from_file
    ):
        caveats.append(
            f"Small oracle: fewer than {MIN_ORACLE_MODELS} models feed it "
            f"({listing(scores.contributors)}), which flatters their recall."
        )
    if empty := sum(not scores.oracle_size(user) for user in scores.oracle):
        caveats.append(
            f"Empty oracle for {empty:,} of {plural(len(scores.oracle), 'user')}: every model "
            "scores 0 on them. Their histories may be too short for the evidence rule."
        )
    return caveats
