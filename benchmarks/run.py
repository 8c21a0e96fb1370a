"""Time lineal beside its peers, check that the answers agree, and print the ratios.

    python benchmarks/run.py [WORD ...] [--seed N]

Runs the jobs whose names hold any of the words. The peers are installed into environments of
their own on first use. Each contender runs in its own process, in turn, and its best time counts.
The first call in that process is shown beside it.
"""

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from harness import JOBS, load_jobs

HERE = Path(__file__).resolve().parent


OLDER = ("adelie", "celer", "fereg", "intelex", "wildboottest")  # see older-peers.txt


def environment(name, base, *installs):
    """The interpreter of an environment for peers, which is made on first use."""
    folder = Path(os.environ.get("LINEAL_PEERS", HERE / ".peers"), name)
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        commands = [[base, "-m", "venv", folder]]
        commands += [[python, "-m", "pip", "install", "-q", *each] for each in installs]
        if not shutil.which(base) or any(subprocess.run(each).returncode for each in commands):
            shutil.rmtree(folder, ignore_errors=True)
            sys.exit(f"The peers could not be installed with {base}.")
    return python


def python_for(contender):
    if contender.startswith(("lineal", "floor")):
        return sys.executable
    if contender.startswith(OLDER):
        base = os.environ.get("LINEAL_OLDER_PYTHON", "python3.12")
        # adelie asks for an old NumPy, which would hold back the others; it runs on the new.
        return environment("older", base, ["adelie"], ["-r", HERE / "older-peers.txt"])
    return environment("new", sys.executable, ["-r", HERE / "peers.txt"])


def contend(job, contender, seed):
    command = [python_for(contender), HERE / "harness.py", job.name, contender, str(seed)]
    settings = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(command, capture_output=True, text=True, env=settings, check=False)
    if done.returncode:
        raise RuntimeError(f"{contender} failed: {done.stderr.strip().splitlines()[-1:]}")
    return json.loads(done.stdout.splitlines()[-1])


def duration(seconds):
    if seconds is None:
        return "–"
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def times(result, memory=""):
    return duration(result.get("first")), duration(result["seconds"]) + memory


def run(job, seed, rounds):
    """Print a row for each peer; return whether the job holds."""
    best = {}
    for _ in range(rounds):
        for contender in job.contenders:
            if best.get(contender, {}).get("seconds", 0) < 5:
                result = contend(job, contender, seed)
                for key in result.keys() & {"first", "seconds"}:
                    result[key] = min(result[key], best.get(contender, result)[key])
                best[contender] = result
    ours, holds = best.pop("lineal"), True
    if job.fastest and (rivals := [name for name in best if not name.startswith("floor")]):
        quickest = min(rivals, key=lambda name: best[name]["seconds"])
        best = {
            name: result for name, result in best.items() if name == quickest or name not in rivals
        }
    memory = f", {ours['megabytes']:.0f} MB" if "megabytes" in ours else ""
    for peer, theirs in (best or {"–": ours}).items():
        ratio, target = theirs["seconds"] / ours["seconds"], job.targets.get(peer)
        a, b = np.array(ours["answer"], float), np.array(theirs["answer"], float)
        faults = [] if theirs["answer"] is None or job.agree(a, b) else ["answers differ"]
        faults += ["missed"] * bool(target and ratio < target)
        faults += ["over memory"] * bool(job.megabytes and ours["megabytes"] > job.megabytes)
        against = [peer, *times(theirs), f"{ratio:.2f}×"] if best else ["–"] * 4
        aim = f"{target:g}×" if target else f"{job.megabytes} MB" if job.megabytes else "–"
        cells = [job.name, *times(ours, memory), *against, ", ".join([aim, *faults])]
        print("|", " | ".join(cells), "|", flush=True)
        holds &= not faults
    return holds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0, help="draws the data and the grid's shapes")
    parser.add_argument("--rounds", type=int, default=2, help="how often each contender is started")
    arguments = parser.parse_args()
    import lineal

    compileall.compile_dir(Path(lineal.__file__).parent, quiet=1)
    load_jobs(arguments.seed)
    holds = True
    print("| Job | First | Best | Peer | First | Best | Ratio | Target |\n" + "|---" * 8 + "|")
    for job in JOBS.values():
        if not arguments.words or any(word in job.name for word in arguments.words):
            try:
                holds &= run(job, arguments.seed, arguments.rounds)
            except RuntimeError as error:
                print(f"| {job.name} | {error} |", flush=True)
                holds = False
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
