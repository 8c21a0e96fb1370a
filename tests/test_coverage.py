import pytest
from coverage_simulation import PROMISED, coverage


@pytest.mark.parametrize("name", PROMISED)
def test_a_default_interval_covers(name):
    repeats = 200 if name.startswith("a new row") else 1000  # the former judge 20 rows each
    assert 0.92 <= coverage(*PROMISED[name], repeats) <= 0.98
