"""What a run notices in its results: refusals, cut or empty replies, and hidden rows cited."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from gistbench.errors import EndpointError
from gistbench.records.events import Event, Kind, warn
from gistbench.records.evidence import EMPTY, REFUSED, UserOutcome, UserResult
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
        results, released = {}, []
        for label, result in outcome.results.items():
            if label in self._answered or not _all_refused(result):
                self._answered.add(label)
                results[label] = result
                released += self._held.pop(label, [])
            else:
                self._held[label].append(replace(outcome, results={label: result}, categories={}))
        return replace(outcome, results=results), released

    def check(self, *, at_end: bool) -> None:
        """Stop the run if an entry has had nothing but refusals, for many users or to the end."""
        for label, held in self._held.items():
            if at_end or len(held) >= MOST_REFUSED_USERS:
                raise EndpointError(
                    f"Every chunk sent to {label} was refused or filtered, for "
                    f"{plural(len(held), 'user')}, so nothing was stored for it. Check the account "
                    "and its content filter, then run again."
                )


def _all_refused(result: UserResult) -> bool:
    refused = sum(failure.reason == REFUSED for failure in result.failures)
    return 0 < refused == result.counters.chunks


class ResultWarnings:
    """Warns, once for each entry, of what makes its figures misleading."""

    def __init__(self) -> None:
        self._saw_future: set[str] = set()
        self._chunks: Counter[str] = Counter()
        self._spoiled: defaultdict[Kind, Counter[str]] = defaultdict(Counter)

    def note(self, outcome: UserOutcome) -> None:
        for label, result in outcome.results.items():
            self._chunks[label] += result.counters.chunks
            self._spoiled[Kind.CUT_REPLIES][label] += result.counters.truncated_chunks
            empty = sum(failure.reason == EMPTY for failure in result.failures)
            self._spoiled[Kind.EMPTY_REPLIES][label] += empty
            if result.held_out and result.held_out.hidden_cited and label not in self._saw_future:
                self._saw_future.add(label)
                message = (
                    f"{label} cites held-out objects, so its profiles saw the future. Those "
                    "citations count as invented. Make profiles from `gistbench convert log "
                    "--holdout`."
                )
                warn(Event(Kind.CITED_HELD_OUT, message, label))

    def warn_of_unusable_replies(self) -> None:
        """Warn of the entries whose replies were often cut off, or had no text at all."""
        for kind, wording in _UNUSABLE_REPLIES.items():
            for label, count in sorted(self._spoiled[kind].items()):
                if count > MOST_SPOILED_CHUNKS * self._chunks[label]:
                    share = f"{count:,} of {plural(self._chunks[label], 'chunk')} for {label}"
                    warn(Event(kind, wording.format(share), label))
