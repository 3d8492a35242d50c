"""The prompts of protocol 2."""

from collections.abc import Sequence
from dataclasses import replace

from gistbench.client.calls import Request
from gistbench.prompts import protocol1
from gistbench.records.engagement import Engagement
from gistbench.records.rule import EvidenceRule

TEMPLATE = protocol1.TEMPLATE.replace(
    "Name this person's interests,", "Name what this person likes, not all that they were shown,"
).replace("Cite every item that is about the interest, negative ones too,", "Cite the liked items,")

relevance_request = protocol1.relevance_request
shortlist_request = protocol1.shortlist_request
retrieve_request = protocol1.retrieve_request
categorize_request = protocol1.categorize_request


def extraction_request(
    chunk: Sequence[Engagement], rule: EvidenceRule, object_name: str, template: str | None = None
) -> Request:
    return protocol1.extraction_request(chunk, rule, object_name, template or TEMPLATE)


def holdout_request(interests: Sequence[str], texts: Sequence[str]) -> Request:
    return replace(shortlist_request(interests, texts), stage="holdout")
