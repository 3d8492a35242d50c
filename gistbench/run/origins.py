"""Keep a run from mixing its results with stored ones of another origin, or replacing them unasked.

An origin is calls or a file, the prompt as sent, and the model that the server reports. The last is
known only from a reply, so the engine checks it: see `CachedChat.continue_from`.
"""

import logging
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from gistbench.client.calls import is_local
from gistbench.errors import InputError
from gistbench.profilers.predictions import PredictionsProfiler
from gistbench.records.board import Entry
from gistbench.records.outcome import EVIDENCE, TASTE, TestName
from gistbench.run.connections import find_local, url_of
from gistbench.run.plan import Plan
from gistbench.run.settings import ModelSettings, RunSettings
from gistbench.store import origins
from gistbench.store.boards import board_id_of
from gistbench.store.database import Database
from gistbench.store.runs import list_runs
from gistbench.store.taste import board_groups
from gistbench.text import listing

log = logging.getLogger(__name__)


class Continuation(NamedTuple):
    """What an entry's new replies must agree with.

    They are `served_as` one of these names, if any is known. A cached one must be from `since` the
    entry's last --fresh run.
    """

    served_as: set[str]
    since: float


def check_origins(
    settings: RunSettings, plan: Plan, db: Database | None
) -> dict[str, Continuation]:
    """Refuse a run that does not fit the stored entries. Returns what each continues, by label."""
    _check_names_are_distinct(settings, plan)
    board_id = board_id_of(db, plan.board) if db else None
    if not db or not board_id:
        return {}
    return {
        entry.label: _check_entry(settings, plan, entry, model, db, board_id)
        for entry, model in zip(plan.entries, settings.models, strict=True)
    }


def _check_names_are_distinct(settings: RunSettings, plan: Plan) -> None:
    """Replies are cached by a model's name, so one name cannot stand for two servers' models."""
    urls: dict[str, str | None] = {}
    for entry, model in zip(plan.entries, settings.models, strict=True):
        if plan.is_prompted(entry):
            url = url_of(model.connection, model.name)
            if urls.setdefault(entry.model, url) != url:
                raise InputError(
                    f"{entry.model} is at both {urls[entry.model]} and {url}. Give replicas to "
                    "one model together, and serve different models under different names."
                )


def _check_entry(
    settings: RunSettings,
    plan: Plan,
    entry: Entry,
    model: ModelSettings,
    db: Database,
    board_id: int,
) -> Continuation:
    label = entry.label
    other_name = (
        "Give this one another --label, or drop the stored one with `gistbench store remove -m "
        f"{shlex.quote(label)}`."
    )
    if (stored := origins.stored_entry(db, board_id, label)) and not stored.is_like(entry):
        raise InputError(
            f"This board has {label} already, as {stored.default_label} and not "
            f"{entry.default_label}. {other_name}"
        )
    from_file = label in plan.predictions
    kinds = {
        bool(fingerprint)
        for test in (EVIDENCE, TASTE)
        for fingerprint in origins.stored_fingerprints(db, board_id, label, test).values()
    }
    if kinds and from_file not in kinds:
        held, new = ("a model's calls", "ready profiles")
        if not from_file:
            held, new = new, held
        raise InputError(
            f"The stored results of {label} come from {held}, and {new} would replace them. "
            f"{other_name}"
        )

    earlier = origins.entry_origins(db, board_id, entry, settings.engine.fresh_since)
    noun = plan.dataset.config.object_name
    nouns = {origin.object_name for origin in earlier}
    if nouns and noun not in nouns and entry.uses_object_name and not from_file:
        raise InputError(
            f"The stored results of {label} call an object {earlier[-1].object_name!r}, and this "
            f"run would call it {noun!r}. Give the same --object-name, another --label for a new "
            "entry, or --fresh to replace them."
        )
    if plan.is_prompted(entry) and earlier:
        url = url_of(model.connection, model.name)
        urls = [origin.url for origin in earlier if origin.url]
        if url and urls and url not in urls:
            log.warning(
                "%s was at %s, and is now at %s. Its stored results and replies are kept. If this "
                "is another model, give --fresh to replace them, or serve it under another name.",
                label,
                urls[-1],
                url,
            )
    served_as = origins.served_names(earlier)
    if is_local(entry.model) and served_as and not settings.same_model:
        _check_same_weights(entry, served_as)
    return Continuation(served_as, _last_renewed(db, board_id, label, settings))


def _check_same_weights(entry: Entry, earlier: set[str]) -> None:
    """A finished entry makes no call, so no reply would show that it has been trained again."""
    if (identity := find_local(entry.model).identity) not in earlier:
        raise InputError(
            f"The stored results of {entry.label} come from {listing(sorted(earlier))}, and it is "
            f"now {identity}. Give another --label for a new entry, or --fresh to replace them."
        )


def _last_renewed(db: Database, board_id: int, label: str, settings: RunSettings) -> float:
    """When the last --fresh run began that put this entry's (and shard's) results out of date."""
    shards = (None, list(settings.shard) if settings.shard else None)
    return max(
        (
            run.details.fresh_since
            for run in list_runs(db)
            if run.board_id == board_id
            and label in run.details.renewed
            and run.details.shard in shards
        ),
        default=0.0,
    )


def outdated_users(
    settings: RunSettings, plan: Plan, label: str, test: TestName, db: Database, board_id: int
) -> list[str]:
    """The users whose stored results this run's would not match: other profiles, or older calls.

    A shard answers only for its own users.
    """
    if label in plan.predictions:
        stored = origins.stored_fingerprints(db, board_id, label, test)
        users = _with_other_profiles(plan.predictions[label].profiler, test, stored)
    else:
        users = origins.users_stored_before(db, board_id, label, test, settings.engine.fresh_since)
    if not settings.shard:
        return users
    if test == EVIDENCE:
        return settings.shard.of(users)
    groups = settings.shard.of_groups(board_groups(db, board_id))
    return sorted({user for group in groups for user in group.members}.intersection(users))


def _with_other_profiles(
    predictions: PredictionsProfiler, test: TestName, stored: Mapping[str, str]
) -> list[str]:
    changed = [user for user, held in stored.items() if held != predictions.fingerprint(test, user)]
    if predictions.is_complete or not predictions.profiles(test).keys().isdisjoint(changed):
        return changed
    return []  # a function was asked about this run's users alone, and has not changed for them
