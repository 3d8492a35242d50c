"""The options that change what is measured: the oracle, an entry's settings and the board's."""

from dataclasses import fields
from functools import partial

import click

from gistbench.cli.engine_options import bundled, json_object
from gistbench.cli.help import Decorator, option, options
from gistbench.cli.options import POSITIVE_INTEGER, Finite
from gistbench.records.board import Sampling
from gistbench.records.rule import EvidenceRule
from gistbench.text import listing

_THRESHOLDS = [f.name.replace("_", "-") for f in fields(EvidenceRule) if f.name != "signals"]


def _thresholds(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, int]:
    thresholds = {}
    for pair in given:
        name, _equals, value = (part.strip() for part in pair.replace("_", "-").partition("="))
        least = 0 if name.startswith("max") else 1
        if name not in _THRESHOLDS or not value.isdecimal() or int(value) < least:
            raise click.BadParameter(
                f"{pair!r} is not NAME=N, with N from {least} and NAME one of "
                f"{listing(_THRESHOLDS)}."
            )
        thresholds[name.replace("-", "_")] = int(value)
    return thresholds


_oracle = partial(option, group="Oracle and taxonomy")
_entry = partial(option, group="A model's settings (each makes a labelled entry on the same board)")
_board = partial(option, group="The board's settings (only runs that share them are compared)")
_count = {"metavar": "N", "type": POSITIVE_INTEGER}

oracle_options: Decorator = options(
    _oracle(
        "--oracle",
        metavar="FILE",
        help="Score against this oracle, united with the store's. `none` uses the store's alone.",
    ),
    _oracle("--freeze-oracle", is_flag=True, help="Use the --oracle file alone."),
    _oracle(
        "--taxonomy",
        metavar="default|official|FILE",
        help="The categories, and what the ids of an oracle file mean.",
    ),
)

entry_options: Decorator = options(
    _entry("--max-history", **_count, help="Show only the newest N engagements."),
    _entry("--chunk-size", **_count, default=100, help="Engagements in each call."),
    _entry(
        "--prompt",
        metavar="FILE",
        help="Your own instructions, which may hold {rule}, {signals} and {object_name}.",
    ),
    bundled(
        "sampling",
        Sampling,
        temperature=_entry(
            "--temperature", metavar="T", type=Finite(min=0), default=0.0, help="For extraction."
        ),
        max_tokens=_entry(
            "--max-tokens", **_count, help="The output cap. By default 4096, raised for thinking."
        ),
        reasoning_effort=_entry(
            "--reasoning-effort", metavar="LEVEL", help="Such as low, medium or high."
        ),
        extra_body=_entry(
            "--extra-body",
            metavar="JSON",
            callback=json_object,
            help="More fields for each request.",
        ),
    ),
)

board_setting_options: Decorator = options(
    _board("--seed", metavar="N", default=42, help="For the users, the pool and the tests."),
    _board("--no-judge", is_flag=True, help="Take citations at their word, and measure no IS."),
    _board("--no-taxonomy", is_flag=True, help="Use the interests' names as categories."),
    _board("--test-set-size", **_count, default=50, help="Items in a retrieval test."),
    _board("--max-backing", **_count, default=5, help="The most cited items in a test."),
    _board("--pool-size", **_count, default=1000, help="Objects to draw distractors from."),
    _board(
        "--threshold",
        "thresholds",
        metavar="NAME=N",
        multiple=True,
        callback=_thresholds,
        help=f"Change the evidence rule: {listing(_THRESHOLDS)}. Repeatable.",
    ),
    _board("--taxonomy-cache", metavar="FILE", help="No effect: the store keeps every mapping."),
)
