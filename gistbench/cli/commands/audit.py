"""`gistbench audit`: can the oracle, the judge, the evidence and the data be trusted?"""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from gistbench.cli.data_options import layout_options
from gistbench.cli.engine_options import (
    asking_options,
    engine_options,
    json_object,
    model_endpoint_options,
)
from gistbench.cli.help import Command, Group, option
from gistbench.cli.options import (
    POSITIVE_INTEGER,
    board_options,
    check_dry_run,
    dry_run_option,
    json_option,
    judge_option,
    models_option,
    protocol_option,
    results_db_option,
    sample_options,
    seed_option,
    taxonomy_option,
)
from gistbench.cli.terminal import show, show_json
from gistbench.contamination import DEFAULT_QUESTIONS, FEWEST_QUESTIONS, MOST_QUESTIONS
from gistbench.errors import InputError
from gistbench.records.board import Sampling
from gistbench.records.contamination import PROBES

if TYPE_CHECKING:
    from gistbench.data import Layout

_LABELS = "One judge against known answers"
_PROBES = "The probes"
_probing = partial(option, group=_PROBES)


@click.group("audit", cls=Group, example="gistbench audit oracle --results-db results.db")
def command() -> None:
    """Check the oracle, the judge, the evidence, or a model's exposure."""


@command.command("oracle", cls=Command, example="gistbench audit oracle --results-db results.db")
@results_db_option
@board_options
@json_option
def oracle(results_db: str, dataset: str | None, board_id: int | None, as_json: bool) -> None:
    """Leave each model out of the oracle in turn.

    Shows whether the ranking holds, and whether the oracle is still growing. Makes no call.
    """
    from gistbench.audits.oracle import audit_oracle
    from gistbench.audits.rendering import oracle_tables
    from gistbench.report.tables import tables_terminal
    from gistbench.store.boards import find_board
    from gistbench.store.database import Database

    with Database(results_db) as db:
        audit = audit_oracle(db, find_board(db, dataset, board_id))
    if as_json:
        show_json(audit.to_json())
    else:
        show(tables_terminal(oracle_tables(audit)))


@command.command(
    "judge",
    cls=Command,
    example="gistbench audit judge --results-db results.db --board 1 --against 2\n"
    "gistbench audit judge --judge builtin:minilm --exam\n"
    "gistbench audit judge --judge builtin:minilm --labels pairs.csv",
)
@option("--results-db", metavar="DB", help="A store with two boards to compare.")
@board_options
@option("--against", metavar="N", type=int, help="The other board, where several would do.")
@json_option
@judge_option(group=_LABELS)
@option(
    "--exam",
    is_flag=True,
    group=_LABELS,
    help="Ask a few bundled questions of each kind, in about ten calls. Exit 4 if the judge fails.",
)
@option(
    "--labels",
    metavar="FILE",
    group=_LABELS,
    help="A table of interest, object_text and relevant; or of interest and category_id.",
)
@taxonomy_option(group=_LABELS, help="What the labels' category ids mean.")
@protocol_option(group=_LABELS)
@asking_options
def judge(
    *,
    results_db: str | None,
    dataset: str | None,
    board_id: int | None,
    against: int | None,
    as_json: bool,
    exam: bool,
    labels: str | None,
    taxonomy: str | None,
    **asking: Any,
) -> None:
    """Compare two judges, or check one with an exam or a file of labels.

    With --results-db, two boards' judges are compared on the predictions that both have seen,
    without a call. With --judge and either --exam or --labels, the judge is asked, which makes
    calls unless it is an embedded one.
    """
    from gistbench.audits.judges import compare_judges, find_judged_pair
    from gistbench.audits.rendering import judge_tables
    from gistbench.cli.auditing import AuditRequest
    from gistbench.report.tables import tables_terminal
    from gistbench.run.settings import asking_settings
    from gistbench.store.database import Database

    request = AuditRequest(*asking_settings(asking), as_json)
    names_no_board = all(value is None for value in (results_db, dataset, board_id, against))
    if exam and names_no_board and not (labels or taxonomy):
        request.give_exam()
        return
    if labels and names_no_board and not exam:
        request.check_against_labels(labels, taxonomy)
        return
    if not results_db or exam or labels or request.judge.name or taxonomy:
        raise InputError(
            "Give either --results-db DB, to compare two boards' judges, or --judge NAME and "
            "--labels FILE, or --judge NAME and --exam."
        )
    with Database(results_db) as db:
        comparison = compare_judges(db, *find_judged_pair(db, dataset, board_id, against))
    if as_json:
        show_json(comparison.to_json())
    else:
        show(tables_terminal(judge_tables(comparison)))


