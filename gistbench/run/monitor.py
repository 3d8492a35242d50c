"""What a run notices in its results: refusals, and cut or empty replies."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from gistbench.errors import EndpointError
from gistbench.records.events import Event, Kind, warn
from gistbench.records.evidence import EMPTY, REFUSED
from gistbench.records.outcome import UserOutcome
from gistbench.text import plural

MOST_REFUSED_USERS = 10
MOST_SPOILED_CHUNKS = 0.1

_UNUSABLE_REPLIES = {
    Kind.CUT_REPLIES: "Replies were cut off at the output cap, which loses interests: {}. Raise "
    "--max-tokens, or lower --chunk-size.",
    Kind.EMPTY_REPLIES: "Replies were empty, which counts against the model: {}. If the endpoint "
    "is at fault, as when it returns the answer as reasoning, fix it and run with --fresh.",
}


class Refusals:
    """Holds back an entry's results for as long as its endpoint has refused every chunk.

    A filter refuses some chunks, and those count against the model. One that refuses them all is a
    blocked account or a misconfigured gateway, which must not become a score of 0.
    """

    def __init__(self, answered: Iterable[str]) -> None:
        self._answered = set(answered)
        self._held: defaultdict[str, list[UserOutcome]] = defaultdict(list)

    def screen(self, outcome: UserOutcome) -> tuple[UserOutcome, list[UserOutcome]]:
        """The part of `outcome` that may be stored, and earlier outcomes that now may be too."""
        released = []
        for label, calls in _profile_calls(outcome).items():
            if label in self._answered or not 0 < calls.failures[REFUSED] == calls.count:
                self._answered.add(label)
                released += self._held.pop(label, [])
            else:
                self._held[label].append(replace(outcome.of({label}), categories={}))
        return outcome.of(self._answered), released

    def check(self, *, at_end: bool) -> None:
        """Stop the run if an entry has had nothing but refusals, for many users or to the end."""
        for label, held in self._held.items():
            if at_end or len(held) >= MOST_REFUSED_USERS:
                raise EndpointError(
                    f"Every chunk sent to {label} was refused or filtered, for "
                    f"{plural(len(held), 'user')}, so nothing was stored for it. Check the account "
                    "and its content filter, then run again."
                )


@dataclass
class _Calls:
    """How an entry's calls for profiles went. `failures` counts by reason."""

    count: int = 0
    cut: int = 0
    failures: Counter[str | None] = field(default_factory=Counter)


def _profile_calls(outcome: UserOutcome) -> dict[str, _Calls]:
    """By label, over the chunks of the evidence test and the one call of the taste test."""
    calls: defaultdict[str, _Calls] = defaultdict(_Calls)
    for label, result in outcome.results.items():
        reasons: Counter[str | None] = Counter(failure.reason for failure in result.failures)
        calls[label] = _Calls(result.counters.chunks, result.counters.truncated_chunks, reasons)
    for label, taste in outcome.tastes.items():
        calls[label].count += 1
        calls[label].cut += taste.profile.truncated
        calls[label].failures[taste.profile.failure] += 1
    return calls


class ResultWarnings:
    """Warns, once for each entry, of what makes its figures misleading."""

    def __init__(self) -> None:
        self._chunks: Counter[str] = Counter()
        self._spoiled: defaultdict[Kind, Counter[str]] = defaultdict(Counter)

    def note(self, outcome: UserOutcome) -> None:
        for label, calls in _profile_calls(outcome).items():
            self._chunks[label] += calls.count
            self._spoiled[Kind.CUT_REPLIES][label] += calls.cut
            self._spoiled[Kind.EMPTY_REPLIES][label] += calls.failures[EMPTY]

    def warn_of_unusable_replies(self) -> None:
        """Warn of the entries whose replies were often cut off, or had no text at all."""
        for kind, wording in _UNUSABLE_REPLIES.items():
            for label, count in sorted(self._spoiled[kind].items()):
                if count > MOST_SPOILED_CHUNKS * self._chunks[label]:
                    share = f"{count:,} of {plural(self._chunks[label], 'chunk')} for {label}"
                    warn(Event(kind, wording.format(share), label))
