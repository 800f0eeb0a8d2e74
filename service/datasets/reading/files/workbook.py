"""Reads a workbook by having a child process save one sheet as CSV.

Calamine holds the GIL, and lays a sheet out in memory from its first cell to its last, so that two
cells far apart can abort the process. Neither may happen to a server.
"""

import subprocess
import sys
from pathlib import Path

import pyarrow as pa

from adesn.service.base.errors import Invalid, TooLarge
from adesn.service.base.limits import Limits
from adesn.service.datasets.reading.files import sheet
from adesn.service.datasets.reading.files.delimited import read_delimited
from adesn.service.datasets.reading.grid import Grid
from adesn.service.datasets.reading.options import ReadOptions

SECONDS = 120


def read_workbook(data: pa.Buffer, options: ReadOptions, limits: Limits) -> Grid:
    command = [
        sys.executable,
        "-P",
        "-Wignore",
        str(Path(sheet.__file__)),
        str(limits.expanded_bytes),
    ]
    too_large = TooLarge(
        "The workbook is too large to open. Save the sheet as CSV and upload that."
    )
    try:
        child = subprocess.run(
            [*command, options.sheet or ""],
            input=memoryview(data),
            capture_output=True,
            timeout=SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise too_large from None
    message = child.stderr.decode(errors="replace").strip()
    if child.returncode == sheet.REFUSED:
        raise Invalid(message)
    if child.returncode:
        raise too_large
    options = options.model_copy(update={"delimiter": ","})
    grid = read_delimited(pa.py_buffer(child.stdout), options, limits)
    grid.notes.insert(0, message)
    return grid
