"""The machine code: that each width of it is right, and that no state of its files fails a fit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import with_ones

import lineal
from lineal.kernels import cholesky, columns, exact_tiles, tiles
from lineal.kernels.machine import compiler, loader, processors, store
from lineal.kernels.parts import with_parts
from lineal.numerics.double_double import DoubleDouble, cross_products, optional

pytestmark = pytest.mark.xdist_group("kernels")
own_loader = pytest.mark.skipif(not processors.usable(), reason="Numba's loader is in use")
# It needs the kernels of one small module.
PROGRAM = """
import sys, numpy as np
from lineal.solvers.whitening import whiten
print(whiten(np.array([[4.0]]))[0, 0], "numba" in sys.modules)
"""


def of_width(function, lanes):
    """The kernel with vectors of so many lanes, which LLVM splits to fit this processor."""
    kinds = processors.usable()
    if not kinds or kinds[0].lanes == lanes:
        return function
    kind = kinds[0]._replace(lanes=lanes)
    names = [function.__name__]
    code = compiler.object_code(sys.modules[function.__module__], names, kind, loader.SYMBOLS)
    return with_parts(loader._linked(code, names, kind)[function.__name__])


@pytest.fixture(scope="module", params=[4, 8])
def moments(request):
    return of_width(tiles.moments, request.param)


@pytest.mark.parametrize("width", [1, 3, 5, 7, 8, 10, 12, 19, 23, 24, 36, 41])
def test_each_tile_shape_gives_the_matrix_product(rng, moments, width):
    size = 9001
    base, y = rng.normal(size=(2 * size, 2 * width)), rng.normal(size=(size, 2))
    plain = base[:size, :width].copy()
    layouts = [
        plain,
        np.asfortranarray(plain),
        base[::2, ::2],
        plain[::-1, ::-1],
        plain.astype("f4"),
        np.asfortranarray(plain, "f4"),
        base.astype("f4")[::2, ::2],
        plain.astype(">f4"),
        (10 * plain).astype("i4"),
    ]
    for x in [*layouts, np.broadcast_to(plain[0], plain.shape)]:
        for response, weights in ((y[:, 0], None), (y, rng.random(size)), (y.astype("f4"), None)):
            columns = with_ones(x, response)
            shift = np.append(0, columns[5, 1:])
            gram, ranges = np.empty((len(shift), len(shift))), np.empty((2, len(shift)))
            moments([x, response], shift, optional(weights), gram, ranges)
            z = columns - shift
            assert_allclose(
                gram, z.T @ (z if weights is None else z * weights[:, None]), 1e-11, 1e-9
            )
            assert (ranges == [columns.min(0), columns.max(0)]).all()


@pytest.mark.parametrize("lanes", [4, 8])
def test_each_width_of_the_extended_moments_is_exact(rng, lanes):
    x = rng.normal(size=(777, 5))
    shift = np.append(0, x[3])
    gram, ranges = np.empty((2, 6, 6)), np.empty((2, 6))
    exact_moments = of_width(exact_tiles.exact_moments, lanes)
    exact_moments([x], shift, np.ones(6), np.empty((2, 0)), gram, ranges)
    z = DoubleDouble(with_ones(x).T) - shift[:, None]
    assert np.abs((DoubleDouble(*gram) - cross_products(z, z)).hi).max() < 1e-27
    assert (ranges[:, 1:] == [x.min(0), x.max(0)]).all()


@pytest.mark.parametrize("lanes", [4, 8])
def test_each_width_of_a_prediction_is_the_product(rng, lanes):
    combination = of_width(columns.combination, lanes)
    for width in (1, 4, 7, 8, 19):
        x, slopes, shift = rng.normal(size=(300, width)), *rng.normal(size=(2, width + 1))
        for stored in (x, np.asfortranarray(x), x.astype("f4"), x[::-1]):
            out = np.empty(300)
            assert combination([stored], shift, slopes, 2.0, out)
            assert_allclose(out, (stored - shift[1:]) @ slopes[1:] + slopes[0] + 2, 0, 1e-13)


def test_a_kernel_refuses_arrays_that_it_would_misread():
    gram, frozen = np.eye(2), np.eye(2)
    frozen.flags.writeable = False
    swapped = gram.astype(gram.dtype.newbyteorder())
    for root in (
        frozen,
        np.eye(2, dtype="f4"),
        np.eye(2, dtype=int),
        np.eye(4)[::2, ::2],
        swapped,
        gram[0],
        None,
    ):
        with pytest.raises(TypeError):
            cholesky.inverse_factor(gram, root)
    with pytest.raises(TypeError):
        cholesky.inverse_factor(gram)


@own_loader
def test_an_installed_package_has_every_kernel_compiled():
    code = """
