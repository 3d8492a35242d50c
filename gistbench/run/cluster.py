"""Evaluate users on Ray workers.

Workers run the stages, with their baselines and embedded judges. Every call to a language model
comes back to the driver's engine, so that the cache, the budget and each endpoint's limits hold
across all workers, no key leaves the driver, and a lost worker takes no paid reply with it.
"""

import asyncio
import itertools
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, NamedTuple

from gistbench.client.calls import Chat, Reply, Request
from gistbench.client.meter import Account, account
from gistbench.embeddings.minilm import Network
from gistbench.errors import GistbenchError, IncompleteError, InputError
from gistbench.records.events import Event, Kind, collecting, warn
from gistbench.records.outcome import UserJob, UserOutcome
from gistbench.run.plan import ChatKey, Connect, Plan
from gistbench.text import one_line

LOCAL = "local"
USERS_PER_WORKER = 2
_MOST_LOSSES = 3
_MOST_TASKS = 10_000  # on one worker; nearly all are waiting for replies
_NO_USAGE_STATISTICS = {"RAY_USAGE_STATS_ENABLED": "0"}


class RemoteCall(NamedTuple):
    """A method of a `Chat`, which a worker wants the driver to call."""

    id: int
    chat: ChatKey
    method: str
    argument: Any
    priority: int
    user_id: str | None


@asynccontextmanager
async def ray_cluster(address: str, plan: Plan, connect: Connect) -> AsyncIterator["Cluster"]:
    """A worker on each CPU of the cluster at `address`, or of one started here for `local`."""
    async with AsyncExitStack() as stack:
        if address == LOCAL:
            with _environment(_kept_on_this_machine(stack.enter_context(socket.socket()))):
                ray = _start_ray(address, include_dashboard=False)
        else:
            with _environment(_NO_USAGE_STATISTICS):
                ray = _start_ray(address)
        stack.callback(ray.shutdown)
        size = max(int(ray.cluster_resources().get("CPU", 0)), 1)
        cluster = Cluster(ray, plan, connect, size)
        stack.push_async_callback(cluster.close)
        yield cluster


def _start_ray(address: str, **options: Any) -> Any:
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
        **_NO_USAGE_STATISTICS,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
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


# The driver's side


