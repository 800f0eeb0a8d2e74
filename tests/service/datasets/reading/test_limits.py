import gzip
import io
import json
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from adesn.service.base.errors import TooLarge

ROWS = [{"a": i, "b": i, "c": i} for i in range(100)]


def parquet(table):
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def workbook():
    book = openpyxl.Workbook()
    for row in ["abc", *(each.values() for each in ROWS)]:
        book.active.append(list(row))
    return saved(book)


CSV = "a,b,c\n" + "1,2,3\n" * 100
FILES = {
    "csv": CSV,
    "json": json.dumps(ROWS),
    "json lines": "\n".join(map(json.dumps, ROWS)),
    "parquet": parquet(pa.Table.from_pylist(ROWS)),
    "xlsx": workbook(),
}


@pytest.mark.parametrize("form", FILES)
def test_a_file_at_the_limits_is_read_and_one_past_any_is_refused(read, form):
    exact = {"rows": 100, "columns": 3, "cells": 300, "upload_bytes": len(FILES[form])}
    assert len(read(FILES[form], exact).values["c"]) == 100
    for name, limit in exact.items():
        with pytest.raises(TooLarge, match=f"{limit - 1:,} {name.split('_')[-1]}"):
            read(FILES[form], {name: limit - 1})


@pytest.mark.parametrize(
    "content",
    [gzip.compress(CSV.encode()), FILES["parquet"], FILES["xlsx"]],
    ids=["text", "parquet", "xlsx"],
)
def test_expansion_is_limited(read, content):
    with pytest.raises(TooLarge, match="expands"):
        read(content, {"expanded_bytes": 500})


def test_a_repeated_text_counts_each_time(read):
    content = parquet(pa.table({"x": range(1000), "note": ["n" * 1000] * 1000}))
    with pytest.raises(TooLarge, match="expands"):
        read(content, {"expanded_bytes": 100_000})


def test_a_sheet_with_cells_far_apart_cannot_exhaust_memory(read):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    with pytest.raises(TooLarge, match="workbook"):
        read(saved(book))


def test_long_form_is_limited_by_the_table_that_it_becomes(read):
    content = "time,host,x\n" + "".join(f"{1_700_000_000 + i},h{i % 20},1\n" for i in range(100))
    with pytest.raises(TooLarge, match="columns"):
        read(content, {"columns": 19})
    with pytest.raises(TooLarge, match="cells"):
        read(content, {"cells": 1000})


def test_nesting_counts_brackets_outside_strings(read):
    assert read('[{"a": 1, "note": "[[[\\"[[["}]', {"nesting": 2}).values["a"] == [1]
    with pytest.raises(TooLarge, match="nested"):
        read("[" * 10_000 + "]" * 10_000)


def test_the_options_load_without_the_readers():
    code = "import sys, adesn.service.datasets.reading; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
