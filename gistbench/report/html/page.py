"""Assemble the HTML report, and redact it for `--no-evidence`."""

import base64
import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from gistbench.analysis.explanation import (
    Explainer,
    explained_users,
    require_users,
    taste_only_users,
)
from gistbench.analysis.failures import MissedCategory, ModelFailures, failure_modes
from gistbench.analysis.health import unfinished_users
from gistbench.analysis.leaderboard import Leaderboard, Row
from gistbench.analysis.taste_explanation import HOW_ORDER_COUNTS
from gistbench.files import StrPath, write_text
from gistbench.metrics import LIFT, METRICS, TASTE_AUC
from gistbench.records.engagement import DATASET_CONFIGS
from gistbench.records.evidence import REASONS
from gistbench.records.taxonomy import Taxonomy
from gistbench.report.exposure import exposure_warnings
from gistbench.report.html import charts, wording
from gistbench.report.html.canvas import Mark, Plot, render
from gistbench.report.html.explorer import Evidence, gather_evidence, user_rows
from gistbench.report.leaderboard import (
    board_notes,
    both_tests_table,
    early_table,
    evidence_metrics,
    held_out_table,
    held_out_warnings,
    ranking_table,
    rates_table,
    too_few_warnings,
)
from gistbench.report.tables import Column, Table
from gistbench.report.usage import usage_table
from gistbench.scoring import BoardScores
from gistbench.store.boards import StoredBoard, list_boards
from gistbench.store.database import Database
from gistbench.store.runs import RunDetails, board_spending
from gistbench.text import plural, printable
from gistbench.version import __version__

_FOLDER = Path(__file__).parent
_STYLES = ("base.css", "overview.css", "explorer.css")
_SCRIPTS = (
    "elements.js",
    "user_list.js",
    "evidence.js",
    "covering.js",
    "held_out.js",
    "taste.js",
    "user_view.js",
    "place.js",
    "router.js",
)
_MISSED_SHOWN = 5

PRIVATE_DATASET = "a private log"
STATEMENT = "This report holds no item text, interests or user ids. Users are numbered instead."
HOLDS_HISTORIES = "This file holds users' ids and histories. `report --no-evidence` does not."
HOLDS_IDS = (
    "This file holds users' ids, and may quote their histories. `report --no-evidence` does not."
)

_PUBLIC_NAMES = {*DATASET_CONFIGS, "demo", "mock"}


@dataclass(frozen=True)
class Report:
    """What was written: each plot's SVG by name, and whose evidence the file holds.

    `privacy` says that it holds users' data, and is empty where it holds none.
    """

    plots: dict[str, str]
    evidence_users: list[str]
    statement: str
    privacy: str


def write_report(
    db: Database,
    leaderboard: Leaderboard,
    path: StrPath,
    *,
    evidence: bool = True,
    user_ids: Sequence[str] = (),
    evidence_users: int | None = None,
    title: str | None = None,
    taxonomy: Taxonomy | None = None,
    front_page: str | None = None,
) -> Report:
    """Write the board's report, with the evidence of `user_ids` and of `evidence_users` more.

    Given neither, it holds as many users as keep the file small. Without `evidence`, it holds no
    text from the data or from a model, and no id or path. `taxonomy` names the categories of
    an imported board. `front_page` is the name of a file beside it, to link back to.
    """
    scores = leaderboard.scores
    require_users(db, scores.stored.id, user_ids)
    users = explained_users(db, scores.stored.id)
    others = [stored for stored in list_boards(db) if stored.id != scores.stored.id]
    warnings = wording.run_warnings(db, scores.stored, private=not evidence)
    if evidence:
        explainer = Explainer(db, scores, taxonomy)
        held = gather_evidence(explainer, scores, users, user_ids, evidence_users)
    else:
        held = Evidence({}, STATEMENT)
        leaderboard = redact_leaderboard(leaderboard)
        others = [redact_board(stored) for stored in others]
    failures = failure_modes(db, scores, taxonomy)
    context = _context(db, leaderboard, failures, users, held, private=not evidence)
    context |= {"title": title, "other_boards": others, "front_page": front_page}
    privacy = (HOLDS_HISTORIES if held.packed else HOLDS_IDS) if evidence else ""
    context |= {"warnings": warnings, "privacy": privacy}
    write_text(path, render_page("report.html", context), private=evidence)
    plots = {plot.chart.slug: plot.standalone for plot in context["plots"]}
    return Report(plots, sorted(held.packed), held.statement, privacy)


