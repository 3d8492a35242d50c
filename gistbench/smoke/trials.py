"""Try each model on a few users of each dataset, and then give each judge its exam."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gistbench.audits.exam import give_exam
from gistbench.client.meter import BudgetError
from gistbench.client.tasks import run_sync
from gistbench.download import open_dataset
from gistbench.errors import DownloadError, GistbenchError, IncompleteError, InputError
from gistbench.records.board import SELF_JUDGE
from gistbench.run.jobs import ShowProgress
from gistbench.run.prepare import PreparedRun, prepare_run
from gistbench.run.runner import execute
from gistbench.run.settings import JudgeSettings, RunSettings
from gistbench.smoke.checks import (
    Check,
    Trial,
    check_evidence_stages,
    check_taste_stages,
    stored_results,
    stored_tastes,
)
from gistbench.store.database import Database

_CALLS = "calls"
_OVER_BUDGET = "The smoke test stopped at its budget. Raise --max-cost or --max-calls."


class SmokeTest(NamedTuple):
    """Each stage's check, and a message for each part of an exam that a judge failed."""

    trials: list[Trial]
    exam_failures: list[str]

    def require_every_stage(self) -> None:
        for dataset, model, check in self.trials:
            if check.passed is False:
                where = f"{model} on {dataset}" if model else dataset
                raise GistbenchError(
                    f"The smoke test failed at {check.stage} ({where}): {check.detail}"
                )


def smoke_test(
    models: Mapping[str, RunSettings],
    datasets: Sequence[str],
    show_progress: ShowProgress,
    *,
    requires_exam: bool,
) -> SmokeTest:
    """Every run is checked before the first call. `models` has each one's settings, by name."""
    trials, runs = [], []
    for name in datasets:
        try:
            dataset = open_dataset(name)
        except DownloadError as error:
            trials.append(Trial(name, "", Check("data", False, str(error))))
            continue
        for model, settings in models.items():  # the exam comes after, so that every stage is tried
            run = prepare_run(RunSettings.of(settings, skip_exam=True), dataset, None)
            runs.append((name, model, run))
    examined, failures = set(), []
    for name, model, run in runs:
        checks = _try(run, show_progress)
        trials += [Trial(name, model, check) for check in checks]
        judge = _judge_of(run.settings)
        if judge.label not in examined and checks[0].stage != _CALLS:
            examined.add(judge.label)
            failures += _examine(judge, run.settings, show_progress, required=requires_exam)
    return SmokeTest(trials, failures)


def _try(run: PreparedRun, show_progress: ShowProgress) -> list[Check]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "smoke.db"
        try:
            outcome = run_sync(execute(run, path, show_progress))
        except InputError:
            raise
        except BudgetError:
            raise IncompleteError(_OVER_BUDGET) from None
        except GistbenchError as error:
            return [Check(_CALLS, False, str(error))]
        with Database(path) as db:
            results, tastes = stored_results(db, run.user_ids), stored_tastes(db)
    if len(results) < len(run.user_ids) or len(tastes) < len(run.taste_user_ids):
        return [Check(_CALLS, False, outcome.why_incomplete or "")]
    return [*check_evidence_stages(results), *check_taste_stages(tastes)]


def _judge_of(settings: RunSettings) -> JudgeSettings:
    judge, [model] = settings.judge, settings.models
    if judge.name == SELF_JUDGE:
        return replace(judge, name=model.name, connection=model.connection)
    return judge


def _examine(
    judge: JudgeSettings, settings: RunSettings, show_progress: ShowProgress, *, required: bool
) -> list[str]:
    """Why the judge did not pass the exam, if it did not."""
    mapper = settings.mapper
    try:
        result = run_sync(give_exam(judge, mapper, settings.engine, None, show_progress))
    except BudgetError:
        raise IncompleteError(_OVER_BUDGET) from None
    except GistbenchError as error:
        if required:
            raise
        return [f"{judge.label} could not finish the exam. {error}"]
    return result.failures(judge.label, mapper.label if mapper else None)
