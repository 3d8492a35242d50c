"""How runs went: who is unfinished, and which warnings still hold."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from gistbench.records.events import Event, Kind
from gistbench.store import taste
from gistbench.store.boards import StoredBoard
from gistbench.store.database import Database
from gistbench.store.events import board_events
from gistbench.store.queries import result_summaries
from gistbench.store.runs import DONE, Run, has_results
from gistbench.text import listing, plural

# Events of where a run stood, and not of its results. The next run repeats those that still hold.
_OF_PROGRESS = (
    Kind.STALE_RESULTS,
    Kind.PRECISION_MISSED,
    Kind.REPLICA_SET_ASIDE,
    Kind.BATCH_LOST,
    Kind.WORKER_LOST,
)

# The kinds that cast doubt on results. `{}` is such as ` for 2 users of weak`, or nothing.
_DOUBTS = {
    Kind.MISSING_PREDICTION: "Predictions are missing{}. Such users score 0.",
    Kind.UNSURE_WHAT_WAS_SEEN: "No lift is measured{}, as ready profiles may have seen the hidden "
    "rows. Make them from what `convert log --holdout` writes, and give `run` that --holdout.",
    Kind.SAW_HIDDEN_ROWS: "No lift is measured{}, as the profiles saw hidden objects. Make them "
    "from what `convert log --holdout` writes.",
    Kind.CUT_PROMPTS: "A server may have cut prompts silently{}.",
    Kind.CUT_REPLIES: "Replies were often cut off at the output cap{}, which loses interests.",
    Kind.EMPTY_REPLIES: "Replies were often empty{}, which counts against the model.",
    Kind.UNFINISHED_THINKING: "Thinking used up the output cap before the answer was whole{}.",
    Kind.NAME_TOO_LONG: "Names that were too long for the judge count as not verified{}.",
    Kind.MIXED_MODELS: "A model was served under two names, so results may mix two models{}.",
    Kind.BASELINE_CANNOT_READ: "The log is in another script, and baselines read only English{}.",
    Kind.JUDGE_CHANGED: "The judge was served under several names, so its verdicts may differ.",
    Kind.JUDGE_CANNOT_READ: "An embedded judge that reads English met text in another script.",
    Kind.FAILED_EXAM: "The judge or the mapper did not pass the exam, so verdicts may be poor.",
    Kind.ORACLE_OF_OTHER_JUDGE: "The board's oracle file was made with another judge.",
}


def unfinished_users(db: Database, stored: StoredBoard) -> dict[str, set[str]]:
    """By label, the users whom failed calls or the judge's failures have left unfinished."""
    labels = [*stored.entries, *(label for run in stored.runs for label in run.details.entries)]
    unfinished = {
        label: {one.user_id for one in result_summaries(db, stored.id, label) if not one.finished}
        for label in dict.fromkeys(labels)
    }
    return {label: users for label, users in unfinished.items() if users}


def unended_runs(stored: StoredBoard) -> list[str]:
    """A sentence for each run that did not end well, unless a later one took up its entries."""
    notes = []
    for run, labels in _latest_runs(stored):
        if run.status != DONE:
            entries = f" of {listing(labels)}" if labels else ""
            shard = " (shard {}/{})".format(*run.details.shard) if run.details.shard else ""
            notes.append(f"The last run{entries}{shard} is recorded as {run.status}.")
    return notes


def current_warnings(db: Database, stored: StoredBoard) -> list[str]:
    """What the runs warned of and the engine adapted, each once, without what is since put right.

    These can quote data and URLs. An entry's latest run is heard even if it stored no result.
    """
    standing, events = _Standing(db, stored), board_events(db, stored.id)
    notes = []
    for run in stored.runs:
        notes += [one.message for one in events[run.id] if standing.is_current(run, one)]
        if standing.is_latest(run) or has_results(db, run):
            notes += _observations(run)
    return list(dict.fromkeys(notes))


