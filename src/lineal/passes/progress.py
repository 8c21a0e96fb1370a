"""A progress bar for long passes, on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator

from lineal.language import mark, template, tr

PATIENCE = 0.7  # seconds before the bar appears
_FORMAT = mark("{desc} {percentage:3.0f}% |{bar}| {remaining} left")


def tracked[Item](items: Iterable[Item], share_done: Callable[[Item], float]) -> Iterator[Item]:
    began = time.monotonic()
    bar = None
    try:
        for item in items:
            yield item
            if bar is not None:
                bar.update(share_done(item) - bar.n)
            elif time.monotonic() - began > PATIENCE and _on_terminal():
                from tqdm import tqdm

                done = share_done(item)
                bar = tqdm(
                    desc=tr("Reading"),
                    total=1.0,
                    initial=done,
                    leave=False,
                    bar_format=template(_FORMAT),
                )
    finally:
        if bar is not None:
            bar.close()


def _on_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except AttributeError, ValueError:  # there is no such stream, or it is closed
        return False
