"""Time least squares on arrays that are on a GPU, beside PyTorch's and CuPy's own solvers.

python benchmarks/gpu.py
"""

import time

import cupy
import numpy as np
import torch

import lineal

SHAPES = [(100_000, 20), (20_000_000, 10), (5_000_000, 100), (500_000, 1000)]


def timed(work):
    """The first call, the best of the later ones, and the slopes."""
    times = []
    for _ in range(4):
        torch.cuda.synchronize()
        began = time.perf_counter()
        slopes = work()
        times.append(time.perf_counter() - began)
    return times[0], min(times[1:]), slopes


def contenders(x, y):
    ones = torch.cat([torch.ones_like(x[:, :1]), x], 1)
    return {
        "lineal, PyTorch": lambda: lineal.fit(x, y).coef,
        "lineal, CuPy": lambda: lineal.fit(cupy.asarray(x), cupy.asarray(y)).coef,
        "torch.linalg.lstsq": lambda: torch.linalg.lstsq(ones, y[:, None])[0][:, 0].cpu().numpy(),
        "normal equations": lambda: torch.linalg.solve(ones.T @ ones, ones.T @ y).cpu().numpy(),
        "lineal, lasso='cv'": lambda: lineal.fit(x, y, lasso="cv") and None,
    }


def main():
    print(torch.cuda.get_device_name(), "torch", torch.__version__, "cupy", cupy.__version__)
    print("| Shape | Contender | First call | Warm |\n|---|---|---|---|")
    torch.manual_seed(0)
    for n, p in SHAPES:
        x = torch.randn(n, p, dtype=torch.float64, device="cuda")
        x += torch.randn_like(x[:, :1])
        y = x.sum(1) + torch.randn_like(x[:, 0])
        answers = []
        for name, work in contenders(x, y).items():
            first, warm, slopes = timed(work)
            answers += [] if slopes is None else [slopes]
            print(f"| {n:,} × {p} | {name} | {first * 1e3:.3g} ms | {warm * 1e3:.3g} ms |")
        np.testing.assert_allclose(answers, [answers[0]] * len(answers), atol=1e-8)


if __name__ == "__main__":
    main()
