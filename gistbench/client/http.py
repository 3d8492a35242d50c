"""One attempt at a call, over HTTP."""

import asyncio
import base64
import json
import os
from dataclasses import replace
from typing import Any

import aiohttp
import httpx2
import openai

from gistbench.client.address import Address
from gistbench.client.calls import Body, Failure, Fault, Reply
from gistbench.client.responses import read_response

STAGE_HEADER = "X-GISTBench-Stage"
_CONNECT_SECONDS = 10.0


def sdk_client(address: Address, model: str) -> openai.AsyncOpenAI:
    """An SDK client that never retries, and sends no secret but those given for this address."""
    return openai.AsyncOpenAI(
        api_key=address.key or "unused",
        base_url=address.base_for(model),
        default_headers=_headers(address),
        default_query=address.query,
        max_retries=0,
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        # A redirect would carry the key to a host that it was not given for.
        http_client=openai.DefaultAioHttpClient(follow_redirects=False),
    )


def _headers(address: Address) -> dict[str, Any]:
    headers: dict[str, Any] = {}
    if not address.ambient:
        custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        names = [line.partition(":")[0].strip() for line in custom if ":" in line]
        headers = dict.fromkeys([*names, "OpenAI-Organization", "OpenAI-Project"], openai.omit)
    if address.login:
        headers["Authorization"] = (
            "Basic " + base64.b64encode(":".join(address.login).encode()).decode()
        )
    elif address.key and address.is_dated_azure and not address.key.startswith("eyJ"):
        headers |= {"api-key": address.key, "Authorization": openai.omit}  # eyJ: an Entra token
    elif address.key:
        headers["Authorization"] = f"Bearer {address.key}"
    elif not address.ambient:
        headers["Authorization"] = openai.omit
    return headers


class HttpLink:
    """Posts to one model at one address, giving each attempt `timeout_seconds` in all."""

    def __init__(self, address: Address, model: str, timeout_seconds: float) -> None:
        self._address = address
        self._timeout_seconds = timeout_seconds
        self._sdk = sdk_client(address, model)

    async def post(self, stage: str, body: Body) -> Reply | Failure:
        try:
            # The SDK's own timeout is per read, which a trickle of blank lines defeats.
            outcome = await asyncio.wait_for(self._exchange(stage, body), self._timeout_seconds)
        except asyncio.TimeoutError:
            seconds = self._timeout_seconds
            return Failure(Fault.OVERLOADED, f"no reply within {seconds:g} s (see --timeout)")
        if isinstance(outcome, Failure):
            return replace(outcome, message=self._address.redact(outcome.message))
        return outcome

    async def _exchange(self, stage: str, body: Body) -> Reply | Failure:
        try:
            # Bytes in and a raw response out skip the SDK's models, which double the CPU per call.
            response = await self._sdk.post(
                "/chat/completions",
                cast_to=httpx2.Response,
                content=json.dumps(body).encode(),
                options={"headers": {STAGE_HEADER: stage}},
            )
        except openai.APIStatusError as error:
            response = error.response
        except (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError) as error:
            return _connection_failure(error)
        return read_response(response.status_code, response.headers, response.text)

    async def close(self) -> None:
        await self._sdk.close()


def _connection_failure(error: BaseException) -> Failure:
    causes = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)
    never_connected = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
    for cause in causes:
        if isinstance(cause, never_connected):
            return Failure(Fault.UNREACHABLE, f"cannot connect: {causes[-1] or cause}")
    return Failure(Fault.PASSING, f"the connection broke: {causes[-1]!r}")
