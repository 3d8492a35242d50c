"""Requests to one endpoint through the openai SDK, and one attempt at a chat call."""

import asyncio
import json
import logging
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import aiohttp
import httpx2
import openai
import orjson

from gistbench.client.address import Address, ambient_headers
from gistbench.client.calls import Body, Failure, Fault, Reply, Request
from gistbench.client.keys import redact
from gistbench.client.responses import UNKNOWN_USAGE, read_response
from gistbench.errors import InputError
from gistbench.text import one_line
from gistbench.version import __version__

if sys.version_info >= (3, 11):
    from asyncio import timeout
else:
    from async_timeout import timeout

T = TypeVar("T")

STAGE_HEADER = "X-GISTBench-Stage"
MOST_RESPONSE_BYTES = 4 * 2**20
MOST_STREAM_BYTES = 64 * 2**20  # each token of a stream comes in some 300 bytes of JSON

_CONNECT_SECONDS = 10.0
_MESSAGE_LIMIT = 500
_NEVER_CONNECTED = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)


class RequestFailedError(Exception):
    """A request got an error, or no response."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class _StatusError(Exception):
    """A response that is no success, with its text."""

    def __init__(self, response: httpx2.Response, text: str) -> None:
        self.response, self.text = response, text


class SdkClient:
    """The SDK's client for one address. It sends that address's secrets alone, and shows none.

    It neither retries nor follows a redirect, which would carry the key to another host.
    """

    def __init__(
        self, address: Address, base_url: str, timeout_seconds: float, secrets: Iterable[str]
    ) -> None:
        self.address = address
        self._timeout_seconds = timeout_seconds
        self._secrets = list(secrets)
        self._headers = address.headers(address.key)
        try:
            transport = openai.DefaultAioHttpClient(
                follow_redirects=False,
                limits=httpx2.Limits(max_connections=0),  # to aiohttp, no limit
                event_hooks={"response": [_raise_for_status]},
            )
        except (ValueError, OSError, httpx2.InvalidURL) as error:
            raise InputError(
                f"Cannot set up a connection: {self._redact(str(error))}. Check HTTPS_PROXY, "
                "HTTP_PROXY, ALL_PROXY and SSL_CERT_FILE."
            ) from None
        self.sdk = openai.AsyncOpenAI(
            api_key="unused",
            base_url=base_url,
            default_query=address.query,
            default_headers={"User-Agent": f"gistbench/{__version__}"},
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=transport,
        )
        # Unless each is removed by name, the SDK sends the environment's secrets anywhere, along
        # with a description of this machine.
        about_us = [name for name in self.sdk.default_headers if name.startswith("X-Stainless")]
        self._removed = dict.fromkeys([*ambient_headers(), "Authorization", *about_us], openai.omit)
        logging.getLogger("httpx2").addFilter(self._redact_record)  # it logs each URL's query

    async def request(
        self, stage: str, send: Callable[[dict[str, Any]], Awaitable[T]], sent: Body | None = None
    ) -> T:
        """Run `send` with the headers to use, within the deadline. Raises `RequestFailedError`."""
        provider = self.address.key_provider
        if not provider:
            return await self._request(stage, send, sent, self._headers)
        key = await provider.key()
        try:
            return await self._request(stage, send, sent, self.address.headers(key))
        except RequestFailedError as error:
            if error.failure.status != 401:
                raise
        key = await provider.key(rejected=key)
        return await self._request(stage, send, sent, self.address.headers(key))

    def outcome(
        self, status: int, headers: Mapping[str, str], text: str, sent: Body | None = None
    ) -> Reply | Failure:
        """A response as a reply, or as a failure with no secret left in its words."""
        outcome = read_response(status, headers, text, sent["messages"] if sent else [])
        if isinstance(outcome, Reply):
            return outcome
        message = self._redact(outcome.message)
        if status in (401, 403) and self.address.withheld:
            message = f"{message.rstrip('.')}. {self.address.withheld}"
        return replace(outcome, message=message)

    async def close(self) -> None:
        logging.getLogger("httpx2").removeFilter(self._redact_record)
        await self.sdk.close()

    async def _request(
        self,
        stage: str,
        send: Callable[[dict[str, Any]], Awaitable[T]],
        sent: Body | None,
        identity: dict[str, str],
    ) -> T:
        headers = {**self._removed, **identity, STAGE_HEADER: stage}
        try:
            # The SDK's own timeout is for each read, so a trickle of blank lines would defeat it.
            async with timeout(self._timeout_seconds):
                return await send(headers)
        except _StatusError as error:
            response = error.response
            failure = self.outcome(response.status_code, response.headers, error.text, sent)
            assert isinstance(failure, Failure)
        except (openai.APIConnectionError, httpx2.RequestError, aiohttp.ClientError) as error:
            failure = self._connection_failure(error)
        except asyncio.TimeoutError:
            words = f"no reply within {self._timeout_seconds:g} s (see --timeout)"
            failure = Failure(Fault.OVERLOADED, words, billed=UNKNOWN_USAGE)
        raise RequestFailedError(failure)

    def _connection_failure(self, error: BaseException) -> Failure:
        while error.__cause__ and not isinstance(error, aiohttp.ClientError):
            error = error.__cause__
        words = self._redact(str(error))
        if isinstance(error, _NEVER_CONNECTED):
            return Failure(Fault.UNREACHABLE, words)
        return Failure(Fault.TRANSIENT, f"the connection broke: {words}", billed=UNKNOWN_USAGE)

    def _redact(self, words: str) -> str:
        return one_line(redact(words, [*self.address.secrets, *self._secrets]))[:_MESSAGE_LIMIT]

    def _redact_record(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = redact(record.getMessage(), self.address.secrets), ()
        return True


class HttpLink:
    """Posts chat calls to one model at one address."""

    def __init__(self, client: SdkClient) -> None:
        self._client = client
        self._url = f"{client.sdk.base_url}chat/completions"

    async def post(self, request: Request, body: Body) -> Reply | Failure:
        async def send(headers: dict[str, Any]) -> Reply | Failure:
            # Raw both ways: the SDK's typed models would cost more CPU than all the stages.
            response = await self._client.sdk.post(
                self._url,
                cast_to=httpx2.Response,
                content=_encode(body),
                options={"headers": headers},
                stream=True,
            )
            text = await _read_text(response)
            return self._client.outcome(response.status_code, response.headers, text, body)

        try:
            return await self._client.request(request.stage, send, body)
        except RequestFailedError as error:
            return error.failure

    async def close(self) -> None:
        await self._client.close()


def _encode(body: Body) -> bytes:
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError:  # half a surrogate pair, or an integer beyond 64 bits
        return json.dumps(body).encode()


async def _raise_for_status(response: httpx2.Response) -> None:
    """Read an error's body here, because the SDK would read one of any size."""
    if not response.is_success:
        raise _StatusError(response, await _read_text(response))


async def _read_text(response: httpx2.Response) -> str:
    """The body, given up as soon as it has unpacked to more than the limit."""
    is_stream = "event-stream" in response.headers.get("content-type", "")
    most_bytes = MOST_STREAM_BYTES if is_stream else MOST_RESPONSE_BYTES
    content = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > most_bytes:
                words = f"the response is over the limit of {most_bytes // 2**20} MiB"
                raise RequestFailedError(Failure(Fault.OVERSIZED, words, billed=UNKNOWN_USAGE))
    finally:
        await response.aclose()
    return content.decode(errors="replace")
