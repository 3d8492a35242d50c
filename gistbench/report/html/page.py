"""Put the page together."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from gistbench import __version__
from gistbench.analysis.explanation import Explainer, require_users
from gistbench.analysis.failures import MissedCategory, ModelFailures, failure_modes
from gistbench.analysis.leaderboard import Leaderboard
from gistbench.files import StrPath, write_text
from gistbench.metrics import METRICS, Metric
from gistbench.records.taxonomy import Taxonomy
from gistbench.report.html import failure_charts, method, privacy, score_charts, wording
from gistbench.report.html.canvas import Mark, Plot, render
from gistbench.report.html.explorer import Evidence, gather_evidence, telling_order, user_rows
from gistbench.report.numbers import figure, interval
from gistbench.report.usage import cost
from gistbench.store.boards import list_boards
from gistbench.store.database import Database
from gistbench.store.queries import board_users
from gistbench.text import plural, printable

_FOLDER = Path(__file__).parent
_STYLES = ("base.css", "overview.css", "explorer.css")
_SCRIPTS = ("elements.js", "user_list.js", "evidence.js", "user_view.js", "router.js")
_MISSED_SHOWN = 5


@dataclass(frozen=True)
class Report:
    """What was written: each plot's SVG by name, and whose evidence the file holds."""

    plots: dict[str, str]
    evidence_users: list[str]
    statement: str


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
) -> Report:
    """Write the board's report, with the evidence of `user_ids` and of `evidence_users` more.

    Given neither, it holds as many users as keep the file small. Without `evidence`, it holds no
    text from the data or from a model, and no id, path or URL. `taxonomy` names the categories of
    an imported board.
    """
    scores = leaderboard.scores
    require_users(db, scores.stored.id, user_ids)
    users = board_users(db, scores.stored.id)
    others = [stored for stored in list_boards(db) if stored.id != scores.stored.id]
    if evidence:
        explainer = Explainer(db, scores, taxonomy)
        held = gather_evidence(explainer, telling_order(scores, users), user_ids, evidence_users)
    else:
        held = Evidence({}, privacy.STATEMENT)
        leaderboard = privacy.redact_leaderboard(leaderboard)
        others = [privacy.redact_board(stored) for stored in others]
    failures = failure_modes(db, scores, taxonomy)
    context = _context(db, leaderboard, failures, users, held, private=not evidence)
    write_text(path, _render({**context, "title": title, "other_boards": others}))
    plots = {plot.chart.slug: plot.standalone for plot in context["plots"]}
    return Report(plots, sorted(held.packed), held.statement)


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
    labels = [row.model for row in rows] + leaderboard.unscored
    marks = {
        label: Mark(label, n, stored.entries[label].is_control) for n, label in enumerate(labels)
    }
    failures = [by_label[row.model] for row in rows]
    positions = {user: position for position, user in enumerate(users)}
    return {
        "leaderboard": leaderboard,
        "stored": stored,
        "metric": wording.metric_heading(leaderboard),
        "other_metrics": _other_metrics(leaderboard),
        "marks": marks,
        "ticks": _interval_ticks(leaderboard),
        "pairs": {(pair.a, pair.b): pair for pair in leaderboard.pairs},
        "all_verified": bool(failures) and not any(own.unverified for own in failures),
        "plots": _plots(leaderboard, failures, marks) if rows else [],
        "missed": _most_missed(failures, private),
        "settings": method.settings(db, leaderboard),
        "warnings": method.run_warnings(stored),
        "spending": method.spending_table(db, stored),
        "health": method.health_table(leaderboard),
        "statement": held.statement,
        "evidence": {positions[user]: packed for user, packed in held.packed.items()},
        "data": {
            "board": stored.id,
            "private": private,
            "metrics": [{"key": key, "heading": own.heading} for key, own in METRICS.items()],
            "ranked_by": scores.metric,
            "models": labels,
            "label_parts": [wording.label_parts(label) for label in labels],
            "controls": [mark.control for mark in marks.values()],
            "users": user_rows(scores, labels, users, anonymous=private),
        },
    }


def _other_metrics(leaderboard: Leaderboard) -> dict[str, Metric]:
    """The ranking's columns after the one that it is ranked by."""
    left_out = {leaderboard.scores.metric}
    if not leaderboard.scores.stored.board.use_judge:
        left_out.add("score")
    return {key: metric for key, metric in METRICS.items() if key not in left_out}


def _plots(
    leaderboard: Leaderboard, failures: Sequence[ModelFailures], marks: Mapping[str, Mark]
) -> list[Plot]:
    charts = [
        *score_charts.parts_charts(leaderboard, marks),
        score_charts.spread_chart(leaderboard, marks),
        failure_charts.reasons_chart(failures, marks),
        failure_charts.domain_chart(failures, marks),
        failure_charts.history_length_chart(failures, marks, wording.metric_heading(leaderboard)),
        score_charts.history_shown_chart(leaderboard, marks),
        score_charts.cost_chart(leaderboard, marks),
    ]
    return [render(chart, wording.footnotes(leaderboard)) for chart in charts if chart]


def _most_missed(
    failures: Sequence[ModelFailures], private: bool
) -> dict[str, list[MissedCategory]]:
    most = {}
    for own in failures:
        # Without a taxonomy, a category is the name of somebody's interest.
        if shown := [c for c in own.missed or () if not (private and isinstance(c.category, str))]:
            most[own.model] = shown[:_MISSED_SHOWN]
    return most


def _interval_ticks(leaderboard: Leaderboard) -> list[float]:
    """Round numbers within 0 to 1, of which the first and last enclose every interval."""
    ends = [end for row in leaderboard.rows for end in row.ci] or [0.0, 1.0]
    low, high = max(min(ends) - 0.005, 0.0), min(max(ends) + 0.005, 1.0)
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [round(float(tick), 6) for tick in ticks]


def _render(context: Mapping[str, Any]) -> str:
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
    environment.globals.update(
        say=wording, figure=figure, interval=interval, cost=cost, plural=plural, version=__version__
    )
    script = _static(_SCRIPTS)
    return environment.get_template("report.html").render(
        context,
        style=_static(_STYLES),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _static(names: Sequence[str]) -> Markup:
    return Markup("\n".join((_FOLDER / "static" / n).read_text(encoding="utf-8") for n in names))


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