def _context(
    db: Database,
    leaderboard: Leaderboard,
    by_label: Mapping[str, ModelFailures],
    users: list[str],
    held: Evidence,
    *,
    private: bool,
) -> dict[str, Any]:
    scores, rows = leaderboard.scores, leaderboard.rows
    stored = scores.stored
    labels = list(dict.fromkeys([*(entry.model for entry in leaderboard.entries), *scores.labels]))
    partial = {row.model for row in rows if row.partial}
    marks = {
        label: Mark(label, n, stored.entries[label].is_control, label in partial)
        for n, label in enumerate(labels)
    }
    entries = {label: stored.entries[label] for label in labels}
    failures = [by_label[row.model] for row in rows if scores.of_entry(row.model)]
    spent = board_spending(db, stored.id)
    positions = {user: position for position, user in enumerate(users)}
    taste_only = taste_only_users(db, scores)
    has_evidence_test = not scores.taste.entries or len(taste_only) < len(users)
    headlines = _headlines(leaderboard, has_evidence_test)
    measured = [
        key
        for key in scores.metrics
        if any(r.metrics[key] is not None for r in leaderboard.entries)
    ]
    return {
        "leaderboard": leaderboard,
        "stored": stored,
        "has_evidence_test": has_evidence_test,
        "listed": {key: METRICS[key] for key in [*headlines, *measured]},
        "marks": marks,
        "both": _by_lift(both_tests_table(leaderboard), scores) if scores.taste.entries else None,
        "ranking": ranking_table(leaderboard),
        "early": early_table(leaderboard),
        "held_out": held_out_table(leaderboard) if stored.board.has_held_out_stage else None,
        "rates": rates_table(leaderboard),
        "spending": usage_table(spent, "Tokens and cost") if spent else None,
        "evidence_metrics": list(evidence_metrics(scores).values()) if has_evidence_test else [],
        "held_out_metrics": [METRICS[k] for k in scores.metrics_taken if METRICS[k].held_out],
        "notes": board_notes(leaderboard),
        "entry_count": wording.count_entries(entries.values()),
        "controls": wording.control_meanings(entries, scores.taste.entries),
        "findings": [
            *held_out_warnings(leaderboard),
            *exposure_warnings(leaderboard.entries),
            *too_few_warnings(leaderboard),
            *wording.unfinished_warnings(unfinished_users(db, stored)),
        ],
        "gaps": _gaps(leaderboard),
        "all_verified": bool(failures) and not any(own.unverified for own in failures),
        "unverified": {own.model: own.unverified for own in failures if own.unverified},
        "reasons": {} if stored.board.imported else REASONS,
        "plots": _plots(leaderboard, failures, marks) if rows else [],
        "missed": _most_missed(failures, private),
        "settings": wording.settings(db, leaderboard),
        "paragraph": wording.method_paragraph(db, leaderboard) if leaderboard.entries else "",
        "statement": held.statement,
        "evidence": {positions[user]: packed for user, packed in held.packed.items()},
        "data": {
            "board": stored.id,
            "private": private,
            "metrics": [_metric_json(scores, key) for key in scores.metrics],
            "ranked_by": scores.metric,
            "headlines": headlines,
            "how_order_counts": HOW_ORDER_COUNTS,
            "models": labels,
            "label_parts": [wording.label_parts(label) for label in labels],
            "controls": [mark.control for mark in marks.values()],
            "users": user_rows(db, scores, labels, users, taste_only, anonymous=private),
        },
    }


def _by_lift(table: Table, scores: BoardScores) -> Table:
    """With its rows in the verdict's order, unless --metric asks for another."""

    def lift(row: Row) -> float:
        return row.estimates[LIFT].value if LIFT in row.estimates else -math.inf

    if scores.chosen_metric:
        return table
    return replace(table, records=sorted(table.records, key=lift, reverse=True))


def _headlines(leaderboard: Leaderboard, has_evidence_test: bool) -> list[str]:
    """The metric that ranks, and each test's main one."""
    scores = leaderboard.scores
    if not scores.taste.entries:
        return [scores.metric]
    ranking = [scores.metric] if leaderboard.rows else []
    of_evidence = [scores.evidence_metric] if has_evidence_test else []
    return list(dict.fromkeys([*ranking, scores.taste_metric, *of_evidence]))


