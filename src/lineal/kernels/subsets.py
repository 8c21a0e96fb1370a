"""The best subsets of a regression's terms, by branch and bound (Furnival and Wilson, 1974).

A node is a model in which some terms are still free to go. Dropping terms cannot lower the residual
sum of squares, so a node that is too poor for every size below it is not opened. Sets of terms are
the bits of an integer.
"""

import numpy as np

from lineal.kernels.arithmetic import add_multiple
from lineal.kernels.machine.dispatch import kernel
from lineal.kernels.machine.signatures import Array, Indexes, Matrix, Out, Vector

_FREE, _NEXT, _MEMBERS, _COLUMNS = range(4)  # what is known of the node at each depth


@kernel
def search_subsets(
    table: Matrix,
    widths: Indexes,
    parents: Indexes,
    allowance: float,
    most_nodes: int,
    limits: Out[Vector],
    best: Out[Indexes],
) -> bool:
    """`table` has the inverse of the Gram matrix, bordered by the slopes and by minus the residual
    sum of squares. Each term has so many columns, in order, and may not lack its `parents`.

    A subset of k columns that is under `limits[k]` becomes `best[k]`, and lowers the limits. With
    an `allowance`, it lowers those of other sizes too, by that factor for each further column.
    False means that the search stopped at `most_nodes`.
    """
    count = len(widths)
    size = len(table)
    tables = np.empty((count + 1, size, size))
    terms = np.empty((count + 1, count), np.int64)  # the free ones, the least missed first
    nodes = np.empty((count + 1, 4), np.int64)
    scratch = np.empty((size, size))
    places = np.empty(size, np.int64)
    losses = np.empty((count + 1, count))
    for i in range(size):
        for j in range(size):
            scratch[i, j] = table[i, j]
    for k in range(count):
        terms[0, k] = k
    _describe(nodes[0], count, (1 << count) - 1, size - 1)
    _record(nodes[0], -table[-1, -1], parents, allowance, limits, best)
    _arrange(scratch, terms[0, :count], widths, tables[0], losses[0], places)
    depth = 0
    for _ in range(most_nodes):
        while depth >= 0 and nodes[depth, _NEXT] == nodes[depth, _FREE]:
            depth -= 1
        if depth < 0:
            return True
        # The child drops one term, and may go on to drop those that are less missed.
        free = nodes[depth, _NEXT]
        nodes[depth, _NEXT] += 1
        term = terms[depth, free]
        width = 0
        loose = 0
        for k in range(free):
            terms[depth + 1, k] = terms[depth, k]
            width += widths[terms[depth, k]]
            loose |= 1 << terms[depth, k]
        child = nodes[depth + 1]
        members = nodes[depth, _MEMBERS] & ~(1 << term)
        _describe(child, free, members, nodes[depth, _COLUMNS] - widths[term])
        rss = losses[depth, free]
        _record(child, rss, parents, allowance, limits, best)
        hopeful = False
        for columns in range(child[_COLUMNS] - width, child[_COLUMNS]):
            hopeful |= rss < limits[columns]
        if hopeful and _has_parents(members & ~loose, members, parents):
            _drop(tables[depth], width, width + widths[term], scratch)
            depth += 1
            _arrange(scratch, terms[depth, :free], widths, tables[depth], losses[depth], places)
    return False


def _describe(node: Array, free: int, members: int, columns: int) -> None:
    node[_FREE] = free
    node[_NEXT] = 0
    node[_MEMBERS] = members
    node[_COLUMNS] = columns


def _has_parents(terms: int, members: int, parents: Array) -> bool:
    wanted = 0
    for k in range(len(parents)):
        wanted |= parents[k] * (terms >> k & 1)
    return wanted & ~members == 0


def _record(
    node: Array, rss: float, parents: Array, allowance: float, limits: Array, best: Array
) -> None:
    columns = node[_COLUMNS]
    if rss < limits[columns] and _has_parents(node[_MEMBERS], node[_MEMBERS], parents):
        best[columns] = node[_MEMBERS]
        limits[columns] = rss
        for other in range(len(limits) if allowance else 0):
            limits[other] = rss * allowance ** float(other - columns)


def _drop(table: Array, start: int, stop: int, out: Array) -> None:
    """Fill `out` with the first `start` columns and the border, without those up to `stop`."""
    last = len(table) - 1
    for i in range(stop + 1):
        row = i if i < stop else last
        for j in range(stop):
            out[row, j] = table[row, j]
    out[last, last] = table[last, last]
    for k in range(stop - 1, start - 1, -1):
        reciprocal = 1 / out[k, k]
        for i in range(k):
            add_multiple(out[i, :k], -out[k, i] * reciprocal, out[k])
        out[last, last] -= out[last, k] ** 2 * reciprocal
        add_multiple(out[last, :k], -out[last, k] * reciprocal, out[k])


def _arrange(
    table: Array, terms: Array, widths: Array, out: Array, losses: Array, places: Array
) -> None:
    """Sort the terms by the residual sum of squares without each, and their columns likewise."""
    last = len(table) - 1
    starts = np.empty(len(terms), np.int64)
    start = 0
    for k in range(len(terms)):
        term = terms[k]
        loss = _gain(table, start, widths[term]) - table[last, last]
        at = k
        while at and losses[at - 1] > loss:
            losses[at] = losses[at - 1]
            terms[at] = terms[at - 1]
            starts[at] = starts[at - 1]
            at -= 1
        losses[at] = loss
        terms[at] = term
        starts[at] = start
        start += widths[term]
    filled = 0
    for k in range(len(terms)):
        for j in range(widths[terms[k]]):
            places[filled] = starts[k] + j
            filled += 1
    for i in range(filled):
        for j in range(filled):
            out[i, j] = table[places[i], places[j]]
        out[last, i] = table[last, places[i]]
    out[last, last] = table[last, last]


def _gain(table: Array, start: int, width: int) -> float:
    """What some columns explain beyond all the others."""
    if width == 1:
        return table[-1, start] ** 2 / table[start, start]
    block = np.empty((width + 1, width + 1))
    for i in range(width):
        for j in range(width):
            block[i, j] = table[start + i, start + j]
        block[width, i] = table[-1, start + i]
    block[width, width] = 0.0
    _drop(block, 0, width, block)
    return -block[width, width]
