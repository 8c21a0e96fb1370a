"""The report: one HTML file, with no script and nothing to fetch."""

import base64
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from html import escape
from importlib.resources import files
from math import isnan
from typing import Any

from matplotlib import rc_context

from lineal.diagnosis.check import check
from lineal.errors import figure, printable
from lineal.estimation.training import Inputs
from lineal.inference import statistics
from lineal.language import current, mark, restated, sentences, tr, tr_count
from lineal.presentation import choice, instruments, notes, summary
from lineal.presentation.explanation import explain
from lineal.presentation.record import tuning_curve
from lineal.report.coefficients import EventStudy
from lineal.report.curves import name_of
from lineal.report.plots import PANELS, Plotter
from lineal.report.shells import command_lines
from lineal.report.smooths import ranked_smooths
from lineal.report.style import new_figure
from lineal.report.svg import render_svg
from lineal.report.tables import html_table
from lineal.results.result import FitResult
from lineal.specification import Specification
from lineal.tables.drafts import refuse_to_replace, write_text
from lineal.tables.opening import files_of
from lineal.version import __version__

_FLAG = r'<span class="flag">\g<0></span>'  # untranslated
_EQUATION_TERMS = 8
_TABLE_ROWS = 300
_SMOOTHS = 30
_SENTENCES = 40
_PICTURE_BYTES = 1_600_000
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"  # untranslated
_LANGUAGE_TAGS = {"en": "en", "zh": "zh-Hans"}
_CAPTIONS = {
    "fit": (mark("Data and fit"), mark("The rows, the fitted curve and its bands.")),
    "actual": (mark("Actual against predicted"), mark("A perfect fit would lie on the line.")),
    "coefficients": (
        mark("Coefficients"),
        mark("In standard deviations, so that their sizes compare."),
    ),
    "importance": (
        mark("Terms"),
        mark("How far each moves the predictions, as a standard deviation."),
    ),
    "residuals": (mark("Residuals"), mark("They should form a level band of even width.")),
    "qq": (
        mark("Normal Q-Q"),
        mark("Normal residuals follow the line; outliers leave it at the ends."),
    ),
    "influence": (mark("Influence"), mark("The circled rows move least squares the most.")),
    "tuning": (
        mark("Tuning"),
        mark("The error on unseen rows, ± a standard error. The dashed line marks the choice."),
    ),
    "path": (mark("Penalty path"), mark("How the coefficients shrink as the penalty grows.")),
}
_EVENTS = (
    mark("Coefficients by period"),
    mark("Each is against the reference, at the dotted line."),
)


def write_report(fits: Sequence[FitResult], path: str | os.PathLike[str], inputs: Inputs) -> None:
    budget = _PICTURE_BYTES // len(fits)
    plotters = [Plotter(fit, inputs) for fit in fits]
    if inputs.data is not None:
        refuse_to_replace(path, plotters[0].rows[0].source.table.get_input_paths())
    articles = "".join(_article(plotters.pop(0), budget) for _ in fits)  # one in memory at a time
    style = (files("lineal.report") / "page.css").read_text(encoding="utf-8")
    title = _text(summary.shown_formula(fits[0]), 200)
    page = (  # untranslated
        f'<!doctype html>\n<html lang="{_LANGUAGE_TAGS[current()]}"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{title}</title><style>{style}</style></head>"
        f"<body>{articles}<footer>{_footer()}</footer></body></html>\n"
    )
    write_text(path, page)


def _footer() -> str:
    maker = tr("Made with lineal {version}", version=__version__)
    if current() == "en":
        return maker
    return f"{maker}<br>{tr('This translation was made by a language model.')}"


def _element(tag: str, style: str, html: str) -> str:
    return f'<{tag} class="{style}">{html}</{tag}>'


def _heading(title: str) -> str:
    return f"<h2>{title}</h2>"


