"""The look that all figures share, drawn without a display."""

import io
import logging
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import Formatter, FuncFormatter, MaxNLocator, NullFormatter

from lrsched_cli.core.numbers import rate
from lrsched_cli.errors import LrschedError
from lrsched_cli.render.chart_data import Axis, Curve
from lrsched_cli.render.look import Look
from lrsched_cli.render.numbers import tick_labels
from lrsched_cli.render.outputs import written
from lrsched_cli.render.text import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
GREY = "#555555"
DASHES = ("-", "--", "-.", ":")
# Each format, and its options for saving. Without a date, the same input gives the same file.
_FORMATS: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}
_MAX_LEGEND_ROWS = 8
_PLAIN = Look()
_ROOMY = 4, 3.2  # inches for a panel; a smaller one gets smaller text
_POINTS, _LETTER = 72, 0.56  # to an inch; and a letter's usual width, as a share of its height
_STYLE: Any = {
    "text.parse_math": False,  # a $ in a file's name is text
    "text.usetex": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
    "axes.axisbelow": True,
    "grid.color": "#00000018",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "lrsched",
    "pdf.fonttype": 42,
}


class _Short(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return tick_labels([x])[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        return tick_labels(list(values))


class _Rates(Formatter):
    """One notation along the whole axis."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return rate(x, 8)

    def format_ticks(self, values: list[float]) -> list[str]:
        is_large = max(map(abs, values), default=0) >= 0.01
        return [f"{round(value, 12) + 0.0:.8g}" if is_large else self(value) for value in values]


class _NotebookFigure(Figure):
    """A notebook shows a plain `Figure` only once pyplot has been set up, which would change the caller's session."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


@contextmanager
def sheet(title: str, subtitle: str, *, panels: int, look: Look = _PLAIN) -> Iterator[tuple[Figure, Sequence[Axes]]]:
    """A figure and its panels, side by side. When the block ends, the first panel's labels become the legend."""
    width, height = look.size or (1.2 + 5.2 * panels, 5)
    is_small = width / panels < _ROOMY[0] or height < _ROOMY[1]
    with matplotlib.rc_context(_STYLE | {"font.size": 8 if is_small else 10}):
        whole = _NotebookFigure(figsize=(width, height))
        axes = list(whole.subplots(1, panels, squeeze=False)[0])
        for panel in axes:
            panel.grid(axis="y")
            panel.xaxis.set_major_formatter(_Short())
            panel.yaxis.set_major_formatter(_Rates())
        yield whole, axes
        _lay_out(whole, axes, *((title, subtitle) if look.title is None else (look.title, "")))


def _lay_out(whole: Figure, axes: Sequence[Axes], title: str, subtitle: str) -> None:
    """Margins are counted in lines of text, so that they hold at any size."""
    (width, height), points = whole.get_size_inches(), matplotlib.rcParams["font.size"]
    line, left = points / _POINTS * 1.5, 7.5 * points / _POINTS
    letters = int((width - left) * _POINTS / points / _LETTER)
    top = 0.5 * line
    for text, scale, style in ((title, 1.3, {"fontweight": "bold"}), (subtitle, 1, {"color": GREY if title else "k"})):
        for row in textwrap.wrap(printable(text), int(letters / scale**1.5), max_lines=2, placeholder="..."):
            whole.text(left / width, 1 - top / height, row, style, va="top", fontsize=scale * points)
            top += 1.1 * scale * line
    bottom = (3.1 + _add_legend(whole, axes[0])) * line
    gap = min(1, left / (width / len(axes) - left)) if width / len(axes) > left else 1
    whole.subplots_adjust(
        left=left / width,
        right=1 - 1.5 * line / width,
        top=max(0.55, 1 - (top + line) / height),
        bottom=min(0.45, bottom / height),
        wspace=gap,
    )


@contextmanager
def figure(
    path: Path, inputs: Iterable[Path], title: str, subtitle: str, panels: int = 2, look: Look = _PLAIN
) -> Iterator[Sequence[Axes]]:
    """The panels of a `sheet` that a command writes to a file when the block ends."""
    kind = path.suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise LrschedError(f"{path}: the suffix chooses the format. End the name in .png, .svg or .pdf.")
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), written(path, inputs) as file:
        warnings.simplefilter("ignore")
        with sheet(title, subtitle, panels=panels, look=look) as (whole, axes):
            yield axes
        whole.savefig(file, format=kind, dpi=150, **_FORMATS[kind])


def _add_legend(whole: Figure, panel: Axes) -> int:
    """Put a panel's labels under the figure, in as many columns as fit. Returns the rows to leave room for."""
    handles, labels = panel.get_legend_handles_labels()
    labels = [_fitted(label, 70) for label in labels]
    # In characters, of which a sample of the line takes 8.
    room = 130 * whole.get_figwidth() / matplotlib.rcParams["font.size"]
    widest_first = sorted((8 + len(label) for label in labels), reverse=True)
    columns = max(1, len([used for used in accumulate(widest_first) if used <= room]))
    whole.legend(handles, labels, loc="lower center", ncols=columns, fontsize="small")
    return min(math.ceil(len(labels) / columns), _MAX_LEGEND_ROWS)


def _fitted(text: str, length: int) -> str:
    text = printable(text)
    return text if len(text) <= length else f"...{text[3 - length :]}"


def legend_label(name: str) -> str:
    """Matplotlib leaves a label that starts with an underscore out of the legend."""
    return f" {name}" if name.startswith("_") else name


def prepare(panel: Axes, axis: Axis) -> None:
    """Label a panel of rates."""
    panel.set(xlabel=axis.label, ylabel="learning rate")
    ticks = 6 if matplotlib.rcParams["font.size"] >= _STYLE["font.size"] else 4
    round_ticks(panel, ticks, is_whole=axis.unit != "epochs")


def round_ticks(panel: Axes, most: int, *, is_whole: bool = True) -> None:
    """Put the ticks along a panel's run at round numbers."""
    panel.xaxis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10], integer=is_whole))


def draw(panel: Axes, axis: Axis, curve: Curve, **style: Any) -> Line2D:
    """Draw a curve as one line. `style` goes to `Axes.plot`."""
    if curve.is_stepped:
        style.setdefault("drawstyle", "steps-post")
    return panel.plot(axis.at(curve.updates), curve.rates, **style)[0]


def logarithmic(panel: Axes, limits: tuple[float, float]) -> None:
    """Give a panel a logarithmic axis of rates."""
    panel.set_yscale("log", nonpositive="mask")
    panel.set_ylim(*limits)
    labels = FuncFormatter(lambda value, _: rate(value, 3))
    panel.yaxis.set_major_formatter(labels)
    panel.yaxis.set_minor_formatter(labels if limits[1] < 10 * limits[0] else NullFormatter())
