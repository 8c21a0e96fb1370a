"""How figures look, and how they are made and written."""

import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, combinations, pairwise
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Annotation
from matplotlib.ticker import FixedLocator, Formatter, Locator, MaxNLocator, ScalarFormatter
from wcwidth import width
lazy from matplotlib import pyplot

from lineal.errors import LinealError, printable
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.tables.drafts import atomic

INK = "#1f2933"
MUTED = "#7b8794"
BLUE = "#2563a8"
RED = "#c2412d"
PALETTE = (BLUE, "#d9822b", "#2f8f6b", RED, "#7a5cb0", "#8a6a4f", "#c2569b", "#52606d")
DOTS = 3000  # above this, points are shown by their density
IN_POINTS = "offset points"  # untranslated
_DENSITY = LinearSegmentedColormap.from_list("density", ["#c9dcf0", BLUE, "#10294a"])
_TICK_SIZE = 9  # points
_SMALLEST = 4.5  # for any text
_GAP = 0.7  # between ticks' labels that stand side by side, as a share of their size
_ROUNDS = 12
# By file name. Windows' Korean and Japanese fonts have only some simplified characters.
_CHINESE_FONTS = ("cjk", "pingfang", "msyh.", "simhei")


def new_figure(size: tuple[float, float] = (5.2, 3.6), managed: bool = True) -> Any:
    """Known to pyplot, and so shown by it or by a notebook, only where one of them is in use."""
    if managed and ("matplotlib.pyplot" in sys.modules or "ipykernel" in sys.modules):
        return pyplot.figure(figsize=size, layout=_Layout())
    return Figure(size, layout=_Layout())


