"""The report's charts: first those of the scores, then those of where the models lose."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from gistbench.analysis.failures import DomainSlice, ModelFailures
from gistbench.analysis.leaderboard import Leaderboard, Row
from gistbench.metrics import LIFT, METRICS, TASTE_AUC
from gistbench.records.evidence import REASONS
from gistbench.records.usage import Usage, total
from gistbench.report.html.canvas import (
    HEIGHT_INCHES,
    INK,
    MUTED,
    RULE,
    SERIES,
    SMALL,
    Chart,
    Mark,
    Rows,
    drawable,
)
from gistbench.report.html.wording import metric_heading
from gistbench.report.numbers import count_range, figure, interval, percent, signed_interval
from gistbench.report.tables import Table
from gistbench.scoring import BoardScores
from gistbench.stats import Interval
from gistbench.text import one_line

Marks = Mapping[str, Mark]
Points = Mapping[str, tuple[float, float]]

CHANCES = {LIFT: 0.0, TASTE_AUC: 0.5, "identity_auc": 0.5}
"""What a profile that knows nothing gets."""

_HIGHER_UP = {
    LIFT: "it knows what each user, and not just anyone, goes on to like",
    TASTE_AUC: "it tells what users went on to like from what they passed over",
    "identity_auc": "it tells a user's feed from other people's",
}
_BINS = 40
_PERCENTILES = (5, 25, 50, 75, 95)
_LOGARITHMIC_FROM = 30

DOMAINS_DRAWN = 12
_DOMAIN_COLUMNS = 9
_DOMAIN_CHARACTERS = 26


def parts_charts(leaderboard: Leaderboard, marks: Marks) -> Iterator[Chart]:
    rows = leaderboard.rows
    if points := _points(rows, "ig_recall", "ig_precision"):
        yield _harmonic_chart(
            "precision-recall",
            "Precision against recall",
            "Higher up, more of what a model says holds. Further right, it finds more of what "
            "there is to find. The curves join points of equal F1.",
            ("Recall (IG_R)", "Precision (IG_P)", "F1"),
            points,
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


def lowest_value(metric: str | None) -> float:
    return -1.0 if metric and METRICS[metric].signed else 0.0


def taste_chart(leaderboard: Leaderboard, marks: Marks) -> Chart | None:
    key = leaderboard.scores.taste_metric
    if not (points := _points(leaderboard.rows, "score", key)):
        return None
    metric, chance = METRICS[key], CHANCES[key]
    rows = [row for row in leaderboard.rows if row.model in points]
    intervals = {row.model: row.estimates[key].ci for row in rows}

    def draw(axes: Axes) -> None:
        axes.axhline(chance, color=MUTED, lw=0.8, linestyle="--")
        beside = axes.get_yaxis_transform()
        axes.text(1.01, chance, "chance", transform=beside, va="center", size=SMALL, color=MUTED)
        for label, (score, _) in points.items():
            _interval_bar(axes, score, intervals[label], marks[label])
        _plot_points(axes, points, marks)
        axes.set_xlim(*_span([score for score, _ in points.values()]))
        axes.set_ylim(*_span([chance, *(end for ends in intervals.values() for end in ends)], key))
        axes.set(xlabel="Score", ylabel=metric.heading)

    return Chart(
        "taste-score",
        f"{metric.heading} against the score",
        f"Further right, a model's citations hold. Higher up, {_HIGHER_UP[key]}. Bars are 95% "
        "intervals.",
        HEIGHT_INCHES,
        draw,
        [marks[label] for label in points],
        Table(
            "",
            ["Model", "Score", metric.heading, "95% interval"],
            [[marks[r.model].name, figure(r.metrics["score"]), *_estimate(r, key)] for r in rows],
        ),
    )


def _estimate(row: Row, metric: str) -> tuple[str, str]:
    """The cells of an entry's value, and of its interval."""
    estimate, signed = row.estimates[metric], METRICS[metric].signed
    ends = signed_interval(estimate.ci) if signed else interval(estimate.ci)
    return figure(estimate.value, signed=signed), ends


