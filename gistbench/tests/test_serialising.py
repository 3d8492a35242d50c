"""Records become the data that `--json` prints."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from gistbench.serialising import as_json, json_shape
from gistbench.stats import Interval


class Signal(Enum):
    LIKE = "like"


@json_shape(add=["total"])
class Spent(NamedTuple):
    model: int
    judge: int

    @property
    def total(self):
        return self.model + self.judge


@json_shape(add=["size"], omit=["rows"], inline=["spent"], rename={"id": "board"})
@dataclass(frozen=True)
class Audit:
    id: int
    rows: list[str]
    spent: Spent | None

    @property
    def size(self):
        return len(self.rows)


def test_containers_become_lists_and_objects_at_any_depth():
    value = {"a": [(Spent(1, 2), {"y", "x"})], "b": Counter([Signal.LIKE]), "c": Path("log.csv")}
    assert as_json(value) == {
        "a": [[{"model": 1, "judge": 2, "total": 3}, ["x", "y"]]],
        "b": {"like": 1},
        "c": "log.csv",
    }


def test_a_shape_adds_omits_inlines_and_renames():
    document = as_json(Audit(7, ["a", "b"], Spent(1, 2)))
    assert document == {"board": 7, "model": 1, "judge": 2, "total": 3, "size": 2}
    assert as_json(Audit(7, [], None)) == {"board": 7, "size": 0}


def test_chosen_keys_keep_their_order_and_a_path_stops_at_none():
    @json_shape(only=["size", "spent.total", "id"])
    class Brief(Audit):
        pass

    document = as_json(Brief(7, ["a"], Spent(1, 2)))
    assert list(document.items()) == [("size", 1), ("total", 3), ("id", 7)]
    assert as_json(Brief(7, [], None))["total"] is None


def test_an_interval_is_its_two_ends():
    assert as_json({"ci": Interval(0.25, 0.5)}) == {"ci": [0.25, 0.5]}
