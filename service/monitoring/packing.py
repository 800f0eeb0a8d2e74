"""The form of everything that watches store: a NumPy `.npz` archive with a format version."""

import io
import zipfile
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core import FormatError, Model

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


def pack_models(models: Sequence[Model | None]) -> bytes:
    """Each set of reservoir matrices is written once, with the first model that has it."""
    owners: dict[str, int] = {}
    likes, exports = [], []
    for place, model in enumerate(models):
        like = place if model is None else owners.setdefault(model.matrices_id, place)
        likes.append(like)
        exports.append(b"" if model is None else model.export(matrices=like == place))
    return pack(likes=np.array(likes, np.int64), exports=exports)


def unpack_models(data: bytes, *, slim: bool) -> list[Model | None]:
    found = Packed(data)
    models: list[Model | None] = []
    for like, export in zip(found["likes"].tolist(), found.strings("exports"), strict=True):
        owner = models[like] if like < len(models) else None
        models.append(Model.from_export(export, like=owner, slim=slim) if export else None)
    return models