def spread_chart(leaderboard: Leaderboard, marks: Marks) -> Chart:
    scores, metric = leaderboard.scores, metric_heading(leaderboard)
    values = {
        row.model: list(scores.user_values(row.model, scores.metric).values())
        for row in leaderboard.rows
    }
    quantiles = {label: np.percentile(own, _PERCENTILES) for label, own in values.items()}
    rows = Rows([marks[label] for label in values], 0.62)

    def draw(axes: Axes) -> None:
        low, high = _span([value for own in values.values() for value in own], scores.metric)
        for label, own in values.items():
            mark, y = marks[label], rows.y[label]
            least, lower, median, upper, most = quantiles[label]
            counts, edges = np.histogram(own, _BINS, (low, high))
            tops = y + 0.22 - 0.4 * counts / counts.max()
            fill = not mark.partial
            axes.stairs(tops, edges, baseline=y + 0.22, fill=fill, color=mark.colour, alpha=0.45)
            axes.axhline(y + 0.22, color=RULE, lw=0.6, zorder=0)
            axes.hlines([y + 0.34] * 2, [least, lower], [most, upper], mark.colour, lw=[1, 3.5])
            axes.plot(median, y + 0.34, **mark.style(7.5))
        rows.label(axes)
        axes.set(xlim=(low, high), xlabel=f"{metric} of one user")

    return Chart(
        "spread",
        "Spread over users",
        "A histogram of each model's users. Beneath it: the median, the middle half (thick) and "
        "the 5th to 95th percentile (thin).",
        rows.height_inches,
        draw,
        [],
        Table(
            "",
            ["Model", *(f"{percentile}th" for percentile in _PERCENTILES)],
            [[marks[label].name, *map(figure, own)] for label, own in quantiles.items()],
        ),
    )


def cost_chart(leaderboard: Leaderboard, marks: Marks) -> Chart | None:
    """Plot the ranking against dollars, or against tokens where too few prices are known."""
    spending = [(row, _spending(leaderboard.scores, row)) for row in leaderboard.rows]
    usages = [(row, *own) for row, own in spending if own]
    dollars = [(row, 1000 * u.cost / users) for row, u, users in usages if u.cost is not None]
    tokens = [(row, u.tokens / users) for row, u, users in usages if u.tokens is not None]
    for spent, unit, amount in (
        (dollars, "US dollars per 1,000 users", "{:,.2f}"),
        (tokens, "Tokens per user", "{:,.0f}"),
    ):
        if len(spent) > 1 and any(value for _, value in spent):
            return _cost_chart(spent, unit, amount, metric_heading(leaderboard), marks)
    return None


def _spending(scores: BoardScores, row: Row) -> tuple[Usage, int] | None:
    """What a model's own calls took in the test that ranks, and for how many users."""
    if not row.totals.model_usage:
        return None
    entry = scores.taste.entries.get(row.model)
    tastes = [entry.results[user] for user in entry.by_user] if entry else []
    calls = (usage for one in tastes for (stage, _), usage in one.usage.items() if stage == "taste")
    if scores.is_of_taste(scores.metric):
        return total(calls), len(tastes)
    return row.totals.model_usage - total(calls), row.users


def history_shown_chart(leaderboard: Leaderboard, marks: Marks) -> Chart | None:
    """A curve for each model that was run with several values of `--max-history`."""
    entries, metric = leaderboard.scores.stored.entries, metric_heading(leaderboard)
    grouped: defaultdict[str, dict[float, Row]] = defaultdict(dict)
    for row in leaderboard.rows:
        entry = entries[row.model]
        grouped[replace(entry, max_history=None).default_label][entry.max_history or np.inf] = row
    if not (curves := [dict(sorted(own.items())) for own in grouped.values() if len(own) > 1]):
        return None
    limits = sorted({limit for curve in curves for limit in curve})
    names = {limit: "all" if limit == np.inf else f"{limit:,}" for limit in limits}
    points = [(limit, row) for curve in curves for limit, row in curve.items()]

    def draw(axes: Axes) -> None:
        for curve in curves:
            # A partial entry stands on other users, so a line to it would show no trend.
            whole = {limits.index(n): row.headline for n, row in curve.items() if not row.partial}
            axes.plot(list(whole), list(whole.values()), color=MUTED, lw=0.8)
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
        Table(
            "",
            ["Model", "Shown", metric, "95% interval"],
            [[marks[r.model].name, names[n], *_estimate(r, r.ranked_by)] for n, r in points],
        ),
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
        "What each model's own calls for this figure took, without the judge's share. Bars are "
        "95% intervals. A model whose cost is not known is left out.",
        HEIGHT_INCHES,
        draw,
        [marks[row.model] for row, _ in spent],
        Table(
            "",
            ["Model", unit, metric],
            [
                [marks[row.model].name, amount.format(value), _estimate(row, row.ranked_by)[0]]
                for row, value in spent
            ],
        ),
    )


