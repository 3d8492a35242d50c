"""The answer to a chunk's prompt: the teachers' verified interests that it has evidence for."""

from collections.abc import Mapping
from typing import NamedTuple

from gistbench.records.board import Entry, is_llm
from gistbench.records.engagement import POSITIVE, Engagement, count_signals
from gistbench.records.evidence import Finding, UserResult
from gistbench.records.rule import EvidenceRule
from gistbench.text import name_key, one_line, plural

_EXCERPT_WORDS, _EXCERPT_CHARACTERS = 8, 60

Objects = Mapping[str, Engagement]
"""Some objects of a chunk by id, each with the signal that the chunk shows."""


class TaughtInterest(NamedTuple):
    """A verified interest, with its relevant citations in one chunk."""

    finding: Finding
    cited: Objects
    keeps_notes: bool

    def as_reply(self) -> dict[str, object]:
        """The interest as the prompt asks for it."""
        finding = self.finding
        excerpt, rationale = one_line(finding.excerpt), one_line(finding.rationale)
        if not (self.keeps_notes and excerpt and rationale):
            liked = [row for row in self.cited.values() if row.interaction_type in POSITIVE]
            excerpt = " ".join(liked[0].object_text.split()[:_EXCERPT_WORDS])[:_EXCERPT_CHARACTERS]
            rationale = f"{plural(len(liked), 'positive item')} on this topic"
        return {
            "interest": finding.name,
            "item_ids": [one_line(id_) for id_ in self.cited],  # as the prompt shows them
            "evidence_excerpt": excerpt,
            "brief_rationale": rationale,
        }


def taught_in_chunk(
    shown: Objects, profiles: Mapping[Entry, UserResult], rule: EvidenceRule
) -> list[TaughtInterest]:
    """The verified interests whose relevant citations in this chunk meet the rule by themselves.

    The prompt asks for no others. A later teacher adds an interest only under a new name, and on
    evidence that no earlier teacher has used, so that a topic is not named twice in other words.
    """
    taught: dict[str, TaughtInterest] = {}
    for entry, result in profiles.items():
        used = {id_ for one in taught.values() for id_ in one.cited}
        for finding in result.findings:
            if not finding.verified or name_key(finding.name) in taught:
                continue
            relevant = {one.object_id for one in finding.citations if one.relevant is not False}
            cited = {id_: row for id_, row in shown.items() if id_ in relevant}
            unused = count_signals(row for id_, row in cited.items() if id_ not in used)
            if rule.holds(count_signals(cited.values())) and rule.enough_positives(unused):
                # Notes on other items would teach quoting what is not there. A baseline's notes
                # count the whole history.
                is_whole = len(cited) == len(finding.citations) + len(finding.invented_ids)
                keeps_notes = is_whole and is_llm(entry.model)
                taught[name_key(finding.name)] = TaughtInterest(finding, cited, keeps_notes)
    return list(taught.values())
