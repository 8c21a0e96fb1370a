"""What a process's first fit costs beyond its second, with the import of lineal."""

import json
import subprocess
import sys

from harness import Job

PROGRAM = """
import time
began = time.perf_counter()
import numpy as np
times = [time.perf_counter() - began]
x = np.random.default_rng(0).standard_normal((200_000, 15))
y = x.sum(1) + np.random.default_rng(1).standard_normal(len(x))
for _ in range(2):
    began = time.perf_counter()
    import lineal
    lineal.fit(x, y, **{options}).se
    times.append(time.perf_counter() - began)
print(times)
"""


def contender(options, cost):
    """The median of seven processes."""

    def measure():
        command = [sys.executable, "-c", PROGRAM.format(options=options)]
        costs = sorted(cost(*json.loads(subprocess.check_output(command))) for _ in range(7))
        return {"seconds": costs[3], "answer": None}

    return measure


def define(rng):
    floor = "floor: twice `import numpy`"
    jobs = {"least squares": {}, "tuned lasso": {"lasso": "cv"}, "Huber": {"loss": "huber"}}
    for name, options in jobs.items():
        contenders = {
            "lineal": contender(options, lambda _, first, second: first - second),
            floor: contender(options, lambda numpy, *_: 2 * numpy),
        }
        Job(f"Starting: {name}, 200,000 × 15", lambda _: [], contenders, {floor: 1})
