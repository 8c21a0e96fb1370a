"""The `lineal` command."""

import gc
import os
import sys
from collections.abc import Sequence

from lineal.cli import streams
from lineal.cli.arguments import parse
from lineal.cli.grammar import language_in
from lineal.errors import LinealError
from lineal.language import speaking, tr
from lineal.spelling import COMMAND_LINE, spelt
from lineal.tables.drafts import orderly_stop


def _obey(words: Sequence[str]) -> None:
    arguments = parse(words)
    threads = str(getattr(arguments, "threads", ""))
    if threads.isdecimal() and int(threads) and "polars" not in sys.modules:
        os.environ["POLARS_MAX_THREADS"] = threads  # read once, when polars is imported
    from lineal.cli import commands

    try:
        getattr(commands, arguments.command)(arguments)
    except MemoryError:
        raise LinealError(tr("There is not enough memory for this job.")) from None


def main(argv: Sequence[str] | None = None) -> int:
    streams.prepare()
    interface = COMMAND_LINE.set(True)
    try:
        language, words = language_in(sys.argv[1:] if argv is None else argv)
        with speaking(language):
            _obey(words)
    except LinealError as error:
        streams.tell(f"lineal: {spelt(str(error))}")
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        COMMAND_LINE.reset(interface)
        sys.stdout.flush()
    return 0


def run() -> int:
    """As a process. Collecting garbage among freshly imported modules, at start and again at exit,
    would take a sixth of a small job's time."""
    gc.set_threshold(200_000)
    try:
        with orderly_stop(resend=False):  # an ordinary exit also removes the copy of a piped input
            status = main()
    except OSError as error:  # of standard output
        streams.abandon(sys.stdout.fileno())
        if streams.reader_left(error):
            return 141
        streams.tell(f"lineal: {error}.")
        return 2
    gc.freeze()
    return status