def short(name: object, most: int = 28) -> str:
    """At most so many Latin letters wide. It keeps both ends, where names tend to differ."""
    text = printable(str(name))
    widths = list(map(width, text))
    if sum(widths) <= most:
        return text
    head = sum(end <= most // 2 for end in accumulate(widths))
    tail = sum(end <= (most - 1) // 2 for end in accumulate(reversed(widths)))
    return text[:head] + "…" + text[len(text) - tail :]


def cloud(ax: Any, x: Array, y: Array, sampled: Array, colour: Any = BLUE) -> None:
    """Dots or, where there are many, density with dots for the lonely and the extreme."""
    finite = np.isfinite(x) & np.isfinite(y)
    x, y, sampled = (values[finite] for values in (x, y, sampled))
    colour = colour if isinstance(colour, str) else colour[finite]
    if len(x) > DOTS and np.ptp(x[sampled]) and np.ptp(y[sampled]):
        counts, across, up = np.histogram2d(x[sampled], y[sampled], (70, 50))
        crowded = np.ma.masked_less(counts.T, 3)
        norm = LogNorm(2, max(counts.max(), 4))
        ax.pcolormesh(across, up, crowded, cmap=_DENSITY, norm=norm, rasterized=True)
        ax.use_sticky_edges = False
        cells = np.searchsorted(across[1:-1], x, "right"), np.searchsorted(up[1:-1], y, "right")
        lonely = ~sampled | (counts[cells] < 3)
        x = x[lonely]
        y = y[lonely]
        colour = BLUE
    size = 20 if len(finite) < 100 else 11 if len(finite) < 1000 else 5
    ax.scatter(x, y, size, colour, alpha=0.55, linewidths=0, rasterized=len(x) > 300)


def finish(ax: Any, x: str, y: str) -> None:
    """Names from the data are set as they are, in a font that has their characters."""
    ax.set_xlabel(x, color=INK, fontsize=10)
    ax.set_ylabel(y, color=INK, fontsize=10)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(color=MUTED, labelcolor=INK, labelsize=_TICK_SIZE)
    texts = [ax.xaxis.label, ax.yaxis.label, *ax.texts]
    if legend := ax.get_legend():
        texts += [legend.get_title(), *legend.get_texts()]
    for axis in (ax.xaxis, ax.yaxis):
        if _has_names(axis):
            texts += axis.get_ticklabels()
        elif type(axis.get_major_formatter()) is ScalarFormatter:
            axis.set_major_formatter(_Numbers())
    for text in texts:
        text.set_parse_math(False)
        if not text.get_text().isascii():
            fonts = dict.fromkeys(filter(None, map(_font_with, text.get_text())))
            text.set_fontfamily(["DejaVu Sans", *fonts, "sans-serif"])
    if not isinstance(ax.figure.get_layout_engine(), _Layout):  # the caller's own axes
        for _ in range(_ROUNDS):
            if not _spread_ticks(ax.xaxis) | _spread_ticks(ax.yaxis):
                break


class _Numbers(Formatter):
    """Each tick whole, with no factor or offset in a corner for a label to run into."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}"

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        ticks = np.asarray(values, float)
        if len(ticks) < 2:
            return list(map(self, values))
        tolerance = np.abs(np.diff(ticks)).min() / 100
        notation = "f" if 1e-4 <= np.abs(ticks).max() < 1e7 else "e"
        for digits in range(21):
            texts = [f"{tick:z.{digits}{notation}}" for tick in ticks]
            if np.abs(np.array(texts, float) - ticks).max() <= tolerance:
                break
        texts = [re.sub(r"e\+?(-?)0?", r"e\1", text) for text in texts]
        zeros = (np.abs(ticks) <= tolerance) & (notation == "e")
        return [
            self.fix_minus("0" if zero else text) for text, zero in zip(texts, zeros, strict=True)
        ]


class _Layout(ConstrainedLayoutEngine):
    """Measures the text whenever the figure is drawn, and mends what collides or sticks out."""

    def execute(self, fig: Any) -> Any:
        for ax in fig.axes:
            _fit_legend(ax)
        grid = super().execute(fig)
        axes = [axis for ax in fig.axes for axis in (ax.xaxis, ax.yaxis)]
        for _ in range(_ROUNDS):
            changes = [*map(_spread_ticks, axes), *map(_fit_label, axes)]
            if not any([*changes, *map(_part_annotations, fig.axes)]):
                break
            grid = super().execute(fig)
        return grid


class _Alternate(Locator):
    """Every other tick of another locator."""

    def __init__(self, every: Locator) -> None:
        self.every = every

    def __call__(self) -> Any:
        return self.every()[::2]

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return self.every.nonsingular(v0, v1)


def _has_names(axis: Any) -> bool:
    return isinstance(axis.get_major_locator(), FixedLocator)


def _tick_labels(axis: Any, minor: bool = False) -> list[Any]:
    """Those that are drawn."""
    low, high = sorted(axis.get_view_interval())
    margin = 1e-9 * (high - low)
    axis.get_ticklabels(minor)  # brings the ticks up to date
    ticks = axis.get_minor_ticks() if minor else axis.get_major_ticks()
    labels = (tick.label1 for tick in ticks if low - margin <= tick.get_loc() <= high + margin)
    return [label for label in labels if label.get_visible() and label.get_text()]


def _crowding(axis: Any, labels: list[Any]) -> float:
    """The room that neighbours need over the room that they have, at its worst."""
    across = axis.axis_name == "x"
    boxes = (label.get_window_extent() for label in labels)
    spans = sorted((box.x0, box.x1) if across else (box.y0, box.y1) for box in boxes)
    if len(spans) < 2:
        return 0.0
    abreast = across and not labels[0].get_rotation()
    gap = labels[0].get_fontsize() * axis.figure.dpi / 72 * (_GAP if abreast else 0.05)
    return max(
        (b - a + d - c + 2 * gap) / max(c + d - a - b, 1e-9) for (a, b), (c, d) in pairwise(spans)
    )


def _spread_ticks(axis: Any) -> bool:
    """Numbers and dates get fewer. Names are turned upright, and then made smaller or, if that is
    not enough, thinned out. Return whether anything changed."""
    labels = _tick_labels(axis)
    locator = axis.get_major_locator()
    if (crowding := _crowding(axis, labels)) <= 1:
        minor = _tick_labels(axis, minor=True)  # which a short logarithmic axis has
        if crowded := bool(minor) and _crowding(axis, labels + minor) > 1:
            axis.set_minor_locator(_Alternate(axis.get_minor_locator()))
        return crowded
    size = 0.97 * labels[0].get_fontsize() / crowding
    if _has_names(axis) and axis.axis_name == "x" and not labels[0].get_rotation():
        axis.set_tick_params(labelrotation=90)
    elif _has_names(axis) and size >= _SMALLEST:
        axis.set_tick_params(labelsize=size)
    elif _has_names(axis):
        axis.set_tick_params(labelsize=_TICK_SIZE)
        for label in labels[1::2]:
            label.set_visible(False)
    elif isinstance(locator, MaxNLocator) and len(labels) > 3:
        locator.set_params(nbins=len(labels) - 1)
    else:
        axis.set_major_locator(_Alternate(locator))
    return True


def _fit_label(axis: Any) -> bool:
    """One that is longer than its axis takes two lines, and then smaller type. Return whether
    anything changed."""
    label = axis.label
    text = label.get_text()
    along = 0 if axis.axis_name == "x" else 1
    excess = label.get_window_extent().size[along] / axis.axes.bbox.size[along]
    if excess <= 1 or label.get_fontsize() <= _SMALLEST:
        return False
    if "\n" in text or excess < 1.1:
        label.set_fontsize(max(0.97 * label.get_fontsize() / excess, _SMALLEST))
    else:
        label.set_text(_in_two_lines(text))
    return True


def _in_two_lines(text: str) -> str:
    middle = len(text) // 2
    breaks = [match.end() for match in re.finditer("[ _：，]", text)]
    cut = min(breaks, key=lambda place: abs(place - middle), default=middle)
    cut = cut if abs(cut - middle) <= len(text) / 3 else middle
    return f"{text[:cut].rstrip()}\n{text[cut:]}"


def _part_annotations(ax: Any) -> bool:
    """Of two that overlap, the lower moves down. Return whether any did."""
    notes = [t for t in ax.texts if isinstance(t, Annotation) and t.anncoords == IN_POINTS]
    notes.sort(key=lambda note: -note.get_window_extent().y0)
    moved = False
    for upper, lower in combinations(notes, 2):
        above = upper.get_window_extent()
        below = lower.get_window_extent()
        if above.overlaps(below):
            x, y = lower.xyann
            lower.xyann = (x, y - 1 - (below.y1 - above.y0) * 72 / ax.figure.dpi)
            moved = True
    return moved


def _fit_legend(ax: Any) -> None:
    """Within three quarters of the panel, so that the layout has room for it."""
    if not (legend := ax.get_legend()) or not ax.get_subplotspec():
        return
    down, across = ax.get_gridspec().get_geometry()
    room = 0.75 * ax.figure.bbox.size / (across, down)
    for _ in range(_ROUNDS):
        if (excess := (legend.get_window_extent().size / room).max()) <= 1:
            break
        for text in legend.get_texts():
            text.set_fontsize(max(0.97 * text.get_fontsize() / excess, _SMALLEST))


_chosen: list[FT2Font] = []


@cache
def _font_with(character: str) -> str | None:
    """Looks among the installed fonts themselves, since matplotlib's list of them may be stale."""
    code = ord(character)
    if font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_char_index(code):
        return None
    for font in _chosen:
        if font.get_char_index(code):
            return font.family_name
    for path in _installed():
        try:
            if (font := FT2Font(path)).get_char_index(code) and font.scalable:
                font_manager.fontManager.addfont(path)
                _chosen.append(font)
                return font.family_name
        except OSError, RuntimeError:
            continue
    return None


@cache
def _installed() -> list[str]:
    def rank(path: str) -> tuple[bool, bool, list[bool], str]:
        name = os.path.basename(path).lower()
        return "bold" in name, "serif" in name, [each not in name for each in _CHINESE_FONTS], path

    return sorted(font_manager.findSystemFonts(), key=rank)


def write_figure(figure: Any, path: str | os.PathLike[str]) -> None:
    if os.path.splitext(path)[1].lower() not in (".png", ".svg", ".pdf"):
        raise LinealError(tr("Name the plot .png, .svg or .pdf."))
    with atomic(path) as draft:
        figure.savefig(draft, dpi=160)
