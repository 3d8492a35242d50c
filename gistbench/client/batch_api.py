"""The requests of the OpenAI Batch API, and the reading of what they return."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gistbench.client.calls import Body, Failure, Fault, Reply
from gistbench.client.http import HttpLink

MOST_REQUESTS = 50_000
MOST_BYTES = 190_000_000  # the limit is 200 MB
ENDED = ("completed", "failed", "expired", "cancelled")

_PATH = "/v1/chat/completions"


class BatchApiError(Exception):
    """A request to the Batch API itself failed."""

    def __init__(self, failure: Failure, status: int | None = None) -> None:
        self.failure = replace(failure, message=f"the Batch API: {failure.message}")
        self.status = status


def input_line(custom_id: str, body: Body) -> bytes:
    request = {"custom_id": custom_id, "method": "POST", "url": _PATH, "body": body}
    return json.dumps(request).encode() + b"\n"


class BatchApi:
    """Every method raises `BatchApiError` when its request fails."""

    def __init__(self, http: HttpLink) -> None:
        self._http = http

    async def upload(self, lines: bytes) -> str:
        """The id of a new input file."""
        form = {"body": {"purpose": "batch"}, "files": [("file", ("gistbench.jsonl", lines))]}
        headers = {"Content-Type": "multipart/form-data"}
        return str((await self._json("post", "/files", "id", headers=headers, **form))["id"])

    async def create(self, file_id: str) -> str:
        """The id of a new batch."""
        body = {"input_file_id": file_id, "endpoint": _PATH, "completion_window": "24h"}
        return str((await self._json("post", "/batches", "id", body=body))["id"])

    async def find(self, file_id: str) -> str | None:
        """The id of the batch that was made from this file, if one was."""
        after = ""
        while True:
            page = await self._json("get", f"/batches?limit=100{after}", "data")
            for batch in page["data"]:
                if batch.get("input_file_id") == file_id:
                    return str(batch["id"])
            if not page.get("has_more") or not page["data"]:
                return None
            after = f"&after={page['data'][-1]['id']}"

    async def describe(self, batch_id: str) -> dict[str, Any]:
        return await self._json("get", f"/batches/{batch_id}", "status")

    async def outcomes(self, batch: dict[str, Any]) -> dict[str, Reply | Failure]:
        """What an ended batch gave, by custom id. Its lines come in any order."""
        found: dict[str, Reply | Failure] = {}
        for file_id in filter(None, (batch.get("error_file_id"), batch.get("output_file_id"))):
            found.update(self._read_lines(await self._text("get", f"/files/{file_id}/content")))
        return found

    def why_missing(self, batch: dict[str, Any]) -> Failure:
        """The failure of the requests for which an ended batch has no line."""
        errors = (batch.get("errors") or {}).get("data") or [
            {"message": f"batch {batch['status']}"}
        ]
        return self._line_failure(errors[0])

    def _read_lines(self, text: str) -> Iterator[tuple[str, Reply | Failure]]:
        for line in filter(str.strip, text.split("\n")):
            try:
                result = json.loads(line)
            except ValueError:
                raise BatchApiError(Failure(Fault.PASSING, "a result file is cut short")) from None
            if response := result.get("response"):
                outcome = self._http.read(response["status_code"], {}, json.dumps(response["body"]))
            else:
                outcome = self._line_failure(result.get("error"))
            yield (
                result["custom_id"],
                replace(outcome, batched=True) if isinstance(outcome, Reply) else outcome,
            )

    def _line_failure(self, error: object) -> Failure:
        """An error without a status is passing, unless its words say otherwise."""
        failure = self._http.read(200, {}, json.dumps({"error": error or "no response"}))
        assert isinstance(failure, Failure)
        return replace(failure, message=failure.message.removeprefix("HTTP 200: "))

    async def _json(self, method: str, path: str, key: str, **payload: Any) -> dict[str, Any]:
        text = await self._text(method, path, **payload)
        try:
            document: dict[str, Any] = json.loads(text)
            document[key]
        except (ValueError, LookupError, TypeError):
            raise BatchApiError(self._line_failure(text)) from None
        return document

    async def _text(self, method: str, path: str, **payload: Any) -> str:
        response = await self._http.exchange(method, path, "batch", **payload)
        if isinstance(response, Failure):
            raise BatchApiError(response)
        if not response.is_success:
            failure = self._http.read(response.status_code, response.headers, response.text)
            assert isinstance(failure, Failure)
            raise BatchApiError(failure, response.status_code)
        return response.text
