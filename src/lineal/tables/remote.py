"""Files in object stores, through fsspec. Credentials come from the store's own settings, and
neither they nor the store's messages, which may quote them, are ever repeated."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from lineal.errors import LinealError
from lineal.language import mark, tr

_SCHEME = re.compile(r"(s3a?|gs|gcs|az|abfss?|adl)://")
_ANY_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
_SECRET = re.compile(r"://[^/]*:.*@|\?.*=")
_CAUSES: dict[type, str] = {
    FileNotFoundError: mark("there is no such file"),
    PermissionError: mark("access was denied"),
}


def is_remote(path: str) -> bool:
    if not (scheme := _ANY_SCHEME.match(path)):
        return False
    if not _SCHEME.match(path):
        raise LinealError(
            tr(
                "Cannot use {scheme}:// addresses. Give a local path, or one in s3://, gs:// or "
                "az://.",
                scheme=scheme[1],
            )
        )
    if _SECRET.search(path):
        raise LinealError(
            tr(
                "Keep credentials out of the address; set them as the store's own tools do, such "
                "as in AWS_ACCESS_KEY_ID."
            )
        )
    return True


@contextmanager
def _store(url: str) -> Iterator[Any]:
    try:
        import fsspec

        yield fsspec.filesystem(url.partition(":")[0], use_listings_cache=False)
    except ImportError:
        raise LinealError(
            tr("Reading {url} needs s3fs (the extra s3), gcsfs or adlfs.", url=url)
        ) from None
    except LinealError:
        raise
    except Exception as error:  # each store's library has errors of its own
        cause = tr(_CAUSES[type(error)]) if type(error) in _CAUSES else type(error).__name__
        raise LinealError(tr("Cannot read {url}: {cause}.", url=url, cause=cause)) from None


def kind(url: str) -> str:
    """'file' or 'directory', or empty if there is nothing at the address."""
    with _store(url) as store, suppress(FileNotFoundError):
        return store.info(url)["type"]
    return ""


def matches(pattern: str) -> dict[str, bool]:
    """The addresses that fit, and whether each is a file."""
    with _store(pattern) as store:
        return _addresses(pattern, store.glob(pattern, detail=True))


def inside(folder: str) -> dict[str, bool]:
    """The addresses at any depth, and whether each is a file."""
    with _store(folder) as store:
        return _addresses(folder, store.find(folder, detail=True))


def _addresses(url: str, listed: dict[str, Any]) -> dict[str, bool]:
    scheme = url.partition(":")[0]
    # A store's console marks a folder with an empty object whose name ends in a slash.
    return {
        f"{scheme}://{name.lstrip('/')}": facts["type"] == "file" and not name.endswith("/")
        for name, facts in listed.items()
    }


def stamp(url: str) -> tuple[int, Any]:
    with _store(url) as store:
        facts = store.info(url)
        version = [str(facts.get(key)) for key in ("ETag", "etag", "LastModified", "mtime")]
        return facts["size"], version


@contextmanager
def open_bytes(path: str) -> Iterator[IO[bytes]]:
    """A local or remote file."""
    if not is_remote(path):
        with open(path, "rb") as file:
            yield file
        return
    with _store(path) as store, store.open(path, "rb", block_size=8 << 20) as file:
        yield io.BufferedReader(file)