def _metric_json(scores: BoardScores, key: str) -> dict[str, Any]:
    metric, test = METRICS[key], "taste" if scores.is_of_taste(key) else "evidence"
    names = {"key": key, "heading": metric.heading, "name": metric.name}
    return {**names, "test": test, "signed": metric.signed}


def _gaps(leaderboard: Leaderboard) -> dict[str, dict[str, Any]]:
    """For each headline metric with tests: its rows, the highest first, and their pairs."""
    scores, gaps = leaderboard.scores, {}
    for key in [*([scores.taste_metric] if scores.taste.entries else []), scores.metric]:
        if pairs := {(pair.a, pair.b): pair for pair in leaderboard.tests[key]}:
            tested = {label for pair in pairs for label in pair}
            rows = [row for row in leaderboard.entries if row.model in tested]
            rows.sort(key=lambda row: (-round(row.estimates[key].value, 12), row.model))
            gaps[key] = {"rows": rows, "pairs": pairs}
    return gaps


def _plots(
    leaderboard: Leaderboard, failures: Sequence[ModelFailures], marks: Mapping[str, Mark]
) -> list[Plot]:
    # The store has the length of a history only for the evidence test's users.
    by_length = [] if leaderboard.scores.is_of_taste(leaderboard.scores.metric) else failures
    drawn = [
        charts.taste_chart(leaderboard, marks),
        *charts.parts_charts(leaderboard, marks),
        charts.spread_chart(leaderboard, marks),
        charts.reasons_chart(failures, marks),
        *charts.domain_charts(failures, marks),
        charts.history_length_chart(by_length, marks, wording.metric_heading(leaderboard)),
        charts.history_shown_chart(leaderboard, marks),
        charts.cost_chart(leaderboard, marks),
    ]
    return [render(chart, wording.footnotes(leaderboard)) for chart in drawn if chart]


def _most_missed(
    failures: Sequence[ModelFailures], private: bool
) -> dict[str, list[MissedCategory]]:
    most = {}
    for own in failures:
        # Without a taxonomy, a category is the name of somebody's interest.
        if shown := [c for c in own.missed or () if not (private and isinstance(c.category, str))]:
            most[own.model] = shown[:_MISSED_SHOWN]
    return most


def _ticks(intervals: Column[Row], rows: Sequence[Row], chance: float | None) -> list[float]:
    """Round numbers, of which the first and last enclose the intervals and chance."""
    ends = [end for row in rows for end in intervals.value(row) or ()]
    if chance is not None:
        ends.append(chance)
    least = charts.lowest_value(intervals.metric)
    low, high = max(min(ends, default=0) - 0.005, least), min(max(ends, default=1) + 0.005, 1.0)
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [round(float(tick), 6) + 0.0 for tick in ticks]  # adding 0.0 turns -0.0 into 0.0


def render_page(template: str, context: Mapping[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["base64"] = lambda text: Markup(_base64(text.encode()))
    environment.filters["metric"] = METRICS.__getitem__
    environment.globals.update(say=wording, plural=plural, ticks_for=_ticks, version=__version__)
    environment.globals.update(taste_auc=TASTE_AUC, chances=charts.CHANCES, metrics=METRICS)
    script = _static(_SCRIPTS)
    return environment.get_template(template).render(
        context,
        style=_static(_STYLES),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _static(names: Sequence[str]) -> Markup:
    return Markup("\n".join((_FOLDER / "static" / n).read_text(encoding="utf-8") for n in names))


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def redact_board(stored: StoredBoard) -> StoredBoard:
    """Keep only the details that cannot hold private text. A file's name and a warning can."""

    def redact(details: RunDetails) -> RunDetails:
        public = details.dataset in _PUBLIC_NAMES
        return RunDetails(
            details.dataset if public else PRIVATE_DATASET,
            revision=details.revision if public else None,
            entries=details.entries,
            version=details.version,
            has_times=details.has_times,
        )

    return replace(stored, runs=[replace(r, details=redact(r.details)) for r in stored.runs])


def redact_leaderboard(leaderboard: Leaderboard) -> Leaderboard:
    scores = leaderboard.scores
    given = scores.given and replace(scores.given, name="(name left out)")
    return replace(
        leaderboard, scores=replace(scores, stored=redact_board(scores.stored), given=given)
    )