def _points(rows: Sequence[Row], x_metric: str, y_metric: str) -> dict[str, tuple[float, float]]:
    """The values of two metrics, for each entry that has both."""
    points = {}
    for row in rows:
        x, y = row.metrics[x_metric], row.metrics[y_metric]
        if x is not None and y is not None:
            points[row.model] = (x, y)
    return points


def _interval_bar(axes: Axes, x: float, ci: Interval, mark: Mark) -> None:
    axes.vlines(x, ci.low, ci.high, mark.colour, mark.linestyle, lw=1.2, clip_on=False)


def _with_intervals(axes: Axes, places: Sequence[tuple[Row, float]], marks: Marks) -> None:
    for row, x in places:
        _interval_bar(axes, x, row.ci, marks[row.model])
        axes.plot(x, row.headline, **marks[row.model].style())
    axes.set_ylim(*_span([end for row, _ in places for end in row.ci], places[0][0].ranked_by))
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
        _plot_points(axes, points, marks)

    rows = [[marks[label].name, *map(figure, point)] for label, point in points.items()]
    table = Table("", ["Model", across, up], rows)
    return Chart(slug, title, caption, HEIGHT_INCHES, draw, [marks[m] for m in points], table)


def _plot_points(axes: Axes, points: Points, marks: Marks) -> None:
    """Marks at one point nest, with the best on top, so that none hides another."""
    taken: Counter[tuple[float, float]] = Counter()
    for label, point in points.items():
        style = marks[label].style(8.5 + 4 * taken[point])
        axes.plot(*point, **{**style, "zorder": 5 - marks[label].number / len(marks)})
        taken[point] += 1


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


def _span(values: Sequence[float], metric: str | None = None) -> tuple[float, float]:
    """An axis that holds the values with some room, within 0 to 1 or a signed metric's range."""
    room, least = max(0.15 * (max(values) - min(values)), 0.04), lowest_value(metric)
    low, high = min(values) - room, max(values) + room
    return least if low < least + room else low, 1.0 if high > 1 - room else high


def reasons_chart(failures: Sequence[ModelFailures], marks: Marks) -> Chart | None:
    shares = {f.model: (f, own) for f in failures if (own := f.reason_shares) is not None}
    if not any(failed.unverified for failed, _ in shares.values()):
        return None
    rows = Rows([marks[label] for label in shares], 0.54, characters=34)

    def draw(axes: Axes) -> None:
        for label, (failed, own) in shares.items():
            mark, y = marks[label], rows.y[label]
            count = f"{failed.unverified:,} of {failed.interests:,}"
            axes.text(len(REASONS), y - 0.3, count, ha="right", va="center", size=SMALL, c=MUTED)
            if not failed.unverified:
                axes.text(0.17, y + 0.06, "None failed", va="center", size=SMALL, color=MUTED)
                continue
            for x, share in enumerate(own.values()):
                axes.barh(y + 0.08, 0.5, 0.26, x, color=RULE, alpha=0.55)
                if share:
                    face = "none" if mark.partial else mark.colour
                    axes.barh(y + 0.08, 0.5 * share, 0.26, x, fc=face, ec=mark.colour, lw=0.8)
                text = f"{share or 0:.0%}"
                colour = INK if share else MUTED
                axes.text(x + 0.54, y + 0.09, text, va="center", size=SMALL, color=colour)
        rows.label(axes)
        headings = [textwrap.fill(reason.capitalize(), 10) for reason in REASONS.values()]
        axes.set_xticks(range(len(REASONS)), headings, ha="left", size=SMALL)
        axes.set_xlim(0, len(REASONS))
        _as_table(axes, "Share of the unverified interests")

    return Chart(
        "failure-reasons",
        "Why interests were not verified",
        "Each reason's share of a model's unverified interests. On the right, how many those are "
        "of all that it named.",
        rows.height_inches + 0.25,
        draw,
        [],
        Table(
            "",
            ["Model", "Unverified", *(reason.capitalize() for reason in REASONS.values())],
            [
                [marks[label].name, f"{failed.unverified:,}", *map(percent, own.values())]
                for label, (failed, own) in shares.items()
            ],
        ),
    )


