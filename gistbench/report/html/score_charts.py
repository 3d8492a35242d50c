"""Charts of the leaderboard: its parts against each other, its spread over users, and its price."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from gistbench.analysis.leaderboard import Leaderboard, Row
from gistbench.report.html.canvas import (
    HEIGHT_INCHES,
    MUTED,
    RULE,
    SMALL,
    Chart,
    Mark,
    label_rows,
    rows_height,
)
from gistbench.report.html.wording import metric_heading
from gistbench.report.numbers import figure, interval

Marks = Mapping[str, Mark]
Points = Mapping[str, tuple[float, float]]

_BINS = 40
_PERCENTILES = (5, 25, 50, 75, 95)
_LOGARITHMIC_FROM = 30


def parts_charts(leaderboard: Leaderboard, marks: Marks) -> Iterator[Chart]:
    rows = leaderboard.rows
    yield _harmonic_chart(
        "precision-recall",
        "Precision against recall",
        "Higher up, more of what a model says holds. Further right, it finds more of what there "
        "is to find. The curves join points of equal F1.",
        ("Recall (IG_R)", "Precision (IG_P)", "F1"),
        _points(rows, "ig_recall", "ig_precision"),
        marks,
    )
    if points := _points(rows, "is", "ig_f1"):
        yield _harmonic_chart(
            "groundedness-specificity",
            "Groundedness against specificity",
            "The two halves of the score, with curves of equal harmonic mean. Scores are taken "
            "user by user, so they can lie a little off these.",
            ("Specificity (IS)", "Groundedness (IG_F1)", "HM"),
            points,
            marks,
        )


def spread_chart(leaderboard: Leaderboard, marks: Marks) -> Chart:
    scores, metric = leaderboard.scores, metric_heading(leaderboard)
    values = {row.model: list(scores.headlines(row.model).values()) for row in leaderboard.rows}
    quantiles = {label: np.percentile(own, _PERCENTILES) for label, own in values.items()}

    def draw(axes: Axes) -> None:
        low, high = _span([value for own in values.values() for value in own])
        for y, (label, own) in enumerate(values.items()):
            mark, (least, lower, median, upper, most) = marks[label], quantiles[label]
            counts, edges = np.histogram(own, _BINS, (low, high))
            tops = y + 0.22 - 0.4 * counts / counts.max()
            axes.stairs(tops, edges, baseline=y + 0.22, fill=True, color=mark.colour, alpha=0.45)
            axes.axhline(y + 0.22, color=RULE, lw=0.6, zorder=0)
            axes.hlines([y + 0.34] * 2, [least, lower], [most, upper], mark.colour, lw=[1, 3.5])
            axes.plot(median, y + 0.34, **mark.style(7.5))
        label_rows(axes, [marks[label] for label in values])
        axes.set(xlim=(low, high), xlabel=f"{metric} of one user")

    return Chart(
        "spread",
        "Spread over users",
        "A histogram of each model's users. Beneath it: the median, the middle half (thick) and "
        "the 5th to 95th percentile (thin).",
        rows_height(len(values), 0.62),
        draw,
        [],
        [
            ["Model", *(f"{percentile}th" for percentile in _PERCENTILES)],
            *([label, *map(figure, own)] for label, own in quantiles.items()),
        ],
    )


def cost_chart(leaderboard: Leaderboard, marks: Marks) -> Chart | None:
    """Against dollars, or against tokens where too few prices are known."""
    usages = [(row, usage) for row in leaderboard.rows if (usage := row.totals.model_usage)]
    dollars = [(row, 1000 * u.cost / row.users) for row, u in usages if u.cost is not None]
    tokens = [(row, u.tokens / row.users) for row, u in usages if u.tokens is not None]
    for spent, unit, amount in (
        (dollars, "US dollars per 1,000 users", "{:,.2f}"),
        (tokens, "Tokens per user", "{:,.0f}"),
    ):
        if len(spent) > 1 and any(value for _, value in spent):
            return _cost_chart(spent, unit, amount, metric_heading(leaderboard), marks)
    return None


def history_shown_chart(leaderboard: Leaderboard, marks: Marks) -> Chart | None:
    """A curve for each model that was run with several values of `--max-history`."""
    entries, metric = leaderboard.scores.stored.entries, metric_heading(leaderboard)
    grouped: defaultdict[str, dict[float, Row]] = defaultdict(dict)
    for row in leaderboard.rows:
        entry = entries[row.model]
        grouped[replace(entry, max_history=None).label][entry.max_history or np.inf] = row
    if not (curves := [dict(sorted(own.items())) for own in grouped.values() if len(own) > 1]):
        return None
    limits = sorted({limit for curve in curves for limit in curve})
    names = {limit: "all" if limit == np.inf else f"{limit:,}" for limit in limits}
    points = [(limit, row) for curve in curves for limit, row in curve.items()]

    def draw(axes: Axes) -> None:
        for curve in curves:
            heights = [row.headline for row in curve.values()]
            axes.plot([limits.index(limit) for limit in curve], heights, color=MUTED, lw=0.8)
        _with_intervals(axes, [(row, limits.index(limit)) for limit, row in points], marks)
        axes.set_xticks(range(len(limits)), list(names.values()))
        axes.set(xlabel="Newest engagements shown to the model", ylabel=metric)

    return Chart(
        "history-shown",
        f"{metric} against history shown",
        "The same model, with more and more of each history. Bars are 95% intervals.",
        HEIGHT_INCHES,
        draw,
        [marks[row.model] for _, row in points],
        [
            ["Model", "Shown", metric, "95% interval"],
            *([r.model, names[limit], figure(r.headline), interval(r.ci)] for limit, r in points),
        ],
    )


def _cost_chart(
    spent: Sequence[tuple[Row, float]], unit: str, amount: str, metric: str, marks: Marks
) -> Chart:
    def draw(axes: Axes) -> None:
        paid = [value for _, value in spent if value]
        if max(paid) > _LOGARITHMIC_FROM * min(paid):
            # Linear below the cheapest, so that what costs nothing has a place.
            axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(min(paid))))
            axes.xaxis.set_minor_locator(NullLocator())
        _with_intervals(axes, spent, marks)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axes.set_xlim(left=0)
        axes.set(xlabel=unit, ylabel=metric)

    return Chart(
        "cost",
        f"{metric} against cost",
        "What each model's own extraction took, without the judge's share. Bars are 95% "
        "intervals. A model whose cost is not known is left out.",
        HEIGHT_INCHES,
        draw,
        [marks[row.model] for row, _ in spent],
        [
            ["Model", unit, metric],
            *([row.model, amount.format(value), figure(row.headline)] for row, value in spent),
        ],
    )


def _points(rows: Sequence[Row], x_metric: str, y_metric: str) -> dict[str, tuple[float, float]]:
    """The values of two metrics, for each entry that has both."""
    points = {}
    for row in rows:
        x, y = row.metrics[x_metric], row.metrics[y_metric]
        if x is not None and y is not None:
            points[row.model] = (x, y)
    return points


def _with_intervals(axes: Axes, places: Sequence[tuple[Row, float]], marks: Marks) -> None:
    for row, x in places:
        axes.vlines(x, *row.ci, marks[row.model].colour, lw=1.2, clip_on=False)
        axes.plot(x, row.headline, **marks[row.model].style())
    axes.set_ylim(*_span([end for row, _ in places for end in row.ci]))
    axes.grid(axis="y")
    axes.margins(x=0.08)


def _harmonic_chart(
    slug: str, title: str, caption: str, names: tuple[str, str, str], points: Points, marks: Marks
) -> Chart:
    across, up, mean = names

    def draw(axes: Axes) -> None:
        xs, ys = zip(*points.values(), strict=True)
        axes.set(xlim=_span(xs), ylim=_span(ys), xlabel=across, ylabel=up)
        axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        _contours(axes, mean)
        taken: Counter[tuple[float, float]] = Counter()
        for label, point in points.items():
            # Marks at one point nest, with the best on top, so that none hides another.
            style = marks[label].style(8.5 + 4 * taken[point])
            axes.plot(*point, **{**style, "zorder": 5 - marks[label].number / len(marks)})
            taken[point] += 1

    table = [["Model", across, up], *([label, *map(figure, p)] for label, p in points.items())]
    return Chart(slug, title, caption, HEIGHT_INCHES, draw, [marks[m] for m in points], table)


def _contours(axes: Axes, name: str) -> None:
    """Curves of equal harmonic mean, each labelled where it leaves the plot."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    lowest, highest = (2 * x * y / ((x + y) or 1) for x, y in [(left, bottom), (right, top)])
    for level in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(lowest, highest):
        if not lowest + 1e-9 < level < highest - 1e-9:
            continue
        xs = np.geomspace(max(left, level * top / (2 * top - level)), right, 120)
        ys = level * xs / (2 * xs - level)
        axes.plot(xs, ys, color=RULE, lw=1)
        if ys[-1] > bottom:
            end, offset = (right, ys[-1]), (7, 0)
        else:
            end, offset = (level * bottom / (2 * bottom - level), bottom), (3, 8)
        axes.annotate(
            f"{name} {level:.3g}",
            end,
            offset,
            textcoords="offset points",
            va="center",
            size=SMALL,
            color=MUTED,
            annotation_clip=False,
        )


def _span(values: Sequence[float]) -> tuple[float, float]:
    """An axis within 0 to 1 that holds the values, with some room around them."""
    room = max(0.15 * (max(values) - min(values)), 0.04)
    low, high = min(values) - room, max(values) + room
    return 0.0 if low < room else low, 1.0 if high > 1 - room else high
