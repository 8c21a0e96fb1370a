"""Rows that are totals or means of others, known by both their label and their arithmetic."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from lineal.numerics.double_double import Array
from lineal.tables.names import fold
from lineal.tables.text import numbers, units
from lineal.tables.text.cells import CellTable, Piece

_MEANS = "means?|averages?|avg|mittelwert|durchschnitt|moyenne|promedio"
_SUMS = "(?:sub-?)?totals?|totale|totaal|sum|summe|zwischensumme|(?:ins)?gesamt|overall"
_ALL = "all|world|全 *[国國省市部]"
_CHINESE_MEANS = "平 *均|均值"
_CHINESE = f"[合总總総小共累] *[计計]|总和|總和|汇总|总数|总分|{_CHINESE_MEANS}"
# Never left out, since they are no sums, but not added up either.
_OTHERS = "maximum|minimum|median|最[高低]分|最[大小]值|中位数|标准差"
_TEXT = r"[^,;\t|\"\n]"
_LABEL = (
    rf"{_TEXT}{{1,30}} (?:{_SUMS}|{_MEANS})(?::| ?\({_TEXT}{{0,20}})?|{_ALL}|{_OTHERS}"
    rf"|(?:{_SUMS}|{_MEANS})(?:[ :.(]{_TEXT}{{0,30}})?"
    rf"|{_TEXT}{{0,20}}(?:{_CHINESE}){_TEXT}{{0,10}}"
)
_IS_LABEL = f"(?i)^(?:{_LABEL}|(?:{_SUMS}), .{{1,30}})$"
_PLAIN_LABEL = f"(?:grand )?(?:{_SUMS}|{_MEANS}|{_CHINESE}|{_OTHERS}|全 *国):?"
_WORDS = (
    rf"(?i-u:\b(?:{_SUMS}|{_MEANS}|all|world|m[ai][xn]imum|median)\b)|[全最位差]|[计計均]|[总總汇]"
)
# So few plain stems are found several times as fast as whole words in any case are.
_STEMS = (
    "otal|OTAL|otaal|Sum|SUM|sum,|sum\t|Mean|mean|MEAN|verage|VERAGE|Avg|avg|AVG|esamt|verall|All|ALL"
    "|[\n,]all,|World|ittelw|chnitt|oyenne|romedio|全|计|計|均|总|總"
)
_SHORT_BYTES = 1 << 18
_IN_LINES = rf"(?im)(?:^|[,;\t|\" ])(?:{_LABEL}) *(?:$|[,;\t|\"\r]| +[-0-9])"
_MOST_NUMBERS = 40  # columns that are added up
_MOST_LABELS = 6
_FEW_ROWS = 3  # with one label, beyond which most of them must add up
_MOST_GROUPS = 10_000
_MOST_CANDIDATES = 100_000


def is_label(cell: str) -> bool:
    return bool(re.match(_IS_LABEL, fold(cell)))


def mentioned(text: pl.Series) -> bool:
    """Whether some cell in these lines is the label of a total. The quickest test goes first."""
    is_long = text.estimated_size() > _SHORT_BYTES
    tests = [_STEMS, _WORDS, _IN_LINES] if is_long else [_WORDS, _IN_LINES]
    return all(text.str.contains(test).any() for test in tests)


def label_column(numeric: Sequence[bool], names: Sequence[str]) -> int | None:
    """The column that names the rows, unless the table has numbers alone or no numbers."""
    text = [j for j, is_number in enumerate(numeric[: len(names)]) if not is_number]
    return text[0] if text and any(numeric) and (names[text[0]] or not text[0]) else None


def unlabelled_total(rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> str | None:
    """The label of a first or last row that is a sum in two of the columns tried. Half the sum
    counts too, as when a country stands above its regions and their states."""
    columns = [j for j, is_number in enumerate(numeric) if is_number]
    columns = sorted({*columns[:2], *columns[-2:]})
    if len(columns) < 2 or len(rows) < 5 or numeric[0]:
        return None
    values = np.array([[_float(row[j : j + 1]) for j in columns] for row in rows])
    for end in (0, -1):
        ratios = np.nansum(values, 0) / np.where(values[end] > 100, values[end], np.nan) - 1
        times = [k for k in (1, 2) if (np.abs(ratios - k) < (0.002 if k == 1 else 0.02)).sum() > 1]
        if times and rows[end][0] and not is_label(rows[end][0]):
            return rows[end][0]
    return None


def _float(cells: Sequence[str]) -> float:
    try:
        return float(cells[0].replace(",", ""))
    except ValueError, IndexError:
        return np.nan


@dataclass
class Totals:
    rows: dict[str, dict[int, str]]  # their labels, by file and row
    doubtful: list[tuple[str, int, str]]  # rows with the label of a total, but not the numbers


@dataclass
class Candidate:
    origin: str
    row: int
    label: str  # empty if it is blank
    values: Array
    before: Array  # the sums and counts of the rows above that have no total's label
    file: int
    groups: list[tuple[int, str]]  # its cells in the columns of text


class Audit:
    """One pass, which keeps running sums at each row that may be a total."""

    def __init__(self, tables: Iterator[CellTable]) -> None:
        first = next(tables)
        columns = list(zip(first.keys, first.numeric, strict=False))
        measures = [key for j, (key, _) in enumerate(columns) if _holds_amounts(first, j)]
        self.measures = measures[:_MOST_NUMBERS]
        self.texts = [key for key, _ in columns if key not in measures][:_MOST_LABELS]
        self.sums = np.zeros((2, len(self.measures)))
        self.starts: list[Array] = []  # the sums above each file
        self.groups: dict[tuple[int, str], Array] = defaultdict(lambda: np.zeros_like(self.sums))
        self.candidates: list[Candidate] = []
        self.size = 0
        for table in chain([first], tables):
            self.starts.append(self.sums)
            used = [j for j, key in enumerate(table.keys) if key in (*self.measures, *self.texts)]
            for piece in table.pieces(used) if used and self.measures else ():
                self._add(table, piece)

    def _add(self, table: CellTable, piece: Piece) -> None:
        decimal = table.reading.decimal or ("," if table.marks_in_file == {","} else ".")
        absent = pl.repeat(None, piece.size, dtype=pl.String, eager=True)
        columns = {table.keys[j]: cells for j, cells in piece.columns.items()}
        amounts = [columns.get(key, absent) for key in self.measures]
        texts = [columns.get(key, absent).str.strip_chars() for key in self.texts]
        values = np.column_stack([_values(cells, decimal) for cells in amounts])
        places = [*texts, *amounts[:2]]  # where a label may stand
        matches = [cells.str.normalize("NFKC").str.contains(_IS_LABEL) for cells in places]
        labelled = np.array([each.fill_null(False).to_numpy() for each in matches])
        blank = (texts[0].fill_null("") == "").to_numpy() if texts else np.zeros(piece.size, bool)
        counted = np.isfinite(values) & ~labelled.max(0)[:, None]
        terms = np.stack([np.where(counted, values, 0.0), counted], axis=1)
        running = self.sums + np.cumsum(terms, axis=0)
        chosen = (labelled.any(0) | blank) & np.isfinite(values).any(1)
        rows = piece.row_numbers
        for k in np.flatnonzero(chosen)[: _MOST_CANDIDATES - len(self.candidates)].tolist():
            label = places[int(labelled[:, k].argmax())][k] if labelled[:, k].any() else ""
            candidate = Candidate(
                origin=table.origin,
                row=int(rows[k]),
                label=label.strip(),
                values=values[k].copy(),
                before=running[k] - terms[k],
                file=len(self.starts) - 1,
                groups=[(j, _group(cells[k] or "")) for j, cells in enumerate(texts)],
            )
            self.candidates.append(candidate)
        for j, cells in enumerate(texts):
            if cells.n_unique() + len(self.groups) <= _MOST_GROUPS:
                names, codes = np.unique(cells.fill_null("").to_numpy(), return_inverse=True)
                sums = np.zeros((len(names), *self.sums.shape))
                np.add.at(sums, codes, terms)
                for name, each in zip(names, sums, strict=True):
                    self.groups[j, name] += each
        self.sums = self.sums + terms.sum(0)
        self.size += piece.size

    def totals(self) -> Totals:
        blanks = sum(not each.label for each in self.candidates)
        candidates = [c for c in self.candidates if c.label or 3 * blanks <= self.size]
        whole: list[Candidate] = []  # of the table; any other is of a few rows, and may be chance
        partial: list[Candidate] = []
        removed = np.zeros_like(self.sums)  # totals with no label are among the sums
        start = end = np.zeros_like(self.sums)
        for k, each in enumerate(candidates):
            terms = np.array([np.nan_to_num(each.values), np.isfinite(each.values)])
            own = terms * (not each.label)
            above = each.before - removed
            begun = end if (above[1] > end[1]).any() else start
            later = next((c.before for c in candidates[k + 1 : k + 9] if c.label), self.sums)
            ends = [*self.starts, self.sums][each.file : each.file + 2]
            wholes = [above, self.sums - removed - own, ends[1] - ends[0] - own]
            parts = [above - begun, later - each.before - own]
            parts += [self.groups[g] - own for g in each.groups if g[1] and g in self.groups]
            if any(_matches(each, sums) for sums in wholes):
                whole.append(each)
            elif any(_matches(each, sums) for sums in parts):
                partial.append(each)
            else:
                continue
            removed = removed + own
            start = begun
            end = above
        return _verdict(candidates, whole, partial)


def _verdict(rows: list[Candidate], whole: list[Candidate], partial: list[Candidate]) -> Totals:
    """A label whose rows add up only now and then is a level, as the firm Total is."""
    seen = Counter(each.label for each in rows)
    matched = Counter(each.label for each in (*whole, *partial))
    strong = [each for each in whole if each.before[1].max() > 4 or not each.before[1].any()]
    strong = [each for each in strong if not each.label or seen[each.label] <= _FEW_ROWS]
    usual = [each for each in (*whole, *partial) if 3 * matched[each.label] >= 2 * seen[each.label]]
    totals: dict[str, dict[int, str]] = defaultdict(dict)
    for each in (*strong, *usual):
        totals[each.origin][each.row] = each.label
    others = [each for each in rows if each.row not in totals[each.origin]]
    plain = [c for c in others if seen[c.label] == 1 and re.fullmatch(_PLAIN_LABEL, fold(c.label))]
    return Totals(totals, doubtful=[(each.origin, each.row, each.label) for each in plain])


def _matches(candidate: Candidate, sums: Array) -> bool:
    """Whether a row is a sum or mean of others. Not all columns need be, as rates are not."""
    values = candidate.values
    total, count = sums
    filled = np.isfinite(values) & (count > 0.5)
    if not filled.any() or count.max() < (1 if candidate.label else 3):
        return False
    unit = _last_digit(values)
    # Each row may have been rounded, but small whole numbers are counts.
    slack = np.minimum(unit * (1 + np.sqrt(np.maximum(count, 0))) / 2, 0.002 * np.abs(values))
    slack = np.maximum(slack, np.where(unit < 1, unit / 2, 0)) + 1e-9 * np.abs(values)
    is_sum = filled & (np.abs(values - total) <= slack)
    # One digit agrees with a mean too often by chance.
    rounding = np.where(np.abs(values) < 9.5 * unit, 0.02, 0.51) * unit
    is_mean = filled & (np.abs(values - total / np.maximum(count, 1)) <= rounding)
    telling = is_sum & (values != 0)
    agreeing = (is_sum | is_mean).sum()
    most = 2 * agreeing > filled.sum()
    if not candidate.label:
        exact_means = (is_mean & (np.abs(values) >= 100 * unit)).sum()
        all_agree = agreeing == filled.sum() and (telling.any() or exact_means > 1)
        return bool(all_agree or (telling.sum() > 1 and most))
    if count.max() < 2:  # the subtotal of one row repeats it
        is_subtotal = re.search("total|[计計]", fold(candidate.label))
        return bool(is_subtotal and telling.any() and is_sum.sum() == filled.sum())
    precise = telling & (np.abs(values) >= 100 * unit)
    if re.search(f"{_MEANS}|{_CHINESE_MEANS}|overall|{_ALL}", fold(candidate.label)):
        telling = telling | is_mean
    return bool(telling.any() and (most or 5 * precise.sum() >= filled.sum()))


def _last_digit(values: Array) -> Array:
    """The place value of each number's last decimal, or 1."""
    places = 10.0 ** -np.arange(10)[:, None]
    whole = np.abs(np.round(values / places) * places - values) <= 1e-12 * np.abs(values)
    return places[np.where(whole.any(0), whole.argmax(0), -1), 0]


def _group(cell: str) -> str:
    """The group that a label names, such as 'North' for 'North Total'."""
    return re.sub(f"(?i)\\b(?:{_SUMS}|{_MEANS})\\b|{_CHINESE}", "", cell).strip(" :-()（）")


def _holds_amounts(table: CellTable, column: int) -> bool:
    """Whether a column has numbers, or mostly different numbers with a unit."""
    if table.numeric[column]:
        return True
    cells = table.head_cells(column)
    starts = [bool(re.match(r"[0-9]+\.?[0-9]* ?[^0-9]+$", cell)) for cell in cells]
    return 2 * sum(starts) > len(starts) > 0 and len(set(cells)) > len(starts) / 2


def _values(cells: pl.Series, decimal: str) -> Array:
    values = numbers.parse_plain(cells, decimal)
    if values.null_count() > cells.null_count():
        rest = (values.is_null() & cells.is_not_null()).arg_true()
        tidy = numbers.tidy(cells.gather(rest), ())
        if tidy.str.contains("[0-9]").any():
            dressed = numbers.parse_dressed(tidy, decimal)
            amounts = numbers.parse_dressed(units.split(tidy)["number"], decimal)
            values = values.scatter(rest, dressed.fill_null(amounts))
    return values.to_numpy()
