"""Turn the reference implementation's results into boards of their own."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from gistbench.errors import InputError
from gistbench.files import shown, tidy
from gistbench.records.board import IMPORTED_PROTOCOL, SELF_JUDGE, Board, Entry
from gistbench.records.engagement import DATASET_CONFIGS, SIGNALS, History
from gistbench.records.evidence import Finding, UserResult
from gistbench.records.outcome import UserOutcome
from gistbench.records.rule import EvidenceRule
from gistbench.records.taxonomy import NO_TAXONOMY, OFFICIAL_SIGNATURE, Taxonomy
from gistbench.seeds import digest
from gistbench.store.boards import add_board, add_entry
from gistbench.store.database import Database
from gistbench.store.merging import Merged, merge_stores
from gistbench.store.reference import ImportedInterest, ImportedProfiles, ReferenceResults
from gistbench.store.results import save_outcome
from gistbench.store.runs import DONE, RunDetails, start_run
from gistbench.text import listing, name_key, plural

log = logging.getLogger(__name__)

_OFFICIAL_IDS = range(1, 326)


def import_results(
    results: ReferenceResults,
    target: str,
    taxonomy: Taxonomy | None = None,
    *,
    use_taxonomy: bool = True,
    keep_first: bool = False,
) -> Merged:
    """Add a board for each dataset to `target`, as a merge would.

    Without `taxonomy`, the ids are the official taxonomy's, and are stored without names.
    """
    categories = {tidy(name): id_ for name, id_ in results.categories.items()} | results.categories
    with TemporaryDirectory() as folder:
        path = Path(folder, "imported.db")
        with Database(path, create=True) as db, db.transaction():
            for dataset, profiles in sorted(results.datasets.items()):
                categorized = _categorized(profiles, categories if use_taxonomy else None)
                board = _board(dataset, categorized, taxonomy)
                details = RunDetails(dataset, results.source, options={"inputs": results.files})
                _save_board(db, board, taxonomy, details, categorized)
        return merge_stores({results.source: path}, target, keep_first=keep_first)


def _categorized(profiles: ImportedProfiles, categories: dict[str, int] | None) -> ImportedProfiles:
    """The profiles in one order, whichever file held them, with each interest's category."""

    def categorize(name: str, verdict: ImportedInterest) -> ImportedInterest:
        if categories is None:
            return verdict._replace(category=None)
        if verdict.category is not None:
            return verdict
        return verdict._replace(category=categories.get(name, categories.get(tidy(name))))

    return {
        key: {name: categorize(name, verdict) for name, verdict in sorted(profile.items())}
        for key, profile in sorted(profiles.items())
    }


def _board(dataset: str, profiles: ImportedProfiles, taxonomy: Taxonomy | None) -> Board:
    verdicts = [verdict for profile in profiles.values() for verdict in profile.values()]
    ids = {verdict.category for verdict in verdicts if verdict.category is not None}
    signature = taxonomy.signature if taxonomy else OFFICIAL_SIGNATURE
    if unknown := sorted(ids - set(taxonomy.id_to_name if taxonomy else _OFFICIAL_IDS)):
        raise InputError(
            f"The taxonomy {signature} lacks the category ids {listing(unknown)}. Give the "
            "--taxonomy that these results were made with."
        )
    if not ids:
        log.info("%s has no categories, so the interests' names stand for them.", shown(dataset))
    config = DATASET_CONFIGS.get(dataset)
    return Board(
        data=digest("imported", dataset),
        judge=SELF_JUDGE,
        taxonomy=signature if ids else NO_TAXONOMY,
        rule=EvidenceRule(config.signals if config else SIGNALS),
        use_judge=any(verdict.specificity for verdict in verdicts),
        protocol=IMPORTED_PROTOCOL,
    )


def _save_board(
    db: Database,
    board: Board,
    taxonomy: Taxonomy | None,
    details: RunDetails,
    profiles: ImportedProfiles,
) -> None:
    named = board.taxonomy == NO_TAXONOMY
    board_id = add_board(db, board, None if named else taxonomy)
    details.entries = sorted({model for _, model in profiles})
    for model in details.entries:
        add_entry(db, board_id, Entry(model))
    run_id = start_run(db, board_id, details)
    content = []
    unmapped: set[str] = set()
    for (user_id, model), profile in profiles.items():
        result = _result(profile, board)
        outcome = UserOutcome(user_id, {model: result})
        save_outcome(db, board_id, run_id, History(user_id, []), outcome)
        # Where the reference parts two spellings of a name, each keeps its own, as its scores need.
        mapped = [(name_key(n), v.category) for n, v in profile.items() if v.category is not None]
        db.insert("mappings", ((board_id, user_id, *m) for m in mapped), verb="INSERT OR IGNORE")
        unmapped.update(finding.name for finding in result.findings if finding.left_out)
        content.append(digest(user_id, model, profile))
    # The same results are the same run, however often and from whichever file they are imported.
    uid = digest(board.signature, content)[:32]
    db.execute("UPDATE runs SET uid = ?, status = ? WHERE id = ?", uid, DONE, run_id)
    if unmapped:
        log.warning(
            "%s of %s, such as %s, had no category, and cannot count in any score.",
            plural(len(unmapped), "name"),
            shown(details.dataset),
            shown(min(unmapped)),
        )


def _result(profile: dict[str, ImportedInterest], board: Board) -> UserResult:
    """Build one user's result. It is unfinished, not zero, if the data gives no IG or no IS.

    A run's `can_be_scored` is stricter, since a run can ask again. Here, a profile with nothing
    verified is a 0 even without categories, and so is a test with no cited item in it.
    """
    findings = [
        Finding(
            name,
            category=name_key(name) if board.taxonomy == NO_TAXONOMY else verdict.category,
            verified=verdict.verified,
            specificity=verdict.specificity,
        )
        for name, verdict in profile.items()
    ]
    counted = [finding for finding in findings if not finding.left_out]
    if any(finding.verified for finding in findings):
        grounded = {finding.category for finding in counted if finding.verified}
        tested = any(finding.specificity for finding in counted if finding.category in grounded)
        return UserResult(findings, finished=tested if board.use_judge else bool(grounded))
    return UserResult(findings)
