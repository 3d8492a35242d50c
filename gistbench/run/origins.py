"""Keep a run from mixing its results with stored ones of another origin, or replacing them unasked.

An origin is calls or a file, the prompt as sent, the endpoint, and the model that the server
reports. The last is known only from a reply, so the engine checks it: see `CachedChat`.
"""

import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from gistbench.client.calls import is_local
from gistbench.errors import InputError
from gistbench.records.board import Entry
from gistbench.records.outcome import EVIDENCE, TASTE
from gistbench.records.places import CLIENT_PREFIX, replicas_of
from gistbench.run.connections import Connection, find_local, place_of
from gistbench.run.plan import Plan, Role
from gistbench.run.settings import RunSettings
from gistbench.store import origins
from gistbench.store.boards import board_id_of, boards_by_id, stored_board
from gistbench.store.database import Database
from gistbench.store.runs import FAILED, Run, RunDetails, list_runs
from gistbench.text import listing


@dataclass(frozen=True)
class Continuation:
    """What a model's or a judge's new replies must agree with.

    They are `served_as` one of these names, if any is known. A cached one must be from `since` the
    last --fresh run. It has `moved_from` these places, under --same-model. Under --fresh, it may be
    at a place that `is_new`.
    """

    served_as: set[str] = field(default_factory=set)
    since: float = 0.0
    moved_from: set[str] = field(default_factory=set)
    is_new: bool = False


Continuations = dict[tuple[Role, str], Continuation]
"""By role, and by a model's label or a judge's name."""


def check_origins(settings: RunSettings, plan: Plan, db: Database | None) -> Continuations:
    """Refuse a run that does not fit the stored results. Returns what each model continues."""
    if not db:
        return {}
    history = _History(settings, db, board_id_of(db, plan.board))
    continuations = {}
    for entry, model in zip(plan.entries, settings.models, strict=True):
        if history.board_id:
            _check_entry(settings, plan, entry, db, history.board_id)
        if plan.is_prompted(entry):
            continuations[Role.MODEL, entry.label] = history.of_entry(entry, model.connection)
    for role, judge in ((Role.JUDGE, settings.judge), (Role.MAPPER, settings.mapper)):
        if judge and judge.name and judge.makes_calls:
            continuations[role, judge.name] = history.of_judge(judge.name, judge.connection)
    return continuations


