"""Where compiled kernels are kept between runs.

Numba's own cache watches only the file that defines a kernel, so it misses a change to a function
that the kernel calls. This one names each file after the kernel's `fingerprint`. It tries the
folders that Numba does and then a private temporary one; with none, each process compiles.
"""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from numba.core import caching

from adesn.core.numeric.fingerprint import fingerprint


class _ByFingerprint:
    def __init__(self, function: Callable[..., Any], file: str) -> None:
        super().__init__(function, file)  # type: ignore[call-arg]
        self._function = function

    def get_disambiguator(self) -> str:
        return fingerprint(self._function)

    def get_source_stamp(self) -> str:
        return ""


class _InChosenFolder(_ByFingerprint, caching.UserProvidedCacheLocator):  # type: ignore[misc]
    pass


class _BesideSource(_ByFingerprint, caching.InTreeCacheLocator):  # type: ignore[misc]
    pass


class _InHome(_ByFingerprint, caching.UserWideCacheLocator):  # type: ignore[misc]
    pass


class _InTemporaryFolder(_BesideSource):
    def get_cache_path(self) -> str:
        # Loading a kernel runs its code, so nobody else may be able to write here.
        if not hasattr(os, "geteuid"):
            raise PermissionError("The folder's owner cannot be checked.")
        folder = Path(tempfile.gettempdir(), f"adesn-kernels-{os.geteuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if found.st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o022:
            raise PermissionError(f"{folder} is not private.")
        return str(folder)


class _Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_InChosenFolder, _BesideSource, _InHome, _InTemporaryFolder)


class _OnDisk(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Storage


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Opens at the kernel's first call, when everything that it refers to has been defined."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _opened(self) -> Any:
        try:
            return _OnDisk(self._function)
        except RuntimeError:  # No folder can be written.
            return caching.NullCache()

    def load_overload(self, signature: Any, context: Any) -> Any:
        return self._opened.load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # A full disk costs the next start its time, and no more.
            self._opened.save_overload(signature, result)
