"""How kernels are compiled and cached, and how they reach memory.

A kernel is given the address of a buffer and lays records and arrays over it. Nothing here checks
a bound: `layout` computes every offset, from sizes that were validated first.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic as numba_intrinsic
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Record: TypeAlias = Any  # one element of a structured dtype, with its fields as attributes
Pointer: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _digest_sources() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    kernels = b"".join(source for source in sources if b"core.jit import" in source)
    return hashlib.sha256(kernels).hexdigest()[:12]


_DIGEST = _digest_sources()


def entry(function: Function) -> Function:
    """Compile a kernel that Python calls, and cache it on disk."""
    # Numba names a cache file after the function and watches that function's file alone. With the
    # digest in the name, a change to any callee is noticed too.
    function.__qualname__ += f"_{_DIGEST}"
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def compiled(function: Function) -> Function:
    """Compile a part of a kernel. It cannot allocate, and pays for no reference counting."""
    return cast(Function, numba.njit(_nrt=False, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Like `compiled`, for a small function that is merged into its callers."""
    return cast(Function, numba.njit(_nrt=False, forceinline=True, **_OPTIONS)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by the LLVM instructions that it stands for."""
    return cast(Callable[..., Any], numba_intrinsic(definition))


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


@intrinsic
def floats(typing: Any, address: Any, count: Any) -> Any:
    """A float64 array over memory that somebody else owns."""
    result = types.Array(types.float64, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(result)(context, builder)
        data, size = builder.inttoptr(arguments[0], array.data.type), arguments[1].type(8)
        context.populate_array(
            array, data=data, shape=arguments[1:], strides=[size], itemsize=size, meminfo=None
        )
        return array._getvalue()

    return result(types.int64, types.int64), generate


@inlined
def clip(value: float, low: float, high: float) -> float:
    """The nearest number within the bounds; `low` for NaN."""
    value = value if value > low else low
    return value if value < high else high