def _text(value: object, most: int = 2000) -> str:
    text = printable(str(value))
    return escape(text if len(text) <= most else text[:most] + "…")


def _advice(remedy: str) -> str:
    """A browser would break a flag after its dashes."""
    return re.sub(r"(?<![\w-])--[a-z-]+", _FLAG, _text(remedy))


def _article(plotter: Plotter, budget: int) -> str:
    fit = plotter.fit
    formula = summary.shown_formula(fit)
    facts = summary.heading(fit)[1:]
    table = summary.estimates(fit)[0]
    if len(table) > _TABLE_ROWS:
        blanks = [""] * (len(table[0]) - 1)
        rest = tr("{n:,} more", n=len(table) - _TABLE_ROWS)
        table = [*table[:_TABLE_ROWS], [rest, *blanks]]
    table = [[cell[:80] for cell in row] for row in table]
    quality = "".join(f"<div><dt>{_text(k, 80)}</dt><dd>{v}</dd></div>" for k, v in _quality(fit))
    provenance = "".join(f"<li>{_text(line)}</li>" for line in _provenance(plotter))
    parts = [
        f"<header>{_element('p', 'method', _text(_method(fit)))}",
        f"<h1>{_text(formula, 300)}</h1>",
        f"<p>{'<br>'.join(map(_text, facts))}</p></header>",
        "" if fit.options.auto else _element("p", "equation", _equation(fit)),
        _element("dl", "quality", quality),
        _heading(tr("Findings")) + _findings(plotter),
        _explanation(fit),
        _heading(tr("Terms") if fit.solution.smooths else tr("Coefficients")),
        _sections([table, summary.smooths(fit, _TABLE_ROWS), summary.quality(fit)]),
        _sections(instruments.sections(fit)) if fit.instruments else "",
        _heading(tr("On rows that were held out")) if fit.holdout or choice.appraisal(fit) else "",
        _sections([*summary.appraisal(fit), *summary.evaluation(fit)]),
        *_pictures(plotter, budget),
        _heading(tr("What was read")) + f"<ul>{provenance}</ul>",
        _heading(tr("To reproduce it")) + _commands(plotter),
        f"<p>{tr('That chose:')}</p><pre>{_text(fit.coding.design.formula, 20_000)}</pre>"
        * bool(fit.choice),
    ]
    return f"<article>{''.join(parts)}</article>"


def _method(fit: FitResult) -> str:
    warning = "" if fit.solution.converged else tr("DID NOT CONVERGE.")
    return sentences(warning, summary.method(Specification.of_result(fit)))


def _explanation(fit: FitResult) -> str:
    if not (said := explain(fit)):
        return ""
    items = "".join(f"<li>{_text(sentence)}</li>" for sentence in said[:_SENTENCES])
    section = _heading(tr("What the model says")) + _element("ul", "explanation", items)
    if (rest := len(said) - _SENTENCES) > 0:
        section += _small(
            tr_count("There is {n:,} more sentence.", "There are {n:,} more sentences.", rest)
        )
    return section


def _small(html: str) -> str:
    return _element("p", "small", html)


def _sections(sections: Sequence[Any]) -> str:
    return "".join(
        _small(" · ".join(_text(line).replace("   ", " · ") for line in section))
        if isinstance(section[0], str)
        else _element("div", "scroll", html_table(section))
        for section in sections
        if section
    )


