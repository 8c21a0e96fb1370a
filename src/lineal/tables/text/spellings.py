"""Which cells of a factor are one level, and which are missing."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from lineal.errors import listing
from lineal.language import tr
from lineal.tables.names import fold
from lineal.tables.text.numbers import ALSO_ANSWERS, MISSING
from lineal.tables.text.totals import is_label

QUOTED_NA = "NA\0"  # how a reader passes on "NA" where quotes mark text
# Words that leave a gap among numbers, but say something among words.
_ALSO_WORDS = frozenset(["None", "none", "NONE", "Na", "Nan", "Nil", "nil"])
_MISSING_IN_ANY_CASE = frozenset(
    [QUOTED_NA, *(f(w) for w in MISSING for f in (str, str.upper, str.title)), "NaN"]
)
_MANY = 1000
_CODE = re.compile("[A-Z]{2,5}")
_REGIONS = {"EMEA", "APAC", "LATAM"}
_WHOLE = re.compile(r"-?[0-9]+(\.0+)?|[0-9.]+e\+[0-9]+")


@dataclass
class Spellings:
    """A name for each spelling that has been met, or None if it means missing."""

    column: str
    na: Sequence[str]
    keep: Sequence[str]
    numeric: bool  # the column holds numbers, so 2.0 is named 2
    quotes_text: bool  # so that a bare NA is no text
    settled: bool = False
    names: dict[str, str | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _keys: dict[str, str] = field(default_factory=dict)
    _all_codes: bool = True
    passed: bool = False  # some cells were their own names, and are not among the keys
    _cases: Sequence[Callable[[str], str]] = (str.lower, str.upper, str.title)  # that all are in

    def exceptions(self, cells: Sequence[str]) -> set[str] | None:
        """Those of many cells that may not be their own names. None if any of them may not.

        Ids may be millions, and cannot be spellings of one another while all are in one case.
        """
        if self.settled or self.na or not self._cases:
            return None
        gaps = _MISSING_IN_ANY_CASE.intersection(cells)
        text = "\n".join([cell for cell in cells if cell not in gaps] if gaps else cells)
        if self.numeric:
            plain = text.isascii() and text.replace("\n", "").isdigit()
        else:
            padded = f"\n{text}\n".replace(" ", "\n")
            plain = "\n\n" not in padded and text.replace("\n", "").isprintable()
            plain = plain and unicodedata.is_normalized("NFKC", text)
            self._cases = [case for case in self._cases if plain and case(text) == text]
        if not (plain and self._cases) or len(cells) < _MANY:
            return None
        self.passed = True
        self._all_codes = False
        return set(gaps)

    def guess(self, cells: Mapping[str, str]) -> bool:
        """Name new cells, each given with its plainest form. False calls for the whole input."""
        for cell, plain in cells.items():
            word = clean(cell)
            if self._is_missing(cell, word):
                self.names[cell] = None
                continue
            key = plain if self.numeric else fold(word)
            unchecked = self.passed and (plain != word if self.numeric else not self._cases)
            if self._keys.setdefault(key, word) != word or unchecked:
                return False
            self._all_codes = self._all_codes and bool(_CODE.fullmatch(word))
            self.names[cell] = plain
            if word in _ALSO_WORDS or cell == QUOTED_NA:
                self._note_level(word)
        doubtful = ["NA"] * (self._all_codes and not self.quotes_text) + ["-"] * ("+" in self._keys)
        gaps = {clean(cell) for cell, name in self.names.items() if not name} if doubtful else ()
        return self.numeric or not any(word in gaps for word in doubtful)

    def settle(self, counts: Counter[str], plain: Mapping[str, str]) -> None:
        """Name the levels from the counts of every cell of the input."""
        self.settled = True
        self.notes.clear()
        words = {cell: clean(cell) for cell in counts}
        levels = {cell: word for cell, word in words.items() if not self._is_missing(cell, word)}
        rescued = () if self.numeric else self._levels_by_company(set(levels.values()))
        levels |= {cell: word for cell, word in words.items() if word in rescued}
        for cell, word in levels.items():
            if word in _ALSO_WORDS or word in ("NA", "-") or cell == QUOTED_NA:
                self._note_level(word)
        groups: dict[str, Counter[str]] = defaultdict(Counter)
        for cell, word in levels.items():
            groups[plain[cell] if self.numeric else fold(word)][word] += counts[cell]
        named = self._numbers(groups) if self.numeric else self._words(list(groups.values()))
        self.names = {cell: named[word] if cell in levels else None for cell, word in words.items()}

    def _is_missing(self, cell: str, word: str) -> bool:
        if word in self.keep:
            return False
        lower = word.lower()
        if self.na and lower in map(str.lower, self.na):
            return True
        is_word = not self.numeric and (word in _ALSO_WORDS or cell == QUOTED_NA)
        return lower in MISSING and not is_word and word not in ALSO_ANSWERS

    def _levels_by_company(self, others: set[str]) -> set[str]:
        """Marks of a gap that are levels here: NA among codes such as EU and SA, and - beside +."""
        codes = {word for word in others if word != self.column and not is_label(word)} - {"NA"}
        short = sum(len(word) == 2 for word in codes)
        alike = bool(codes & _REGIONS) or (2 * short > len(codes) and not codes <= {"NO", "OK"})
        rescued = {"-"} if "+" in others else set()
        if alike and all(map(_CODE.fullmatch, codes)) and not self.quotes_text:
            rescued.add("NA")
        return rescued.difference(self.na)

    def _note_level(self, word: str) -> None:
        note = tr(
            "{word} is a level of {column}; na={word!r} makes it missing.",
            word=word,
            column=self.column,
        )
        if note not in self.notes and word not in self.keep:
            self.notes.append(note)

    def _numbers(self, groups: Mapping[str, Counter[str]]) -> dict[str, str]:
        """250.1 and 250.10 are two codes, but among whole numbers 2 and 2.0 are one. So are 0.0
        and -0.0, which rounding leaves."""
        whole = all(_WHOLE.fullmatch(word) for group in groups.values() for word in group)

        def are_alike(plain: str, group: Counter[str]) -> bool:
            return len({fold(word).lstrip("-" * (plain == "0")) for word in group}) == 1

        return {
            word: plain if whole or are_alike(plain, group) else word
            for plain, group in groups.items()
            for word in group
        }

    def _words(self, groups: list[Counter[str]]) -> dict[str, str]:
        named = {word: word for group in groups for word in group}
        joined: list[list[str]] = []
        apart: list[list[str]] = []
        # One case such as aB beside Ab shows that case carries meaning in this column.
        cased = any(len(g) > 1 and not all(map(_is_usual_case, g)) for g in groups)
        for group in groups:
            words = sorted(set(group).difference(self.keep))
            if len(words) < 2:
                continue
            caseless = not cased and _is_plain_word(fold(words[0]))
            sets = {"": words} if caseless else _grouped(words, _narrowed)
            for same in sets.values():
                name = max(same, key=lambda word: (word == _narrowed(word), group[word]))
                named |= dict.fromkeys(same, name)
                joined += [same] * (len(same) > 1)
            apart += [sorted(sets)] * (len(sets) > 1)
        if joined:
            note = tr(
                "In {column}, spellings of one word are one level: {examples}. keep={spelling!r} "
                "keeps one apart.",
                column=self.column,
                examples=_examples(joined),
                spelling=min(joined)[0],
            )
            self.notes.append(note)
        if apart:
            note = tr(
                "In {column}, levels that differ only in case stay apart: {examples}.",
                column=self.column,
                examples=_examples(apart),
            )
            self.notes.append(note)
        return named


class KnownSpellings:
    """New cells under the names of a model's levels."""

    def __init__(self, levels: Sequence[str], na: Sequence[str], loosely: bool) -> None:
        self.levels = set(levels)
        self.na = na
        self.loosely = loosely

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        return _grouped(self.levels, fold)

    def name(self, word: str, plain: str) -> str | None:
        if word in self.na:
            return None
        if word in self.levels:
            return word
        if word.lower() in MISSING or word.lower() in map(str.lower, self.na):
            return word if word in ALSO_ANSWERS else None
        if not self.loosely or plain in self.levels:
            return plain
        alike = self._folded.get(fold(word), [])
        if len(alike) == 1 and _is_plain_word(fold(word)) and _is_usual_case(word):
            return alike[0]
        return next((level for level in alike if _narrowed(level) == _narrowed(word)), plain)


def clean(cell: str) -> str:
    word = cell.strip().strip("\0")
    return word if word.isascii() else unicodedata.normalize("NFC", word)


def _grouped(words: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for word in words:
        groups[key(word)].append(word)
    return groups


def _narrowed(word: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", word).split())


def _is_usual_case(word: str) -> bool:
    return all(part.isupper() or part[1:] == part[1:].lower() for part in re.split(r"\W", word))


def _is_plain_word(folded: str) -> bool:
    """Whether it is no genotype or rating (aa, aaa), symbol (mg) or id (ab12)."""
    letters = [c for c in folded if c.isalpha()]
    is_id = re.search(r"[a-z][-_]?[0-9]|[0-9][a-z]", folded)
    doubled = letters[::2] == letters[1::2] or len(set(letters)) == 1
    return folded in ("no", "ok") or (len(letters) > 2 and not doubled and not is_id)


def _examples(groups: list[list[str]]) -> str:
    return listing([" / ".join(group) for group in sorted(groups)], 3)
