"""The one way to open an engine."""

import asyncio
from contextlib import asynccontextmanager

from gistbench.client.engine import EngineSettings
from gistbench.run.engines import open_engine
from gistbench.run.jobs import Progress


def test_models_are_connected_before_the_display_which_encloses_the_work():
    steps = []

    def connect(engine):
        steps.append("connected")
        return "work"

    @asynccontextmanager
    async def display(progress, meter):
        steps.append("shown")
        yield
        steps.append("hidden")

    async def work():
        async with open_engine(EngineSettings(), None, connect, Progress("job"), display) as opened:
            steps.append(opened[1])

    asyncio.run(work())
    assert steps == ["connected", "shown", "work", "hidden"]
