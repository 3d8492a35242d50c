"""What a run notices in its results: refusals, and cut or empty replies."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gistbench.errors import EndpointError
from gistbench.records.events import Event, Kind, warn
from gistbench.records.evidence import EMPTY, NO_ANSWER
from gistbench.records.outcome import EVIDENCE, TASTE, TestName, UserOutcome
from gistbench.text import plural

MOST_REFUSED_USERS = 10
MOST_SPOILED_CALLS = 0.1

_CALL_NOUNS = {EVIDENCE: "chunk", TASTE: "taste prompt"}

_UNUSABLE_REPLIES = {
    Kind.CUT_REPLIES: "Replies were cut off at the output cap, which loses interests: {}. Raise "
    "--max-tokens, or lower --chunk-size.",
    Kind.EMPTY_REPLIES: "Replies were empty, which counts against the model: {}. Its server "
    "answered other prompts, so the model itself ended these with no answer.",
}


class Refusals:
    """Holds back an entry's results for as long as every reply was refused or empty.

    A filter refuses some histories, and those count against the model. No answer to any of them is
    a blocked account or a misconfigured server, which must not become a score of 0.
    """

    def __init__(self, answered: Iterable[str]) -> None:
        self._answered = set(answered)
        self._held: defaultdict[str, list[UserOutcome]] = defaultdict(list)

    def screen(self, outcome: UserOutcome) -> tuple[UserOutcome, list[UserOutcome]]:
        """The part of `outcome` that may be stored, and earlier outcomes that now may be too."""
        released = []
        calls = list(_profile_calls(outcome))
        for label in dict.fromkeys(one.label for one in calls):
            own = [one for one in calls if one.label == label]
            refused = sum(failure in NO_ANSWER for one in own for failure in one.failures)
            if label in self._answered or not 0 < refused == sum(one.made for one in own):
                self._answered.add(label)
                released += self._held.pop(label, [])
            else:
                self._held[label].append(replace(outcome.of({label}), categories={}))
        return outcome.of(self._answered), released

    def check(self, *, at_end: bool) -> None:
        """Stop the run if an entry has had nothing but refusals, for many users or to the end."""
        for label, held in self._held.items():
            if at_end or len(held) >= MOST_REFUSED_USERS:
                noun = _CALL_NOUNS[EVIDENCE if held[0].results else TASTE]
                raise EndpointError(
                    f"Every {noun} sent to {label} was refused, filtered or answered with nothing, "
                    f"for {plural(len(held), 'user')}, so nothing was stored for it. Check the "
                    "account, its content filter and the server's chat template, then run again."
                )


class _Calls(NamedTuple):
    """How an entry's calls for one user's profile went. `failures` has the reason for each."""

    label: str
    test: TestName
    made: int
    cut: int
    failures: list[str]


def _profile_calls(outcome: UserOutcome) -> Iterator[_Calls]:
    """The chunks of each entry's evidence test, and the one call of its taste test."""
    for label, result in outcome.results.items():
        counters, reasons = result.counters, [failure.reason for failure in result.failures]
        yield _Calls(label, EVIDENCE, counters.chunks, counters.truncated_chunks, reasons)
    for label, taste in outcome.tastes.items():
        profile = taste.profile
        yield _Calls(
            label, TASTE, 1, profile.truncated, [profile.failure] if profile.failure else []
        )


class ResultWarnings:
    """Warns, once for each entry, of what makes its figures misleading.

    The tests are counted apart, since a user's many chunks would hide their one taste prompt.
    """

    def __init__(self) -> None:
        self._calls: Counter[tuple[str, TestName]] = Counter()
        self._spoiled: Counter[tuple[Kind, str, TestName]] = Counter()

    def note(self, outcome: UserOutcome) -> None:
        for calls in _profile_calls(outcome):
            label, test = calls.label, calls.test
            self._calls[label, test] += calls.made
            self._spoiled[Kind.CUT_REPLIES, label, test] += calls.cut
            self._spoiled[Kind.EMPTY_REPLIES, label, test] += calls.failures.count(EMPTY)

    def warn_of_unusable_replies(self) -> None:
        """Warn of the entries whose replies were often cut off, or had no text at all."""
        for kind, wording in _UNUSABLE_REPLIES.items():
            for label in sorted({label for label, _ in self._calls}):
                if shares := self._spoiled_shares(kind, label):
                    warn(Event(kind, wording.format(f"{' and '.join(shares)} for {label}"), label))

    def _spoiled_shares(self, kind: Kind, label: str) -> list[str]:
        shares = []
        for test, noun in _CALL_NOUNS.items():
            spoiled, calls = self._spoiled[kind, label, test], self._calls[label, test]
            if spoiled > MOST_SPOILED_CALLS * calls:
                shares.append(f"{spoiled:,} of {plural(calls, noun)}")
        return shares
