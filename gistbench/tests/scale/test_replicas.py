"""Several `--base-url`s for one model."""

import asyncio

import pytest

from gistbench.tests.standin import StandIn, error
from gistbench.tests.stores import THREE, found


@pytest.fixture
def second():
    with StandIn() as standin:
        yield standin


@pytest.fixture
def run_on_both(run, server, second):
    urls = ("--base-url", server.url, "--base-url", second.url)
    return lambda *options, **expected: run(*THREE, *urls, "--concurrency", 2, *options, **expected)


def test_calls_go_to_the_least_busy(run_on_both, server, second, plain):
    server.most_in_flight = 0
    server.behave = lambda call: asyncio.sleep(0.5)
    second.behave = lambda call: asyncio.sleep(0.01)
    run_on_both()
    assert (found(), len(server.calls) + len(second.calls)) == plain
    assert len(second.calls) > 2 * len(server.calls) > 0
    assert server.most_in_flight == second.most_in_flight == 2


def test_a_replica_that_stops_part_way_changes_no_result(run_on_both, server, second, plain):
    in_flight = []

    async def stop_the_other(call):
        in_flight.append(server.in_flight)
        if len(second.calls) > 10:
            second.stop()
        await asyncio.sleep(0.01)

    # It hangs until it is stopped, or it could finish the run first.
    second.behave = lambda call: asyncio.sleep(60) if len(second.calls) > 10 else None
    server.behave = stop_the_other
    assert f"{second.url} is set aside" in run_on_both().stderr
    assert found() == plain[0]
    assert second.calls
    # A call that got its slot just before the other was set aside can make a third, once.
    assert max(in_flight[len(in_flight) // 2 :]) == 2


def test_a_replica_is_tried_again_later(run_on_both, server, second, plain, monkeypatch):
    monkeypatch.setattr("gistbench.client.replicas.FIRST_COOLDOWN_SECONDS", 0.05)
    server.behave = lambda call: asyncio.sleep(0.02)
    second.behave = lambda call: error(500, "Loading") if len(second.calls) < 6 else None
    assert f"{second.url} is back" in run_on_both().stderr
    assert found() == plain[0]
    assert len(second.calls) > 20


def test_the_judge_may_have_replicas_of_its_own(run, server, second):
    with StandIn() as third:
        urls = ("--judge-base-url", second.url, "--judge-base-url", third.url)
        run(*THREE, *urls, "--api-key", "SECRET")
        assert {call.stage for call in server.calls} == {"extract", "taste"}
        assert second.calls and third.calls
        assert not any("Authorization" in call.headers for call in second.calls + third.calls)


def test_with_every_replica_dead_the_run_stops(run_on_both, server, second):
    server.stop()
    second.stop()
    assert "server is running" in run_on_both(exit_code=1).stderr
