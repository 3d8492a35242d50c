"""The stand-in endpoint, with a Batch API that returns its lines out of order."""

import json

from aiohttp import web

from gistbench.tests.standin import Call, StandIn, answer, completion, error


def stage_of(body):
    prompt = "\n".join(message["content"] for message in body["messages"])
    keys = {"item_ids": "extract", '"dislikes"': "taste", "mappings": "categorize"}
    return next((stage for key, stage in keys.items() if key in prompt), "judge")


class BatchStandIn(StandIn):
    """`billed` lists the calls answered in batches. The other attributes make things go wrong."""

    def __init__(self):
        super().__init__()
        self.files, self.batches, self.billed = {}, {}, []
        self.deleted = set()
        self.on_hold = False  # while set, no batch ends
        self.expire = lambda call: False
        self.reject = lambda call: None  # an error's JSON, for a request's line
        self.quota = None  # the most requests that may be queued
        self.creation_errors = []  # statuses to answer with, after creating the batch all the same
        self.refuses_at_creation = False  # over the quota, as Azure does

    def routes(self):
        return [
            *super().routes(),
            web.post("/{root:v1|openai}/files", self._upload),
            web.get("/{root:v1|openai}/files/{id}/content", self._download),
            web.delete("/{root:v1|openai}/files/{id}", self._delete),
            web.post("/{root:v1|openai}/batches", self._create),
            web.get("/{root:v1|openai}/batches", self._list),
            web.get("/{root:v1|openai}/batches/{id}", self._describe),
        ]

    def lines(self, batch):
        return [json.loads(line) for line in self.files[batch["input_file_id"]].splitlines()]

    def _keep(self, text):
        self.files[id_ := f"file-{len(self.files)}"] = text
        return id_

    async def _upload(self, request):
        form = await request.post()
        assert form["purpose"] == "batch"
        with form["file"].file as file:
            return web.json_response({"id": self._keep(file.read().decode())})

    async def _delete(self, request):
        self.deleted.add(id_ := request.match_info["id"])
        return web.json_response({"id": id_, "object": "file", "deleted": True})

    async def _download(self, request):
        if request.match_info["id"] not in self.files:
            return error(404, "No such file")
        return web.Response(text=self.files[request.match_info["id"]])

    async def _create(self, request):
        batch = {
            **await request.json(),
            "id": f"batch-{len(self.batches)}",
            "status": "in_progress",
        }
        lines = self.lines(batch)
        assert (batch["endpoint"], batch["completion_window"]) == ("/v1/chat/completions", "24h")
        assert len({line["custom_id"] for line in lines}) == len(lines)
        assert len({line["body"]["model"] for line in lines}) == 1
        self.batches[batch["id"]] = batch
        queued = [b for b in self.batches.values() if b["status"] == "in_progress"]
        if self.quota and sum(len(self.lines(b)) for b in queued) > self.quota:
            errors = [{"code": "token_limit_exceeded", "message": "Enqueued token limit reached"}]
            batch.update(status="failed", errors={"data": errors})
            if self.refuses_at_creation:
                return error(400, **errors[0])
        if self.creation_errors:
            return error(self.creation_errors.pop(), "Oops")
        return web.json_response({**batch, "status": "validating"})

    async def _list(self, request):
        return web.json_response({"data": list(self.batches.values()), "has_more": False})

    async def _describe(self, request):
        if not (batch := self.batches.get(request.match_info["id"])):
            return error(404, "No such batch")
        if batch["status"] == "in_progress" and not self.on_hold:
            self._finish(batch)
        return web.json_response(batch)

    def _finish(self, batch):
        batch["status"], results = "completed", {"output_file_id": [], "error_file_id": []}
        for line in reversed(self.lines(batch)):
            call = Call(stage_of(line["body"]), line["body"], {}, line["url"])
            result = {"custom_id": line["custom_id"], "response": None, "error": None}
            if self.expire(call):
                batch["status"], result["error"] = "expired", {"code": "batch_expired"}
            elif rejection := self.reject(call):
                result["response"] = {"status_code": 400, "body": {"error": rejection}}
            else:
                self.billed.append(call)
                result["response"] = {"status_code": 200, "body": completion(call, answer(call))}
            is_good = self.billed[-1:] == [call]
            results["output_file_id" if is_good else "error_file_id"].append(json.dumps(result))
        for name, lines in results.items():
            batch[name] = self._keep("\n".join(lines)) if lines else None