def domain_charts(failures: Sequence[ModelFailures], marks: Marks) -> Iterator[Chart]:
    """One chart, or several where the entries are too many for its columns to be read."""
    columns = [(f.model, f.by_domain) for f in failures if f.by_domain]
    for n, start in enumerate(range(0, len(columns), _DOMAIN_COLUMNS), 1):
        chart = _domain_chart(dict(columns[start : start + _DOMAIN_COLUMNS]), marks)
        if chart and n > 1:
            yield replace(chart, slug=f"{chart.slug}-{n}", title=f"{chart.title}, part {n}")
        elif chart:
            yield chart


def _domain_chart(columns: Mapping[str, Sequence[DomainSlice]], marks: Marks) -> Chart | None:
    recalls = {
        slices[0].domain: [own.ig_recall for own in slices]
        for slices in zip(*columns.values(), strict=True)
        if any(own.in_oracle for own in slices)
    }
    if not recalls:
        return None
    sizes = {own.domain: own.in_oracle for own in max(columns.values(), key=_oracle_size)}
    drawn = dict(list(recalls.items())[:DOMAINS_DRAWN])

    def draw(axes: Axes) -> None:
        for y, row in enumerate(drawn.values()):
            for x, recall in enumerate(row):
                shade = 0.04 + 0.5 * (recall or 0)
                axes.add_patch(
                    Rectangle((x - 0.47, y - 0.44), 0.94, 0.88, fc=SERIES[0], alpha=shade)
                )
                text = "–" if recall is None else f"{100 * recall:.0f}"
                axes.text(x, y + 0.04, text, ha="center", va="center", size=SMALL)
        for x, label in enumerate(columns):
            axes.plot(x, -1.05, **marks[label].style())
        names = [f"{_shortened(name)} ({sizes[name]:,})" for name in drawn]
        axes.set_yticks(range(len(drawn)), names, size=SMALL, color=INK)
        axes.set(xticks=[], xlim=(-0.55, len(columns) - 0.5), ylim=(len(drawn) - 0.5, -1.6))
        _as_table(axes, "Recall (IG_R), per cent")

    some = f", for the {len(drawn)} largest of {len(recalls)}" if drawn != recalls else ""
    return Chart(
        "domains",
        "Coverage by domain",
        f"Recall within each domain{some}. In brackets, how many categories of the "
        "users' oracles lie in it.",
        0.7 + 0.235 * len(drawn),
        draw,
        [marks[label] for label in columns],
        Table(
            "",
            ["Domain", *(marks[label].name for label in columns)],
            [[name, *map(percent, row)] for name, row in recalls.items()],
        ),
    )


def history_length_chart(
    failures: Sequence[ModelFailures], marks: Marks, metric: str
) -> Chart | None:
    curves = {f.model: f.by_history_length for f in failures if f.by_history_length}
    names = [count_range(own.shortest, own.longest) for own in next(iter(curves.values()), [])]
    if len(names) < 2:
        return None

    def draw(axes: Axes) -> None:
        for label, slices in reversed(list(curves.items())):
            means = [float("nan") if own.mean is None else own.mean for own in slices]
            line = "none" if marks[label].partial else "-"
            axes.plot(means, **{**marks[label].style(7.5), "linestyle": line, "linewidth": 1.2})
        low, high = axes.get_ylim()
        axes.set_xticks(range(len(names)), names)
        axes.set(xlabel="Engagements in the user's history", ylabel=f"{metric}, mean over users")
        axes.set(xlim=(-0.35, len(names) - 0.65), ylim=(max(low - 0.02, 0), min(high + 0.02, 1)))
        axes.grid(axis="y")

    return Chart(
        "history-length",
        f"{metric} against history length",
        "Users are split into groups of about equal size, from the shortest histories to the "
        "longest.",
        HEIGHT_INCHES,
        draw,
        [marks[label] for label in curves],
        Table(
            "",
            ["Model", *names],
            [
                [marks[label].name, *(figure(own.mean) for own in slices)]
                for label, slices in curves.items()
            ],
        ),
    )


def _oracle_size(slices: Sequence[DomainSlice]) -> int:
    return sum(own.in_oracle for own in slices)


def _shortened(domain: str) -> str:
    name = drawable(one_line(domain))
    return name if len(name) <= _DOMAIN_CHARACTERS else f"{name[: _DOMAIN_CHARACTERS - 1]}…"


def _as_table(axes: Axes, quantity: str) -> None:
    axes.set_xlabel(quantity)
    axes.xaxis.tick_top()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
