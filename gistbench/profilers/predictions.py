"""Profiles that were made elsewhere: read from a file, or given by a Python caller."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from gistbench.errors import InputError
from gistbench.files import StrPath, cell_text, column_key, id_text, read_records, shown, tidy
from gistbench.files.cells import MAX_FIELD_CHARACTERS, too_long
from gistbench.records.engagement import History
from gistbench.records.evidence import Extraction, Interest
from gistbench.records.outcome import EVIDENCE, TestName
from gistbench.records.taste import TasteProfile
from gistbench.seeds import digest
from gistbench.text import listing

_SHAPE = (
    'A line looks like {"user_id": "1", "interests": [{"interest": "...", "item_ids": ["7"]}]}.'
)
_PARTS = ("interests", "likes", "dislikes")
_LONGEST_LIST = 1_000_000
NOT_PREDICTED = "not in the predictions file"
WHOLE_HISTORY = "saw_whole_history"
"""The key by which a record says that it was made from hidden rows too."""


class ReadyProfile(NamedTuple):
    """One user's profile. `interests` is None where it has only likes and dislikes."""

    interests: list[Interest] | None
    taste: TasteProfile


@dataclass(frozen=True)
class PredictionsProfiler:
    """Answers with the ready profiles for each test, by user."""

    for_evidence: Mapping[str, ReadyProfile]
    for_taste: Mapping[str, ReadyProfile]
    saw_whole_history: bool = False

    @classmethod
    def from_file(cls, path: StrPath) -> "PredictionsProfiler":
        """Read and check JSON Lines of `{"user_id", "interests", "likes", "dislikes"}`."""
        profiles: dict[str, ReadyProfile] = {}
        places: dict[str, str] = {}
        records = read_records(path, ["user_id"], [*_PARTS, WHOLE_HISTORY])
        for place, values, _ in records:
            user = id_text(values["user_id"], "user_id", place)
            if user in places:
                raise InputError(
                    f"{place}: the user {shown(user)} is also at {places[user]}. "
                    "Put all of a user's interests on one line."
                )
            places[user] = place
            profiles[user] = checked_profile({part: values.get(part) for part in _PARTS}, place)
        return cls(profiles, profiles, any(one.values.get(WHOLE_HISTORY) for one in records))

    def profiles(self, test: TestName) -> Mapping[str, ReadyProfile]:
        return self.for_evidence if test == EVIDENCE else self.for_taste

    def has(self, test: TestName, user_id: str) -> bool:
        """Whether it holds what this test takes. Likes alone are no answer to the evidence test."""
        profile = self.profiles(test).get(user_id)
        return profile is not None and (test != EVIDENCE or profile.interests is not None)

    @property
    def has_interests(self) -> bool:
        return any(self.has(EVIDENCE, user_id) for user_id in self.for_evidence)

    def fingerprint(self, test: TestName, user_id: str) -> str:
        """A digest that changes when what this test takes of the user's profile does."""
        if not self.has(test, user_id):
            return digest(None)
        profile = self.profiles(test)[user_id]
        interests = [astuple(one) for one in profile.interests or ()]
        # The taste test takes the citations too, since they show which rows the profile saw.
        return digest(interests) if test == EVIDENCE else digest(interests, astuple(profile.taste))

    async def profile(self, history: History) -> Sequence[Extraction]:
        if not self.has(EVIDENCE, history.user_id):
            return [Extraction(failure=NOT_PREDICTED)]
        return [Extraction(self.for_evidence[history.user_id].interests or ())]

    async def taste(self, visible: History, row_limit: int | None) -> TasteProfile:
        ready = self.for_taste.get(visible.user_id)
        return ready.taste if ready else TasteProfile(failure=NOT_PREDICTED)


def checked_profile(given: object, place: str) -> ReadyProfile:
    """A list of interests, or an object with any of `interests`, `likes` and `dislikes`.

    Without `likes`, the first ten interests stand in.
    """
    parts = given if isinstance(given, Mapping) else {"interests": given}
    if unknown := [key for key in parts if key not in _PARTS]:
        raise InputError(f"{place} has the key {shown(unknown[0])}. Give {listing(_PARTS)}.")
    listed, likes, dislikes = map(parts.get, _PARTS)
    interests = None
    if listed is not None or (likes is None and dislikes is None):
        numbered = enumerate(_list(listed, "interests", place), 1)
        interests = [_interest(one, f"{place}, interest {number}") for number, one in numbered]
    if likes is None:
        likes = [interest.name for interest in interests or ()]
    names = (
        _names(likes, "likes", place),
        _names(() if dislikes is None else dislikes, "dislikes", place),
    )
    return ReadyProfile(interests, TasteProfile.of(*names))


def _names(value: object, key: str, place: str) -> list[str]:
    names = _list(value, key, place)
    if nested := [name for name in names if isinstance(name, list | dict | Interest)]:
        raise InputError(f'{place}: {key} holds {shown(nested[0])}. Give names, as in ["Chess"].')
    return [tidy(cell_text(name)) for name in names]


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
    return Interest(name, [_item_id(id_, place) for id_ in cited], excerpt, rationale)


def _item_id(value: object, place: str) -> str:
    """A row, or a mask's truth value, would be spelled as an id that no history has."""
    if isinstance(value, np.bool_ | Collection) and not isinstance(value, str | bytes):
        raise InputError(f"{place}: an item id is {shown(value)}. Give text or a whole number.")
    return id_text(value, "an item id", place)


def _list(value: object, name: str, place: str) -> list[object]:
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        found = "missing" if value is None else shown(value)
        raise InputError(f"{place}: {name} is {found}. It must be a list, even if empty. {_SHAPE}")
    if getattr(value, "ndim", 1) != 1:  # a DataFrame would give the names of its columns
        raise InputError(f"{place}: {name} is a table. Give one column, as in rows.object_id.")
    listed = list(islice(value, _LONGEST_LIST + 1))
    if len(listed) > _LONGEST_LIST:
        raise InputError(f"{place}: {name} has over {_LONGEST_LIST:,} values. Give fewer.")
    # A set's order differs between processes, which would look like changed profiles.
    return sorted(listed, key=str) if isinstance(value, set | frozenset) else listed
