"""Charts of where the models lose: by reason, by domain and by the length of a history."""

import textwrap
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from gistbench.analysis.failures import DomainSlice, ModelFailures
from gistbench.records.evidence import REASONS
from gistbench.report.html.canvas import (
    HEIGHT_INCHES,
    INK,
    MUTED,
    RULE,
    SERIES,
    SMALL,
    Chart,
    Mark,
    label_rows,
    rows_height,
)
from gistbench.report.numbers import count_range, figure, percent
from gistbench.text import one_line, printable

DOMAINS_DRAWN = 12
_DOMAIN_CHARACTERS = 26


def reasons_chart(failures: Sequence[ModelFailures], marks: Mapping[str, Mark]) -> Chart | None:
    shares = {f.model: (f, own) for f in failures if (own := f.reason_shares) is not None}
    if not any(failed.unverified for failed, _ in shares.values()):
        return None

    def draw(axes: Axes) -> None:
        for y, (label, (failed, own)) in enumerate(shares.items()):
            count = f"{failed.unverified:,} of {failed.interests:,}"
            axes.text(len(REASONS), y - 0.3, count, ha="right", va="center", size=SMALL, c=MUTED)
            if not failed.unverified:
                axes.text(0.17, y + 0.06, "None failed", va="center", size=SMALL, color=MUTED)
                continue
            for x, share in enumerate(own.values()):
                axes.barh(y + 0.08, 0.5, 0.26, x, color=RULE, alpha=0.55)
                axes.barh(y + 0.08, 0.5 * (share or 0), 0.26, x, color=marks[label].colour)
                text = f"{share or 0:.0%}"
                colour = INK if share else MUTED
                axes.text(x + 0.54, y + 0.09, text, va="center", size=SMALL, color=colour)
        label_rows(axes, [marks[label] for label in shares], characters=34)
        headings = [textwrap.fill(reason.capitalize(), 10) for reason in REASONS.values()]
        axes.set_xticks(range(len(REASONS)), headings, ha="left", size=SMALL)
        axes.set_xlim(0, len(REASONS))
        _as_table(axes, "Share of the unverified interests")

    return Chart(
        "failure-reasons",
        "Why interests were not verified",
        "Each reason's share of a model's unverified interests. On the right, how many those are "
        "of all that it named.",
        rows_height(len(shares), 0.54) + 0.25,
        draw,
        [],
        [
            ["Model", "Unverified", *(reason.capitalize() for reason in REASONS.values())],
            *(
                [label, f"{failed.unverified:,}", *map(percent, own.values())]
                for label, (failed, own) in shares.items()
            ),
        ],
    )


def domain_chart(failures: Sequence[ModelFailures], marks: Mapping[str, Mark]) -> Chart | None:
    columns = {f.model: f.by_domain for f in failures if f.by_domain}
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
        size = SMALL * min(1, 9 / len(columns))
        for y, row in enumerate(drawn.values()):
            for x, recall in enumerate(row):
                shade = 0.04 + 0.5 * (recall or 0)
                axes.add_patch(
                    Rectangle((x - 0.47, y - 0.44), 0.94, 0.88, fc=SERIES[0], alpha=shade)
                )
                text = "–" if recall is None else f"{100 * recall:.0f}"
                axes.text(x, y + 0.04, text, ha="center", va="center", size=size)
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
        [["Domain", *columns], *([name, *map(percent, row)] for name, row in recalls.items())],
    )


def history_length_chart(
    failures: Sequence[ModelFailures], marks: Mapping[str, Mark], metric: str
) -> Chart | None:
    curves = {f.model: f.by_history_length for f in failures if f.by_history_length}
    names = [count_range(own.shortest, own.longest) for own in next(iter(curves.values()), [])]
    if len(names) < 2:
        return None

    def draw(axes: Axes) -> None:
        for label, slices in reversed(list(curves.items())):
            means = [float("nan") if own.mean is None else own.mean for own in slices]
            axes.plot(means, **{**marks[label].style(7.5), "linestyle": "-", "linewidth": 1.2})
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
        [
            ["Model", *names],
            *([label, *(figure(own.mean) for own in slices)] for label, slices in curves.items()),
        ],
    )


def _oracle_size(slices: Sequence[DomainSlice]) -> int:
    return sum(own.in_oracle for own in slices)


def _shortened(domain: str) -> str:
    name = printable(one_line(domain))
    return name if len(name) <= _DOMAIN_CHARACTERS else f"{name[: _DOMAIN_CHARACTERS - 1]}…"


def _as_table(axes: Axes, quantity: str) -> None:
    axes.set_xlabel(quantity)
    axes.xaxis.tick_top()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
