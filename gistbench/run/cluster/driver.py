"""The driver's side of a run on Ray."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gistbench.client.calls import Chat
from gistbench.client.meter import Account, account
from gistbench.errors import IncompleteError
from gistbench.records.engagement import History
from gistbench.records.evidence import UserOutcome
from gistbench.run.cluster.worker import ModelKey, RemoteCall, Worker, unless_error
from gistbench.run.plan import Connect, Plan

log = logging.getLogger(__name__)

USERS_PER_WORKER = 2
_MOST_LOSSES = 3
_MOST_TASKS = 10_000  # on one worker; nearly all are waiting for replies


class Cluster:
    """Keeps a worker on each CPU, and deals users to the least busy."""

    def __init__(self, ray: Any, plan: Plan, connections: Mapping[str, Connect], size: int) -> None:
        self.size = size
        self.users_at_once = size * USERS_PER_WORKER
        self._ray = ray
        self._actor = ray.remote(num_cpus=1, max_concurrency=_MOST_TASKS)(Worker)
        self._plan = ray.put(plan)
        self._connections = connections
        self._chats: dict[ModelKey, Chat] = {}
        self._users_on: dict[Any, int] = {}
        self._warned: set[str] = set()
        self._errands: set[asyncio.Task[None]] = set()
        self._keepers = [asyncio.create_task(self._keep_a_worker()) for _ in range(size)]

    async def evaluate(
        self, history: History, labels: Sequence[str], known: Mapping[str, int]
    ) -> UserOutcome:
        priority = (account.get() or Account()).priority
        for _ in range(_MOST_LOSSES):
            worker = await self._least_busy()
            self._users_on[worker] += 1
            try:
                outcome = await worker.evaluate.remote(history.user_id, labels, known, priority)
            except self._lost:
                self._users_on.pop(worker, None)
                continue
            if worker in self._users_on:
                self._users_on[worker] -= 1
            evaluated: UserOutcome = unless_error(outcome)
            return replace(evaluated, history=history)
        return UserOutcome(history, errors=dict.fromkeys(labels, "Ray's workers keep dying on it."))

    async def close(self) -> None:
        tasks = [*self._keepers, *self._errands]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    @property
    def _lost(self) -> tuple[type[Exception], ...]:
        return (self._ray.exceptions.RayActorError, self._ray.exceptions.OutOfMemoryError)

    async def _least_busy(self) -> Any:
        """Waits for one with room while others are starting, so that the first does not get all."""
        while True:
            for keeper in self._keepers:
                if keeper.done():
                    keeper.result()
            if self._users_on:
                worker = min(self._users_on, key=self._users_on.__getitem__)
                if len(self._users_on) == self.size or self._users_on[worker] < USERS_PER_WORKER:
                    return worker
            await asyncio.sleep(0.05)

    async def _keep_a_worker(self) -> None:
        false_starts = 0
        while false_starts < _MOST_LOSSES:
            worker = self._actor.remote()
            false_starts += 1
            try:
                unless_error(await worker.start.remote(self._plan))
                false_starts, self._users_on[worker] = 0, 0
                while True:
                    for message in await worker.take.remote():
                        self._handle(worker, message)
            except self._lost as error:
                self._users_on.pop(worker, None)
                log.warning("A Ray worker was lost. Its users will be done again.")
                cause = str(error).strip().splitlines()[-1]
        raise IncompleteError(
            f"Ray's workers die as they start ({cause}). Install this version of gistbench on "
            "every node, then run again."
        )

    def _handle(self, worker: Any, message: RemoteCall | str) -> None:
        if isinstance(message, RemoteCall):
            task = asyncio.create_task(self._run_errand(worker, message))
            self._errands.add(task)
            task.add_done_callback(self._errands.discard)
        elif message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)

    async def _run_errand(self, worker: Any, errand: RemoteCall) -> None:
        role, name, sampling = errand.seat
        account.set(payer := Account(errand.priority))
        try:
            if errand.seat not in self._chats:
                self._chats[errand.seat] = self._connections[role](name, sampling)
            answer = await getattr(self._chats[errand.seat], errand.method)(errand.argument)
        except Exception as error:  # it is the worker's to handle, as it would be without Ray
            answer = error
        worker.answer.remote(errand.id, answer, payer.usage)