def doubts(db: Database, stored: StoredBoard) -> list[str]:
    """A sentence for each kind of event that still casts doubt on the board's results.

    They are made from kinds, labels and counts, never from messages, so anyone may see them.
    """
    standing, events = _Standing(db, stored), board_events(db, stored.id)
    by_kind: defaultdict[Kind, list[Event]] = defaultdict(list)
    for run in stored.runs:
        for event in events[run.id]:
            if standing.holds(run, event):
                by_kind[event.kind].append(event)
    return [text.format(_whose(by_kind[kind])) for kind, text in _DOUBTS.items() if by_kind[kind]]


def _whose(events: Sequence[Event]) -> str:
    """The entries that these events are about, each with its number of users if they name any."""
    users: defaultdict[str | None, set[str | None]] = defaultdict(set)
    for event in events:
        users[event.entry].add(event.user_id)
    if None in users:
        return ""
    return " for " + listing(
        label if None in own else f"{plural(len(own), 'user')} of {label}"
        for label, own in users.items()
    )


class _Standing:
    """What has become of a board's runs, which decides whether their events still hold."""

    def __init__(self, db: Database, stored: StoredBoard) -> None:
        self._db, self._stored = db, stored
        self._latest = {run.id: labels for run, labels in _latest_runs(stored)}

    def holds(self, run: Run, event: Event) -> bool:
        """Whether the event bears on the board as it is now."""
        if event.kind is Kind.FAILED_CALL:  # until its user is finished
            return event.user_id in self._unfinished.get(event.entry or "", ())
        if event.kind is Kind.FAILED_TASTE_CALL:
            return event.user_id in self._unfinished_tastes.get(event.entry or "", ())
        if event.kind in (Kind.UNSURE_WHAT_WAS_SEEN, Kind.SAW_HIDDEN_ROWS):  # until it has lift
            place = (self._db, self._stored.id, event.entry or "")
            return self.is_latest(run, event.entry) and not taste.load_results(*place)
        if event.kind in _OF_PROGRESS:  # until its entry is run again
            return self.is_latest(run, event.entry)
        if event.kind is Kind.ORACLE_OF_OTHER_JUDGE:  # until the board gets another oracle file
            return [run] == [one for one in self._stored.runs if one.details.set_oracle][-1:]
        if event.kind is Kind.JUDGE_CHANGED:  # until the results of one name are left
            return len(self._judges_served_names()) > 1
        return has_results(self._db, run, event.entry, event.user_id)  # until they are replaced

    def is_current(self, run: Run, event: Event) -> bool:
        is_news = self.is_latest(run, event.entry) and event.user_id is None
        return is_news or self.holds(run, event)

    def is_latest(self, run: Run, label: str | None = None) -> bool:
        return run.id in self._latest and label in (None, *self._latest[run.id])

    @cached_property
    def _unfinished(self) -> dict[str, set[str]]:
        return unfinished_users(self._db, self._stored)

    @cached_property
    def _unfinished_tastes(self) -> dict[str, set[str]]:
        db, stored = self._db, self._stored
        return {label: taste.unfinished_users(db, stored.id, label) for label in stored.entries}

    def _judges_served_names(self) -> set[str]:
        runs = (run for run in self._stored.runs if has_results(self._db, run))
        return {name for run in runs for name in run.details.served_as(self._stored.board.judge)}


def _observations(run: Run) -> list[str]:
    notes = []
    for model, seen in run.details.observations.items():
        notes += [f"{model} was served as {n}." for n in seen.get("served_as", ()) if n != model]
        notes += [f"Adapted for {model}: {change}." for change in seen.get("adaptations", ())]
    return notes


def _latest_runs(stored: StoredBoard) -> list[tuple[Run, list[str]]]:
    """Each run that is the last of some entries, or of their shard, with those entries' labels."""
    latest = []
    for position, run in enumerate(stored.runs, 1):
        later = [other.details for other in stored.runs[position:]]
        again = [other for other in later if other.shard in (None, run.details.shard)]
        taken_up = {label for other in again for label in other.entries}
        labels = [one for one in run.details.entries if one in stored.entries.keys() - taken_up]
        if labels or not later:
            latest.append((run, labels))
    return latest
