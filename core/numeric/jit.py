"""The decorators that make kernels."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic as numba_intrinsic

from adesn.core.numeric.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# A kernel compiled for a record also serves one that begins with the same fields, as intended.
warnings.filterwarnings("ignore", ".*considered a subtype", numba.NumbaExperimentalFeatureWarning)

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def entry(function: Function) -> Function:
    """Compile a kernel that Python calls, and cache it on disk."""
    kernel = numba.njit(**_OPTIONS)(function)
    kernel._cache = KernelCache(function)
    return cast(Function, kernel)


def compiled(function: Function) -> Function:
    """Compile a part of a kernel. It cannot allocate, and pays for no reference counting."""
    return cast(Function, numba.njit(_nrt=False, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Like `compiled`, for a small function that is merged into its callers."""
    return cast(Function, numba.njit(_nrt=False, forceinline=True, **_OPTIONS)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by the LLVM instructions that it stands for."""
    return cast(Callable[..., Any], numba_intrinsic(definition))
