"""What happened in a run, as data. A message is for people: no code reads it to learn anything.

Where a warning should be kept with the run, raise it as an event instead of logging it:

    warn(Event(Kind.BATCH_LOST, "A batch was lost."))

That logs the message, and adds the event to the list of the enclosing `collecting` block. `record`
does the second alone. `execute` collects from `Plan.build_pipeline` to the run's end, also in the
tasks that it starts and on Ray's workers. For what comes before that, `prepare_run` collects, and
`execute` stores the `events` that the prepared run carries.

`store remove` and `store forget` find events by their `entry` and `user_id`. So a message never
lists users: log such a list, and `record` an event for each of them.
"""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import NamedTuple

log = logging.getLogger(__name__)


class Kind(Enum):
    """The values are a file format. `analysis/health.py` says how long each holds."""

    # Of calls
    FAILED_CALL = "failed_call"  # of the evidence test, with its entry and user
    FAILED_TASTE_CALL = "failed_taste_call"  # likewise, of the taste test
    UNFINISHED_THINKING = "unfinished_thinking"
    REPLICA_SET_ASIDE = "replica_set_aside"
    BATCH_LOST = "batch_lost"
    WORKER_LOST = "worker_lost"

    # Of an entry, which each of them names
    CUT_REPLIES = "cut_replies"
    EMPTY_REPLIES = "empty_replies"
    NAME_TOO_LONG = "name_too_long"  # with its entry and user, where the caller knows them
    MISSING_PREDICTION = "missing_prediction"  # one for each user whom the predictions lack
    BASELINE_CANNOT_READ = "baseline_cannot_read"
    UNSURE_WHAT_WAS_SEEN = "unsure_what_was_seen"
    SAW_HIDDEN_ROWS = "saw_hidden_rows"
    STALE_RESULTS = "stale_results"

    # Of the judge or the mapper
    SELF_JUDGED = "self_judged"
    JUDGE_CANNOT_READ = "judge_cannot_read"

    # Of the board
    ORACLE_OF_OTHER_JUDGE = "oracle_of_other_judge"  # it lasts as long as the oracle file

    PRECISION_MISSED = "precision_missed"

    # Only in stores of 0.1.0
    CITED_HELD_OUT = "cited_held_out"
    CUT_PROMPTS = "cut_prompts"
    MIXED_MODELS = "mixed_models"
    JUDGE_CHANGED = "judge_changed"
    FAILED_EXAM = "failed_exam"
    OTHER = "other"  # a warning that is of none of these kinds


QUOTING = (Kind.NAME_TOO_LONG, Kind.JUDGE_CANNOT_READ, Kind.REPLICA_SET_ASIDE, Kind.OTHER)
"""Their messages may quote anybody's data. Unless it says whose, `store forget` erases each."""


class Event(NamedTuple):
    """Something that a run warned of. `entry` is a label; without one it is about the whole run.

    The engine knows no entries, and names a `model` instead, which `by_entry` turns into them.
    """

    kind: Kind
    message: str
    entry: str | None = None
    user_id: str | None = None
    model: str | None = None


def by_entry(
    event: Event, models: Mapping[str, str], judges: Collection[str | None]
) -> list[Event]:
    """An event about a model, once for each entry of that model. `models` is by label.

    One about a judge or a mapper is about the whole run.
    """
    labels = [label for label, model in models.items() if model == event.model]
    if not labels or event.model in judges:
        return [event]
    return [event._replace(entry=label) for label in labels]


_collected: ContextVar[list[Event] | None] = ContextVar("events", default=None)


@contextmanager
def collecting(events: list[Event]) -> Iterator[None]:
    """Add to `events` those of this block, and of the tasks that it starts, but of no other."""
    token = _collected.set(events)
    try:
        yield
    finally:
        _collected.reset(token)


def record(event: Event) -> None:
    """Keep an event with the run under way, if there is one."""
    if (events := _collected.get()) is not None:
        events.append(event)


def warn(event: Event) -> None:
    """Keep an event, and show its message."""
    record(event)
    log.warning("%s", event.message)
