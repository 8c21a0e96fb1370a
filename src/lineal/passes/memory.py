"""Refusing a job before the memory runs out, since a container kills what passes its limit."""

lazy import proclimits
lazy import psutil

from lineal.errors import LinealError
from lineal.language import sentences, tr

_UNQUESTIONED = 200 << 20


def require_memory(size: float, job: str, advice: str = "", held: str = "") -> None:
    """The texts are translated already. Unless `held` says otherwise, the job holds the rows."""
    if size > _UNQUESTIONED and size > (free := free_memory()):
        shortage = tr(
            "{job} holds {held} in memory. It needs about {size:.1f} GB, and {free:.1f} GB is "
            "free.",
            job=job,
            held=held or tr("the rows"),
            size=size / 2**30,
            free=free / 2**30,
        )
        raise LinealError(sentences(shortage, advice or tr("Fit a sample of the rows.")))


def has_room(size: float) -> bool:
    return size <= _UNQUESTIONED or size <= free_memory()


def free_memory() -> int:
    """The least of what the machine, the container and `ulimit -v` leave."""
    free = [psutil.virtual_memory().available]
    if budget := proclimits.get_memory_budget():
        free.append(budget.available)
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            free.append(max(limit - process.memory_info().vms, 0))
    return min(free)
