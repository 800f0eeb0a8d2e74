"""A program: a workbook on standard input, one sheet as CSV on standard output, and a sentence for
the user on standard error. Its arguments are the most bytes to write and the sheet's name, if any.
"""

import csv
import io
import os
import resource
import sys
from contextlib import suppress
from datetime import date, timedelta
from itertools import islice

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

REFUSED, TOO_LARGE = 3, 4


def _numbers(sheet: CalamineSheet) -> int:
    """About how many numbers a sheet holds, judging by its first rows."""
    rows = list(islice(sheet.iter_rows(), 200)) if sheet.height else []
    found = sum(
        isinstance(cell, int | float | date) or str(cell)[:1].isdigit() for r in rows for cell in r
    )
    return found * sheet.height // max(len(rows), 1)


def _text(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return int(cell)
    return cell.total_seconds() if isinstance(cell, timedelta) else cell


def export(most_bytes: int, wanted: str) -> int:
    book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    choices = ", ".join(map(repr, names[:20]))
    if wanted and wanted not in names:
        print(f"The workbook has no sheet {wanted!r}, only {choices}.", file=sys.stderr)
        return REFUSED
    sheets = (
        book.get_sheet_by_name(n, load_merged_cells=False) for n in names if wanted in ("", n)
    )
    sheet = max(sheets, key=_numbers)
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as output:
        writer = csv.writer(output)
        for row in sheet.iter_rows() if sheet.height else []:
            most_bytes -= writer.writerow(map(_text, row))
            if most_bytes < 0:
                return TOO_LARGE
    others = f" The option `sheet` chooses among {choices}." if len(names) > 1 else ""
    print(f"Read the sheet {sheet.name!r}.{others}", file=sys.stderr)
    return 0


def main() -> int:
    most_bytes = int(sys.argv[1])
    os.nice(5)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # a lower cap is already in force
        resource.setrlimit(resource.RLIMIT_AS, (max(2 * most_bytes, 2**29),) * 2)
    try:
        return export(most_bytes, sys.argv[2])
    except BaseException as error:  # a panic in Calamine is no Exception
        if isinstance(error, MemoryError) or "limit exceeded" in str(error):
            return TOO_LARGE
        print("The file is not a workbook, or is damaged or has a password.", file=sys.stderr)
        return REFUSED


if __name__ == "__main__":
    sys.exit(main())
