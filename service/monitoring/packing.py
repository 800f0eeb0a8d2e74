"""The form of everything that watches store: a NumPy `.npz` archive with a format version."""

import io
import zipfile
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core import FormatError

FORMAT = 1

Part = NDArray[Any] | Sequence[bytes]


def pack(**parts: Part) -> bytes:
    arrays: dict[str, Any] = {"format": np.array(FORMAT)}
    for name, part in parts.items():
        if isinstance(part, np.ndarray):
            arrays[name] = part
        elif part:
            arrays[name] = np.frombuffer(b"".join(part), np.uint8)
            arrays[f"{name}_ends"] = np.cumsum([len(each) for each in part])
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


class Packed:
    def __init__(self, data: bytes) -> None:
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as archive:
                self.arrays: dict[str, NDArray[Any]] = dict(archive)
            version = int(self.arrays.pop("format"))
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError, NotImplementedError) as error:
            raise FormatError("Its stored state is damaged.") from error
        if version > FORMAT:
            raise FormatError("Its stored state was written by a newer ADESN.")

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name]

    def strings(self, name: str) -> list[bytes]:
        if name not in self.arrays:
            return []
        joined, ends = self[name].tobytes(), self[f"{name}_ends"].tolist()
        return [joined[start:end] for start, end in pairwise([0, *ends])]
