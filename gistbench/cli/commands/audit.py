"""`gistbench audit`: can the oracle, the judge, the evidence and the data be trusted?"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gistbench.cli.flags import flags, layout_options
from gistbench.cli.help import Command, Group, option
from gistbench.cli.options import (
    board_options,
    check_dry_run,
    dry_run_option,
    json_option,
    judge_option,
    log_option,
    models_option,
    protocol_option,
    results_db_option,
    sample_options,
    seed_option,
    taxonomy_option,
)
from gistbench.cli.results import show_result
from gistbench.cli.terminal import show
from gistbench.contamination import DEFAULT_QUESTIONS, FEWEST_QUESTIONS, MOST_QUESTIONS
from gistbench.errors import GateError, InputError
from gistbench.files.locations import default_store
from gistbench.options.calls import JudgeCallOptions, ModelCallOptions
from gistbench.records.contamination import PROBES

if TYPE_CHECKING:
    from gistbench.data import Layout

_LABELS = "One judge against known answers"
_PROBES = "The probes"
_probing = partial(option, group=_PROBES)


@click.group("audit", cls=Group, example="gistbench audit oracle")
def command() -> None:
    """Check the oracle, the judge, the evidence, or a model's exposure."""


@command.command("oracle", cls=Command, example="gistbench audit oracle")
@results_db_option
@board_options
@json_option
def oracle(results_db: str, dataset: str | None, board_id: int | None, as_json: bool) -> None:
    """Leave each model out of the oracle in turn.

    Shows whether the ranking holds, and whether the oracle is still growing. Makes no call.
    """
    from gistbench.audits.oracle import audit_oracle
    from gistbench.audits.rendering import oracle_tables
    from gistbench.store.boards import find_board
    from gistbench.store.database import Database

    with Database(results_db) as db:
        audit = audit_oracle(db, find_board(db, dataset, board_id))
    show_result(audit, oracle_tables(audit), as_json)


@command.command(
    "judge",
    cls=Command,
    example="gistbench audit judge --board 1 --against 2\n"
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
@flags("asking", JudgeCallOptions)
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
    asking: JudgeCallOptions,
) -> None:
    """Compare two judges, or check one with an exam or a file of labels.

    By default two boards' judges are compared on the predictions that both have seen,
    without a call. With --judge and either --exam or --labels, the judge is asked, which makes
    calls unless it is an embedded one.
    """
    from gistbench.audits.exam import audit_by_exam
    from gistbench.audits.judges import compare_judges, find_judged_pair
    from gistbench.audits.labels import audit_by_labels
    from gistbench.audits.rendering import exam_table, judge_tables, label_tables
    from gistbench.cli.progress import showing_progress
    from gistbench.client.tasks import run_sync
    from gistbench.run.settings import engine_settings, judge_settings
    from gistbench.store.database import Database

    judge, engine = judge_settings(asking), engine_settings(asking)
    names_no_board = all(value is None for value in (results_db, dataset, board_id, against))
    if exam and names_no_board and not (labels or taxonomy):
        result = run_sync(audit_by_exam(judge, engine, showing_progress))
        document = {"judge": judge.label, "passed": result.passed, "questions": result.questions}
        show_result(document, [exam_table(result, judge.label)], as_json)
        if not result.passed:
            raise GateError("\n".join(result.failures(judge.label)))
    elif labels and names_no_board and not exam:
        audit = run_sync(audit_by_labels(labels, taxonomy, judge, engine, showing_progress))
        show_result(audit, label_tables(audit), as_json, audit.why_incomplete)
    elif not (exam or labels or judge.name or taxonomy):
        with Database(results_db or default_store()) as db:
            comparison = compare_judges(db, *find_judged_pair(db, dataset, board_id, against))
        show_result(comparison, judge_tables(comparison), as_json)
    else:
        raise InputError(
            "Give either --results-db DB, to compare two boards' judges, or --judge NAME and "
            "--labels FILE, or --judge NAME and --exam."
        )


