"""The grammar of variables. It is closed: they can name columns and known functions, no more."""

from dataclasses import replace
from itertools import islice
from typing import Any

from lineal import limits
from lineal.design import syntax
from lineal.design.scanner import BACKTICKS, Scanner, Token
from lineal.design.syntax import Node, compose
from lineal.design.transforms import FUNCTIONS, SHIFTS
from lineal.errors import LinealError, listing, suggestion
from lineal.language import mark, sentences, tr
from lineal.tables.names import TRUTH
lazy from lineal import dialects
lazy from lineal.design import lags

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# From the loosest to the tightest. The sign is not a symbol, but has its place among them.
_PRECEDENCE = (("|",), ("&",), COMPARISONS, ("+", "-"), ("*", "/"), ("sign",), ("^", "**"))
_BINDING = {symbol: k for k, symbols in enumerate(_PRECEDENCE, 1) for symbol in symbols}
_MOST_OPERATIONS = 150  # in a chain inside one expression
_MOST_NODES = 10_000  # each diff() doubles them
_FROM_MGCV = {
    "by": mark("For a curve at each level, write s(x):g."),
    "bs": mark("For a random intercept, write s(C(g))."),
}


class ExpressionParser(Scanner):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.mentioned: dict[str, None] = {}

    def finish(self) -> None:
        if self.next.text == "/":
            self.fail(tr("For a ratio write I(a / b); for b within a, write a + a:b."))
        if self.next.kind != "end":
            self.fail(sentences(tr("Unexpected {text!r}.", text=self.next.text), self.advice))

    def variable(self) -> Node:
        token = self.next
        if token.kind not in ("name", "quoted"):
            self.fail(sentences(tr("Expected a column or a function here."), self.advice))
        self.tokens.pop()
        if token.kind == "name" and self.accept("("):
            return self.nested(self.call, token)
        name = token.text if token.kind == "name" else token.text[1:-1].replace("``", "`")
        self.mentioned[name] = None
        return syntax.column(name)

    def shifts(self, name: Token) -> list[Node]:
        """What follows the bracket of lag or diff: a variable for each number of periods."""
        operand = self.expression()
        stated = bool(self.accept(","))
        counts = self.periods() if stated else [1]
        self.expect(")")
        if not operand.columns or (name.text == "diff" and 0 in counts):
            self.fail(tr("This {function}() is constant.", function=name.text), name)
        nodes = []
        for count in counts:
            node = (lags.lagged if name.text == "lag" else lags.differenced)(operand, count)
            template = f"{name.text}({{}}, {count})"
            key = node.key if name.text == "lag" else template.format(operand.key)
            spelt = compose("call", "", template if stated else name.text + "({})", [operand])
            nodes.append(replace(node, key=key, source=spelt.source, label=spelt.label))
        if sum(1 for _ in islice(nodes[0].walk(), _MOST_NODES)) == _MOST_NODES:
            self.fail(tr("The differences are nested too deeply."), name)
        return nodes

    def periods(self) -> list[int]:
        """One number, a range such as 0:4, or a list."""
        if self.next.kind == "name" and self.tokens[-2].text == "=":
            del self.tokens[-2:]
        token = self.next
        given = self.literal().value
        values = given if isinstance(given, list) else [given]
        if ranged := len(values) == 1 and self.accept(":"):
            values.append(self.literal().value)
        if not all(isinstance(x, float) and x.is_integer() and abs(x) < 1e9 for x in values):
            self.fail(
                tr("The periods must be whole numbers, as in lag(x, 1) or lag(x, 0:4)."), token
            )
        counts = range(int(min(values)), int(max(values)) + 1) if ranged else values
        if len(counts) > limits.LAGS:
            self.fail(tr("The limit is {limit:,} lags.", limit=limits.LAGS), token)
        return list(map(int, counts))

    def call(self, name: Token) -> Node:
        if name.text in SHIFTS:
            first, *others = self.shifts(name)
            if others:
                self.fail(tr("Several lags are terms of their own, as in lag(log(x), 0:4)."), name)
            return first
        function = FUNCTIONS.get(name.text)
        if function is None:
            known = [*FUNCTIONS, *SHIFTS]
            hint = suggestion(name.text, known) or tr(
                "They are {functions}.", functions=listing(known, 40)
            )
            advice = dialects.for_function(name.text) or sentences(hint.strip(), tr(BACKTICKS))
            self.fail(
                sentences(tr("There is no function {function!r}.", function=name.text), advice),
                name,
            )
        parts = [self.expression()]
        template = name.text + "({}"
        given: dict[str, Any] = {}
        while self.accept(","):
            token = self.next
            if named := token.kind == "name" and self.tokens[-2].text == "=":
                del self.tokens[-2:]
            elif not given and len(parts) < function.most_operands and token.kind != "number":
                parts.append(self.expression())
                template += ", {}"
                continue
            unset = [setting for setting in function.defaults if setting not in given]
            setting = token.text if named else next(iter(unset), "")
            if setting not in unset:
                takes = listing(list(function.defaults))
                problem = (
                    tr(
                        "After its column, {function}() takes {takes}.",
                        function=name.text,
                        takes=takes,
                    )
                    if takes
                    else tr("After its column, {function}() takes nothing.", function=name.text)
                )
                hint = _FROM_MGCV.get(setting, "") if name.text == "s" else ""
                self.fail(sentences(problem, tr(hint)), token)
            parts.append(self.literal())
            given[setting] = parts[-1].value
            template += f", {setting}={{}}" if named else ", {}"
        self.expect(")")
        try:
            settings = function.checked(function.defaults | given)
        except LinealError as error:
            self.fail(str(error), name)
        return compose("call", name.text, template + ")", parts, settings, len(given))

    def literal(self) -> Node:
        if self.next.text == "c" and self.tokens[-2].text == "(":  # R's spelling of a list
            self.tokens.pop()
        if opening := self.accept("[", "("):
            items = [self.nested(self.literal)]
            while self.accept(","):
                items.append(self.nested(self.literal))
            self.expect("]" if opening == "[" else ")")
            template = f"[{', '.join(['{}'] * len(items))}]"
            return compose("list", [item.value for item in items], template, items)
        sign = self.accept("-")
        token = self.next
        if token.kind == "number" or token.text.lower() == "inf":
            return syntax.number(float(sign + self.tokens.pop().text), sign + token.text)
        if token.text in TRUTH and not sign:
            return syntax.number(TRUTH[token.text], self.tokens.pop().text)
        if self.calls(token.text) and (advice := dialects.for_function(token.text)):
            self.fail(advice)
        if token.kind in ("text", "name") and not sign:
            self.tokens.pop()
            return syntax.text(token.text[1:-1] if token.kind == "text" else token.text)
        self.fail(tr("Expected a number, a quoted text or a [list] here."))

    def expression(self, binding: int = 0) -> Node:
        left = self.operand()
        while self.next.kind == "symbol" and _BINDING.get(self.next.text, 0) > binding:
            symbol = self.tokens.pop().text
            power = symbol in ("^", "**")
            right = self.nested(self.expression, _BINDING[symbol] - power)  # a^b^c is a^(b^c)
            if symbol in COMPARISONS and left.kind == "operator" and left.value in COMPARISONS:
                self.fail(tr("Join comparisons with &, as in I(0 < x & x < 1)."))
            template = f"{{}}{symbol}{{}}" if power else f"{{}} {symbol} {{}}"
            left = compose("operator", "^" if power else symbol, template, [left, right])
            if left.depth > _MOST_OPERATIONS:
                self.fail(
                    tr(
                        "An expression may chain {limit} operations at most.",
                        limit=_MOST_OPERATIONS,
                    )
                )
        return left

    def operand(self) -> Node:
        if sign := self.accept("-", "+"):
            inner = self.nested(self.expression, _BINDING["sign"])
            return compose("operator", "negate" if sign == "-" else "()", sign + "{}", [inner])
        if self.accept("("):
            inner = self.nested(self.expression)
            self.expect(")")
            return compose("operator", "()", "({})", [inner])
        if self.next.kind in ("number", "text") or self.next.text in TRUTH:
            return self.literal()
        return self.variable()
