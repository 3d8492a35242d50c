"""Every prompt, in a module for each protocol, and the reading of its reply.

The work is in the last user message, one item a line, and what many calls share comes first.
"""

from collections.abc import Sequence
from typing import Protocol

from gistbench.client.calls import Request
from gistbench.prompts import protocol1, protocol2
from gistbench.records.engagement import Engagement
from gistbench.records.rule import EvidenceRule
from gistbench.records.taxonomy import Taxonomy


class Prompts(Protocol):
    """The requests that every protocol has. Only protocol 2 has `holdout_request`."""

    TEMPLATE: str

    def extraction_request(
        self,
        chunk: Sequence[Engagement],
        rule: EvidenceRule,
        object_name: str,
        template: str | None,
    ) -> Request: ...

    def relevance_request(self, interest: str, texts: Sequence[str]) -> Request: ...

    def shortlist_request(self, interests: Sequence[str], texts: Sequence[str]) -> Request: ...

    def retrieve_request(self, interest: str, texts: Sequence[str], k: int) -> Request: ...

    def categorize_request(self, names: Sequence[str], taxonomy: Taxonomy) -> Request: ...


def prompts_of(protocol: int) -> Prompts:
    return protocol1 if protocol == 1 else protocol2
