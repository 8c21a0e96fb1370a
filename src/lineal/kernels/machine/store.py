"""Machine code on disk.

It lies in the package's own folder and nowhere else, so whoever can change it could also change
the source. Each file starts with a checksum of its code and of all that the code was made from. A
file that is stale or damaged fails that check, and counts as absent.
"""

import os
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256

import llvmlite
import numpy as np

KERNELS = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
FOLDER = os.path.join(KERNELS, "compiled")
_CHECKSUM_BYTES = 32


@cache
def key() -> bytes:
    """Of the source, the platform and the versions. Each release of Numba has its own of llvmlite,
    and NumPy keeps the layout of its arrays within a major version."""
    versions = (
        sys.platform,
        sys.implementation.cache_tag,
        object.__basicsize__,
        llvmlite.__version__.split(".")[:2],
        np.__version__.split(".")[0],
    )
    digest = sha256(repr(versions).encode())
    for folder in (KERNELS, os.path.join(KERNELS, "machine")):
        for name in sorted(os.listdir(folder)):
            if name.endswith(".py"):
                with open(os.path.join(folder, name), "rb") as file:
                    digest.update(file.read())
    return digest.digest()


def read(name: str) -> bytes | None:
    with suppress(OSError), open(os.path.join(FOLDER, name), "rb") as file:
        checksum = file.read(_CHECKSUM_BYTES)
        code = file.read()
        if checksum == _checksum(name, code):
            return code
    return None


def write(name: str, code: bytes) -> None:
    """In one step, so that other processes see all of it or none. Failing costs only time."""
    path = os.path.join(FOLDER, name)
    draft = f"{path}.{os.urandom(8).hex()}"
    try:
        os.makedirs(FOLDER, 0o755, exist_ok=True)
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o644)) as file:
            file.write(_checksum(name, code) + code)
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.remove(draft)


def _checksum(name: str, code: bytes) -> bytes:
    return sha256(key() + name.encode() + code).digest()
