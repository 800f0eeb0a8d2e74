"""How kernels reach memory.

A kernel is given the address of a buffer and lays records and arrays over it. Nothing here checks
a bound: `state.layout` computes every offset, from sizes that were validated first.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from adesn.core.numeric.jit import intrinsic

Floats: TypeAlias = NDArray[np.float64]
Record: TypeAlias = Any  # one element of a structured dtype, with its fields as attributes
Pointer: TypeAlias = Any


def float_fields(*names: str) -> np.dtype[np.void]:
    """A record type whose fields are all float64."""
    return np.dtype([(name, np.float64) for name in names], align=True)


def _from_address(result: Any) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return generate


@intrinsic
def record(typing: Any, address: Any, dtype: Any, index: Any) -> Any:
    """Element `index` of the records of type `dtype` that start at an address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        offset = builder.mul(arguments[2], arguments[2].type(dtype.dtype.size))
        start = builder.add(arguments[0], offset)
        return _from_address(dtype.dtype)(context, builder, signature, [start])

    return dtype.dtype(types.int64, dtype, types.int64), generate


@intrinsic
def address_of(typing: Any, value: Any) -> Any:
    """Where a record, a pointer's target or an array's first element lies."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = arguments[0]
        if isinstance(value, types.Array):
            pointer = context.make_array(value)(context, builder, pointer).data
        return builder.ptrtoint(pointer, context.get_value_type(types.int64))

    return types.int64(value), generate


@intrinsic
def doubles(typing: Any, address: Any) -> Any:
    """A pointer to float64 values."""
    result = types.CPointer(types.float64)
    return result(types.int64), _from_address(result)


@intrinsic
def singles(typing: Any, address: Any) -> Any:
    """A pointer to float32 values."""
    result = types.CPointer(types.float32)
    return result(types.int64), _from_address(result)


@intrinsic
def like(typing: Any, pointer: Any, address: Any) -> Any:
    """A pointer to an address, of the same precision as another."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _from_address(pointer)(context, builder, signature, arguments[1:])

    return pointer(pointer, types.int64), generate


@intrinsic
def step_by(typing: Any, pointer: Any, count: Any) -> Any:
    """A pointer so many values further on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, types.int64), generate


def offset_of(dtype: np.dtype[np.void], field: str) -> int:
    """The bytes before a field of a record."""
    assert dtype.fields is not None
    return dtype.fields[field][1]


@intrinsic
def clear(typing: Any, value: Any) -> Any:
    """Set every byte of a record to zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cgutils.memset(builder, arguments[0], context.get_constant(types.intp, value.size), 0)
        return context.get_dummy_value()

    return types.void(value), generate
