"""A process that cannot run the kernels gets an error message, not a crash."""

import os
import subprocess
import sys

import pytest

FIT = """
import numpy, lineal
try:
    lineal.fit(numpy.arange(9.0)[:, None], numpy.arange(9.0) ** 2)
except lineal.LinealError as error:
    print(error)
"""
DENY_EXECUTABLE_MEMORY = """
import ctypes, sys
PR_SET_MDWE = 65
if ctypes.CDLL(None).prctl(PR_SET_MDWE, 1, 0, 0, 0):
    sys.exit(77)
"""


def run_python(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def test_disabled_jit_is_named():
    result = run_python(FIT, LINEAL_KERNELS="numba", NUMBA_DISABLE_JIT="1")
    assert result.returncode == 0 and "NUMBA_DISABLE_JIT is 1" in result.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="prctl is Linux's")
def test_denied_executable_memory_is_named():
    result = run_python(DENY_EXECUTABLE_MEMORY + FIT)
    if result.returncode == 77:
        pytest.skip("the kernel has no PR_SET_MDWE")
    assert result.returncode == 0 and "MemoryDenyWriteExecute" in result.stdout


def test_kernels_outlive_the_loaders_globals():
    """As at exit. The debugging allocator overwrites what is freed."""
    program = """
import gc, types, numpy, lineal
from lineal.kernels.machine import loader
lineal.fit(numpy.arange(9.0)[:, None], numpy.arange(9.0) ** 2)
functions = [each for each in gc.get_objects() if type(each) is types.BuiltinFunctionType]
names = [each.__name__ for each in functions]
vars(loader).clear()
gc.collect()
assert names == [each.__name__ for each in functions]
"""
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONMALLOC": "debug"}, check=True
    )
