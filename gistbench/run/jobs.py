"""What `run`, `cite` and `audit` share: a count of progress, an estimate, and why work is left."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from gistbench.client.calls import CallFailedError
from gistbench.client.meter import Meter
from gistbench.client.prices import BATCH, Call, Price
from gistbench.records.evidence import MOST_UNJUDGED
from gistbench.records.usage import Ledger, Usage, new_ledger
from gistbench.text import plural

log = logging.getLogger(__name__)

ROWS_IN_MEMORY = 100_000
"""About how many rows of history the jobs under way may hold between them."""

# A batch can take a day, so far more users go through a stage together.
_ROWS_IN_BATCHES = 5_000_000
_FAILURES_SHOWN = 3


def rows_at_once(batch: bool) -> int:
    return _ROWS_IN_BATCHES if batch else ROWS_IN_MEMORY


class Unjudged(NamedTuple):
    """How many of the questions `asked` got no verdict. `owner` says whose they are."""

    left: int
    asked: int
    noun: str = "question"
    owner: str = ""

    @property
    def too_many(self) -> bool:
        return self.left > MOST_UNJUDGED * self.asked

    def __str__(self) -> str:
        whose = f" of {self.owner}" if self.owner else ""
        return (
            f"The judge left {self.left:,} of {plural(self.asked, self.noun)}{whose} unjudged; if "
            "that goes on, choose a stronger --judge."
        )


@dataclass
class Progress:
    """How far a command has come, in jobs that are called `noun`.

    Of those `done`, `earlier` were in the store already, and `unfinished` must be tried again. A
    study has a part for each of its runs.
    """

    noun: str
    total: int = 0
    done: int = 0
    earlier: int = 0
    unfinished: int = 0
    failed_calls: int = 0
    last_error: str = ""
    parts: Sequence["Progress"] = ()

    def overall(self) -> "Progress":
        """The jobs so far, with those of all the parts."""
        parts = [self, *self.parts]
        return Progress(
            self.noun,
            total=sum(part.total for part in parts),
            done=sum(part.done for part in parts),
            earlier=sum(part.earlier for part in parts),
        )

    def add_jobs(self, total: int, pending: int) -> None:
        """Take on `total` more jobs, of which all but `pending` were done earlier."""
        self.total += total
        self.done += total - pending
        self.earlier += total - pending

    def record_failure(self, error: str, context: str = "") -> None:
        """Note a call that got no reply. Only the first few are warned of."""
        self.failed_calls += 1
        self.last_error = error
        level = logging.WARNING if self.failed_calls <= _FAILURES_SHOWN else logging.DEBUG
        log.log(level, "%s", f"{context} {error}".lstrip())

    @contextmanager
    def job(self) -> Iterator[None]:
        """Count the block as one job. A failed call leaves it unfinished, and stops no other."""
        try:
            yield
        except CallFailedError as error:
            self.record_failure(str(error))
            self.unfinished += 1
        self.done += 1

    def why_incomplete(self, unjudged: Iterable[Unjudged] = ()) -> str | None:
        """Why the command must be run again (the message of exit 3), or None if it need not."""
        reasons = []
        if self.unfinished:
            reasons.append(f"{plural(self.unfinished, self.noun)} of {self.total:,} unfinished.")
        must_resume = self.unfinished or self.failed_calls
        reasons += [str(one) for one in unjudged if one.too_many or (one.left and must_resume)]
        if self.failed_calls:
            reasons.append(f"The last failed call: {self.last_error}")
        return " ".join([*reasons, "Run the same command to go on."]) if reasons else None


ShowProgress = Callable[[Progress, Meter], AbstractAsyncContextManager[None]]
"""Displays a command's progress and spending for as long as its block runs."""


def show_nothing(progress: Progress, meter: Meter) -> AbstractAsyncContextManager[None]:
    return nullcontext()


@dataclass
class Estimate:
    """What `--dry-run` finds. `subject` is what it covers, such as `100 users`.

    `usage` leaves out the replies that are `cached`.
    """

    subject: str
    assumptions: str
    usage: Ledger = field(default_factory=new_ledger)
    prices: dict[str, Price | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    cached: int = 0

    def add(self, stage: str, model: str, price: Price | None, usage: Usage) -> None:
        self.prices[model] = price
        self.usage[stage, model] += usage


def priced_usage(
    calls: int, input_tokens: int, output_tokens: int, price: Price | None, *, batch: bool = False
) -> Usage:
    """The usage of calls that are yet to be made, with no discount for cached tokens."""
    if not price:
        return Usage(calls, input_tokens, output_tokens=output_tokens, unpriced=calls)
    count = max(calls, 1)
    each = Call(input_tokens / count, output_tokens / count, tier=BATCH if batch else "")
    dollars = count * price.of(each)
    return Usage(calls, input_tokens, output_tokens=output_tokens, dollars=dollars)
