"""Profiles that were made elsewhere, read from a file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple

from gistbench.errors import InputError
from gistbench.files import StrPath, cell_text, column_key, id_text, read_records, shown, tidy
from gistbench.files.cells import MAX_FIELD_CHARACTERS, too_long
from gistbench.records.engagement import History
from gistbench.records.evidence import Extraction, Interest
from gistbench.seeds import digest

_SHAPE = (
    'A line looks like {"user_id": "1", "interests": [{"interest": "...", "item_ids": ["7"]}]}.'
)


class PredictionsProfiler:
    """Answers with ready interests for each user.

    Unless it `is_complete`, a user whom it lacks was not asked about, rather than left out.
    """

    def __init__(
        self, interests: Mapping[str, Sequence[Interest]], *, is_complete: bool = True
    ) -> None:
        self.is_complete = is_complete
        self._interests = dict(interests)
        self.user_ids = set(interests)

    @classmethod
    def from_file(cls, path: StrPath) -> "PredictionsProfiler":
        """Read and check JSON Lines of `{"user_id", "interests": [{"interest", "item_ids"}]}`."""
        interests: dict[str, list[Interest]] = {}
        places: dict[str, str] = {}
        for place, values, _ in read_records(path, ["user_id", "interests"]):
            user = id_text(values["user_id"], "user_id", place)
            if user in places:
                raise InputError(
                    f"{place}: the user {shown(user)} is also at {places[user]}. "
                    "Put all of a user's interests on one line."
                )
            places[user] = place
            interests[user] = checked_interests(values["interests"], place)
        return cls(interests)

    def fingerprint(self, user_id: str) -> str:
        """A digest that changes when this user's predictions do."""
        interests = self._interests.get(user_id)
        return digest(None if interests is None else [astuple(one) for one in interests])

    async def profile(self, history: History) -> Sequence[Extraction]:
        if history.user_id not in self._interests:
            return [Extraction(failure="not in the predictions file")]
        return [Extraction(self._interests[history.user_id])]


def checked_interests(given: object, place: str) -> list[Interest]:
    """A list of interests, from the objects of a file or of a Python caller."""
    listed = _list(given, "interests", place)
    return [_interest(one, f"{place}, interest {number}") for number, one in enumerate(listed, 1)]


def _interest(value: object, place: str) -> Interest:
    if isinstance(value, Interest):
        value = {**vars(value), "interest": value.name}
    if not isinstance(value, dict):
        raise InputError(f"{place} is {shown(value)}, not an object. {_SHAPE}")
    fields = {column_key(key): held for key, held in value.items()}
    name, excerpt, rationale = (
        tidy(cell_text(fields.get(column_key(key))))
        for key in ("interest", "evidence_excerpt", "brief_rationale")
    )
    if not name or isinstance(fields["interest"], list | dict):
        raise InputError(f'{place} has no name under "interest". {_SHAPE}')
    if max(map(len, (name, excerpt, rationale))) > MAX_FIELD_CHARACTERS:
        raise too_long(place)
    cited = _list(fields.get(column_key("item_ids")), "item_ids", place)
    return Interest(name, [id_text(id_, "an item id", place) for id_ in cited], excerpt, rationale)


def _list(value: object, name: str, place: str) -> list[object]:
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        found = "missing" if value is None else shown(value)
        raise InputError(f"{place}: {name} is {found}. It must be a list, even if empty. {_SHAPE}")
    # A set's order differs between processes, which would look like changed profiles.
    return sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)
