"""What runs on a Ray worker."""

import asyncio
import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from gistbench.client.calls import Reply, Request
from gistbench.client.meter import Account, account
from gistbench.errors import GistbenchError
from gistbench.records.board import Sampling
from gistbench.records.engagement import History
from gistbench.records.evidence import UserOutcome
from gistbench.run.plan import Plan
from gistbench.steps.pipeline import Pipeline

ModelKey = tuple[str, str, Sampling]
"""A model as a worker names it: `model` or `judge`, its name, and its sampling."""


class RemoteCall(NamedTuple):
    """A method of a `Chat`, which a worker wants the driver to call."""

    id: int
    seat: ModelKey
    method: str
    argument: Any
    priority: int


class _RelayedChat:
    def __init__(self, worker: "Worker", role: str, name: str, sampling: Sampling) -> None:
        self.name = name
        self._relay = partial(worker.relay, (role, name, sampling))

    async def ask(self, request: Request) -> Reply:
        reply: Reply = await self._relay("ask", request)
        return reply

    async def forget(self, requests: Sequence[Request]) -> None:
        await self._relay("forget", requests)


class _Forwarder(logging.Handler):
    def __init__(self, outbox: "asyncio.Queue[RemoteCall | str]") -> None:
        super().__init__(logging.WARNING)
        self._loop, self._outbox = asyncio.get_running_loop(), outbox

    def emit(self, record: logging.LogRecord) -> None:
        self._loop.call_soon_threadsafe(self._outbox.put_nowait, record.getMessage())


class Worker:
    """A Ray actor. Expected errors are returned, since Ray would wrap raised ones."""

    async def start(self, plan: Plan) -> GistbenchError | None:
        self._outbox: asyncio.Queue[RemoteCall | str] = asyncio.Queue()
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._ids = itertools.count()
        self._dataset = plan.dataset
        logging.getLogger("gistbench").addHandler(_Forwarder(self._outbox))
        try:
            connections = (partial(_RelayedChat, self, role) for role in ("model", "judge"))
            self._pipeline = Pipeline(plan, plan.build_models(*connections))
        except GistbenchError as error:
            return error
        return None

    async def evaluate(
        self,
        user_id: str,
        labels: Sequence[str],
        known_categories: Mapping[str, int],
        priority: int,
    ) -> UserOutcome | GistbenchError:
        account.set(Account(priority))
        try:
            outcome = await self._pipeline.evaluate(
                self._dataset.history(user_id), labels, known_categories
            )
        except GistbenchError as error:
            return error
        return replace(outcome, history=History(user_id, []))  # the driver has it already

    async def relay(self, seat: ModelKey, method: str, argument: Any) -> Any:
        payer, id_ = account.get() or Account(), next(self._ids)
        self._answers[id_] = asyncio.get_running_loop().create_future()
        self._outbox.put_nowait(RemoteCall(id_, seat, method, argument, payer.priority))
        answer, usage = await self._answers[id_]
        for line, amount in usage.items():
            payer.usage[line] += amount
        return unless_error(answer)

    async def take(self) -> list[RemoteCall | str]:
        """The errands and warnings that are waiting, once there is one."""
        return [
            await self._outbox.get(),
            *(self._outbox.get_nowait() for _ in range(self._outbox.qsize())),
        ]

    async def answer(self, id_: int, *answer_and_usage: Any) -> None:
        self._answers.pop(id_).set_result(answer_and_usage)


def unless_error(answer: Any) -> Any:
    if isinstance(answer, Exception):
        raise answer
    return answer
