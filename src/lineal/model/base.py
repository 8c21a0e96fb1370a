"""What a model and a collection of models have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Protocol, Unpack, overload
lazy from itertools import islice

lazy import polars as pl

from lineal.design.source import Source
from lineal.errors import LinealError
from lineal.language import tr
from lineal.model.localised import Localised
from lineal.numerics.double_double import Array
from lineal.options import Options
from lineal.results.result import FitResult
lazy from lineal.estimation.training import Inputs
lazy from lineal.model.keywords import GroupedRows, Predicting
lazy from lineal.persistence.file import save
lazy from lineal.prediction import delivery, scoring
lazy from lineal.prediction.chosen_columns import Columns
lazy from lineal.prediction.predictor import Question, predictor_of
lazy from lineal.presentation import layout
lazy from lineal.report.page import write_report
lazy from lineal.results.many import Outcomes, Results, first_of
lazy from lineal.tables.drafts import refuse_to_replace, write_text
lazy from lineal.tables.writing import write_frames

Path = str | os.PathLike[str]
_DOCUMENTS = (".csv", ".xls", ".xlsx", ".doc", ".docx", ".pdf", ".png", ".parquet", ".tex", ".md")
_MOST_ARTICLES = 60


class PandasFrame(Protocol):
    @property
    def iloc(self) -> Any: ...


class Fitted[Held: Results](Localised, ABC):
    """It cannot be changed, and reaches the rows only through their source."""

    __slots__ = ("_source", "result")

    def __init__(self, result: Held, source: Source | None = None) -> None:
        self.result = result  # the record behind it, which is not a stable interface
        self._source = source

    @property
    def _call_options(self) -> Options:
        return first_of(self.result).options

    @property
    def formula(self) -> str:
        """The formula as it was given or, with `auto` and `select`, as it was chosen."""
        return first_of(self.result).coding.design.formula

    @property
    def terms(self) -> list[str]:
        """The names of the coefficients, with the intercept first."""
        return first_of(self.result).terms

    @property
    def n_dropped(self) -> int:
        """The rows left out for a missing value."""
        return first_of(self.result).tally.dropped

    @abstractmethod
    def table(self, level: float = 0.95) -> pl.DataFrame:
        """The coefficient table, with confidence intervals at `level`.

        >>> model.table(0.9).columns
        ['term', 'coef', 'se', 't', 'p', 'lower', 'upper', 'standardized']
        """

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints.

        >>> round(model.to_dict()["coef"]["area"], 3)
        3.16
        """

    @abstractmethod
    def _sections(self) -> list[layout.Section]: ...

    @abstractmethod
    def _grid(self) -> layout.Grid:
        """All the coefficients, as text."""

    @abstractmethod
    def records(self) -> Iterator[FitResult]:
        """The record of each model in it, which is not a stable interface."""

    def summary(self, *, lang: str | None = None) -> str:
        """The text that printing it shows. Like every method, it takes `lang`: "en" or "zh".

        >>> model.summary().splitlines()[0]
        'Least squares: price ~ area + age'
        """
        return layout.as_text(self._sections())

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return layout.as_html(self._sections())

    def to_markdown(self) -> str:
        """The coefficient table in Markdown.

        >>> model.to_markdown()[:19]
        '| Term | Estimate |'
        """
        return layout.markdown_table(self._grid())

    def to_latex(self) -> str:
        """The coefficient table as a LaTeX tabular.

        >>> model.to_latex().splitlines()[2][:15]
        'Term & Estimate'
        """
        return layout.latex_table(self._grid())

    def export(self, path: Path) -> None:
        """Write the coefficient table to `path`, as .md, .tex, .csv, .parquet or .xlsx.

        >>> model.export("coefficients.xlsx")
        """
        self._protect(path)
        writers = {".md": self.to_markdown, ".tex": self.to_latex}
        if writer := writers.get(os.path.splitext(path)[1].lower()):
            return write_text(path, writer())
        write_frames([self.table()], os.fspath(path), infer=True)

    def save(self, path: Path) -> None:
        """Write it to `path` as JSON, with no rows and no code, for `lineal.load`.

        >>> model.save("model.json")
        """
        self._protect(path)
        if _suffix(path) in (*_DOCUMENTS, ".html"):
            raise LinealError(
                tr(
                    "A model is saved as JSON, so name it .json. For its coefficients as a table, "
                    "see export(), or --table on the command line."
                )
            )
        save(self.result, path)

    def report(
        self, path: Path, data: Any = None, y: Any = None, **reading: Unpack[GroupedRows]
    ) -> None:
        """Write one self-contained HTML page to `path`. A loaded model needs its rows for most of
        the page: `data`, and `y` if that is an array, with any options for `reading` them.

        >>> model.report("homes.html")
        """
        self._protect(path)
        if _suffix(path) in (*_DOCUMENTS, ".json"):
            raise LinealError(
                tr("A report is a web page, so name it .html. A browser can print it as a PDF.")
            )
        fits = list(islice(self.records(), _MOST_ARTICLES + 1))
        if len(fits) > _MOST_ARTICLES:
            raise LinealError(
                tr(
                    "A report takes {most} fits at most. Do without it, or in Python report "
                    "on one of them, as in fits[key].report(path).",
                    most=_MOST_ARTICLES,
                )
            )
        write_report(fits, path, self._inputs(data, y, reading))

    def _protect(self, output: Path) -> None:
        """Refuse an `output` that is one of the training files."""
        refuse_to_replace(output, first_of(self.result).input_paths)

    def _inputs(self, data: Any, y: Any, reading: Any) -> Inputs:
        return Inputs(self._source, data, y, reading)

    # fmt: off
    @overload
    def predict(self, data: Any, interval: None = None, kind: str = ..., *,
        scale: str | None = ..., **reading: Unpack[Predicting]) -> Array: ...
    @overload
    def predict(self, data: Any, interval: float | None = ..., kind: str = ..., *, output: Path,
        scale: str | None = ..., columns: Columns | None = ..., contributions: bool = ...,
        **reading: Unpack[Predicting],
    ) -> list[str]: ...
    @overload
    def predict(self, data: PandasFrame, interval: float | None = ..., kind: str = ..., *,
        scale: str | None = ..., columns: Columns = ..., contributions: bool = ...,
        **reading: Unpack[Predicting]) -> Any: ...
    @overload
    def predict(self, data: object, interval: float | None = ..., kind: str = ..., *,
        scale: str | None = ..., columns: Columns = ..., contributions: bool = ...,
        **reading: Unpack[Predicting],
    ) -> pl.DataFrame: ...
    # fmt: on
    def predict(
        self,
        data: Any,
        interval: float | None = None,
        kind: str = "prediction",
        *,
        scale: str | None = None,
        columns: Columns | None = None,
        output: Path | None = None,
        contributions: bool = False,
        **reading: Any,
    ) -> Any:
        """An array with a prediction for each row and response, NaN where none can be made.

        Args:
            data: A table of any kind that `fit` takes, or an array X.
            interval: A level. The result is then a frame of prediction, lower, upper and status.
            kind: "prediction" bounds a new observation, and "mean" the mean.
            scale: "formula" leaves a logarithm around the response in place.
            columns: Chooses and renames the columns of the frame, as in "id,price=prediction".
            output: A file for the predictions, beside the input's columns. Notes are returned.
            contributions: Adds to the frame a baseline, and what each term adds to it.
            reading: Options for reading `data`, such as `sheet`.

        >>> model.predict({"area": [90], "age": [10]}).round(1)
        array([264.4])
        """
        plain = kind == "prediction" and not (
            scale or columns or output or contributions or reading
        )
        if plain and (values := self._predict_matrix(data, interval)) is not None:
            return values
        predictor = predictor_of(self.result, Question.of(interval, kind, scale, contributions))
        if output is not None:
            self._protect(output)
            return delivery.write(predictor, data, reading, columns, output)
        return delivery.predict(predictor, data, reading, columns, flat=not self._several)

    def _predict_matrix(self, data: Any, interval: float | None) -> Any:
        return None

    @property
    def _several(self) -> bool:
        return Outcomes.of(self.result).several

    def score(
        self, data: Any, y: Any = None, *, scale: str | None = None, **reading: Unpack[Predicting]
    ) -> dict[str, Any]:
        """n, RMSE, MAE and R², by response if there are several. `data` has the response, or is an
        array X beside `y`. `scale` and `reading` are as in `predict`.

        >>> round(model.score("homes.csv")["rmse"], 1)
        31.5
        """
        predictor = predictor_of(self.result, Question.of(scale=scale))
        scores = scoring.score(predictor, data, y, reading)
        names = Outcomes.of(self.result).keys
        return dict(zip(names, scores, strict=True)) if self._several else scores[0]


def _suffix(path: Path) -> str:
    return os.path.splitext(path)[1].lower()
