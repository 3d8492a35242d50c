"""Draw a plot once, and get two SVGs: one that follows the page's theme, and one for a paper."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D, offset_copy
from rich.cells import cell_len

from gistbench.report.tables import Table, fold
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
_LEGEND_CHARACTERS = 56
_NAME_BREAKS = re.compile(r"(?<=[ :/,_-])|(?=\[)")
_NOT_XML = re.compile("[\ufffe\uffff]")  # all that XML forbids and `printable` leaves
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
    """An entry's shape and colour, the same in every plot and table.

    Controls are grey, and partial entries hollow.
    """

    label: str
    number: int
    control: bool
    partial: bool = False

    @property
    def shape(self) -> str:
        return list(_SHAPES)[self.number % len(_SHAPES)]

    @property
    def colour(self) -> str:
        return MUTED if self.control else SERIES[self.number % len(SERIES)]

    @property
    def name(self) -> str:
        return drawable(one_line(self.label)) + (" (partial)" if self.partial else "")

    @property
    def linestyle(self) -> Literal[":", "-"]:
        return ":" if self.partial else "-"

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

    def lines(self, characters: int) -> list[str]:
        """The name, wrapped between its parts where it can be."""
        return fold(self.name, characters, _NAME_BREAKS)

    def style(self, size: float = 8.5) -> dict[str, Any]:
        """The arguments of `Axes.plot` that draw it."""
        return {
            "marker": self.shape,
            "markersize": size * _SHAPES[self.shape],
            "color": self.colour,
            "markerfacecolor": PAPER if self.partial else self.colour,
            "markeredgecolor": self.colour if self.partial else PAPER,
            "markeredgewidth": 1.1 if self.partial else 0.7,
            "linestyle": "none",
            "clip_on": False,
            "zorder": 4,
        }


@dataclass(frozen=True)
class Chart:
    """A plot to be drawn. `table` has its numbers, for those who cannot see it."""

    slug: str
    title: str
    caption: str
    height_inches: float
    draw: Callable[[Axes], None]
    legend: Sequence[Mark]
    table: Table


@dataclass(frozen=True)
class Plot:
    """A chart drawn as two SVGs.

    `inline` leaves the legend and caveats to the page. `standalone` holds them itself.
    """

    chart: Chart
    inline: str
    standalone: str


class Rows:
    """A row for each entry, with its name above its data so that a long one narrows nothing.

    `y` has each row's place by label. Rows are 1 apart, and further where a name wraps.
    """

    def __init__(self, marks: Sequence[Mark], inches_each: float, characters: int = 48) -> None:
        self._names = {mark: mark.lines(characters) for mark in marks}
        self._line = _LINE_POINTS / 72 / inches_each
        self.y: dict[str, float] = {}
        y = -1.0
        for mark, lines in self._names.items():
            y += 1 + (len(lines) - 1) * self._line
            self.y[mark.label] = y
        self.height_inches = 0.65 + (y + 1) * inches_each

    def label(self, axes: Axes) -> None:
        beside = axes.get_yaxis_transform()
        for mark, lines in self._names.items():
            top = self.y[mark.label] - 0.31 - (len(lines) - 1) * self._line
            axes.plot(0.012, top - 0.01, transform=beside, **mark.style(7))
            for n, line in enumerate(lines):
                axes.text(0.035, top + n * self._line, line, transform=beside, va="center")
        axes.set(yticks=[], ylim=(max(self.y.values()) + 0.55, -0.6))
        axes.spines["left"].set_visible(False)


def drawable(text: str) -> str:
    """Spell out the characters that would make an SVG file invalid."""
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], printable(text))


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

    longest = max((cell_len(mark.name) for mark in legend), default=0)
    columns = max(1, min(3, 64 // (longest + 4)))
    first = 0  # the first free line
    for n, mark in enumerate(legend):
        # Only the last column moves on to a new line, and a name that wraps has the only column.
        x, parts = n % columns / columns, mark.lines(_LEGEND_CHARACTERS)
        figure.add_artist(Line2D([x], [0], transform=place(10, first), **mark.style(7)))
        for line, part in enumerate(parts, first):
            figure.text(x, 0, part, transform=place(19, line), va="center", size=SMALL)
        if n % columns == columns - 1 or mark is legend[-1]:
            first += len(parts)
    lines = [part for note in footnotes for part in textwrap.wrap(note, _FOOTNOTE_CHARACTERS)]
    for n, text in enumerate(lines):
        transform = place(6, first + 0.4 + 0.8 * n)
        figure.text(0, 0, drawable(text), transform=transform, size=7.5, color=MUTED)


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
