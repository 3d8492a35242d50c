"""Draw a plot once, and get two SVGs: one that follows the page's theme, and one for a paper."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D, offset_copy

from gistbench.text import one_line, printable

INK, MUTED, RULE, PAPER = "#1c2128", "#5b6470", "#d9dde3", "#ffffff"
SERIES = ("#1f62b5", "#c2571a", "#13826a", "#8b4fb0", "#b5365f", "#8a7410", "#1d87a5", "#7a5c48")
WIDTH_INCHES, HEIGHT_INCHES = 4.8, 3.4
SMALL = 8.5

# Nine shapes against eight colours, so that a pair repeats only after 72 entries.
_SHAPES = {
    "o": 1.0,
    "s": 0.9,
    "^": 1.1,
    "D": 0.82,
    "v": 1.1,
    "P": 1.1,
    "X": 1.1,
    "p": 1.1,
    "*": 1.4,
}
_VARIABLES = {INK: "ink", MUTED: "muted", RULE: "rule", PAPER: "page"} | {
    colour: f"series-{n}" for n, colour in enumerate(SERIES)
}
_FONT_SIZE = 9.5
_LINE_POINTS = 13
_FOOTNOTE_CHARACTERS = 84
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    # Text is measured in the font that comes with matplotlib, so every machine lays it out alike.
    "font.family": "DejaVu Sans",
    "font.size": _FONT_SIZE,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.labelpad": 6,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "savefig.transparent": True,
}


@dataclass(frozen=True)
class Mark:
    """An entry's shape and colour, the same in every plot and table. Controls are grey."""

    label: str
    number: int
    control: bool

    @property
    def shape(self) -> str:
        return list(_SHAPES)[self.number % len(_SHAPES)]

    @property
    def colour(self) -> str:
        return MUTED if self.control else SERIES[self.number % len(SERIES)]

    @property
    def name(self) -> str:
        return printable(one_line(self.label))

    @property
    def css_colour(self) -> str:
        return _themed(self.colour)

    @property
    def outline(self) -> str:
        """The points of an SVG polygon, within 80 of the origin."""
        style = MarkerStyle(self.shape)
        scaled = style.get_transform() + Affine2D().scale(110 * _SHAPES[self.shape])
        [points] = style.get_path().to_polygons(scaled)
        return " ".join(f"{x:.0f},{-y:.0f}" for x, y in np.asarray(points))

    def style(self, size: float = 8.5) -> dict[str, Any]:
        """The arguments of `Axes.plot` that draw it."""
        return {
            "marker": self.shape,
            "markersize": size * _SHAPES[self.shape],
            "color": self.colour,
            "markeredgecolor": PAPER,
            "markeredgewidth": 0.7,
            "linestyle": "none",
            "clip_on": False,
            "zorder": 4,
        }


@dataclass(frozen=True)
class Chart:
    """A plot to be drawn. `table` has its numbers, headings first, for those who cannot see it."""

    slug: str
    title: str
    caption: str
    height_inches: float
    draw: Callable[[Axes], None]
    legend: Sequence[Mark]
    table: list[list[str]]


@dataclass(frozen=True)
class Plot:
    """A chart drawn as two SVGs.

    `inline` leaves the legend and caveats to the page. `standalone` holds them itself.
    """

    chart: Chart
    inline: str
    standalone: str


def rows_height(rows: int, inches_each: float) -> float:
    """The height of a chart with a row for each entry, and an axis."""
    return 0.65 + rows * inches_each


def label_rows(axes: Axes, marks: Sequence[Mark], characters: int = 56) -> None:
    """Label each row above its data, so that a long name does not narrow the plot."""
    beside = axes.get_yaxis_transform()
    for y, mark in enumerate(marks):
        size = _FONT_SIZE * min(1, characters / max(len(mark.name), 1))
        axes.plot(0.012, y - 0.32, transform=beside, **mark.style(7))
        axes.text(0.035, y - 0.31, mark.name, transform=beside, va="center", size=size)
    axes.set(yticks=[], ylim=(len(marks) - 0.45, -0.6))
    axes.spines["left"].set_visible(False)


def render(chart: Chart, footnotes: Sequence[str]) -> Plot:
    """Draw a chart as SVG. The same chart always gives the same bytes."""
    style = {**_STYLE, "svg.hashsalt": chart.slug}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's fonts draw the text
        figure = Figure((WIDTH_INCHES, chart.height_inches), layout="constrained")
        chart.draw(figure.add_subplot())
        inline = _for_page(_svg(figure))
        figure.set_layout_engine("none")
        _add_footer(figure, chart.legend, footnotes)
        return Plot(chart, inline, _for_paper(_svg(figure, bbox_inches="tight")))


def _add_footer(figure: Figure, legend: Sequence[Mark], footnotes: Sequence[str]) -> None:
    def place(right: float, line: float) -> Any:
        down = -(line + 1) * _LINE_POINTS
        return offset_copy(figure.transFigure, figure, right, down, units="points")

    longest = max((len(mark.name) for mark in legend), default=0)
    columns = max(1, min(3, 64 // (longest + 4)))
    for n, mark in enumerate(legend):
        line, column = divmod(n, columns)
        x = column / columns
        figure.add_artist(Line2D([x], [0], transform=place(10, line), **mark.style(7)))
        figure.text(x, 0, mark.name, transform=place(19, line), va="center", size=SMALL)
    first = -(-len(legend) // columns)
    lines = [part for note in footnotes for part in textwrap.wrap(note, _FOOTNOTE_CHARACTERS)]
    for n, text in enumerate(lines):
        transform = place(6, first + 0.4 + 0.8 * n)
        figure.text(0, 0, printable(text), transform=transform, size=7.5, color=MUTED)


def _svg(figure: Figure, **options: Any) -> str:
    buffer = io.StringIO()
    undated = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(buffer, format="svg", metadata=undated, **options)
    return buffer.getvalue()


def _for_paper(svg: str) -> str:
    return _in_tags(svg, "'DejaVu Sans'", lambda _: "Helvetica, Arial, sans-serif")


def _for_page(svg: str) -> str:
    """Strip the prologue, style sheet and group ids, which would affect the rest of the page."""
    svg = re.sub(r"<style .*?</style>", "", svg[svg.index("<svg") :], count=1, flags=re.DOTALL)
    svg = re.sub(r'<g id="[^"]*"', "<g", svg)
    svg = _in_tags(svg, "'DejaVu Sans'", lambda _: "var(--sans)")
    return _in_tags(svg, "(?<=: )#[0-9a-f]{6}", lambda colour: _themed(colour[0]))


def _in_tags(svg: str, pattern: str, replace: Callable[[re.Match[str]], str]) -> str:
    """Substitute in the markup alone, never in a label."""
    return re.sub("<[^>]*>", lambda tag: re.sub(pattern, replace, tag[0]), svg)


def _themed(colour: str) -> str:
    return f"var(--{_VARIABLES[colour]}, {colour})" if colour in _VARIABLES else colour
