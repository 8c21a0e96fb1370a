"""The standard streams, which may be closed, full or in any encoding."""

import errno
import os
import sys


def prepare() -> None:
    """A closed stream becomes the null device, which also keeps a file from taking its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # files and pipes get UTF-8 whatever the locale
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")


def tell(line: str) -> None:
    """On standard error. A job does not fail because nobody listens there."""
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr.fileno())


def abandon(descriptor: int) -> None:
    """Discard what is still to be written, which would fail again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def reader_left(error: OSError) -> bool:
    """Whether a pipe's reader, such as `head`, has all that it wants. Windows says EINVAL."""
    return error.errno in (errno.EPIPE, errno.EINVAL) and error.filename is None
