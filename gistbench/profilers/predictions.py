"""Profiles that were made elsewhere, read from a file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path

from gistbench.files import StrPath, read_text
from gistbench.records.engagement import History
from gistbench.records.profile import Extraction, Interest
from gistbench.seeds import digest


class PredictionsProfiler:
    """Answers with the interests that a file gives for each user."""

    def __init__(self, interests: Mapping[str, Sequence[Interest]]) -> None:
        self._interests = dict(interests)
        self.user_ids = set(interests)

    @classmethod
    def from_file(cls, path: StrPath) -> "PredictionsProfiler":
        """Read and check JSON Lines of `{"user_id", "interests": [{"interest", "item_ids"}]}`."""
        lines = [json.loads(line) for line in read_text(Path(path)).split("\n") if line.strip()]
        return cls(
            {
                str(line["user_id"]): [
                    Interest(one["interest"], [str(id_) for id_ in one["item_ids"]])
                    for one in line["interests"]
                ]
                for line in lines
            }
        )

    def fingerprint(self, user_id: str) -> str:
        """A digest that changes when this user's predictions do."""
        interests = self._interests.get(user_id)
        return digest(None if interests is None else [astuple(one) for one in interests])

    async def profile(self, history: History) -> Sequence[Extraction]:
        if history.user_id not in self._interests:
            return [Extraction(failure="not in the predictions file")]
        return [Extraction(self._interests[history.user_id])]
