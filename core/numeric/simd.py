"""Vectors of 256 bytes for Numba: 64 float32 or 32 float64 values.

They are generic LLVM vectors, which the compiler splits into whatever registers the processor has.
The order of arithmetic is fixed by the source, so a result never depends on how rows are batched.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from adesn.core.numeric.jit import inlined, intrinsic
from adesn.core.numeric.memory import Pointer

VECTOR_BYTES = 256


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _shuffle(builder: Any, vector: Any, picks: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return builder.shuffle_vector(vector, vector, mask)


def _spread(builder: Any, number: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(number.type, count), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, number, ir.IntType(32)(0)), [0] * count)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{a.type.count}{a.type.element.intrinsic_name}"
    kind = ir.FunctionType(a.type, [a.type] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a, b, c])


def _clamp(builder: Any, x: Any, bound: Any) -> Any:
    for test, edge in ((">", builder.fneg(bound)), ("<", bound)):
        x = builder.select(builder.fcmp_ordered(test, x, edge), x, edge)
    return x


def _lanewise(operation: Callable[..., Any], *operands: Any) -> Any:
    """Type an operation on vectors, in which a plain number stands for itself in every lane."""
    vector = next(operand for operand in operands if isinstance(operand, Vector))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if kind == vector
            else _spread(builder, context.cast(builder, value, kind, vector.dtype), vector.count)
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return operation(builder, *vectors)

    return vector(*operands), generate


@intrinsic
def lanes(typing: Any, pointer: Any) -> Any:
    """How many of a pointer's values fill a vector."""
    count = Vector(pointer.dtype).count
    return types.int64(pointer), lambda *_: ir.IntType(64)(count)


@intrinsic
def zeros(typing: Any, pointer: Any) -> Any:
    """A vector of zeros, of a pointer's precision."""
    vector = Vector(pointer.dtype)
    return vector(pointer), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def load(typing: Any, pointer: Any, index: Any) -> Any:
    vector = Vector(pointer.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.gep(arguments[0], [arguments[1]])
        kind = context.get_value_type(vector)
        return builder.load(builder.bitcast(start, kind.as_pointer()), align=4, typ=kind)

    return vector(pointer, types.int64), generate


@intrinsic
def store(typing: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.gep(arguments[0], [arguments[1]])
        builder.store(arguments[2], builder.bitcast(start, arguments[2].type.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.void(pointer, types.int64, vector), generate


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Ask for the cache line at an address, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, word = builder.inttoptr(arguments[0], cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, word(0), word(2), word(1)])  # to read, second level, data
        return context.get_dummy_value()

    return types.void(types.int64), generate


@intrinsic
def clamp(typing: Any, vector: Any, bound: Any) -> Any:
    """Clip each lane to ±bound."""
    return _lanewise(_clamp, vector, bound)


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda builder, x, y: builder.fadd(x, y), a, b)


@intrinsic
def multiply(typing: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda builder, x, y: builder.fmul(x, y), a, b)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c."""
    return _lanewise(_multiply_add, a, b, c)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a vector's lanes, by halving."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while value.type.count > 1:
            picks = list(range(value.type.count))
            half = len(picks) // 2
            halves = _shuffle(builder, value, picks[:half]), _shuffle(builder, value, picks[half:])
            value = builder.fadd(*halves)
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), generate


def _convergent(depth: int) -> tuple[list[float], list[float]]:
    """Polynomials P and Q, highest power first, with tanh(x) close to x P(x^2) / Q(x^2).

    They come from cutting off the continued fraction x / (1 + x^2 / (3 + x^2 / (5 + ...))).
    """
    p, q = [0], [1]
    for odd in range(2 * depth - 1, 0, -2):
        shifted = [0, *p] if any(p) else [0]
        q_wide = q + [0] * (len(shifted) - len(q))
        shifted += [0] * (len(q_wide) - len(shifted))
        p, q = q, [odd * a + b for a, b in zip(q_wide, shifted, strict=True)]
    return [c / q[0] for c in reversed(p)], [c / q[0] for c in reversed(q)]


@intrinsic
def tanh(typing: Any, vector: Any) -> Any:
    """tanh to a few units in the last place: a rational function of x / 2^k, doubled k times."""
    limit, depth, doublings = (9.0, 6, 1) if vector.dtype.bitwidth == 32 else (20.0, 10, 3)

    def operation(builder: Any, x: Any) -> Any:
        def constant(number: float) -> Any:
            return _spread(builder, x.type.element(number), vector.count)

        def polynomial(coefficients: list[float], at: Any) -> Any:
            result = constant(coefficients[0])
            for coefficient in coefficients[1:]:
                result = _multiply_add(builder, result, at, constant(coefficient))
            return result

        x = builder.fmul(_clamp(builder, x, constant(limit)), constant(0.5**doublings))
        square = builder.fmul(x, x)
        p, q = (polynomial(coefficients, square) for coefficients in _convergent(depth))
        p = builder.fmul(p, x)
        for _ in range(doublings):  # tanh 2x = 2t / (1 + t^2), with t = p / q
            p, q = (
                builder.fmul(builder.fadd(p, p), q),
                _multiply_add(builder, p, p, builder.fmul(q, q)),
            )
        return builder.fdiv(p, q)

    return _lanewise(operation, vector)


@inlined
def dot(a: Pointer, b: Pointer, count: int) -> float:
    """The inner product of two runs of whole vectors."""
    sums = zeros(a)
    for i in range(0, count, lanes(a)):
        sums = multiply_add(load(a, i), load(b, i), sums)
    return total(sums)  # type: ignore[no-any-return]
