"""One attempt at a call, over HTTP."""

import asyncio
import base64
import json
import os
from collections.abc import Mapping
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
_MESSAGE_LIMIT = 500
_ENTRA_TOKEN = "eyJ"


class HttpLink:
    """Posts to one model at one address, giving each attempt `timeout_seconds` in all."""

    def __init__(self, address: Address, model: str, timeout_seconds: float) -> None:
        self.address = address
        self._timeout_seconds = timeout_seconds
        self._headers = _headers(address)
        self._sdk = openai.AsyncOpenAI(
            api_key=address.key or "unused",
            base_url=address.base_for(model),
            default_query=address.query,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            # A redirect would carry the key to a host that it was not given for.
            http_client=openai.DefaultAioHttpClient(follow_redirects=False),
        )

    async def post(self, stage: str, body: Body) -> Reply | Failure:
        # Bytes in and a raw response out skip the SDK's models, which double the CPU per call.
        content = json.dumps(body).encode()
        response = await self.exchange("post", "/chat/completions", stage, content=content)
        if isinstance(response, Failure):
            return response
        return self.read(response.status_code, response.headers, response.text)

    async def exchange(
        self, method: str, path: str, stage: str, headers: Mapping[str, str] = {}, **payload: Any
    ) -> httpx2.Response | Failure:
        """Any response, whatever its status, or the failure to get one."""
        options = {"headers": {**self._headers, **headers, STAGE_HEADER: stage}}
        sending = getattr(self._sdk, method)(
            path, cast_to=httpx2.Response, options=options, **payload
        )
        try:
            # The SDK's own timeout is per read, which a trickle of blank lines defeats.
            response: httpx2.Response = await asyncio.wait_for(sending, self._timeout_seconds)
        except openai.APIStatusError as error:
            return error.response
        except (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError) as error:
            return self._redacted(_connection_failure(error))
        except asyncio.TimeoutError:
            seconds = self._timeout_seconds
            return Failure(Fault.OVERLOADED, f"no reply within {seconds:g} s (see --timeout)")
        return response

    def read(self, status: int, headers: Mapping[str, str], text: str) -> Reply | Failure:
        outcome = read_response(status, headers, text)
        return self._redacted(outcome) if isinstance(outcome, Failure) else outcome

    def _redacted(self, failure: Failure) -> Failure:
        return replace(failure, message=self.address.redact(failure.message)[:_MESSAGE_LIMIT])

    async def close(self) -> None:
        await self._sdk.close()


def _headers(address: Address) -> dict[str, Any]:
    """The secrets given for this address, and the removal of those that the SDK finds by itself."""
    headers: dict[str, Any] = {}
    if not address.ambient:
        custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        names = [line.partition(":")[0].strip() for line in custom if ":" in line]
        unwanted = [*names, "OpenAI-Organization", "OpenAI-Project", "Authorization"]
        headers = dict.fromkeys(unwanted, openai.omit)
    if address.login:
        login = base64.b64encode(":".join(address.login).encode()).decode()
        headers["Authorization"] = f"Basic {login}"
    elif address.key and address.is_dated_azure and not address.key.startswith(_ENTRA_TOKEN):
        headers |= {"api-key": address.key, "Authorization": openai.omit}
    elif address.key:
        headers["Authorization"] = f"Bearer {address.key}"
    return headers


def _connection_failure(error: BaseException) -> Failure:
    causes = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)
    never_connected = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
    for cause in causes:
        if isinstance(cause, never_connected):
            return Failure(Fault.UNREACHABLE, f"cannot connect: {causes[-1] or cause}")
    return Failure(Fault.PASSING, f"the connection broke: {causes[-1]!r}")
