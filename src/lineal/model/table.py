"""Models side by side, as users hold them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

lazy from matplotlib.figure import Figure

from lineal import checks, limits
from lineal.checks import checked
from lineal.errors import LinealError
from lineal.language import chosen, current, speaking, tr
from lineal.model.base import Path
from lineal.model.collection import Collection
from lineal.model.localised import Localised
from lineal.model.model import Model
from lineal.options import Options
from lineal.presentation.paper import markup, office
from lineal.presentation.paper.content import Contents
from lineal.tables.drafts import atomic, write_text
lazy from lineal.report.coefficients import EventStudy, draw_events, draw_side_by_side
lazy from lineal.report.style import new_figure

STARS = (0.1, 0.05, 0.01)
_MARKUP = {
    ".txt": lambda sheet: markup.as_text(sheet) + "\n",
    ".md": markup.as_markdown,
    ".html": markup.as_page,
    ".tex": markup.as_latex,
}
_OFFICE = {".xlsx": office.write_xlsx, ".docx": office.write_docx}


class Table(Localised):
    """What `lineal.table` returns. It prints as text, and shows as HTML in a notebook.

    >>> table = lineal.table([model, lineal.fit("price ~ area", "homes.csv")])
    >>> str(table).splitlines()[4].split()
    ['area', '3.160***', '3.148***']
    """

    def __init__(
        self,
        models: Any,
        labels: Mapping[str, str] | Sequence[str] | None,
        order: str | Sequence[str],
        omit: str | Sequence[str],
        digits: int | None,
        stars: Sequence[float] | bool,
        title: str,
    ) -> None:
        keyed = list(_members(models))
        self._spoken = chosen() or keyed[0][1].result.options.lang or current()
        titles = [key or f"({k})" for k, (key, _) in enumerate(keyed, 1)]
        if labels is not None and not isinstance(labels, Mapping):
            if len(titles := list(checks.words(labels))) != len(keyed):
                raise LinealError(tr("Give a label for each of the {n:,} models.", n=len(keyed)))
            labels = None
        stars = STARS if stars is True else stars or ()
        limits_of_p = [checked("stars", p, checks.fraction) for p in checks.words(stars)]
        self._models = [model for _, model in keyed]
        self._contents = Contents(
            fits=[model.result for model in self._models],
            titles=titles,
            labels={str(name): str(label) for name, label in (labels or {}).items()},
            order=checks.words(order),
            omit=checks.words(omit),
            digits=None if digits is None else checked("digits", digits, checks.whole(0, 15)),
            stars=sorted(limits_of_p, reverse=True),
            title=str(title),
        )
        with speaking(self._spoken):
            self._sheet = self._contents.sheet()

    @property
    def _call_options(self) -> Options:
        return Options.of({"lang": self._spoken})

    def __repr__(self) -> str:
        return markup.as_text(self._sheet)

    def to_html(self) -> str:
        """A table element with its own style, to put in a page."""
        return markup.as_html(self._sheet)

    _repr_html_ = to_html

    def to_markdown(self) -> str:
        """A pipe table, with its note below it."""
        return markup.as_markdown(self._sheet)

    def to_latex(self) -> str:
        """A table environment. Chinese text in it needs the package ctex or xeCJK."""
        return markup.as_latex(self._sheet)

    def export(self, path: Path) -> None:
        """Write it to `path`, as .docx, .xlsx, .tex, .html, .md or .txt."""
        for model in self._models:
            model._protect(path)  # noqa: SLF001
        suffix = os.path.splitext(path)[1].lower()
        if suffix in _MARKUP:
            return write_text(path, _MARKUP[suffix](self._sheet))
        if suffix not in _OFFICE:
            raise LinealError(tr("Name the table .docx, .xlsx, .tex, .html, .md or .txt."))
        with atomic(path) as draft:
            _OFFICE[suffix](self._sheet, draft)

    def plot(self, ax: Any = None, level: float = 0.95) -> Figure:
        """The slopes with their intervals at `level`, on the axes `ax` if given. If every model has
        an event study that is not omitted, that is drawn along its periods."""
        contents = self._contents
        fits = contents.fits
        level = checked("level", level, checks.fraction)
        rows = {
            name: [
                None if not j or fit.coding.shrunk[j] else j
                for fit, j in zip(fits, columns, strict=True)
            ]
            for name, columns in contents.rows.items()
        }
        rows = {name: columns for name, columns in rows.items() if any(columns)}
        if not 0 < len(rows) <= limits.PLOTTED_TERMS:
            raise LinealError(
                tr("The plot takes from 1 to {most} slopes. See omit.", most=limits.PLOTTED_TERMS)
            )
        studies = [study for study in map(EventStudy.of, fits) if study]
        shown = {columns[0] for columns in rows.values()}
        if len(studies) == len(fits) and shown >= set(filter(None, studies[0].columns.values())):
            ax = ax or new_figure((6.4, 3.6)).add_subplot()
            draw_events(ax, fits, studies, contents.titles, contents.label, level)
        else:
            height = 1.2 + len(rows) * max(0.3, 0.12 * len(fits))
            ax = ax or new_figure((6.4, min(max(height, 2.4), 40))).add_subplot()
            labelled = [(contents.label(name), columns) for name, columns in rows.items()]
            draw_side_by_side(ax, fits, labelled, contents.titles, level)
        return ax.figure


def _members(models: Any) -> Iterator[tuple[str, Model]]:
    """Each with the title that its key gives it."""

    def flattened(key: str, each: Any) -> Iterator[tuple[str, Model]]:
        if isinstance(each, Model):
            yield key, each
        elif isinstance(each, Collection | Mapping):
            for inner, member in each.items():
                yield from flattened(f"{key}, {inner}" if key else str(inner), member)
        elif isinstance(each, list | tuple) and each:
            for member in each:
                yield from flattened(key, member)
        else:
            raise LinealError(tr("Give a list of fitted models, not {given!r:.40}.", given=each))

    count = 0
    for count, pair in enumerate(flattened("", models), 1):
        if count > limits.TABLE_MODELS:
            raise LinealError(tr("A table takes {most} models at most.", most=limits.TABLE_MODELS))
        yield pair
    if not count:
        raise LinealError(tr("Give a list of fitted models."))
