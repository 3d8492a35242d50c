"""The judge, taxonomy and oracle of a run, where its options leave them open."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gistbench.client.address import Address
from gistbench.data import Dataset
from gistbench.errors import DownloadError, InputError
from gistbench.files.official import official_file
from gistbench.judges.embedded import EMBEDDED_JUDGES
from gistbench.records.board import NO_JUDGE, Board, Entry, Sampling
from gistbench.records.oracle import Oracle
from gistbench.records.taxonomy import OFFICIAL_SIGNATURE, Taxonomy, load_default_taxonomy
from gistbench.run.plan import is_llm
from gistbench.store.database import Database
from gistbench.store.runs import RunDetails, list_runs

log = logging.getLogger(__name__)

DEFAULT_EMBEDDED_JUDGE = "builtin:minilm"


class JudgeChoice(NamedTuple):
    name: str
    sampling: Sampling


def named_taxonomy(name: str) -> Taxonomy:
    """`default`, `official` or the path of a CSV file."""
    if name == "default":
        return load_default_taxonomy()
    return Taxonomy.from_csv(official_file("categories.csv") if name == "official" else name)


def implied_taxonomy(dataset: Dataset, oracle: Oracle | None, oracle_path: str = "") -> Taxonomy:
    """The official taxonomy for the official oracle or split, and otherwise ours."""
    wanted = oracle.taxonomy if oracle else None
    if wanted != OFFICIAL_SIGNATURE and (wanted or not dataset.official):
        return load_default_taxonomy()
    beside = Path(oracle_path).with_name("categories.csv") if oracle_path else None
    if beside and beside.is_file():  # as in the reference's checkout, which spares a download
        try:
            if (found := Taxonomy.from_csv(beside)).signature == OFFICIAL_SIGNATURE:
                return found
        except InputError:
            log.debug("%s is not a taxonomy", beside)
    return named_taxonomy("official")


def available_embedded_judge() -> str:
    """MiniLM if it is here or can be downloaded, else the judge that needs no download."""
    try:
        EMBEDDED_JUDGES[DEFAULT_EMBEDDED_JUDGE]()
    except DownloadError:
        log.warning("MiniLM could not be downloaded, so the cruder builtin:lexical is the judge.")
        return "builtin:lexical"
    return DEFAULT_EMBEDDED_JUDGE


def default_judge(
    db: Database | None,
    dataset: Dataset,
    entries: Sequence[Entry],
    *,
    from_predictions: bool,
    model_address: Address,
    judge_url_given: bool,
) -> JudgeChoice:
    """The judge of this dataset's latest run, else the first model, else the embedded one."""
    if not (latest := _latest_judged_run(db, dataset) if db else None):
        first = entries[0].model
        own = is_llm(first) and not from_predictions
        return JudgeChoice(first if own else DEFAULT_EMBEDDED_JUDGE, Sampling())
    board, run = latest
    if is_llm(board.judge) and not judge_url_given and run.judge_url != str(model_address):
        # The judge may follow its own model to a new URL, but not somebody else's.
        is_a_model = not from_predictions and board.judge in (entry.model for entry in entries)
        same_models = {entry.label for entry in entries} <= set(run.entries)
        if not is_a_model and not (same_models and run.judge_url == run.model_url):
            raise InputError(
                f"This dataset's judge is {board.judge}, last reached at "
                f"{run.judge_url or 'a client in Python'}, but this run would look for it at "
                f"{model_address}. Say where it is with --judge-base-url, "
                "or choose another --judge."
            )
    log.info("Judge: %s, as in this dataset's latest run.", board.judge_label)
    return JudgeChoice(board.judge, board.judge_sampling)


def _latest_judged_run(db: Database, dataset: Dataset) -> tuple[Board, RunDetails] | None:
    boards = {
        id_: Board.from_json(text) for id_, text in db.rows("SELECT id, settings FROM boards")
    }
    for run in reversed(list_runs(db)):
        board = boards.get(run.board_id)
        if board and board.data == dataset.digest and board.judge != NO_JUDGE:
            return board, run.details
    return None
