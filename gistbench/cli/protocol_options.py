"""The options that change what is measured: the oracle, an entry's settings and the board's."""

from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from gistbench.cli.engine_options import json_object
from gistbench.cli.help import Decorator, bundled, option, options
from gistbench.cli.options import (
    POSITIVE_INTEGER,
    Finite,
    holdout_option,
    no_taxonomy_option,
    protocol_option,
    seed_option,
    taxonomy_option,
)
from gistbench.records.board import Board, Entry
from gistbench.records.rule import EvidenceRule
from gistbench.text import listing

if TYPE_CHECKING:
    from gistbench.analysis.oracle_choice import OracleChoice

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


def _oracle_choice(**choices: Any) -> "OracleChoice":
    from gistbench.analysis.oracle_choice import OracleChoice

    return OracleChoice(**choices)


_ORACLE = "Oracle and taxonomy"
_BOARD = "The board's settings (only runs that share them are compared)"
_entry = partial(option, group="A model's settings (each makes a labelled entry on the same board)")
_board = partial(option, group=_BOARD)
_count = {"metavar": "N", "type": POSITIVE_INTEGER}

_ORACLE_OPTIONS = {
    "oracle": option(
        "--oracle",
        metavar="FILE",
        group=_ORACLE,
        help="Score against this oracle, united with the store's. `none` uses the store's alone.",
    ),
    "freeze_oracle": option(
        "--freeze-oracle", is_flag=True, group=_ORACLE, help="Use the --oracle file alone."
    ),
    "taxonomy": taxonomy_option(
        group=_ORACLE, help="The categories, and what the ids of an oracle file mean."
    ),
}

oracle_options: Decorator = options(*_ORACLE_OPTIONS.values())

scoring_options: Decorator = bundled(
    "choice",
    _oracle_choice,
    **_ORACLE_OPTIONS,
    oracle_from=option(
        "--oracle-from",
        metavar="MODEL",
        multiple=True,
        group=_ORACLE,
        help="Build the store's oracle from these entries alone. Repeatable.",
    ),
)

entry_options: Decorator = options(
    _entry("--label", metavar="NAME", help="What to call the entry, in place of its settings."),
    _entry(
        "--repeats", **_count, default=1, help="Sample each model this often, as separate entries."
    ),
    _entry("--max-history", **_count, help="Show only the newest N engagements."),
    _entry("--chunk-size", **_count, default=Entry.chunk_size, help="Engagements in each call."),
    _entry(
        "--prompt",
        metavar="FILE",
        help="Your own instructions. `gistbench prompt` prints the default ones.",
    ),
    _entry(
        "--rename-ids",
        is_flag=True,
        help="Show the model fresh ids, so that `compare` measures what memory of ids is worth.",
    ),
    _entry("--temperature", metavar="T", type=Finite(min=0), default=0.0, help="For extraction."),
    _entry("--max-tokens", **_count, help="The output cap. By default 4096, raised for thinking."),
    _entry("--reasoning-effort", metavar="LEVEL", help="Such as low, medium or high."),
    _entry(
        "--extra-body", metavar="JSON", callback=json_object, help="More fields for each request."
    ),
)

board_setting_options: Decorator = options(
    seed_option(group=_BOARD, help="For the users, the pool and the tests."),
    holdout_option(
        group=_BOARD,
        help="Hide this newest share of each history, such as 0.2, and measure taste_auc on it.",
    ),
    _board(
        "--is-sample", **_count, help="Measure IS on at most N categories a user, to spend less."
    ),
    _board(
        "--mapper",
        metavar="NAME",
        help="Who maps names to categories, if not the judge: a built-in judge, a local model, or "
        "a model at the judge's endpoint.",
    ),
    protocol_option(
        group=_BOARD,
        expose_value=True,
        help="Give the current protocol, 2, to start a new board beside one of an older protocol.",
    ),
    _board("--no-judge", is_flag=True, help="Take citations at their word, and measure no IS."),
    no_taxonomy_option(group=_BOARD),
    _board(
        "--test-set-size", **_count, default=Board.test_set_size, help="Items in a retrieval test."
    ),
    _board(
        "--max-backing", **_count, default=Board.max_backing, help="The most cited items in a test."
    ),
    _board(
        "--pool-size", **_count, default=Board.pool_size, help="Objects to draw distractors from."
    ),
    _board(
        "--threshold",
        metavar="NAME=N",
        multiple=True,
        callback=_thresholds,
        help=f"Change the evidence rule: {listing(_THRESHOLDS)}. Repeatable.",
    ),
    _board("--taxonomy-cache", metavar="FILE", help="No effect: the store keeps every mapping."),
)
