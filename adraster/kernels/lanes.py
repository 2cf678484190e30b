"""A numba type that spans a few vector registers of float32, and its operations.

LLVM's own vectoriser avoids 512-bit registers and cannot keep a block of sums in registers across
a loop of unknown length. With explicit vectors one compiled kernel serves every feature count.
Indices are flat, into C-contiguous float32 arrays, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)


def _lane_count() -> int:
    """As many as let four accumulators fill half the registers of AVX-512, AVX2 or NEON."""
    features = vars(config)["CPU_FEATURES"]
    if features is None:
        features = get_host_cpu_features()
    return 64 if "+avx512f" in features.split(",") else 16


LANES = _lane_count()
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_CACHE_LINE = 64
_POSITIONS = 1024  # How many keep_best can tell apart.

# For a kernel's helpers: a real call would pass the lanes through memory.
inline: Callable[[Callable[..., Any]], Any] = register_jitable(forceinline=True, _nrt=False)
# Kernels call these without the first parameter, which a type checker cannot know.
_operation: Callable[[Callable[..., Any]], Any] = intrinsic


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def aligned_zeros(size: int) -> np.ndarray:
    """A float32 array whose vectors straddle no cache line."""
    spare = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -spare.ctypes.data % _CACHE_LINE // 4
    return spare[start : start + size]


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    if kind.dtype != types.float32 or kind.layout != "C":
        raise TypeError(f"Lanes need a C-contiguous float32 array, not {kind}")
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


@_operation
def load(typing: Any, array: Any, index: Any) -> Any:
    """The LANES elements from index on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, *values)
        return builder.load(builder.bitcast(pointer, _FLOATS.as_pointer()), align=4)

    return _lanes(array, types.intp), emit


@_operation
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Overwrite the LANES elements from index on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, *values[:2])
        builder.store(values[2], builder.bitcast(pointer, _FLOATS.as_pointer()), align=4)

    return types.void(array, types.intp, _lanes), emit


@_operation
def repeat(typing: Any, array: Any, index: Any) -> Any:
    """One element in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(builder, builder.load(_pointer(context, builder, array, *values)))

    return _lanes(array, types.intp), emit


@_operation
def full(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(builder, values[0])

    return _lanes(types.float32), emit


@_operation
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the processor has it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        name = f"llvm.fmuladd.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return _lanes(_lanes, _lanes, _lanes), emit


@_operation
def at_least(typing: Any, value: Any, floor: Any) -> Any:
    """The larger of the two; a NaN value stays."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values), values[1], values[0])

    return _lanes(_lanes, _lanes), emit


@_operation
def at_most(typing: Any, value: Any, ceiling: Any) -> Any:
    """The smaller of the two; a NaN value stays."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), values[1], values[0])

    return _lanes(_lanes, _lanes), emit


@_operation
def keep_best(typing: Any, best: Any, value: Any, index: Any) -> Any:
    """A running maximum, from full(0), of values loaded from index, a multiple of LANES.

    A value carries its position in its ten lowest bits, so one comparison keeps both.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        old, new = (builder.bitcast(value, _INTEGERS) for value in values[:2])
        first = _broadcast(builder, builder.trunc(values[2], ir.IntType(32)))
        positions = builder.or_(first, _INTEGERS(list(range(LANES))))
        new = builder.or_(builder.and_(new, _INTEGERS([-_POSITIONS] * LANES)), positions)
        larger = builder.select(builder.icmp_signed(">", new, old), new, old)
        return builder.bitcast(larger, _FLOATS)

    return _lanes(_lanes, _lanes, types.intp), emit


@_operation
def best_position(typing: Any, best: Any) -> Any:
    """The position of the largest value that keep_best has seen."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [_INTEGERS])
        name = f"llvm.vector.reduce.smax.v{LANES}i32"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        largest = builder.call(function, [builder.bitcast(values[0], _INTEGERS)])
        return builder.and_(largest, ir.IntType(32)(_POSITIONS - 1))

    return types.int32(_lanes), emit


@_operation
def low_bits_as_exponent(typing: Any, value: Any) -> Any:
    """2^(b - 127), where b is the lowest nine bits of value; 0 where b is 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.shl(builder.bitcast(values[0], _INTEGERS), _INTEGERS([23] * LANES))
        return builder.bitcast(bits, _FLOATS)

    return _lanes(_lanes), emit


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def infer(context: Any) -> Any:
        return lambda a, b: _lanes if a == b == _lanes else None

    @lower_builtin(function, _Lanes, _Lanes)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
