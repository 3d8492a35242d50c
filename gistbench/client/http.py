"""One attempt at a call, over HTTP.

This is the hot path, so it uses aiohttp directly. The openai SDK would add more CPU to each call
than all the stages take together.
"""

import asyncio
import json
import re
import ssl
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import urlencode
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson
import truststore

from gistbench import __version__
from gistbench.client.address import Address
from gistbench.client.calls import Body, Failure, Fault, Reply
from gistbench.client.responses import read_response
from gistbench.text import one_line

STAGE_HEADER = "X-GISTBench-Stage"
_CONNECT_SECONDS = 10.0
_MESSAGE_LIMIT = 500
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]*@")  # a proxy's, which no address knows of


class HttpLink:
    """Posts to one model at one address, giving each attempt `timeout_seconds` in all."""

    def __init__(self, address: Address, model: str, timeout_seconds: float) -> None:
        self._address = address
        query = f"?{urlencode(address.query)}" if address.query else ""
        self._url = f"{address.base_for(model)}/chat/completions{query}"
        # The total is what a trickle of blank lines cannot defeat.
        self._timeout = aiohttp.ClientTimeout(timeout_seconds, sock_connect=_CONNECT_SECONDS)
        self._session: aiohttp.ClientSession | None = None

    async def post(self, stage: str, body: Body) -> Reply | Failure:
        self._session = self._session or self._open()
        try:
            async with self._session.post(
                self._url,
                data=_encode(body),
                headers={STAGE_HEADER: stage},
                allow_redirects=False,  # which would carry the key to another host
            ) as response:
                text = (await response.read()).decode(errors="replace")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            return failure_at(self._address, Fault.UNREACHABLE, str(error))
        except asyncio.TimeoutError:
            words = f"no reply within {self._timeout.total:g} s (see --timeout)"
            return Failure(Fault.OVERLOADED, words)
        except aiohttp.ClientError as error:
            return failure_at(self._address, Fault.TRANSIENT, f"the connection broke: {error}")
        return outcome_at(self._address, response.status, response.headers, text)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        address, proxies = self._address, getproxies()
        proxy = proxies.get(self._url.partition(":")[0]) or proxies.get("all")
        headers = {"Content-Type": "application/json", "User-Agent": f"gistbench/{__version__}"}
        system_certificates = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=system_certificates),
            headers=headers | address.headers,
            timeout=self._timeout,
            # Looked up once: `trust_env` would do it, and read .netrc, for every call.
            proxy=None if proxy_bypass(address.host) else proxy,
        )


def _encode(body: Body) -> bytes:
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError:  # half a surrogate pair, or an integer beyond 64 bits
        return json.dumps(body).encode()


def outcome_at(
    address: Address, status: int, headers: Mapping[str, str], text: str
) -> Reply | Failure:
    """A response from this address, with no secret left in a failure's words."""
    outcome = read_response(status, headers, text)
    if isinstance(outcome, Reply):
        return outcome
    return replace(outcome, message=failure_at(address, outcome.fault, outcome.message).message)


def failure_at(address: Address, fault: Fault, words: str) -> Failure:
    words = _USER_IN_URL.sub("", address.redact(words))
    return Failure(fault, one_line(words)[:_MESSAGE_LIMIT])