@command.command(
    "evidence", cls=Command, example="gistbench audit evidence --results-db results.db -n 20"
)
@results_db_option
@board_options
@sample_options()
@judge_option("By default the board's.")
@json_option
@dry_run_option
@asking_options
def evidence(
    *,
    results_db: str,
    dataset: str | None,
    board_id: int | None,
    num_users: int,
    seed: int | None,
    as_json: bool,
    dry_run: bool,
    **asking: Any,
) -> None:
    """Search whole histories for negatives that went uncited.

    Only cited negatives count in the score, so a topic that was skipped 30 times and watched 3 can
    verify. This makes calls to the judge, whose replies are cached. It changes no score.
    """
    from gistbench.audits.evidence import EvidenceAuditor
    from gistbench.cli.auditing import AuditRequest
    from gistbench.report.usage import estimate_table
    from gistbench.run.connections import url_of
    from gistbench.run.prepare import misplaced_judge
    from gistbench.run.settings import asking_settings
    from gistbench.store.boards import find_board
    from gistbench.store.database import Database, cache_path_of

    check_dry_run(dry_run, as_json)
    url_given = asking["base_url"] or asking["judge_base_url"]
    given, engine = asking_settings(asking)
    with Database(results_db) as db:
        stored = find_board(db, dataset, board_id)
        stored.board.require_current("for an audit of its evidence")
        judge = given.or_that_of(stored.board)
        judge.require_one()
        request = AuditRequest(judge, engine, as_json)
        auditor = EvidenceAuditor(db, stored, judge.label, num_users, seed)
        if dry_run:
            show(estimate_table(request.estimate_search(auditor)))
            return
        last_run = stored.runs[-1].details
        is_inherited = judge.makes_calls and not given.name and not url_given
        url = url_of(judge.connection, judge.name)
        if is_inherited and url and url != last_run.judge_url:
            raise misplaced_judge(judge, last_run, "This board's judge", "this audit")
        request.search_histories(auditor, cache_path_of(db.path))


@command.command(
    "contamination",
    cls=Command,
    example="gistbench audit contamination -d log.csv -m gpt-5.4 --results-db results.db\n"
    "gistbench audit contamination -d log.csv --corpus training-data/",
)
@option(
    "-d",
    "--dataset",
    metavar="NAME|PATH",
    required=True,
    help="A log's file or folder, hf:owner/name, or synthetic, demo or mock.",
)
@models_option(help="A language model to probe. Repeatable.")
@option(
    "--corpus",
    metavar="PATH",
    multiple=True,
    help="Search these training files for the log's texts, with no call. Repeatable.",
)
@option("--results-db", metavar="DB", help="Keep each model's finding here, for `score` to show.")
@json_option
@dry_run_option
@_probing(
    "--probe",
    "stages",
    type=click.Choice(PROBES),
    multiple=True,
    help="Run only this probe. Repeatable.",
)
@_probing(
    "-n",
    "questions",
    metavar="N",
    type=click.IntRange(FEWEST_QUESTIONS, MOST_QUESTIONS),
    default=DEFAULT_QUESTIONS,
    help="The most questions in each probe.",
)
@seed_option(group=_PROBES, help="For the choice of questions.")
@_probing(
    "--dataset-name",
    metavar="NAME",
    help="What the model may know the dataset as. By default its publisher's name, or the file's.",
)
@_probing(
    "--max-tokens",
    metavar="N",
    type=POSITIVE_INTEGER,
    help="The output cap. By default 32 to 96, raised for a reply that needs more.",
)
@_probing("--reasoning-effort", metavar="LEVEL", help="Such as low, medium or high.")
@_probing(
    "--extra-body", metavar="JSON", callback=json_object, help="More fields for each request."
)
@model_endpoint_options
@engine_options
@layout_options
def contamination(
    *,
    dataset: str,
    layout: "Layout",
    models: tuple[str, ...],
    stages: tuple[str, ...],
    results_db: str | None,
    dry_run: bool,
    **options: Any,
) -> None:
    """Test whether a model has seen this dataset.

    It asks for texts by their ids, for users' next rows and for the ends of texts, and tests each
    against a control. This sends rows of the log to the endpoint. The same command resumes an audit
    that stopped, and pays for no call twice.
    """
    from gistbench.cli.auditing import audit_cache
    from gistbench.cli.probing import ContaminationRequest
    from gistbench.download import open_dataset
    from gistbench.run.settings import engine_settings, model_endpoint, take_fields
    from gistbench.store.database import cache_path_of

    check_dry_run(dry_run, options["as_json"])
    endpoint, sampling = model_endpoint(options), Sampling(**take_fields(options, Sampling))
    engine = engine_settings(options, endpoint)
    request = ContaminationRequest(
        endpoint,
        sampling,
        engine,
        cache=cache_path_of(results_db) if results_db else audit_cache(),
        models=list(dict.fromkeys(models)),
        stages=stages or PROBES,
        results_db=results_db,
        **options,
    )
    if dry_run:
        request.estimate(open_dataset(dataset, layout))
    else:
        request.execute(open_dataset(dataset, layout))
