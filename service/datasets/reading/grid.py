"""Cells as a file holds them, before any is taken for a number or a time."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from adesn.service.base.errors import TooLarge
from adesn.service.base.limits import Limits
from adesn.service.datasets.reading.table import Floats, Mask

Cells: TypeAlias = Any  # an Arrow array, chunked or not, of text, numbers or timestamps


@dataclass
class Grid:
    columns: dict[str, Cells]
    rows: NDArray[np.int32]  # each row's number as the file's owner sees it, for messages
    notes: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)
    delimiter: str = ","
    has_header: bool = True
    literal: bool = False  # the API's own JSON: `time` is the time, and a number is a number

    def keep(self, wanted: Mask) -> None:
        if wanted.all():
            return
        count = int(wanted.sum())
        only_the_end = wanted[:count].all()  # the usual case, and a slice copies nothing
        mask = pa.array(wanted)
        for name, cells in self.columns.items():
            self.columns[name] = cells[:count] if only_the_end else cells.filter(mask)
        self.rows = self.rows[wanted]

    def skip(self, unwanted: Mask, why: str) -> None:
        if unwanted.any():
            first = self.rows[unwanted.argmax()]
            self.notes.append(f"Skipped {some_rows(int(unwanted.sum()), first)}: {why}.")
            self.keep(~unwanted)


def numbered(count: int, first: int = 1) -> NDArray[np.int32]:
    return np.arange(first, first + count, dtype=np.int32)


def some_rows(count: int, first: int) -> str:
    return f"row {first}" if count == 1 else f"{count:,} rows, the first being row {first}"


def unique_names(names: Iterable[str]) -> list[str]:
    """Names without padding or control characters; a blank one is named after its position."""
    result: dict[str, None] = {}
    for position, written in enumerate(names, 1):
        words = unicodedata.normalize("NFC", written[:200]).split()
        name = base = "".join(filter(str.isprintable, " ".join(words))) or f"column_{position}"
        copy = 1
        while name in result:
            copy += 1
            name = f"{base}_{copy}"
        result[name] = None
    return list(result)


def check_size(rows: int, columns: int, limits: Limits, cells: int = 0) -> None:
    for what, count in ("columns", columns), ("rows", rows), ("cells", cells or rows * columns):
        if count > (limit := getattr(limits, what)):
            raise TooLarge(f"The file has more than {limit:,} {what}. Upload a part of it.")


def check_expanded(size: int, limits: Limits) -> None:
    if size > limits.expanded_bytes:
        raise TooLarge(
            f"The file expands to more than {limits.expanded_bytes:,} bytes. Upload a part of it."
        )


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type))


def chunks(cells: Cells) -> list[Cells]:
    return list(cells.chunks) if isinstance(cells, pa.ChunkedArray) else [cells]


def sample(cells: Cells) -> list[str]:
    """About a hundred filled cells as text, from all over a column."""
    if cells.null_count > len(cells) // 2:
        cells = cells.drop_null()
    starts = range(0, len(cells), max(12, len(cells) // 8 + 1))
    picked = (cell for start in starts for cell in cells[start : start + 12].to_pylist())
    return [text for cell in picked if cell is not None and (text := str(cell)[:200].strip())]


def where(condition: Cells) -> Mask:
    return np.array(pc.fill_null(condition, False), dtype=bool)


def matching(cells: Cells, pattern: str) -> Mask:
    return where(pc.match_substring_regex(cells, pattern))


def floats(cells: Cells) -> Floats:
    """A writable copy with NaN for null. Raises ArrowInvalid unless all text is plain numbers."""
    result, start = np.empty(len(cells)), 0
    for chunk in chunks(cells):
        cast = pc.cast(chunk, pa.float64(), safe=False)
        result[start : start + len(chunk)] = cast.to_numpy(zero_copy_only=False)
        start += len(chunk)
    return result


def distinct(cells: Cells) -> tuple[list[str], NDArray[np.int32]]:
    """The different texts in order of appearance, and which of them each cell holds."""
    filled = pc.fill_null(cells, "")
    texts = pc.unique(filled)
    return texts.to_pylist(), np.asarray(pc.index_in(filled, texts))


def stack(parts: list[dict[str, Cells]], limits: Limits) -> dict[str, Cells]:
    """One part below another, by column name. Columns of unlike types become text."""
    sizes = [len(next(iter(part.values()), [])) for part in parts]
    names = dict.fromkeys(name for part in parts for name in part)
    check_size(sum(sizes), len(names), limits)
    columns = {}
    for name in names:
        types = {part[name].type for part in parts if name in part} - {pa.null()}
        common = types.pop() if len(types) == 1 else pa.string()
        pieces = (
            part[name].cast(common) if name in part else pa.nulls(size, common)
            for part, size in zip(parts, sizes, strict=True)
        )
        columns[name] = pa.chunked_array([c for piece in pieces for c in chunks(piece)], common)
    return columns
