"""The one way in which a command opens an engine, and shows its progress."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

from gistbench.client.engine import Engine, EngineSettings
from gistbench.files import StrPath, cache_folder
from gistbench.run.jobs import Progress, ShowProgress
from gistbench.store.database import cache_path_of

Models = TypeVar("Models")


def call_cache(command: str, results_db: StrPath | None = None) -> Path | None:
    """A command's call cache: beside its store if it has one, else in the cache folder."""
    return cache_path_of(results_db) if results_db else cache_folder() / f"{command}.cache"


@asynccontextmanager
async def open_engine(
    settings: EngineSettings,
    cache: Path | None,
    connect: Callable[[Engine], Models],
    progress: Progress,
    show_progress: ShowProgress,
) -> AsyncIterator[tuple[Engine, Models]]:
    """An engine and the models that `connect` finds through it, with `progress` on display.

    The models come first, so that a missing key or a download precedes the display, and anything
    that the block would write.
    """
    async with Engine(settings, cache) as engine:
        models = connect(engine)
        async with show_progress(progress, engine.meter):
            yield engine, models
