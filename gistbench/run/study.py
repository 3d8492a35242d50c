"""A study: models at their own endpoints and one judge, on several datasets and seeds."""

from collections.abc import Sequence
from dataclasses import replace

from gistbench.client.engine import EngineSettings
from gistbench.client.limiter import Limits
from gistbench.data import Layout
from gistbench.download import open_dataset
from gistbench.errors import InputError
from gistbench.options.base import given_in
from gistbench.options.calls import EngineOptions, LimitOptions
from gistbench.options.runs import ModelOptions
from gistbench.run.connections import Endpoint
from gistbench.run.jobs import ShowProgress
from gistbench.run.prepare import PreparedRun, prepare_run
from gistbench.run.reproduction import data_options
from gistbench.run.runner import RunOutcome, execute_all
from gistbench.run.settings import (
    JudgeSettings,
    ModelSettings,
    RunSettings,
    engine_settings,
    limits_of,
    model_settings,
    sampling_of,
)
from gistbench.run.study_file import DatasetTable, EndpointTable, ModelTable, StudyFile
from gistbench.store.database import Database, existing_store


def prepare_study(
    study: StudyFile, db: Database | None, max_cost: float | None = None
) -> list[PreparedRun]:
    """Load every dataset, and check its run under each seed. `max_cost` replaces the file's."""
    engine = _engine(study, max_cost)
    runs = []
    places: dict[tuple[str, str], str] = {}
    for place, table in study.datasets.items():
        with given_in(place):
            runs += _runs_on(table, study, engine, db)
        plan = runs[-1].plan
        for same in (("name", plan.dataset.name), ("board", plan.board.signature)):
            if places.setdefault(same, place) != place:
                raise InputError(
                    f"{place} has the same {same[0]} as {places[same]}. Give each dataset once, "
                    "under a `name` of its own."
                )
    return runs


def _engine(study: StudyFile, max_cost: float | None) -> EngineSettings:
    prices = list(study.run.price)
    for table in (study.judge, *study.models.values()):
        prices += [f"{table.model}={price.rpartition('=')[2]}" for price in table.price]
    options = EngineOptions.of(
        study.run,
        price=list(dict.fromkeys(prices)),
        max_cost=study.run.max_cost if max_cost is None else max_cost,
    )
    return engine_settings(options, Endpoint(study.run.base_url), batch=study.run.batch)


def _runs_on(
    table: DatasetTable, study: StudyFile, engine: EngineSettings, db: Database | None
) -> list[PreparedRun]:
    layout = Layout.of(study.run, table)
    dataset = open_dataset(table.path, layout)
    dataset.name = table.name or dataset.name
    judge = JudgeSettings(study.judge.model, sampling_of(study.judge), _judge_endpoint(study))
    mapper = table.mapper or study.run.mapper or study.judge.mapper
    tables = (study.run, table, *study.models.values())
    settings = RunSettings.of(
        study.run,
        table,
        models=[
            one for own in study.models.values() for one in _model(study, table, own, dataset.name)
        ],
        judge=judge,
        mapper=JudgeSettings(mapper, connection=judge.connection) if mapper else None,
        engine=engine,
        skip_exam=study.judge.skip_exam or study.run.skip_exam,
        data=data_options(table.path, layout),
        inputs=[str(study.path), *(path for one in tables for path in one.paths.values())],
    )
    return [prepare_run(RunSettings.of(settings, seed=seed), dataset, db) for seed in study.seeds]


def _model(
    study: StudyFile, defaults: DatasetTable, table: ModelTable, dataset_name: str
) -> list[ModelSettings]:
    predictions = table.predictions and table.predictions.replace("{dataset}", dataset_name)
    options = ModelOptions.of(study.run, defaults, table, predictions=predictions)
    model = model_settings(table.model, options, _endpoint(study, table))
    entry = model.entry
    if text := table.prompt_text:
        entry = replace(entry, prompt=text, prompt_name=table.prompt_name)
    if text := table.taste_prompt_text:
        entry = replace(entry, taste_prompt=text, taste_prompt_name=table.taste_prompt_name)
    return replace(model, entry=entry).repeated(options.repeats)


def _judge_endpoint(study: StudyFile) -> Endpoint:
    """Its own; else that of the model of its name; else that of [run]."""
    judge = study.judge
    if not judge.base_url and not judge.api_key_env:
        for table in study.models.values():
            if table.model == judge.model:
                return _endpoint(study, table)
    return _endpoint(study, judge)


def _endpoint(study: StudyFile, table: EndpointTable) -> Endpoint:
    """A table with its own URL gets no key but the one that it names."""
    urls = table.base_url or study.run.base_url
    variable = table.api_key_env if table.base_url else table.api_key_env or study.run.api_key_env
    return Endpoint(urls, limits=_limits(study, urls), key_variable=variable, stands_alone=True)


def _limits(study: StudyFile, urls: tuple[str, ...]) -> Limits:
    """Limits belong to an endpoint, so the tables that share one must not disagree."""
    given: dict[str, float] = {}
    for table in (study.judge, *study.models.values()):
        if (table.base_url or study.run.base_url) == urls:
            for name, value in LimitOptions.of(table).given.items():
                if given.setdefault(name, value) != value:
                    raise InputError(
                        f"{table.model} shares its endpoint with a table that has another {name}. "
                        "Limits are for a whole endpoint: give them once."
                    )
    return limits_of(LimitOptions.of(study.run, **given))


async def execute_study(
    runs: Sequence[PreparedRun], store: str, show_progress: ShowProgress
) -> list[RunOutcome]:
    """Execute a study's runs. Unless all are finished, their judge first takes the exam."""
    with existing_store(store) as db:
        has_work = any(run.pending(db) for run in runs)
    return await execute_all(runs, store, show_progress, exam_first=has_work)
