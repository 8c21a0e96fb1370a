"""Inner loops as vector instructions, emitted through Numba.

The buffer of the moments holds a batch of rows in panels: `buffer[panel, row]` is one vector of
adjacent columns. A column is an address, a stride in bytes and the size of its numbers.
"""

from collections.abc import Callable
from functools import cache, partial, reduce
from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from lineal.kernels.machine.octets import VECTOR, Octet, octet
from lineal.kernels.machine.signatures import BATCH, OCTET, Packing

_INT = ir.IntType(32)
_INDEX = ir.IntType(64)
_DOUBLE = ir.DoubleType()
_SINGLE = ir.FloatType()
_RESULTS = {None: types.void, Octet: octet, int: types.int64}
_Reader = Callable[[Any], list[Any]]  # from a row to its vector, and perhaps those of the next


class _Builder(ir.IRBuilder):
    """An LLVM builder that also emits operations on vectors of `lanes` float64."""

    def __init__(self, block: Any, lanes: int) -> None:
        super().__init__(block)
        self.lanes = lanes
        self.vector = ir.VectorType(_DOUBLE, lanes)

    def offset(self, pointer: Any, *factors: Any) -> Any:
        index = _INDEX(1)
        for factor in factors:
            index = self.mul(index, _INDEX(factor) if isinstance(factor, int) else factor)
        return self.gep(pointer, [index])

    def load_vector(self, pointer: Any) -> Any:
        return self.load(self.bitcast(pointer, self.vector.as_pointer()), align=1)

    def store_vector(self, value: Any, pointer: Any) -> None:
        self.store(value, self.bitcast(pointer, self.vector.as_pointer()), align=1)

    def address(self, first: Any, row: Any, step: Any, kind: Any) -> Any:
        start = self.inttoptr(first, ir.IntType(8).as_pointer())
        return self.bitcast(self.gep(start, [self.mul(row, step)]), kind.as_pointer())

    def read(self, first: Any, row: Any, step: Any, kind: Any) -> Any:
        """A number or a vector of them, widened to float64."""
        return self.widened(self.load(self.address(first, row, step, kind), align=1))

    def widened(self, value: Any) -> Any:
        wide = self.vector if isinstance(value.type, ir.VectorType) else _DOUBLE
        return self.fpext(value, wide) if value.type != wide else value

    def cases(self, key: Any, writers: dict[int, Callable[[], None]]) -> None:
        done = self.append_basic_block()
        choice = self.switch(key, done)
        for number, write in writers.items():
            choice.add_case(_INDEX(number), case := self.append_basic_block())
            self.position_at_end(case)
            write()
            self.branch(done)
        self.position_at_end(done)

    def splat(self, scalar: Any, lanes: int = 0) -> Any:
        lanes = lanes or self.lanes
        one = self.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, _INT(0))
        return self.shuffle_vector(one, one, ir.VectorType(_INT, lanes)(None))

    def variable(self, start: Any = None) -> Any:
        """A vector that a loop may update, zero by default."""
        return cgutils.alloca_once_value(self, self.vector(None) if start is None else start)

    def call_named(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(cgutils.get_or_insert_function(self.module, kind, name), arguments)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.call_named(f"llvm.fmuladd.v{self.lanes}f64", self.vector, a, b, c)

    def prefetch(self, address: Any) -> None:
        pointer = self.inttoptr(address, ir.IntType(8).as_pointer())
        self.call_named("llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(2), _INT(1))


@cache
def intrinsic_named(name: str, lanes: int) -> Any:
    """An intrinsic `f((arguments…))`. The function that writes it gets arrays as pointers."""
    write = globals()[name]
    result = _RESULTS.get(write.__annotations__["return"], types.float64)

    @intrinsic
    def function(_: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = cgutils.unpack_tuple(builder, values[0])
            for k, kind in enumerate(arguments):
                if isinstance(kind, types.Array):
                    given[k] = context.make_array(kind)(context, builder, given[k]).data
            b = _Builder(builder.block, lanes)
            value = write(b, *given)
            builder.position_at_end(b.block)
            return context.get_dummy_value() if value is None else value

        return result(arguments), generate

    return function


def double_at(b: _Builder, first: Any, row: Any, step: Any) -> Any:
    return b.read(first, row, step, _DOUBLE)


def single_at(b: _Builder, first: Any, row: Any, step: Any) -> Any:
    return b.read(first, row, step, _SINGLE)


def word_at(b: _Builder, address: Any) -> int:
    return b.load(b.inttoptr(address, _INDEX.as_pointer()))


def bits_of(b: _Builder, text: Any, start: Any, byte: Any) -> int:
    """A bit for each of 64 bytes from `start` on, which is set where it is this one."""
    wanted = b.splat(b.trunc(byte, ir.IntType(8)), 64)
    given = b.load(b.bitcast(b.offset(text, start), wanted.type.as_pointer()), align=1)
    return b.bitcast(b.icmp_unsigned("==", given, wanted), _INDEX)


def ones_in(b: _Builder, bits: Any) -> int:
    return b.ctpop(bits)


def octet_at(b: _Builder, values: Any, index: Any) -> Octet:
    """From this index on, counting along the rows."""
    return b.load(b.bitcast(b.offset(values, index), VECTOR.as_pointer()), align=1)


def put_octet(b: _Builder, values: Any, index: Any, value: Any) -> None:
    b.store(value, b.bitcast(b.offset(values, index), VECTOR.as_pointer()), align=1)


def octet_of(b: _Builder, number: Any) -> Octet:
    return b.splat(number, OCTET)


def fetch(b: _Builder, values: Any, index: Any) -> None:
    """Start to bring this entry into cache."""
    b.prefetch(b.ptrtoint(b.offset(values, index), _INDEX))


def fused(b: _Builder, x: Any, y: Any, z: Any) -> Any:
    """x·y + z, rounded once."""
    return b.call_named("llvm.fma.f64", _DOUBLE, x, y, z)


def row_product(b: _Builder, first: Any, shift: Any, slopes: Any, count: Any) -> Any:
    """(x − shift) · slopes, for a row x of adjacent float64."""
    row = b.address(first, _INDEX(0), _INDEX(0), _DOUBLE)
    sums = b.variable()
    whole = b.sdiv(count, _INDEX(b.lanes))
    with cgutils.for_range(b, whole) as loop:
        x, origin, slope = (
            b.load_vector(b.offset(v, loop.index, b.lanes)) for v in (row, shift, slopes)
        )
        b.store(b.multiply_add(b.fsub(x, origin), slope, b.load(sums)), sums)
    lanes = [b.extract_element(b.load(sums), _INT(lane)) for lane in range(b.lanes)]
    total = b.variable(reduce(b.fadd, lanes))
    with cgutils.for_range(b, count, start=b.mul(whole, _INDEX(b.lanes))) as loop:
        x, origin, slope = (b.load(b.offset(v, loop.index)) for v in (row, shift, slopes))
        b.store(b.fadd(b.load(total), b.fmul(b.fsub(x, origin), slope)), total)
    return b.load(total)


def least_of(b: _Builder, values: Any, count: Any, start: Any) -> Any:
    return _extreme(b, "<", values, count, start)


def greatest_of(b: _Builder, values: Any, count: Any, start: Any) -> Any:
    return _extreme(b, ">", values, count, start)


def _extreme(b: _Builder, order: str, values: Any, count: Any, start: Any) -> Any:
    """LLVM leaves such a loop unvectorised, for the sake of NaN. Here that is passed over."""

    def take(end: Any, value: Any) -> None:
        held = b.load(end)
        b.store(b.select(b.fcmp_ordered(order, value, held), value, held), end)

    ends = b.variable(b.splat(start))
    whole = b.sdiv(count, _INDEX(b.lanes))
    with cgutils.for_range(b, whole) as loop:
        take(ends, b.load_vector(b.offset(values, loop.index, b.lanes)))
    end = b.variable(start)
    for lane in range(b.lanes):
        take(end, b.extract_element(b.load(ends), _INT(lane)))
    with cgutils.for_range(b, count, start=b.mul(whole, _INDEX(b.lanes))) as loop:
        take(end, b.load(b.offset(values, loop.index)))
    return b.load(end)


def _adjacent(b: _Builder, columns: list[Any], kind: Any) -> _Reader:
    """Columns that lie side by side."""
    first, step, _ = columns[0]
    vector = ir.VectorType(kind, b.lanes)
    return lambda row: [b.read(first, b.add(row, _INDEX(k)), step, vector) for k in range(2)]


def _two_runs(b: _Builder, columns: list[Any], kind: Any) -> _Reader:
    """Two runs of such columns, as the last of X and then y. Each takes one masked load."""
    vector = ir.VectorType(kind, b.lanes)
    size = 8 if kind == _DOUBLE else 4
    bases = [b.sub(first, _INDEX(size * lane)) for lane, (first, _, _) in enumerate(columns)]
    real = [b.icmp_signed("!=", step, _INDEX(0)) for _, step, _ in columns]
    leading = (bases[0], columns[0][1])
    trailing = leading
    masks = [ir.VectorType(ir.IntType(1), b.lanes)(None)] * 2
    for lane, (_, step, _) in enumerate(columns):
        same = b.and_(
            b.icmp_signed("==", bases[lane], bases[0]), b.icmp_signed("==", step, leading[1])
        )
        other = b.and_(real[lane], b.not_(same))
        trailing = b.select(other, bases[lane], trailing[0]), b.select(other, step, trailing[1])
        masks = [
            b.insert_element(m, on, _INT(lane)) for m, on in zip(masks, (same, other), strict=True)
        ]

    def read(row: Any) -> list[Any]:
        value = vector(None)
        name = f"llvm.masked.load.v{b.lanes}f{8 * size}.p0"
        for (base, step), mask in zip((leading, trailing), masks, strict=True):
            pointer = b.address(base, row, step, vector)
            value = b.call_named(name, vector, pointer, _INT(1), mask, value)
        return [b.widened(value)]

    return read


def _upright(b: _Builder, columns: list[Any], kind: Any) -> _Reader:
    """Columns that each lie in one piece. A square of them is read, and transposed in halves."""
    lanes = range(b.lanes)

    def read(row: Any) -> list[Any]:
        vectors = [
            b.read(first, row, step, ir.VectorType(kind, b.lanes)) for first, step, _ in columns
        ]
        for half in (1, 2, 4)[: b.lanes.bit_length() - 1]:
            upper = [b.lanes + k - half if k & half else k for k in lanes]
            picks = [
                ir.VectorType(_INT, b.lanes)([_INT(k + more) for k in upper]) for more in (0, half)
            ]
            pairs = ((vectors[k & ~half], vectors[k | half], picks[k & half > 0]) for k in lanes)
            vectors = [b.shuffle_vector(*pair) for pair in pairs]
        return vectors

    return read


def _apart(b: _Builder, columns: list[Any], kind: Any) -> _Reader:
    """Columns that lie anywhere. With no `kind`, each may be of either."""
    number = b.variable(_DOUBLE(0))

    def either(first: Any, row: Any, step: Any, size: Any) -> Any:
        with b.if_else(b.icmp_signed("==", size, _INDEX(8))) as branches:
            for branch, own in zip(branches, (_DOUBLE, _SINGLE), strict=True):
                with branch:
                    b.store(b.read(first, row, step, own), number)
        return b.load(number)

    def read(row: Any) -> list[Any]:
        value = b.vector(None)
        for lane, (first, step, size) in enumerate(columns):
            scalar = b.read(first, row, step, kind) if kind else either(first, row, step, size)
            value = b.insert_element(value, scalar, _INT(lane))
        return [value]

    return read


def pack(b: _Builder, packing: Any, target: Any, start: Any, rows: Any, *arrays: Any) -> None:
    """Fill a panel with (value − shift) × root, and track its ranges and weighted sums."""
    root, table, shift, low, high, sums = arrays
    columns = [[b.load(b.offset(table, 3 * k + j)) for j in range(3)] for k in range(b.lanes)]
    origin = b.load_vector(shift)
    least = b.variable(b.load_vector(low))
    most = b.variable(b.load_vector(high))
    totals = (b.variable(), b.variable())
    done = b.variable(_INDEX(0))

    def loop(reader: Callable[..., _Reader], kind: Any, step: int = 1) -> None:
        read = reader(b, columns, kind)
        first = b.load(done)
        count = b.sdiv(b.sub(rows, first), _INDEX(step))
        with cgutils.for_range(b, count) as each:
            top = b.add(first, b.mul(each.index, _INDEX(step)))
            for k, value in enumerate(read(b.add(start, top))):
                row = b.add(top, _INDEX(k))
                for order, end in (("<", least), (">", most)):
                    held = b.load(end)
                    b.store(b.select(b.fcmp_ordered(order, held, value), held, value), end)
                weight = b.splat(b.load(b.offset(root, row)))
                value = b.fmul(b.fsub(value, origin), weight)
                b.store_vector(value, b.offset(target, row, b.lanes))
                b.store(b.multiply_add(value, weight, b.load(totals[k % 2])), totals[k % 2])
        b.store(b.add(first, b.mul(count, _INDEX(step))), done)

    loops = {}
    for single, kind in ((0, _DOUBLE), (Packing.SINGLE, _SINGLE)):
        loops[Packing.ADJACENT + single] = partial(loop, _adjacent, kind, 2)
        loops[Packing.UPRIGHT + single] = partial(loop, _upright, kind, b.lanes)
        loops[Packing.APART + single] = partial(loop, _apart, kind)
        if b.lanes == 8:
            loops[Packing.TWO_RUNS + single] = partial(loop, _two_runs, kind)
    b.cases(packing, {int(key): write for key, write in loops.items()})
    loop(_apart, None)  # for whatever rows are left
    b.store_vector(b.load(least), low)
    b.store_vector(b.load(most), high)
    b.store_vector(b.fadd(b.load_vector(sums), b.fadd(*map(b.load, totals))), sums)


def add_tile(b: _Builder, height: Any, panels: Any, *arguments: Any) -> None:
    """Goes to the loop for a tile of this shape: an even height, and one to three panels."""
    shapes = product(range(2, b.lanes + 1, 2), (1, 2, 3))
    loops = {4 * h + p: partial(_tile, b, h, p, *arguments) for h, p in shapes}
    b.cases(b.add(b.mul(height, _INDEX(4)), panels), dict(loops))


def _tile(b: _Builder, height: int, panels: int, left: Any, right: Any, *arguments: Any) -> None:
    """Add the products of a panel's first `height` columns with `panels` others to the Gram matrix,
    summing in registers. Each row also prefetches one cache line of the next batch, so memory and
    arithmetic overlap."""
    buffer, rows, gram, stride, lines, line, ahead = arguments
    # A small tile sums alternate rows apart, or each sum would wait for the one before.
    ways = 2 if height * panels <= 6 else 1
    sums = [[[b.variable() for _ in range(panels)] for _ in range(height)] for _ in range(ways)]
    lefts, rights = (b.offset(buffer, panel, BATCH, b.lanes) for panel in (left, right))

    def add_row(index: Any, way: int) -> None:
        entry = b.offset(lines, b.add(line, index), 2)
        b.prefetch(b.add(b.load(entry), b.mul(ahead, b.load(b.offset(entry, 1)))))
        row = b.offset(rights, index, b.lanes)
        vectors = [b.load_vector(b.offset(row, panel, BATCH, b.lanes)) for panel in range(panels)]
        for lane, totals in enumerate(sums[way]):
            scalar = b.splat(b.load(b.offset(b.offset(lefts, index, b.lanes), lane)))
            for vector, total in zip(vectors, totals, strict=True):
                b.store(b.multiply_add(scalar, vector, b.load(total)), total)

    turns = b.sdiv(rows, _INDEX(ways))
    with cgutils.for_range(b, turns) as loop:
        for way in range(ways):
            add_row(b.add(b.mul(loop.index, _INDEX(ways)), _INDEX(way)), way)
    with cgutils.for_range(b, rows, start=b.mul(turns, _INDEX(ways))) as loop:
        add_row(loop.index, 0)
    corner = b.offset(b.offset(gram, left, b.lanes, stride), right, b.lanes)
    for lane, panel in product(range(height), range(panels)):
        out = b.offset(b.offset(corner, lane, stride), panel, b.lanes)
        total = reduce(b.fadd, (b.load(each[lane][panel]) for each in sums))
        b.store_vector(b.fadd(b.load_vector(out), total), out)


def exact_products(b: _Builder, buffer: Any, stride: Any, *arguments: Any) -> None:
    """Add the products of two columns to a sum, lane by lane, all in double-double. Here
    `buffer[column]` is the column's high words and then its low words."""
    left, right, vectors, sums, entry = arguments

    def two_sum(x: Any, y: Any) -> tuple[Any, Any]:
        total = b.fadd(x, y)
        part = b.fsub(total, x)
        return total, b.fadd(b.fsub(x, b.fsub(total, part)), b.fsub(y, part))

    def words(column: Any, index: Any) -> tuple[Any, Any]:
        row = b.offset(b.offset(buffer, column, stride, 2), index, b.lanes)
        return b.load_vector(row), b.load_vector(b.offset(row, stride))

    high = b.variable()
    low = b.variable()
    with cgutils.for_range(b, vectors) as loop:
        x, x_low = words(left, loop.index)
        y, y_low = words(right, loop.index)
        term = b.fmul(x, y)
        error = b.call_named(f"llvm.fma.v{b.lanes}f64", b.vector, x, y, b.fneg(term))
        error = b.multiply_add(x, y_low, b.multiply_add(x_low, y, error))
        total, carry = two_sum(b.load(high), term)
        b.store(total, high)
        b.store(b.fadd(b.load(low), b.fadd(carry, error)), low)
    upper = b.offset(sums, entry, 2 * b.lanes)
    lower = b.offset(upper, b.lanes)
    total, carry = two_sum(b.load_vector(upper), b.load(high))
    total, rest = two_sum(total, b.fadd(b.fadd(carry, b.load(low)), b.load_vector(lower)))
    b.store_vector(total, upper)
    b.store_vector(rest, lower)