def _equation(fit: FitResult) -> str:
    every = zip(fit.terms, (fit.solution.coef * ~fit.coding.shrunk)[fit.shown], strict=True)
    pairs = [(term, coef) for term, coef in every if coef and not isnan(coef)]
    constant = not fit.shown.start
    pieces: list[str] = []
    for term, value in pairs[:_EQUATION_TERMS]:
        name = "" if constant and term is fit.terms[0] else f" <var>{_text(term, 60)}</var>"
        sign = "− " if value < 0 else "+ " if pieces else ""
        pieces.append(f"<span>{sign}{figure(abs(value), 4)}{name}</span>")
    if len(pairs) > _EQUATION_TERMS:
        rest = tr_count("{n:,} more term", "{n:,} more terms", len(pairs) - _EQUATION_TERMS)
        pieces.append(f"<span>+ {rest}</span>")
    for k in fit.coding.design.smooths[:_EQUATION_TERMS]:
        pieces.append(f"<span>+ <var>{_text(fit.coding.design.term_names[k], 60)}</var></span>")
    pieces += ["<span>+ …</span>"] * (len(fit.coding.design.smooths) > _EQUATION_TERMS)
    for node in fit.coding.design.offsets:
        pieces.append(f"<span>+ <var>{_text(node.operands[0].label, 60)}</var></span>")
    for columns, _ in fit.transformation.groupings:
        effect = tr("effect of {name}", name=f"<var>{_text(':'.join(columns), 60)}</var>")
        pieces.append(f"<span>+ {effect}</span>")
    return f"<span><var>{_text(fit.response_name, 60)}</var> =</span> {' '.join(pieces) or '0'}"


def _quality(fit: FitResult) -> Iterator[tuple[str, str]]:
    yield summary.r2_name(fit), figure(statistics.r2(fit), 3)
    scale = summary.of_scale(fit)
    rmse = "RMSE" + summary.of_scale(fit, False)
    yield tr("Typical error, {sigma}", sigma="σ" + scale), figure(fit.sigma, 3)
    if held := fit.holdout:
        yield tr("{measure} on test rows", measure=rmse), figure(held.test["rmse"], 3)
    elif appraisal := choice.appraisal(fit):
        yield tr("Held-out {measure}", measure=rmse), figure(appraisal.automatic["rmse"], 3)
    elif fit.tuning:
        measure, errors = tuning_curve(fit)
        name = tr("Cross-validated {measure}", measure=measure + scale)
        yield name, figure(errors[fit.tuning.chosen], 3)
    else:
        yield tr("Estimates"), f"{len(fit.terms):,}"
    yield tr("Rows"), f"{fit.n:,}"


def _findings(plotter: Plotter) -> str:
    if not plotter.has_rows:
        return _small(tr("Findings and most plots need the rows. Give the data after the model."))
    estimate, training = plotter.rows
    if not training:
        return _small(
            tr("The plots show other rows than the model was fitted on, so there are no findings.")
        )
    findings = check(estimate)
    items = "".join(
        f"<li>{sentences(_text(each.text), f'<strong>{_advice(each.remedy)}</strong>')}</li>"
        for each in findings
    )
    if items:
        return _element("ol", "findings", items)
    return _element("p", "clean", _text(sentences(*findings.lines())))


