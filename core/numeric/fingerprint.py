"""A digest of all that decides a kernel's machine code, wherever it is written.

It covers the kernel's bytecode and, transitively, the functions, constants and record types that
the bytecode names. Comments, line numbers and the other functions of a file are no part of it.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic


def fingerprint(kernel: Callable[..., Any]) -> str:
    walk = _Walk({__name__.partition(".")[0], kernel.__module__.partition(".")[0]})
    walk.visit(kernel)
    return hashlib.sha256("\0".join(walk.parts).encode()).hexdigest()[:24]


class _Walk:
    def __init__(self, packages: set[str]) -> None:
        """Code outside `packages` is a library's, and is known by its name alone."""
        self._packages = packages
        self._seen: dict[int, int] = {}
        self.parts: list[str] = []

    def visit(self, value: Any) -> None:
        if isinstance(value, Dispatcher | _Intrinsic | FunctionType):
            known = id(value) in self._seen
            self.parts.append(f"#{self._seen.setdefault(id(value), len(self._seen))}")
            if not known:
                self._visit_callable(value)
        elif isinstance(value, tuple | list):
            self.parts.append(f"{type(value).__name__} of {len(value)}")
            for item in value:
                self.visit(item)
        elif isinstance(value, frozenset | set):
            self.visit(sorted(value, key=repr))
        elif isinstance(value, dict):
            self.visit(list(value.items()))
        elif isinstance(value, np.ndarray):
            self.visit((value.dtype, value.shape, value.tobytes()))
        elif isinstance(value, np.dtype):
            self.visit(value.descr)
        elif isinstance(value, type) and issubclass(value, Enum):
            self.visit(list(value))
        elif value is None or isinstance(value, int | float | str | bytes | Enum | np.generic):
            self.parts.append(repr(value))
        else:
            self.parts.append(getattr(value, "__name__", type(value).__name__))

    def _visit_callable(self, value: Any) -> None:
        if isinstance(value, Dispatcher):
            self.visit((sorted(value.targetoptions.items()), value.py_func))
        elif isinstance(value, _Intrinsic):
            # An intrinsic also leans on types that its file registers with Numba, and never names.
            self.visit((_digest_file(value._defn.__code__.co_filename), value._defn))
        elif self._is_ours(value.__module__):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            self.visit((value.__defaults__, cells))
            self._visit_code(value.__code__, value)
        else:
            self.parts.append(f"{value.__module__}.{value.__qualname__}")

    def _visit_code(self, code: CodeType, function: FunctionType) -> None:
        self.visit((code.co_code, code.co_names, code.co_argcount))
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self._visit_code(constant, function)
            elif constant is None or constant is not function.__doc__:
                self.visit(constant)
        self._visit_names(code.co_names, function.__globals__)

    def _visit_names(self, names: Sequence[str], scope: Mapping[str, Any]) -> None:
        for name in names:
            if name in scope:
                self.visit(value := scope[name])
                if isinstance(value, ModuleType) and self._is_ours(value.__name__):
                    self._visit_names([other for other in names if other != name], vars(value))

    def _is_ours(self, module: str) -> bool:
        return module.partition(".")[0] in self._packages


@cache
def _digest_file(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
