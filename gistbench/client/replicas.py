"""Several servers for one model: calls go to the least busy, and a dead one is set aside."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from gistbench.client.calls import Body, Failure, Fault, Link, Reply, Request
from gistbench.records.events import Event, Kind, warn

log = logging.getLogger(__name__)

FIRST_COOLDOWN_SECONDS = 2.0
LONGEST_COOLDOWN_SECONDS = 60.0
_FAILURES_IN_A_ROW = 3


@dataclass
class _Replica:
    url: str
    in_flight: int = 0
    failures: int = 0
    cooldown_seconds: float = 0.0  # above 0 while it is set aside
    due: float = 0.0


class Fleet:
    """The state of an endpoint's replicas, which all the models there share."""

    def __init__(self, urls: list[str]) -> None:
        self._replicas = [_Replica(url) for url in urls]

    @property
    def alive(self) -> int:
        """At least one: the last is never set aside, so that its failures are retried as usual."""
        return sum(not replica.cooldown_seconds for replica in self._replicas)

    async def post(
        self, links: Mapping[str, Link], request: Request, body: Body
    ) -> Reply | Failure:
        replica = self._choose()
        replica.in_flight += 1
        try:
            outcome = await links[replica.url].post(request, body)
        finally:
            replica.in_flight -= 1
        if isinstance(outcome, Reply):
            if replica.cooldown_seconds:
                log.info("%s is back.", replica.url)
            replica.failures, replica.cooldown_seconds = 0, 0.0
            return outcome
        fault = Fault.REROUTED if self._sets_aside(replica, outcome) else outcome.fault
        return replace(outcome, fault=fault, message=f"{outcome.message} (from {replica.url})")

    def _choose(self) -> _Replica:
        """A replica whose cooldown is over gets one call, to see whether it is back."""
        now = time.monotonic()
        usable = [
            replica
            for replica in self._replicas
            if not replica.cooldown_seconds or (replica.due <= now and not replica.in_flight)
        ]
        chosen = min(usable, key=lambda replica: replica.in_flight)
        self._replicas.remove(chosen)
        self._replicas.append(chosen)  # equals take turns
        return chosen

    def _sets_aside(self, replica: _Replica, failure: Failure) -> bool:
        if failure.fault not in (Fault.UNREACHABLE, Fault.TRANSIENT, Fault.OVERLOADED):
            return False
        replica.failures += 1
        if not replica.cooldown_seconds:
            dead = failure.fault is Fault.UNREACHABLE or replica.failures >= _FAILURES_IN_A_ROW
            if not dead or self.alive == 1:
                return False
            message = f"{replica.url} is set aside, to be tried again later: {failure.message}"
            warn(Event(Kind.REPLICA_SET_ASIDE, message))
        if replica.due <= time.monotonic() or not replica.cooldown_seconds:
            longer = max(2 * replica.cooldown_seconds, FIRST_COOLDOWN_SECONDS)
            replica.cooldown_seconds = min(longer, LONGEST_COOLDOWN_SECONDS)
            replica.due = time.monotonic() + replica.cooldown_seconds
        return True


class FleetLink:
    """One model's links, by replica URL, as one."""

    def __init__(self, fleet: Fleet, links: Mapping[str, Link]) -> None:
        self._fleet = fleet
        self._links = links

    async def post(self, request: Request, body: Body) -> Reply | Failure:
        return await self._fleet.post(self._links, request, body)

    async def close(self) -> None:
        for link in self._links.values():
            await link.close()