class _History:
    """Where the store's results came from: those of this board, or else those of any."""

    def __init__(self, settings: RunSettings, db: Database, board_id: int | None) -> None:
        self._settings, self._db, self.board_id = settings, db, board_id
        self._engine = settings.engine
        self._boards = boards_by_id(db)  # nothing of an older one can be mixed with this run
        runs = list_runs(db, even_failed=True)
        self._runs = [run for run in runs if not self._boards[run.board_id].is_older]

    def of_entry(self, entry: Entry, connection: Connection) -> Continuation:
        label, place = entry.label, place_of(connection, entry.model)
        if self.board_id and connection.is_named:
            self._check_not_a_copy(entry, place, self.board_id)
        return self._continuation(
            label,
            entry.model,
            connection,
            lambda run: run.model_urls.get(label),
            [run for run in self._runs if label in run.details.entries],
            label,
        )

    def of_judge(self, name: str, connection: Connection) -> Continuation:
        own = [
            run
            for run in self._runs
            if name in (run.details.observations.keys() & self._judges_of(run.board_id))
        ]
        if connection is not self._settings.judge.connection and self._settings.judge.makes_calls:
            # Only the judge's place is recorded, so a mapper elsewhere is held to its served name.
            return self._continuation(name, name, connection, lambda run: None, own, None)
        who = f"The judge {name}"
        return self._continuation(who, name, connection, lambda run: run.judge_url, own, None)

    def _judges_of(self, board_id: int) -> set[str | None]:
        return {self._boards[board_id].judge, self._boards[board_id].mapper}

    def _continuation(
        self,
        who: str,
        model: str,
        connection: Connection,
        place_in: Callable[[RunDetails], str | None],
        runs: Sequence[Run],
        label: str | None,
    ) -> Continuation:
        """`runs` are those that asked the model, which is an entry if it has a `label`."""
        engine, place = self._engine, place_of(connection, model)
        behind = self._behind_results(runs, label)
        was_at = self._places(behind, place_in)
        is_new = bool(place and was_at) and was_at.isdisjoint(replicas_of(place))
        if is_new and connection.is_named and not (engine.same_model or engine.fresh):
            raise _moved(who, was_at, place or "", is_entry=label is not None)

        current = origins.runs_with_results(self._db, label, engine.fresh_since)
        served_as = {
            name
            for run in behind
            if run.board_id == self.board_id and run.id in current
            for name in run.details.served_as(model, place_in(run.details))
        }
        if is_local(model) and served_as and not engine.same_model:
            _check_same_weights(who, model, served_as)
        moved_from = was_at or self._places(runs, place_in) if engine.same_model else set()
        since = self._last_renewed(label) if label else 0.0
        return Continuation(served_as, since, moved_from, is_new and not engine.same_model)

    def _behind_results(self, runs: Sequence[Run], label: str | None) -> list[Run]:
        """The runs that made current results, and later ones that vouched for another place."""
        current = origins.runs_with_results(self._db, label)
        made = [run for run in runs if run.id in current]
        if not (made := [run for run in made if run.board_id == self.board_id] or made):
            return []
        later = runs[runs.index(made[0]) :]
        return made + [run for run in later if run.details.same_model and run.status != FAILED]

    def _places(
        self, runs: Sequence[Run], place_in: Callable[[RunDetails], str | None]
    ) -> set[str]:
        """Another shard may have a server of its own, and is held only to its served name."""
        own = self._settings.recorded_shard
        alike = [run.details for run in runs if not own or run.details.shard in (None, own)]
        return {replica for run in alike for replica in replicas_of(place_in(run))}

    def _last_renewed(self, label: str) -> float:
        """When the last --fresh run began that outdated this entry's (and shard's) results."""
        shards = (None, self._settings.recorded_shard)
        runs = [run.details for run in self._runs if run.board_id == self.board_id]
        own = [run for run in runs if label in run.renewed and run.shard in shards]
        return max((run.fresh_since for run in own), default=0.0)

    def _check_not_a_copy(self, entry: Entry, place: str | None, board_id: int) -> None:
        """A new label for a stored entry's settings suggests that the server has another model."""
        stored = stored_board(self._db, board_id)
        if (
            not stored
            or entry.label in stored.entries
            or self._engine.same_model
            or self._engine.fresh
        ):
            return
        for label, other in stored.entries.items():
            if other.is_like(entry) and stored.places_of(label) & replicas_of(place):
                raise InputError(
                    f"{entry.label} has the model name, settings and endpoint of {label}, so it "
                    "would get the same cached replies. Give --fresh if the server now has another "
                    "model, or --same-model for a copy."
                )


def _moved(who: str, was_at: Collection[str], place: str, *, is_entry: bool) -> InputError:
    if place.startswith(CLIENT_PREFIX):
        ways = "Give same_model=True if it is the same model, or fresh=True to replace the results"
        other = "give it a name of its own"
    else:
        ways = "Give --same-model if the server has moved, or --fresh to replace the results"
        other = "give another --label" if is_entry else "say where it is with --judge-base-url"
    return InputError(
        f"{who} was at {listing(sorted(was_at))}, and this run would ask {place}, which may be "
        f"another model. {ways}, or {other}."
    )


def _check_entry(
    settings: RunSettings, plan: Plan, entry: Entry, db: Database, board_id: int
) -> None:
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


def _check_same_weights(who: str, model: str, earlier: set[str]) -> None:
    """A finished run makes no call, so no reply would show that a model has been trained again."""
    if (identity := find_local(model).identity) not in earlier:
        raise InputError(
            f"{who} was {listing(sorted(earlier))} for the stored results, and is now {identity}. "
            "Give --fresh to replace them, or another --label for a new entry."
        )