@command.command("evidence", cls=Command, example="gistbench audit evidence -n 20")
@results_db_option
@board_options
@sample_options()
@judge_option("By default the board's.")
@json_option
@dry_run_option
@flags("asking", JudgeCallOptions)
def evidence(
    *,
    results_db: str,
    dataset: str | None,
    board_id: int | None,
    num_users: int,
    seed: int | None,
    as_json: bool,
    dry_run: bool,
    asking: JudgeCallOptions,
) -> None:
    """Search whole histories for negatives that went uncited.

    Only cited negatives count in the score, so a topic that was skipped 30 times and watched 3 can
    verify. This makes calls to the judge, whose replies are cached. It changes no score.
    """
    from gistbench.audits.evidence import EvidenceAuditor
    from gistbench.audits.rendering import evidence_tables
    from gistbench.cli.progress import showing_progress
    from gistbench.client.tasks import run_sync
    from gistbench.report.usage import estimate_table
    from gistbench.run.settings import engine_settings, judge_settings
    from gistbench.store.boards import find_board
    from gistbench.store.database import Database

    check_dry_run(dry_run, as_json)
    judge, engine = judge_settings(asking), engine_settings(asking)
    with Database(results_db) as db:
        stored = find_board(db, dataset, board_id)
        auditor = EvidenceAuditor(db, stored, judge, engine, num_users, seed)
        if dry_run:
            show(estimate_table(auditor.estimate()))
            return
        audit = run_sync(auditor.audit(showing_progress))
    show_result(audit, evidence_tables(audit), as_json, audit.why_incomplete)


@command.command(
    "contamination",
    cls=Command,
    example="gistbench audit contamination -d log.csv -m gpt-5.4\n"
    "gistbench audit contamination -d log.csv --corpus training-data/",
)
@log_option(required=True)
@models_option(help="A language model to probe. Repeatable.")
@option(
    "--corpus",
    metavar="PATH",
    multiple=True,
    help="Search these training files for the log's texts, with no call. Repeatable.",
)
@option(
    "--results-db",
    metavar="DB",
    help="Keep each model's finding here, for `score` to show; by default in the default store, if "
    "that exists.",
)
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
@flags("options", ModelCallOptions)
@layout_options
def contamination(
    *,
    dataset: str,
    layout: "Layout",
    models: tuple[str, ...],
    corpus: tuple[str, ...],
    results_db: str | None,
    as_json: bool,
    dry_run: bool,
    stages: tuple[str, ...],
    questions: int,
    seed: int,
    dataset_name: str | None,
    options: ModelCallOptions,
) -> None:
    """Test whether a model has seen this dataset.

    It asks for texts by their ids, for users' next rows and for the ends of texts, and tests each
    against a control. This sends rows of the log to the endpoint. The same command resumes an audit
    that stopped, and pays for no call twice.
    """
    from gistbench.cli.progress import showing_progress
    from gistbench.contamination.probes import Subject
    from gistbench.contamination.probing import ContaminationAudit, published_name
    from gistbench.contamination.rendering import contamination_tables
    from gistbench.download import open_dataset
    from gistbench.report.usage import estimate_table
    from gistbench.run.settings import engine_settings, model_endpoint, sampling_of

    check_dry_run(dry_run, as_json)
    endpoint, sampling = model_endpoint(options), sampling_of(options)
    engine = engine_settings(options, endpoint)
    distinct = list(dict.fromkeys(models))
    if results_db is None and models and Path(default_store()).is_file():
        results_db = default_store()
    audit = ContaminationAudit(
        distinct, stages or PROBES, corpus, results_db, endpoint, sampling, engine
    )
    data = audit.permitted(open_dataset(dataset, layout))
    subject = Subject(data, dataset_name or published_name(data), questions, seed)
    if dry_run:
        show(estimate_table(audit.estimate(subject)))
        return
    findings = audit.run(subject, showing_progress)
    show_result(findings, contamination_tables(findings), as_json, findings.why_incomplete)
