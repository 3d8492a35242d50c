"""What `cite` found: each system's citation quality, and how they compare."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gistbench.citations.labels import HumanAgreement
from gistbench.citations.ratings import SystemComparison, SystemRating, compare
from gistbench.records.citation_rating import Rater
from gistbench.run.jobs import Progress, Unjudged
from gistbench.serialising import as_json, json_shape


@json_shape(only=["rater.signature", "rater.approximate", "figures"], inline=["figures"])
@dataclass(frozen=True)
class CitationReport:
    """`systems` has the best first. With `profiles`, a response is a user's profile."""

    rater: Rater
    systems: Sequence[SystemRating]
    progress: Progress
    agreement: HumanAgreement | None = None
    profiles: bool = False

    @cached_property
    def comparisons(self) -> list[SystemComparison]:
        return compare(self.systems)

    @property
    def figures(self) -> dict[str, Any]:
        """One file's figures stand at the top. Several, or a store's, are under `systems`."""
        if self.profiles or len(self.systems) > 1:
            return {"systems": self.systems, "comparisons": self.comparisons}
        return {**as_json(self.systems[0]), "agreement": self.agreement}

    @property
    def why_incomplete(self) -> str | None:
        """What a failed call left unjudged is not the judge's fault."""
        if self.progress.unfinished:
            return self.progress.why_incomplete()
        return self.progress.why_incomplete(
            Unjudged(one.unjudged, one.statements, "statement", one.name) for one in self.systems
        )
