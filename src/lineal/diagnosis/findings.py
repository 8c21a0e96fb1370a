"""What `check()` returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

from lineal.errors import listing, printable
from lineal.language import current, sentences, speaking, tr


@dataclass(frozen=True)
class Finding:
    kind: str  # such as outliers, curvature or variance
    text: str
    remedy: str
    importance: float  # from 0 to 1
    rows: list[int] = field(default_factory=list)
    # The remedy for a program: a new formula, and options to change. None removes an option.
    formula: str | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        with speaking(getattr(self.text, "language", None)):
            return sentences(self.text, self.remedy)


class Findings(list[Finding]):
    def __init__(self, findings: Iterable[Finding] = (), checked: Sequence[str] = ()) -> None:
        """`checked` names the faults that were looked for."""
        super().__init__(findings)
        self._checked = checked
        self._language = current()  # they are printed after the call that made them has returned

    @classmethod
    def ranked(cls, findings: list[Finding], checked: Sequence[str]) -> Findings:
        return cls(sorted(findings, key=lambda finding: -finding.importance), checked)

    def lines(self) -> list[str]:
        numbered = [printable(f"{k}. {each}") for k, each in enumerate(self, 1)]
        with speaking(self._language):
            scope = tr("Checked for {faults}.", faults=listing(self._checked))
            return numbered or [tr("No problems found."), *[scope] * bool(self._checked)]

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def _repr_html_(self) -> str:
        return f'<p class="tex2jax_ignore">{"<br>".join(map(escape, self.lines()))}</p>'
