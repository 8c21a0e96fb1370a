"""argparse, with lineal's options, its errors and the reader's language."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

lazy from wcwidth import wrap

from lineal import checks, dialects
from lineal.errors import LinealError, suggestion
from lineal.language import mark, template, tr
from lineal.options import GROUPS, SPECS, Options, help_for

# argparse looks its own words up in the process's default catalogue, by the environment alone.
vars(argparse)["_"] = template
_ITS_WORDS = [
    mark("usage: "),
    mark("options"),
    mark("positional arguments"),
    mark("%(heading)s:"),
    mark("show this help message and exit"),
    mark("show program's version number and exit"),
    mark("argument %(argument_name)s: %(message)s"),
    mark("ignored explicit argument %r"),
    mark("invalid choice: %(value)r (choose from %(choices)s)"),
    mark("invalid choice: %(value)r, maybe you meant %(closest)r? (choose from %(choices)s)"),
    mark("the following arguments are required: %s"),
]
_NO_VALUE = mark("expected one argument")
_UNKNOWN = mark("unrecognized arguments: %s")


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def _split_lines(self, text: str, width: int) -> list[str]:
        """A Chinese character is two columns wide."""
        return super()._split_lines(text, width) if text.isascii() else wrap(text, width)


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=_Formatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        unknown = message.partition(template(_UNKNOWN) % "")[2].split(" ")[0]
        hint = unknown and (
            dialects.for_option(unknown) or suggestion(unknown, self._option_string_actions)
        )
        if message.endswith(template(_NO_VALUE)):
            hint = tr(" Join a value that begins with - to its flag by =.")
        fault = message[0].upper() + message[1:]
        raise LinealError(
            tr("{fault}.{hint} See {command} --help.", fault=fault, hint=hint, command=self.prog)
        )

    def add_options(self, *allowed: str) -> None:
        """Those of `Options` with these names or groups, or all of them."""
        groups: dict[str, Any] = {}
        for name, spec in SPECS.items():
            if allowed and not {name, spec["group"]}.intersection([*allowed, "Output"]):
                continue
            title = tr(GROUPS[spec["group"]])
            flag = spec.get("flag", name.replace("_", "-"))
            group = groups[title] = groups.get(title) or self.add_argument_group(title)
            if spec["metavar"]:
                how = {"metavar": spec["metavar"], "action": spec.get("action", "store")}
            else:
                default = getattr(Options, name)
                flag = f"no-{flag}" if default else flag
                how = {"action": "store_const", "const": not default}
            group.add_argument(f"--{flag}", dest=name, help=help_for(name), **how)

    def add_flag(self, name: str, text: str) -> None:
        self.add_argument(name, action="store_true", help=tr(text))

    def add_value(self, name: str, value: str, text: str, **more: Any) -> None:
        self.add_argument(*name.split(), metavar=value, help=tr(text), **more)


def language_in(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """What --lang asks for, and the other words. Even the help and the errors depend on it."""
    parser = Parser(prog="lineal", add_help=False)
    parser.add_argument("--lang")
    known, others = parser.parse_known_args(words)
    return known.lang and checks.checked("lang", known.lang, checks.language), others
