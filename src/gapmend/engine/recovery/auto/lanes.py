"""Eight doubles at a time, for kernels.

The compiler vectorises only long loops, and the rows of our matrices are short. These
operations give it vectors outright, which it maps to whatever the processor has. They work
only inside kernels, on C-contiguous matrices of doubles, and check no bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from gapmend.engine.compiled import intrinsic

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _cell(context: Any, builder: Any, kind: Any, matrix: Any, index: Any) -> Any:
    array = context.make_array(kind)(context, builder, matrix)
    return cgutils.get_item_pointer(context, builder, kind, array, index)


def _as_vector(builder: Any, cell: Any) -> Any:
    return builder.bitcast(cell, _VECTOR.as_pointer())


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    cell = _cell(context, builder, signature.args[0], arguments[0], arguments[1:3])
    return _as_vector(builder, cell)


def _repeated(builder: Any, number: Any) -> Any:
    index = ir.IntType(32)
    first = builder.insert_element(_VECTOR(None), number, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, LANES)(None))


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Eight entries from `matrix[row, column]` on. They may run on into the next row."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes(matrix, types.intp, types.intp), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.void(matrix, types.intp, types.intp, _lanes), emit


@intrinsic
def repeat(_: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeated(builder, arguments[0])

    return _lanes(types.float64), emit


@intrinsic
def add_product(_: Any, start: Any, left: Any, right: Any) -> Any:
    """`start + left * right`, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(arguments[1], arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return _lanes(_lanes, _lanes, _lanes), emit


@intrinsic
def subtract_tile(
    _: Any, target: Any, left: Any, right: Any, row: Any, column: Any, depth: Any
) -> Any:
    """One 8 by 8 tile of `target -= left.T @ right`, which stays in registers meanwhile."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(matrix: int, *index: Any) -> Any:
            return _cell(context, builder, signature.args[matrix], arguments[matrix], index)

        row, column, depth = arguments[3:]
        rows = [builder.add(row, row.type(lane)) for lane in range(LANES)]
        lines = [_as_vector(builder, address(0, each, column)) for each in rows]
        sums = [cgutils.alloca_once_value(builder, builder.load(at, align=8)) for at in lines]
        with cgutils.for_range(builder, depth) as loop:
            factors = builder.load(_as_vector(builder, address(2, loop.index, column)), align=8)
            for each, kept in zip(rows, sums, strict=True):
                factor = _repeated(builder, builder.load(address(1, loop.index, each)))
                product = builder.fmul(factor, factors, flags=["contract"])
                builder.store(builder.fsub(builder.load(kept), product, flags=["contract"]), kept)
        for line, kept in zip(lines, sums, strict=True):
            builder.store(builder.load(kept), line, align=8)
        return context.get_dummy_value()

    return types.void(target, left, right, types.intp, types.intp, types.intp), emit


@intrinsic
def absolute(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        negative = builder.fcmp_ordered("<", arguments[0], _VECTOR([0.0] * LANES))
        return builder.select(negative, builder.fneg(arguments[0]), arguments[0])

    return _lanes(_lanes), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = [builder.extract_element(arguments[0], ir.IntType(32)(i)) for i in range(LANES)]
        while len(sums) > 1:
            sums = [builder.fadd(a, b) for a, b in zip(sums[::2], sums[1::2], strict=True)]
        return sums[0]

    return types.float64(_lanes), emit
