"""Eight doubles at a time, for kernels.

The compiler vectorises only long loops, and the rows of our matrices are short. These
operations give it vectors outright, which it maps to whatever the processor has. They work
only inside kernels, on C-contiguous matrices of doubles, and check no bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")  # type: ignore[no-untyped-call]
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    cell = cgutils.get_item_pointer(context, builder, kind, matrix, arguments[1:3])
    return builder.bitcast(cell, _VECTOR.as_pointer())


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
        index = ir.IntType(32)
        first = builder.insert_element(_VECTOR(None), arguments[0], index(0))
        return builder.shuffle_vector(first, first, ir.VectorType(index, LANES)(None))

    return _lanes(types.float64), emit


@intrinsic
def add_product(_: Any, start: Any, left: Any, right: Any) -> Any:
    """`start + left * right`, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(arguments[1], arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return _lanes(_lanes, _lanes, _lanes), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = [builder.extract_element(arguments[0], ir.IntType(32)(i)) for i in range(LANES)]
        while len(sums) > 1:
            sums = [builder.fadd(a, b) for a, b in zip(sums[::2], sums[1::2], strict=True)]
        return sums[0]

    return types.float64(_lanes), emit
