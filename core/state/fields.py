"""Stored records, loaded by the names of their fields.

In a *flat* document each field of an array of records is an array of its own, under a dotted name
such as `state.head.age`. Renaming, adding or deriving a field is then plain work on a dict.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.errors import FormatError

Document = dict[str, Any]


def flatten(document: Mapping[str, Any]) -> Document:
    """The arrays of the result are views, through which the records can be written."""
    flat = {}
    for name, value in document.items():
        if isinstance(value, np.ndarray) and value.dtype.names is not None:
            flat.update(flatten({f"{name}.{field}": value[field] for field in value.dtype.names}))
        else:
            flat[name] = value
    return flat


def blank_record(dtype: np.dtype[np.void], unknown: Iterable[str] = ()) -> NDArray[Any]:
    """A record of zeros, with NaN in the fields that are `unknown`."""
    blank = np.zeros((), dtype)
    for name in unknown:
        blank[name] = np.nan
    return blank


def load_records(document: Document, name: str, blank: NDArray[Any]) -> NDArray[Any]:
    """The records stored under a name, as a new array of the type of the record `blank`.

    A field that was not stored has its value in `blank`, and one that `blank` lacks is left out.
    Raises FormatError where a field has another shape, or where no field is known.
    """
    stored = document.get(name)
    if isinstance(stored, np.ndarray) and stored.dtype == blank.dtype:
        return np.ndarray(stored.shape, blank.dtype, bytearray(stored.tobytes()))
    flat, shapes = flatten(document), set()
    known = {key: field for key, field in flatten({name: blank}).items() if key in flat}
    for key, field in known.items():
        shape = np.shape(flat[key])
        shapes.add(shape[: len(shape) - field.ndim])
        if shape[len(shape) - field.ndim :] != field.shape:
            raise FormatError(f"The stored field {key} has another shape.")
    if len(shapes) != 1:
        raise FormatError(f"The stored fields of {name} are missing, or differ in shape.")
    shape = shapes.pop()
    records = np.ndarray(shape, blank.dtype, bytearray(blank.tobytes() * math.prod(shape)))
    for key, field in flatten({name: records}).items():
        if key in known:
            field[...] = flat[key]
    return records


def rename(document: Document, old: str, new: str) -> None:
    """In a flat document, rename a field, or a record with all of its fields."""
    for key in [key for key in document if key == old or key.startswith(f"{old}.")]:
        document[new + key.removeprefix(old)] = document.pop(key)


def name_columns(document: Document, name: str, fields: Sequence[str]) -> None:
    """In a flat document, give names to the positions along an array's last axis."""
    columns = np.moveaxis(document.pop(name), -1, 0)
    for field, column in zip(fields, columns, strict=True):
        document[f"{name}.{field}"] = np.asarray(column)
