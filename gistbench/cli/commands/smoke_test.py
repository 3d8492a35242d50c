"""`gistbench smoke-test`: check that every stage works, before a long run."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gistbench.cli.engine_options import endpoint_options, engine_options
from gistbench.cli.help import Command, option
from gistbench.cli.options import (
    POSITIVE_INTEGER,
    is_html,
    judge_option,
    num_users_option,
    report_options,
    report_path,
)
from gistbench.cli.terminal import notice, show
from gistbench.errors import GateError, GistbenchError, InputError
from gistbench.files import check_writable, write_text
from gistbench.records.board import SELF_JUDGE, is_llm
from gistbench.records.oracle import NO_ORACLE

if TYPE_CHECKING:
    from gistbench.analysis.health import Check, Trial
    from gistbench.run.prepare import PreparedRun
    from gistbench.run.settings import JudgeSettings

DEFAULT_MODELS = "gpt-4o-mini"
DEFAULT_DATASETS = "mock,synthetic"


@click.command(
    "smoke-test",
    cls=Command,
    example="gistbench smoke-test --base-url http://localhost:8000/v1 --models my-model "
    "--datasets mock",
)
@option("--models", metavar="A,B", help=f"The models to try.  [default: {DEFAULT_MODELS}]")
@option("--datasets", metavar="A,B", help=f"Names or paths.  [default: {DEFAULT_DATASETS}]")
@num_users_option(type=POSITIVE_INTEGER, default=5, help="How many users of each dataset.")
@judge_option("By default each model judges itself.")
@option("--mapper", metavar="NAME", help="Who maps names to categories, if not the judge.")
@option("--exam", is_flag=True, help="Exit 4 if a judge fails its exam, rather than warn.")
@endpoint_options
@report_options
@engine_options
def command(
    *,
    models: str | None,
    datasets: str | None,
    judge: str | None,
    exam: bool,
    report: str | None,
    report_dir: str | None,
    **options: Any,
) -> None:
    """Check that every stage works, on a few users.

    It fails, naming the stage, if one is broken or a model verifies nothing. Each judge then
    takes the exam of `audit judge --exam`, and a failure there is a warning. Nothing is stored.
    With no key, URL or model, it tries the mock dataset on a baseline and an embedded judge.
    """
    from gistbench.analysis.health import Check, Trial
    from gistbench.download import open_dataset
    from gistbench.errors import DownloadError
    from gistbench.run.prepare import available_embedded_judge, prepare_run
    from gistbench.run.settings import RunSettings, model_endpoint

    if report_file := report_path(report, report_dir, "smoke-test"):
        check_writable(report_file, _names(datasets or DEFAULT_DATASETS))
    endpoint = model_endpoint(dict(options))
    if not (models or endpoint.address.key or endpoint.base_urls or os.getenv("OPENAI_BASE_URL")):
        models, datasets = "baseline:keywords", datasets or "mock"
        notice(f"No key, URL or model was given, so this tries the embedded default on {datasets}.")

    trials, runs = [], []
    for name in _names(datasets or DEFAULT_DATASETS):
        try:
            dataset = open_dataset(name)
        except DownloadError as error:
            trials.append(Trial(name, "", Check("data", False, str(error))))
            continue
        for model in _names(models or DEFAULT_MODELS):
            chosen = judge or (model if is_llm(model) else available_embedded_judge())
            settings = RunSettings.from_options(
                [model], judge=chosen, oracle=NO_ORACLE, taxonomy="default", **options
            )
            runs.append((name, model, prepare_run(settings, dataset, None)))
    exam_failures: dict[str, list[str]] = {}
    for name, model, run in runs:
        checks = _try(run)
        trials += [Trial(name, model, check) for check in checks]
        examined = _judge_of(run)
        if examined.label not in exam_failures and checks[0].stage != "calls":
            exam_failures[examined.label] = _examine(examined, run, required=exam)
    failures = [failure for of_one in exam_failures.values() for failure in of_one]
    if not exam:
        for failure in failures:
            notice(f"Warning: {failure}")
    _present(trials, report_file)
    if failures and exam:
        raise GateError("\n".join(failures))
    show("Every stage works.")
    show("A judge did not pass its exam." if failures else "Every judge passed its exam.")


def _names(listed: str) -> list[str]:
    if not (names := [name.strip() for name in listed.split(",") if name.strip()]):
        raise InputError(f"{listed!r} names nothing. Give names with commas between them.")
    return names


def _try(run: "PreparedRun") -> list["Check"]:
    from gistbench.analysis.health import Check, check_stages, stored_results
    from gistbench.cli.progress import showing_progress
    from gistbench.client.tasks import run_sync
    from gistbench.run.runner import execute
    from gistbench.store.database import Database

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "smoke.db"
        try:
            outcome = run_sync(execute(run, path, showing_progress))
        except InputError:
            raise
        except GistbenchError as error:
            return [Check("calls", False, str(error))]
        with Database(path) as db:
            results = stored_results(db, run.user_ids)
    if len(results) < len(run.user_ids):
        return [Check("calls", False, outcome.why_incomplete or "")]
    return check_stages(results)


def _judge_of(run: "PreparedRun") -> "JudgeSettings":
    judge, [model] = run.settings.judge, run.settings.models
    if judge.name == SELF_JUDGE:
        return replace(judge, name=model.name, connection=model.connection)
    return judge


def _examine(judge: "JudgeSettings", run: "PreparedRun", *, required: bool) -> list[str]:
    """Why the judge did not pass the exam, if it did not."""
    from gistbench.cli.auditing import examine_judge
    from gistbench.client.tasks import run_sync

    engine, mapper = run.settings.engine, run.settings.mapper
    try:
        result = run_sync(examine_judge(judge, engine, mapper=mapper))
    except GistbenchError as error:
        if required:
            raise
        return [f"{judge.label} could not finish the exam. {error}"]
    return result.failures(judge.label, mapper.label if mapper else None)


def _present(trials: list["Trial"], report: Path | None) -> None:
    from gistbench.report.health import health_table
    from gistbench.report.tables import html_page

    table = health_table(trials)
    show(table)
    if report:
        page = html_page(table.title, table.headings, table.rows)
        write_text(report, page if is_html(report) else f"{table.markdown()}\n")
        notice(f"Wrote {report}.")
    if failed := [trial for trial in trials if trial.check.passed is False]:
        dataset, model, check = failed[0]
        raise GistbenchError(
            f"The smoke test failed at {check.stage} ({f'{model} on ' if model else ''}{dataset}): "
            f"{check.detail}"
        )
