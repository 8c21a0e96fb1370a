import json
import os
import zlib
from types import SimpleNamespace

import numpy as np
import pytest

from lineal.cli import main
from lineal.tables import base

os.environ["LINEAL_LANG"] = "en"  # whatever the machine's locale


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def table(rng):
    n = 90
    g, h = rng.choice(["a", "b", "c"], n), rng.choice(["u", "v"], n)
    x, z = rng.normal(5, 2, n).round(3), rng.uniform(1, 9, n).round(2)
    y = (20 + 2 * x - z + 3 * (g == "b") + rng.normal(size=n)).round(4)
    return {"y": y, "x": x, "z": z, "g": g, "h": h, "w": rng.uniform(0.5, 3, n).round(2)}


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a few rows take the path of many: several blocks, threads and merges."""

    def bounds(rows, columns, stretch=1, shared=()):
        return [(start, min(start + 17, rows)) for start in range(0, rows or 1, 17)]

    for module in ("arrays", "frames"):
        monkeypatch.setattr(f"lineal.tables.{module}.block_bounds", bounds)
    monkeypatch.setattr("lineal.tables.text.stream.CHUNK_BYTES", 700)
    assert base.block_bounds(90, 5) == [(0, 90)]


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        parsed = json.loads(out) if "--json" in arguments and not status else None
        return SimpleNamespace(status=status, out=out, err=err, json=parsed)

    return run