class Cluster:
    """Keeps a worker on each CPU, and deals users to the least busy."""

    def __init__(self, ray: Any, plan: Plan, connect: Connect, size: int) -> None:
        self.size = size
        self.users_at_once = size * USERS_PER_WORKER
        self._ray = ray
        self._actor = ray.remote(num_cpus=1, max_concurrency=_MOST_TASKS)(Worker)
        self._plan = ray.put(plan)
        self._connect = connect
        self._chats: dict[ChatKey, Chat] = {}
        self._users_on: dict[Any, int] = {}
        self._warned: set[Event] = set()
        self._remote_calls: set[asyncio.Task[None]] = set()
        self._supervisors = [asyncio.create_task(self._supervise_worker()) for _ in range(size)]

    async def evaluate(self, job: UserJob) -> UserOutcome:
        priority = (account.get() or Account()).priority
        for _ in range(_MOST_LOSSES):
            worker = await self._least_busy()
            self._users_on[worker] += 1
            try:
                outcome, events = await worker.evaluate.remote(job, priority)
            except self._lost:
                self._users_on.pop(worker, None)
                continue
            if worker in self._users_on:
                self._users_on[worker] -= 1
            for event in events:
                if event not in self._warned:  # several workers can notice the same
                    self._warned.add(event)
                    warn(event)
            evaluated: UserOutcome = _raise_if_error(outcome)
            return evaluated
        return UserOutcome(
            job.user_id, errors=dict.fromkeys(job.parts, "Ray's workers keep dying on it.")
        )

    async def close(self) -> None:
        tasks = [*self._supervisors, *self._remote_calls]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    @property
    def _lost(self) -> tuple[type[Exception], ...]:
        return (self._ray.exceptions.RayActorError, self._ray.exceptions.OutOfMemoryError)

    async def _least_busy(self) -> Any:
        """The least busy worker. While others start it must have room, or it would get all."""
        while True:
            for supervisor in self._supervisors:
                if supervisor.done():
                    supervisor.result()
            if self._users_on:
                worker = min(self._users_on, key=self._users_on.__getitem__)
                if len(self._users_on) == self.size or self._users_on[worker] < USERS_PER_WORKER:
                    return worker
            await asyncio.sleep(0.05)

    async def _supervise_worker(self) -> None:
        false_starts = 0
        while false_starts < _MOST_LOSSES:
            worker = self._actor.remote()
            false_starts += 1
            try:
                _raise_if_error(await worker.start.remote(self._plan))
                false_starts, self._users_on[worker] = 0, 0
                while True:
                    for call in await worker.take.remote():
                        task = asyncio.create_task(self._make_call(worker, call))
                        self._remote_calls.add(task)
                        task.add_done_callback(self._remote_calls.discard)
            except self._lost as error:
                self._users_on.pop(worker, None)
                message = "A Ray worker was lost. Its users will be done again."
                warn(Event(Kind.WORKER_LOST, message))
                cause = str(error).strip().splitlines()[-1]
        raise IncompleteError(
            f"Ray's workers die as they start ({cause}). Install this version of gistbench on "
            "every node, then run again."
        )

    async def _make_call(self, worker: Any, call: RemoteCall) -> None:
        account.set(payer := Account(call.priority, user_id=call.user_id))
        try:
            if call.chat not in self._chats:
                self._chats[call.chat] = self._connect(call.chat)
            answer = await getattr(self._chats[call.chat], call.method)(call.argument)
        except Exception as error:  # it is the worker's to handle, as it would be without Ray
            answer = error
        worker.answer.remote(call.id, answer, payer.usage)


# A worker's side


class _RelayedChat:
    def __init__(self, worker: "Worker", key: ChatKey) -> None:
        self.name = key.name
        self._relay = partial(worker.relay, key)

    async def ask(self, request: Request) -> Reply:
        reply: Reply = await self._relay("ask", request)
        return reply

    async def forget(self, requests: Sequence[Request]) -> None:
        await self._relay("forget", requests)


class Worker:
    """A Ray actor. Expected errors are returned, since Ray would wrap raised ones."""

    async def start(self, plan: Plan) -> GistbenchError | None:
        self._outbox: asyncio.Queue[RemoteCall] = asyncio.Queue()
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._ids = itertools.count()
        Network.threads = 1  # every core has a worker of its own
        try:
            self._pipeline = plan.build_pipeline(partial(_RelayedChat, self))
        except GistbenchError as error:
            return error
        return None

    async def evaluate(
        self, job: UserJob, priority: int
    ) -> tuple[UserOutcome | GistbenchError, list[Event]]:
        account.set(Account(priority, user_id=job.user_id))
        events: list[Event] = []
        try:
            with collecting(events):
                return await self._pipeline.evaluate(job), events
        except GistbenchError as error:
            return error, events

    async def relay(self, chat: ChatKey, method: str, argument: Any) -> Any:
        payer, id_ = account.get() or Account(), next(self._ids)
        self._answers[id_] = asyncio.get_running_loop().create_future()
        self._outbox.put_nowait(
            RemoteCall(id_, chat, method, argument, payer.priority, payer.user_id)
        )
        answer, usage = await self._answers[id_]
        for line, amount in usage.items():
            payer.usage[line] += amount
        return _raise_if_error(answer)

    async def take(self) -> list[RemoteCall]:
        """The calls that are waiting, once there is one."""
        return [
            await self._outbox.get(),
            *(self._outbox.get_nowait() for _ in range(self._outbox.qsize())),
        ]

    async def answer(self, id_: int, *answer_and_usage: Any) -> None:
        self._answers.pop(id_).set_result(answer_and_usage)


def _raise_if_error(answer: Any) -> Any:
    if isinstance(answer, Exception):
        raise answer
    return answer
