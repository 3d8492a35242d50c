"""The request body that one model takes, learned from what its server rejects."""

import logging
import re
from dataclasses import dataclass, field

from gistbench.client.calls import Body, Failure, Fault, Reply, Request
from gistbench.records.board import Sampling

log = logging.getLogger(__name__)

HIGHEST_CAP = 32_768
_CAP_GROWTH = 4
_ABOUT_THE_CAP = re.compile(r"max_\w*tokens|in the (completion|output)|(completion|output) tokens")
_ABOUT_THE_SCHEMA = re.compile("response_format|json_schema|grammar|structured output", re.I)
# Some servers quote the whole request in an error, and so name parameters that they do not mind.
_ECHOED_KEY = re.compile(r"""["']\w+\\?["']\s*:""")


@dataclass
class ServerQuirks:
    """What a server has shown so far. `adaptations` says it in words."""

    cap_parameter: str = "max_tokens"  # the only one that Ollama and DeepSeek obey
    least_cap: int = 0
    dropped: list[str] = field(default_factory=list)
    schema_works: bool = False
    adaptations: list[str] = field(default_factory=list)


class Dialect:
    """Builds bodies, and changes them when a response shows that it must.

    The changes never reach a cache key or a label.
    """

    def __init__(self, model: str, sampling: Sampling, host: str | None) -> None:
        """`host` is None for a caller's own client, which takes no schema."""
        self.model = model
        self.sampling = sampling
        self.quirks = ServerQuirks(dropped=[] if host else ["schema"])
        self._is_openrouter = host == "openrouter.ai"

    def body(self, request: Request) -> Body:
        sampling, quirks = self.sampling, self.quirks
        body: Body = {"model": self.model, "messages": request.messages}
        if "temperature" not in quirks.dropped:
            body["temperature"] = sampling.temperature
        if "cap" not in quirks.dropped:
            chosen = max(request.default_max_tokens, quirks.least_cap)
            body[quirks.cap_parameter] = sampling.max_tokens or chosen
        if sampling.reasoning_effort:
            body["reasoning_effort"] = sampling.reasoning_effort
        if request.schema and "schema" not in quirks.dropped:
            shape = {"name": request.stage, "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        if self._is_openrouter:  # which would otherwise drop the middle of a long prompt
            body["plugins"] = [{"id": "context-compression", "enabled": False}]
        return body | sampling.extra_body

    def learn_from_failure(self, sent: Body, failure: Failure) -> None:
        if failure.fault not in (Fault.REJECTED, Fault.OVERFLOW):
            return
        words = f"{failure.parameter} {_ECHOED_KEY.sub('', failure.message)}"
        rejected = failure.fault is Fault.REJECTED
        unsupported = rejected and re.search("unsupported|not supported", words, re.I)
        # Not every server says that the schema is what it minds.
        schema_suspected = _ABOUT_THE_SCHEMA.search(words) or not self.quirks.schema_works
        if unsupported and "max_tokens" in words and "max_tokens" in sent:
            self.quirks.cap_parameter = "max_completion_tokens"
            self._note("takes max_completion_tokens in place of max_tokens")
        elif rejected and "temperature" in words.lower() and "temperature" in sent:
            self._drop("temperature", "rejects the temperature, so it samples at its own default")
        elif _ABOUT_THE_CAP.search(words) and self.sampling.max_tokens is None:
            self._drop("cap", "cannot fit the output cap, so none is sent")
        elif rejected and "response_format" in sent and schema_suspected:
            self._drop("schema", "rejects JSON-schema output, so plain replies are parsed")

    def learn_from_reply(self, sent: Body, reply: Reply) -> None:
        quirks = self.quirks
        if reply.is_conclusive:
            quirks.schema_works |= not reply.refused and "response_format" in sent
        elif reply.truncated:
            self._raise_cap(sent.get(quirks.cap_parameter, HIGHEST_CAP))
        elif "response_format" in sent and not quirks.schema_works:
            self._drop("schema", "answers nothing under a JSON schema, so plain replies are parsed")

    def _raise_cap(self, spent: int) -> None:
        if self.sampling.max_tokens is None and spent < HIGHEST_CAP:
            cap = max(self.quirks.least_cap, min(spent * _CAP_GROWTH, HIGHEST_CAP))
            self.quirks.least_cap = cap
            self._note(f"spent its output cap on thinking, so it is now {cap:,} tokens")
        else:
            self._note(
                "spent its output cap on thinking, and did not finish its answer. Raise "
                "--max-tokens or lower --reasoning-effort (for a judge, the same flags after "
                "--judge-)",
                logging.WARNING,
            )

    def _drop(self, part: str, why: str) -> None:
        if part not in self.quirks.dropped:
            self.quirks.dropped.append(part)
        self._note(why)

    def _note(self, adaptation: str, level: int = logging.INFO) -> None:
        if adaptation not in self.quirks.adaptations:
            self.quirks.adaptations.append(adaptation)
            log.log(level, "%s %s.", self.model, adaptation)
