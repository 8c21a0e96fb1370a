"""What the plan of a lazy query, in polars or Dask, says about its rows and files."""

import os
import pickletools
import re
from contextlib import suppress
from typing import Any

lazy import cloudpickle

# The lines of a polars plan whose steps keep the order of the rows. Any other step may not.
_ORDERED_STEP = re.compile(
    r"\s*(?:$|\[|DF |\w+ SCAN \[|PROJECT|SELECT|ESTIMATED ROWS|FILTER|FROM|WITH_COLUMNS|SLICE"
    r"|CACHE|ROW[ _]INDEX|simple π|PLAN \d|(?:END )?UNION\[maintain_order: true)"
)
_UNORDERED_EXPRESSION = re.compile(r"\.(?:shuffle|sample|unique|value_counts|rank|python_udf)")
_ORDERED_DASK_STEPS = ("Concat", "Repartition", "FromGraph", "DelayedsExpr")


def has_stable_order(query: Any) -> bool:
    """Whether each run of a polars lazy frame or a Dask frame gives the same rows in the same
    order. Joins, aggregations, sorts and shuffles do not."""
    if hasattr(query, "to_delayed"):
        from dask.dataframe.dask_expr._expr import Blockwise

        return all(
            isinstance(step, Blockwise) or type(step).__name__ in _ORDERED_DASK_STEPS
            for step in query.expr.walk()
        )
    plan = query.explain()
    return all(map(_ORDERED_STEP.match, plan.splitlines())) and not _UNORDERED_EXPRESSION.search(
        plan
    )


def find_scanned_paths(query: Any) -> list[str]:
    """The files that a polars lazy frame or a Dask frame reads."""
    if hasattr(query, "to_delayed"):
        # Each of Dask's readers keeps its paths in another structure, but all are pickled as text.
        readers = ("FromMap", "ReadParquet")
        operands = [s.operands for s in query.expr.walk() if type(s).__name__.startswith(readers)]
        values = (value for _, value, _ in pickletools.genops(cloudpickle.dumps(operands)))
        return [value for value in values if isinstance(value, str) and os.path.isabs(value)]
    plan = query._ldf.visit()  # noqa: SLF001  (the public text of a plan lists only one path)
    paths: list[str] = []
    pending = [plan.get_node()]
    while pending:
        plan.set_node(pending.pop())
        pending += plan.get_inputs()
        with suppress(NotImplementedError):  # a step that calls Python
            paths += getattr(plan.view_current_node(), "paths", ())
    return list(map(os.path.abspath, paths))
