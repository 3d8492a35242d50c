"""The users that an entry lacks."""

from typing import NamedTuple

from gistbench.records.outcome import TestName


class Shortfall(NamedTuple):
    """An entry `has` fewer users in a test than it is `due`. `why` also says what mends that."""

    label: str
    test: TestName
    has: int
    due: int
    why: str
