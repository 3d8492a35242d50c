"""The requests of the OpenAI Batch API, and the reading of what they return."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Final

import openai
from openai.types import Batch

from gistbench.client.address import Address, ambient_headers
from gistbench.client.calls import Body, Failure, Fault, Reply
from gistbench.client.http import STAGE_HEADER, failure_at, outcome_at

MOST_REQUESTS = 50_000
MOST_BYTES = 190_000_000  # the limit is 200 MB
_ENDED = ("completed", "failed", "expired", "cancelled")

_PATH: Final = "/v1/chat/completions"


class BatchApiError(Exception):
    """A request to the Batch API itself failed."""

    def __init__(self, failure: Failure, status: int | None = None) -> None:
        self.failure = replace(failure, message=f"the Batch API: {failure.message}")
        self.status = status


def over_quota(batch: Batch) -> bool:
    """Whether the batch failed because too many tokens were queued."""
    errors = (batch.errors and batch.errors.data) or []
    return any(error.code == "token_limit_exceeded" for error in errors)


def input_line(custom_id: str, body: Body) -> bytes:
    request = {"custom_id": custom_id, "method": "POST", "url": _PATH, "body": body}
    return json.dumps(request).encode() + b"\n"


class BatchApi:
    """Every method raises `BatchApiError` when its request fails."""

    def __init__(self, address: Address, model: str, timeout_seconds: float) -> None:
        self._address = address
        self._sdk = openai.AsyncOpenAI(
            api_key="unused",
            base_url=address.base_for(model),
            default_query=address.query,
            max_retries=0,
            timeout=timeout_seconds,
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )
        # The SDK sends the environment's secrets anywhere, unless each is removed by name.
        removed = dict.fromkeys([*ambient_headers(), "Authorization"], openai.omit)
        self._sent: dict[str, Any] = {
            "extra_headers": {**removed, **address.headers, STAGE_HEADER: "batch"}
        }

    async def upload(self, lines: bytes) -> str:
        """The id of a new input file."""
        with self._requesting():
            file = ("gistbench.jsonl", lines)
            return (await self._sdk.files.create(file=file, purpose="batch", **self._sent)).id

    async def create(self, file_id: str) -> str:
        """The id of a new batch."""
        with self._requesting():
            batch = await self._sdk.batches.create(
                input_file_id=file_id, endpoint=_PATH, completion_window="24h", **self._sent
            )
            return batch.id

    async def find(self, file_id: str) -> str | None:
        """The id of the batch that was made from this file, if one was."""
        with self._requesting():
            async for batch in self._sdk.batches.list(limit=100, **self._sent):
                if batch.input_file_id == file_id:
                    return batch.id
        return None

    async def ended(self, batch_id: str) -> Batch | None:
        """The batch, if it has ended."""
        with self._requesting():
            batch = await self._sdk.batches.retrieve(batch_id, **self._sent)
            return batch if batch.status in _ENDED else None

    async def outcomes(self, batch: Batch) -> dict[str, Reply | Failure]:
        """What an ended batch gave, by custom id. Its lines come in any order."""
        found: dict[str, Reply | Failure] = {}
        with self._requesting():
            for file_id in filter(None, (batch.error_file_id, batch.output_file_id)):
                content = await self._sdk.files.content(file_id, **self._sent)
                found.update(self._read_lines(content.text))
        return found

    def why_missing(self, batch: Batch) -> Failure:
        """The failure of the requests for which an ended batch has no line."""
        errors = batch.errors and batch.errors.data
        return self._line_failure(errors[0].to_dict() if errors else f"batch {batch.status}")

    async def close(self) -> None:
        await self._sdk.close()

    def _read_lines(self, text: str) -> Iterator[tuple[str, Reply | Failure]]:
        for line in filter(str.strip, text.split("\n")):
            result = json.loads(line)
            if response := result.get("response"):
                outcome = outcome_at(
                    self._address, response["status_code"], {}, json.dumps(response["body"])
                )
            else:
                outcome = self._line_failure(result.get("error"))
            yield (
                result["custom_id"],
                replace(outcome, batched=True) if isinstance(outcome, Reply) else outcome,
            )

    def _line_failure(self, error: object) -> Failure:
        """An error without a status is passing, unless its words say otherwise."""
        failure = outcome_at(self._address, 200, {}, json.dumps({"error": error or "no response"}))
        assert isinstance(failure, Failure)
        return replace(failure, message=failure.message.removeprefix("HTTP 200: "))

    @contextmanager
    def _requesting(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            status, response = error.status_code, error.response
            failure = outcome_at(self._address, status, response.headers, response.text)
            assert isinstance(failure, Failure)
            raise BatchApiError(failure, status) from None
        except openai.APIConnectionError as error:
            words = f"cannot connect: {error.__cause__ or error}"
            raise BatchApiError(failure_at(self._address, Fault.UNREACHABLE, words)) from None
        except (ValueError, LookupError, AttributeError):  # the SDK does not check a 200
            raise BatchApiError(Failure(Fault.TRANSIENT, "a response made no sense")) from None
