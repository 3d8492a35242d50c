"""`gistbench smoke-test`: check that every stage works, before a long run."""

import os

import click

from gistbench.cli.flags import flags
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
from gistbench.errors import GateError, InputError
from gistbench.files import check_writable, write_text
from gistbench.options.calls import EngineOptions, JudgeEndpointOptions
from gistbench.options.runs import RunOptions
from gistbench.records.board import is_llm
from gistbench.records.oracle import NO_ORACLE

DEFAULT_MODELS = "gpt-4o-mini"
DEFAULT_DATASETS = "mock,synthetic"


class _CallOptions(EngineOptions, JudgeEndpointOptions):
    """The options of `run` that a trial takes as they are."""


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
@report_options
@flags("options", _CallOptions)
def command(
    *,
    models: str | None,
    datasets: str | None,
    num_users: int,
    judge: str | None,
    mapper: str | None,
    exam: bool,
    report: str | None,
    report_dir: str | None,
    options: _CallOptions,
) -> None:
    """Check that every stage works, on a few users.

    It fails, naming the stage, if one is broken or a model verifies nothing. Each judge then
    takes the exam of `audit judge --exam`, and a failure there is a warning. Nothing is stored.
    With no key, URL or model, it tries the mock dataset on a baseline and an embedded judge.
    """
    from gistbench.cli.progress import showing_progress
    from gistbench.report.tables import html_page
    from gistbench.run.judge_choice import available_embedded_judge
    from gistbench.run.settings import engine_settings, model_endpoint, run_settings
    from gistbench.smoke.rendering import health_table
    from gistbench.smoke.trials import smoke_test

    if report_file := report_path(report, report_dir, "smoke-test"):
        check_writable(report_file, _names(datasets or DEFAULT_DATASETS))
    endpoint = model_endpoint(options)
    if not (models or endpoint.address.key or endpoint.base_urls or os.getenv("OPENAI_BASE_URL")):
        models, datasets = "baseline:keywords", datasets or "mock"
        notice(f"No key, URL or model was given, so this tries the embedded default on {datasets}.")

    settings, engine = {}, engine_settings(options, endpoint)  # one budget for all
    for model in _names(models or DEFAULT_MODELS):
        chosen = judge or (model if is_llm(model) else available_embedded_judge())
        own = RunOptions.of(
            options,
            judge=chosen,
            mapper=mapper,
            num_users=num_users,
            oracle=NO_ORACLE,
            taxonomy="default",
        )
        settings[model] = run_settings([model], own, engine=engine)
    names = _names(datasets or DEFAULT_DATASETS)
    test = smoke_test(settings, names, showing_progress, requires_exam=exam)

    failures = test.exam_failures
    if not exam:
        for failure in failures:
            notice(f"Warning: {failure}")
    table = health_table(test.trials)
    show(table)
    if report_file:
        page = html_page(table.title, table.headings, table.rows)
        write_text(report_file, page if is_html(report_file) else f"{table.markdown()}\n")
        notice(f"Wrote {report_file}.")
    test.require_every_stage()
    if failures and exam:
        raise GateError("\n".join(failures))
    show("Every stage works.")
    show("A judge did not pass its exam." if failures else "Every judge passed its exam.")


def _names(listed: str) -> list[str]:
    if not (names := [name.strip() for name in listed.split(",") if name.strip()]):
        raise InputError(f"{listed!r} names nothing. Give names with commas between them.")
    return names
