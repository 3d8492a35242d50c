"""Turning groups of items into interests, on the terms that an LLM is given."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gistbench.records.engagement import EXPLICIT_POSITIVE, POSITIVE, Engagement, History
from gistbench.records.profile import Interest
from gistbench.records.rule import EvidenceRule
from gistbench.text import name_key, one_line, plural

INTERESTS_PER_ITEM = 2
MAX_CITATIONS = 10


class Candidate(NamedTuple):
    """A topic, the user's items on it (best first, of any signal), and how they were found."""

    name: str
    items: Sequence[Engagement]
    reason: str


def liked(items: Iterable[Engagement]) -> list[Engagement]:
    return [item for item in items if item.interaction_type in POSITIVE]


def signals(items: Iterable[Engagement]) -> Counter[str]:
    return Counter(item.interaction_type for item in items)


def strength(items: Iterable[Engagement]) -> int:
    """Positive evidence, weighed as the default rule does: two explicit match three implicit."""
    return sum(3 if item.interaction_type == EXPLICIT_POSITIVE else 2 for item in liked(items))


def most_interests(history: History) -> int:
    """A dozen for a short history, and one for every 25 objects more, up to 150."""
    return min(150, 12 + len(history.objects) // 25)


def choose(candidates: Iterable[Candidate], history: History, rule: EvidenceRule) -> list[Interest]:
    """The first candidates that meet the rule, are not mostly rejected, and repeat no other."""
    objects = list(history.objects.values())
    usual = len(liked(objects)) / (len(objects) or 1)
    uses: Counter[str] = Counter()
    covered: list[set[str]] = []
    chosen: dict[str, Interest] = {}
    for candidate in candidates:
        positives = liked(candidate.items)
        ids = {item.object_id for item in positives}
        free = [item for item in positives if uses[item.object_id] < INTERESTS_PER_ITEM]
        cited = _enough(free, rule)
        if (
            not cited
            or name_key(candidate.name) in chosen
            or (rule.exceeded(signals(candidate.items)) and len(ids) < usual * len(candidate.items))
            or any(len(ids & other) > 0.6 * len(ids | other) for other in covered)
        ):
            continue
        uses.update(item.object_id for item in cited)
        covered.append(ids)
        rationale = (
            f"{candidate.reason}: {plural(len(ids), 'item')} with a positive signal, "
            f"{len(candidate.items) - len(ids):,} with a negative one."
        )
        chosen[name_key(candidate.name)] = cite(candidate.name, cited, rationale)
        if len(chosen) == most_interests(history):
            break
    return list(chosen.values())


def cite(name: str, items: Sequence[Engagement], rationale: str) -> Interest:
    """An interest whose excerpt quotes the start of its first two items."""
    quotes = (" ".join(one_line(item.object_text)[:120].split()[:20]) for item in items[:2])
    return Interest(name, [item.object_id for item in items], " | ".join(quotes), rationale)


def _enough(positives: Sequence[Engagement], rule: EvidenceRule) -> Sequence[Engagement]:
    """The best few, and more if the rule needs them. None if even all of them fall short."""
    if not rule.enough_positives(signals(positives)):
        return []
    count = MAX_CITATIONS
    while not rule.enough_positives(signals(positives[:count])):
        count += 1
    return positives[:count]
