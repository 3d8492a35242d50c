"""Stage 1: get a user's interests from a profiler, and tie their citations to the history."""

from collections.abc import Iterable

from gistbench.profilers.base import Profiler
from gistbench.records.engagement import History
from gistbench.records.evidence import ChunkFailure, Citation, Finding, Interest, UserResult
from gistbench.text import name_key, one_line


async def extract(
    profiler: Profiler, history: History, max_history: int | None, result: UserResult
) -> None:
    """Fill `result` with findings, and with the chunks that the profiler failed on."""
    extractions = await profiler.profile(history.newest(max_history))
    interests = (interest for extraction in extractions for interest in extraction.interests)
    result.findings = merge_interests(interests, history)
    result.failures = [
        ChunkFailure(chunk, extraction.failure, extraction.reply)
        for chunk, extraction in enumerate(extractions)
        if extraction.failure
    ]
    result.counters.chunks = len(extractions)
    result.counters.failed_chunks = len(result.failures)
    result.counters.truncated_chunks = sum(extraction.truncated for extraction in extractions)


def merge_interests(interests: Iterable[Interest], history: History) -> list[Finding]:
    """One finding for each name, ignoring case and spacing, in order of first mention.

    Citations follow the history's order, so the order in which a model lists ids changes nothing.
    """
    by_name: dict[str, list[Interest]] = {}
    for interest in interests:
        by_name.setdefault(name_key(interest.name), []).append(interest)
    rows = list(history.objects.values())
    positions = {row.object_id: position for position, row in enumerate(rows)}
    findings = []
    for mentions in by_name.values():
        ids = dict.fromkeys(id_ for interest in mentions for id_ in interest.item_ids)
        found = {id_: _position(id_, positions) for id_ in ids}
        cited = [rows[n] for n in sorted({n for n in found.values() if n is not None})]
        findings.append(
            Finding(
                name=one_line(mentions[0].name),
                citations=[Citation(r.object_id, r.interaction_type, r.object_text) for r in cited],
                invented_ids=[id_ for id_, position in found.items() if position is None],
                excerpt=mentions[0].evidence_excerpt,
                rationale=mentions[0].brief_rationale,
            )
        )
    return findings


def _position(cited: str, positions: dict[str, int]) -> int | None:
    """Where the object is in the history. An id may come back as the prompt showed it."""
    if cited in positions:
        return positions[cited]
    bare = one_line(cited).removeprefix("[").removesuffix("]")
    if " " in bare and bare not in positions:
        return next((n for id_, n in positions.items() if one_line(id_) == bare), None)
    return positions.get(bare)
