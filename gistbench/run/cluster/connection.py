"""Join a Ray cluster, or start one on this machine."""

import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

from gistbench.errors import InputError
from gistbench.run.cluster.driver import Cluster
from gistbench.run.plan import Connect, Plan
from gistbench.text import one_line

LOCAL = "local"


@asynccontextmanager
async def ray_cluster(
    address: str, plan: Plan, connect_model: Connect, connect_judge: Connect
) -> AsyncIterator[Cluster]:
    """A worker on each CPU of the cluster at `address`, or of one started here for `local`."""
    async with AsyncExitStack() as stack:
        if address == LOCAL:
            with _environment(_kept_on_this_machine(stack.enter_context(socket.socket()))):
                ray = _connect(address, include_dashboard=False)
        else:
            ray = _connect(address)
        stack.callback(ray.shutdown)
        size = max(int(ray.cluster_resources().get("CPU", 0)), 1)
        cluster = Cluster(ray, plan, {"model": connect_model, "judge": connect_judge}, size)
        stack.push_async_callback(cluster.close)
        yield cluster


def _connect(address: str, **options: Any) -> Any:
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray. Install it with `pip install ray`.") from None
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
    except Exception as error:  # Ray raises a bare Exception when it fails to start
        raise InputError(
            f"Cannot use Ray at {address}: {one_line(str(error))} Check it, or leave out --ray."
        ) from None
    return ray


def _kept_on_this_machine(dead_end: socket.socket) -> dict[str, str]:
    """Settings under which Ray listens on loopback alone, and tells nobody that it is running.

    Even with usage statistics off, it asks the clouds' metadata services where it is. A proxy that
    refuses every connection keeps those requests here.
    """
    dead_end.bind(("127.0.0.1", 0))
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "http_proxy": f"http://127.0.0.1:{dead_end.getsockname()[1]}",
        "no_proxy": "127.0.0.1,localhost",
    }


@contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    """Set variables for the processes that this block starts."""
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)
