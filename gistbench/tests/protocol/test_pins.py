"""What must not change by accident. If a prompt or a test changes, bump `PROTOCOL_VERSION`."""

from dataclasses import dataclass, fields, replace

import pytest

from gistbench.client.cache import call_key
from gistbench.records.board import Board, Entry, Sampling
from gistbench.records.rule import EvidenceRule


def test_a_cache_key():
    """Changing it would make everybody pay again."""
    key = call_key("m", [{"role": "user", "content": "é"}], Sampling(max_tokens=5))
    assert key.hex()[:16] == "532c542a01959e9a"


def test_a_signature():
    assert Board("a" * 64, "j", "none").signature == (
        "data:aaaaaaaaaaaa|judge:j|taxonomy:none|rule:2E+/3I+/1E+2I+,max3I-,max2E-"
        "|is:5of50,pool1000|seed:42|protocol:3"
    )


def test_a_new_setting_joins_the_signature_and_the_label_without_being_told_to():
    @dataclass(frozen=True)
    class LaterBoard(Board):
        some_share: float = 0.0

    @dataclass(frozen=True)
    class LaterEntry(Entry):
        some_count: int | None = None

    assert LaterBoard("a", "j", "none").signature == Board("a", "j", "none").signature
    assert "|some-share:0.5|" in LaterBoard("a", "j", "none", some_share=0.5).signature
    assert (LaterEntry("m").label, LaterEntry("m", some_count=2).label) == ("m", "m[some-count=2]")


@pytest.mark.parametrize("setting", [one.name for one in fields(Board)])
def test_every_setting_of_a_board_changes_its_signature(setting):
    board = Board("a", "j", "default")
    others = {"rule": EvidenceRule(min_explicit=9), "judge_sampling": Sampling(max_tokens=9)}
    others |= {"holdout": 0.5, "mapper": "m"}
    value = getattr(board, setting)
    if setting in others:
        other = others[setting]
    elif isinstance(value, bool):
        other = not value
    elif isinstance(value, str):
        other = f"{value}x"
    else:
        other = value - 1 if value else 1
    assert replace(board, **{setting: other}).signature != board.signature
