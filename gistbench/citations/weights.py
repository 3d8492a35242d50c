"""Refit EditDist's weights to people's edits and ratings, and read such weights back."""

import json
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gistbench.citations.labels import Label, Labels, read_labels
from gistbench.citations.llm_judge import read_edits
from gistbench.citations.ratings import (
    INTERCEPT,
    PAPER,
    Weights,
    edit_shares,
    effective_edits,
    weigh,
)
from gistbench.errors import InputError
from gistbench.files import (
    StrPath,
    cell_text,
    check_writable,
    column_key,
    parse_number,
    read_json,
    shown,
    write_text,
)
from gistbench.records.citation_rating import ADDITIONS, DELETIONS, PAPER_WEIGHTS
from gistbench.seeds import digest
from gistbench.text import listing

log = logging.getLogger(__name__)

KINDS = [kind for kind in PAPER if kind != INTERCEPT]
FOLDS = 5

# Far too weak to move a weight that the labels decide, it leaves any other at the paper's.
_PULL_TO_PAPER = 1e-4


class Fit(NamedTuple):
    """Edit weights fitted to people's ratings.

    `support` counts the examples with each kind of edit. The errors are root mean squares.
    `held_out_error` is by cross-validation over responses, and None where there is only one.
    """

    weights: Weights
    examples: int
    support: dict[str, int]
    paper_error: float
    held_out_error: float | None


class _Example(NamedTuple):
    response: str
    shares: dict[str, float]
    rating: float


def refit_weights(labels: str, output: str) -> Fit:
    """Fit weights to a file of labels, and write them where `read_weights` can read them."""
    check_writable(output, [labels])
    fit = _fit(read_labels(labels), labels)
    write_text(output, json.dumps(fit.weights, indent=2) + "\n", private=False)
    log.info("Wrote %s. Use it with --weights.", output)
    return fit


def _fit(labels: Labels, path: str) -> Fit:
    """Least squares over the edited statements, with weights that keep EditDist at 1 or below.

    The shares of a statement's edits sum to 1, so no data can tell the intercept from the weights.
    It stays at the paper's, which keeps the two sets comparable.
    """
    examples = [
        example
        for id_, statements in labels.items()
        for number, label in statements.items()
        for example in _examples(id_, label, f"{path}, sample {shown(id_)}, statement {number}")
    ]
    if not examples:
        raise InputError(
            f"{path} has no cited statement with both edits and a rating, so there is nothing to "
            "fit. Give labels in CiteBench's format with edits; ExpertQA has none."
        )
    responses = sorted({example.response for example in examples}, key=digest)
    held_out: list[float] = []
    for fold in range(min(FOLDS, len(responses)) if len(responses) > 1 else 0):
        tested = set(responses[fold::FOLDS])
        weights = _solve([example for example in examples if example.response not in tested])
        held_out += _errors([e for e in examples if e.response in tested], weights)
    support = {kind: sum(bool(e.shares.get(kind)) for e in examples) for kind in KINDS}
    return Fit(
        _solve(examples),
        len(examples),
        support,
        _root_mean_square(_errors(examples, PAPER)),
        _root_mean_square(held_out) if held_out else None,
    )


def _examples(id_: str, label: Label, place: str) -> Iterator[_Example]:
    """The training examples of one label.

    Where each person has their own list of edits, it goes with their own rating. A single list goes
    with the rating of them all.
    """
    if not label.edits or not label.citations:
        return
    each = isinstance(label.edits, list) and not any(isinstance(e, dict) for e in label.edits)
    lists, ratings = (label.edits, label.ratings) if each else ([label.edits], [label.rating])
    read = [edits for listed in lists if (edits := read_edits(listed or [])) is not None]
    if not len(read) == len(lists) == len(ratings):
        raise InputError(
            f'{place}: edits is {shown(label.edits)}. Give a list of {{"citation": 2, "reason": '
            f'"misleading"}}, or one such list for each rating. The reasons are '
            f"{listing(DELETIONS + ADDITIONS)}."
        )
    for edits, rating in zip(read, ratings, strict=True):
        if (effective := effective_edits(label.citations, edits)) and rating is not None:
            yield _Example(id_, edit_shares(len(label.citations), effective), rating)


def _solve(examples: Sequence[_Example]) -> Weights:
    from scipy.optimize import lsq_linear

    intercept = PAPER[INTERCEPT]
    shares = [[example.shares.get(kind, 0.0) for kind in KINDS] for example in examples]
    rows = np.vstack([shares, _PULL_TO_PAPER * np.eye(len(KINDS))])
    targets = [example.rating - intercept for example in examples]
    targets += [_PULL_TO_PAPER * PAPER[kind] for kind in KINDS]
    solution = lsq_linear(rows, targets, bounds=(0, 1 - intercept), method="bvls").x
    fitted = {kind: round(float(weight), 8) for kind, weight in zip(KINDS, solution, strict=True)}
    return fitted | {INTERCEPT: intercept}


def _errors(examples: Sequence[_Example], weights: Weights) -> list[float]:
    return [weigh(example.shares, weights) - example.rating for example in examples]


def _root_mean_square(errors: Sequence[float]) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def read_weights(path: StrPath) -> Weights:
    document = read_json(path)
    given = {column_key(k): v for k, v in document.items()} if isinstance(document, dict) else {}
    weights = {}
    for name in PAPER:
        weight = parse_number(cell_text(given.get(name)))
        if weight is None or isinstance(given[name], list):
            raise InputError(
                f"{path} has no number for {name!r}. It must be a JSON object with a number for "
                f"each of {listing(PAPER)}, as --fit-weights writes."
            )
        weights[name] = weight
    return weights


def weights_name(weights: Weights) -> str:
    """The name that identifies these weights in a signature."""
    return PAPER_WEIGHTS if weights == PAPER else digest(dict(weights))[:8]
