"""Outputs that appear whole or not at all, however the run ends."""

import os
import re
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from lineal.errors import LinealError, cause_of
from lineal.language import tr
from lineal.tables.remote import is_remote

_DRAFTS = ".lineal-"  # starts the name of a draft's folder
_IN_DRAFT = re.compile(re.escape(_DRAFTS) + r"\w+[/\\]")
_STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def refuse_to_replace(output: str | os.PathLike[str], inputs: Iterable[str]) -> None:
    target = os.path.expanduser(output)
    existing = filter(os.path.exists, inputs)
    if os.path.exists(target) and any(os.path.samefile(target, path) for path in existing):
        raise LinealError(
            tr("{path} is an input; give the output another name.", path=os.fspath(output))
        )


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[str]:
    """A temporary path that takes the place of `path` only if all goes well. Its folder is
    private, and whatever else is put there is removed."""
    if is_remote(os.fspath(path)):
        raise LinealError(
            tr("Outputs are written to local or mounted folders, not to object stores.")
        )
    path = os.path.expanduser(path)
    target = os.path.realpath(path)
    try:
        if os.path.isdir(target):
            raise LinealError(tr("Cannot write {path}: it is a folder.", path=path))
        special = os.path.exists(path) and not os.path.isfile(path)  # such as /dev/null
        parent = tempfile.gettempdir() if special else os.path.dirname(target)
        with orderly_stop(), _scratch(parent) as scratch:
            draft = os.path.join(scratch, os.path.basename(path))
            yield draft
            if special:
                with open(draft, "rb") as source, open(path, "wb") as sink:
                    shutil.copyfileobj(source, sink)
                return
            if os.path.exists(target):
                shutil.copymode(target, draft)
            os.replace(draft, target)
    except OSError as error:
        name = _IN_DRAFT.sub("", path)  # `path` may itself be a draft
        raise LinealError(
            tr("Cannot write {name}: {cause}.", name=name, cause=cause_of(error))
        ) from None


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with atomic(path) as draft, open(draft, "w", encoding="utf-8") as file:
        file.write(text)


@contextmanager
def _scratch(parent: str) -> Iterator[str]:
    """Not from tempfile, which on Windows tries a forbidden folder two billion times."""
    folder = os.path.join(parent, _DRAFTS + os.urandom(8).hex())
    try:
        # On Windows the output would inherit the folder's privacy.
        os.mkdir(folder, 0o777 if os.name == "nt" else 0o700)
        yield folder
    finally:
        with suppress(OSError):  # a cluster's workers may still be adding files under the old name
            os.rename(folder, folder + "_")
            folder += "_"
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def orderly_stop(resend: bool = True) -> Iterator[None]:
    """A signal that would end the process on the spot first unwinds this block, as SystemExit.
    With `resend`, it then takes its usual course. A program's own handlers are left alone."""
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        if not received:  # a second signal must not interrupt the cleaning
            received.append(number)
            raise SystemExit(128 + number)

    may_handle = threading.current_thread() is threading.main_thread()
    taken = [n for n in _STOPS if may_handle and signal.getsignal(n) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, unwind)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received and resend:
            signal.raise_signal(received[0])