def _pictures(plotter: Plotter, budget: int) -> Iterator[str]:
    def framed(drawn: Any, title: str, caption: str = "") -> str:
        nonlocal budget
        # A picture does not inherit the page's language, by which a browser chooses Chinese fonts.
        root = f'<svg xml:lang="{_LANGUAGE_TAGS[current()]}" '  # untranslated
        source = base64.b64encode(render_svg(drawn).replace("<svg ", root, 1).encode()).decode()
        budget -= len(source)
        words = f"<figcaption><strong>{title}</strong> {caption}</figcaption>" if caption else ""
        image = f'<img alt="{title}" src="data:image/svg+xml;base64,{source}">'  # untranslated
        return f"<figure>{words}{image}</figure>" if budget > 0 else ""

    def plot(kind: str) -> str:
        ax = new_figure((4.6, 3.3), managed=False).add_subplot()
        return framed(plotter.figure(kind, ax), *map(tr, captions[kind]))

    def panel(draw: Callable[[Any, Any], None], item: Any, name: str, caption: str = "") -> str:
        drawn = new_figure((3.9, 2.9), managed=False)
        draw(drawn.add_subplot(), item)
        title = tr("Effect of {name}", name=_text(name, 60))
        return framed(drawn, title, caption) if budget > 0 else ""

    fit = plotter.fit
    names = fit.coding.design.term_names
    terms = ranked_smooths(fit) if fit.solution.smooths else []
    kinds = plotter.kinds()
    captions = _CAPTIONS | ({"coefficients": _EVENTS} if EventStudy.of(fit) else {})
    # Labels stay text, so the reader's own fonts draw any that this machine lacks.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "lineal"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        main = "".join(plot(kind) for kind in captions if kind in kinds)
        smooths = "".join(panel(plotter.smooth, k, names[k], " ") for k in terms[:_SMOOTHS])
        wanted = "effects" in kinds and "fit" not in kinds and not fit.options.auto
        variables = plotter.variables[:PANELS] if wanted else []
        effects = "".join(panel(plotter.effect, each, name_of(fit, each)) for each in variables)
    if smooths:
        shown = smooths.count("<figure>")
        caption = tr(
            "What each adds to the prediction, with a 95% band. The marks below are knots."
        )
        if shown < len(terms):
            part = tr("These are the {shown} largest of {count:,}.", shown=shown, count=len(terms))
            caption = sentences(caption, part)
        yield _heading(tr("Smooth terms")) + _small(caption) + _element("div", "panels", smooths)
    if main:
        yield _heading(tr("Plots")) + _element("div", "plots", main)
    if effects:
        caption = tr(
            "The prediction along each predictor with the others at typical values, and the "
            "residuals about it."
        )
        yield _heading(tr("Effects")) + _small(caption) + _element("div", "panels", effects)


def _origins(plotter: Plotter) -> list[str]:
    training = plotter.has_rows and plotter.rows[1]
    return (
        [restated(file.origin) for file in files_of(plotter.rows[0].source.table)]
        if training
        else []
    )


def _provenance(plotter: Plotter) -> list[str]:
    fit = plotter.fit
    origins = _origins(plotter)
    if fit.holdout:
        counts = tr(
            "{fitted:,} fitted, {tested:,} tested on, {dropped:,} dropped",
            fitted=fit.n,
            tested=fit.holdout.test["n"],
            dropped=fit.tally.dropped,
        )
    else:
        counts = tr(
            "{fitted:,} fitted, {dropped:,} dropped", fitted=fit.n, dropped=fit.tally.dropped
        )
    if len(origins) > 1:
        rows = tr("Rows from {n:,} files: {counts}.", n=len(origins), counts=counts)
    elif origins:
        rows = tr("Rows from {file}: {counts}.", file=origins[0], counts=counts)
    else:
        rows = tr("Rows: {counts}.", counts=counts)
    return [rows, *notes.notes(fit)]


def _commands(plotter: Plotter) -> str:
    """Tabs and line breaks are kept, since they may be part of an argument."""
    return "".join(
        (_element("p", "shell", shell) if shell else "")
        + f"<pre>{escape(line.encode(errors='replace').decode())}</pre>"
        for shell, line in _command_lines(plotter).items()
    )


def _command_lines(plotter: Plotter) -> dict[str, str]:
    fit = plotter.fit
    design = fit.coding.design.candidates or fit.coding.design
    options = fit.options.changed(by=fit.group[0]) if fit.group else fit.options
    if origins := _origins(plotter):
        paths = ["-" if origin == tr("standard input") else origin for origin in origins]
        paths = [f"./{path}" if re.match("-.", path) else path for path in paths]  # not flags
        formula = design.formula if "`" in design.formula else printable(design.formula)
        return command_lines(["lineal", "fit", formula, *paths, *options.as_flags()])
    inputs = "X, y" if hasattr(design, "names") else f"{design.formula!r}, data"
    named = (f"{name}={value!r}" for name, value in options.portable().items())
    return {"": f"lineal.fit({', '.join([inputs, *named])})"}