import sys, pkgutil, importlib
from lineal.kernels.machine import loader, store
for found in pkgutil.iter_modules([store.KERNELS]):
    module = importlib.import_module(f"lineal.kernels.{found.name}")
    if loader.declared(module):
        loader.kernels_of(module)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_program_may_use_numba_too():
    code = """
import lineal, numba, pytest
from lineal.kernels import cholesky
total = numba.njit("f8(f8[:])")(lambda x: x.sum())
lineal.fit([1, 2, 4], [1, 3, 4], lasso=0.1)
length = numba.njit(lambda x: len(x))
pytest.raises(TypeError, cholesky.inverse_factor, 1, 2)
pytest.raises(TypeError, length.compile("i8(f8[:])"), 1)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


class Copy:
    """Of the package, with its machine code."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(Path(lineal.__file__).parent, folder / "lineal")
        self.kernels = folder / "lineal" / "kernels"

    def start(self, before="", **settings):
        return subprocess.Popen(
            [sys.executable, "-c", before + PROGRAM],
            cwd=self.folder,
            env=os.environ | settings,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, before="", **settings):
        """The answer, and whether the compiler was loaded."""
        return self.start(before, **settings).communicate()[0].split()

    @property
    def files(self):
        return list(self.kernels.glob("compiled/cholesky.*"))


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path)


@own_loader
@pytest.mark.parametrize("damage", [lambda code: b"", lambda code: code[:-99] + bytes(99)])
def test_damaged_code_is_compiled_again_and_kept(copy, damage):
    assert copy.run() == ["0.5", "False"]
    for path in copy.files:
        path.write_bytes(damage(path.read_bytes()))
    assert copy.run() == ["0.5", "True"]
    assert copy.run() == ["0.5", "False"]


@pytest.mark.parametrize("setting", ["", "numba"])
def test_a_change_to_a_function_in_another_file_is_not_missed(copy, setting):
    program = "import numpy as np; from lineal.solvers.whitening import whiten\n"
    program += "print(whiten(np.array([[1.0, 0.5], [0.5, 1.0]]))[0, 1])"
    before = copy.run(program, LINEAL_KERNELS=setting)[0]
    source = copy.kernels / "arithmetic.py"
    source.write_text(source.read_text("utf-8").replace("+= factor", "+= 0 * factor"), "utf-8")
    assert float(before) == pytest.approx(-(3**-0.5))
    assert float(copy.run(program, LINEAL_KERNELS=setting)[0]) == 0


@own_loader
@pytest.mark.parametrize("version", ["np.__version__ = '3.0'", "llvmlite.__version__ = '0.1'"])
def test_the_key_has_the_versions(monkeypatch, version):
    code = "import llvmlite, numpy as np; {}; from lineal.kernels.machine import store"
    code = code.format(version) + "; print(store.key().hex())"
    other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert other.stdout.strip() != store.key().hex()


@own_loader
def test_code_for_a_better_processor_is_never_run(copy):
    for path in copy.files:  # under a plainer kind's name, it fails its checksum
        shutil.copy(path, path.with_name("cholesky.x86-64.bin.copy")).replace(
            path.with_name("cholesky.x86-64.bin")
        )
    assert copy.run(LINEAL_KERNELS="x86-64") == ["0.5", "True"]


@own_loader
def test_a_folder_that_cannot_be_written_costs_only_time(copy):
    shutil.rmtree(copy.kernels / "compiled")
    (copy.kernels / "compiled").write_text("in the way")
    assert copy.run() == ["0.5", "True"]


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on the size of files")
@pytest.mark.parametrize("setting", ["", "numba"])
def test_a_full_disk_costs_only_time(copy, setting):
    shutil.rmtree(copy.kernels / "compiled", ignore_errors=True)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))"
    assert copy.run(limit, LINEAL_KERNELS=setting, PYTHONDONTWRITEBYTECODE="1") == ["0.5", "True"]
    assert not copy.files


@own_loader
def test_processes_may_compile_at_once(copy):
    shutil.rmtree(copy.kernels / "compiled")
    assert {job.communicate()[0].split()[0] for job in [copy.start() for _ in range(3)]} == {"0.5"}
    assert copy.run() == ["0.5", "False"] and len(copy.files) == 1


def test_numbas_loader_survives_a_damaged_cache(copy):
    settings = {"LINEAL_KERNELS": "numba", "NUMBA_CACHE_DIR": str(copy.folder / "cache")}
    assert copy.run(**settings) == ["0.5", "True"]
    indexes = list(copy.folder.glob("cache/**/*.nbi"))
    assert indexes
    for path in indexes:
        path.write_bytes(b"")
    assert copy.run(**settings) == ["0.5", "True"]
    assert all(path.stat().st_size for path in indexes)
