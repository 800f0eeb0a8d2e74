"""One table, saved in many ways, always reads as the same table."""

import gzip
import io
import json
import random
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from adesn.service.base.errors import Invalid, TooLarge

TIMES = [datetime(2024, 1, 11, 20, tzinfo=UTC) + timedelta(hours=5 * i) for i in range(12)]
EPOCHS = [time.timestamp() for time in TIMES]
CPU = [1234.5 - 301.25 * i for i in range(12)]
LOAD = [float(i * i % 7) for i in range(12)]
NAIVE = [time.replace(tzinfo=None) for time in TIMES]


def text(time="%Y-%m-%d %H:%M:%S", number=str, sep=",", header=("time", "cpu", "load")):
    spell = time if callable(time) else lambda each: each.strftime(time)
    rows = [[spell(t), number(a), number(b)] for t, a, b in zip(TIMES, CPU, LOAD, strict=True)]
    return "".join(sep.join(row) + "\n" for row in [header, *rows])


def lines(change):
    header, *rows = CLEAN.splitlines()
    return "\n".join(change(header, rows)) + "\n"


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def workbook(*above):
    book = openpyxl.Workbook()
    book.active.append(["Exported for the night shift"])
    sheet = book.create_sheet("Data")
    for row in [*above, ["time", "cpu", "load"], *zip(NAIVE, CPU, LOAD, strict=True)]:
        sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(time):
    table = pa.table({"time": time, "cpu": CPU, "load": pa.array(LOAD).cast(pa.int8())})
    pq.write_table(table.append_column("tags", [[["a"]] * 12]), file := io.BytesIO())
    return file.getvalue()


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("export.csv", content)
    return file.getvalue()


CLEAN = text()
ISO = [time.isoformat() for time in TIMES]
ROWS = list(zip(ISO, CPU, LOAD, strict=True))
RECORDS = [{"time": t, "cpu": a, "load": b} for t, a, b in ROWS]
SAMPLES = [(t, name, v) for t, a, b in ROWS for name, v in (("cpu", a), ("load", b))]
COLUMNS = {"cpu": CPU, "load": LOAD}
PAIRS = {name: list(zip(EPOCHS, values, strict=True)) for name, values in COLUMNS.items()}

TEXT_FORMS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
    "tabs": text(sep="\t"),
    "pipes": text(sep=" | "),
    "aligned": text("%Y-%m-%dT%H:%M", lambda n: f"{n:12}", " "),
    "spaces, also within the time": text(sep=" "),
    "spaces and quotes": text('"%Y-%m-%d %H:%M"', sep=" "),
    "spaces and decimal commas": text(number=german, sep=" ", header=["time", "t", "cpu", "load"]),
    "space after the comma": text('"%Y-%m-%d %H:%M"', '"{:,}"'.format, ", "),
    "german": text("%d.%m.%Y %H:%M", german, ";"),
    "german in quotes": text(number=lambda n: f'"{german(n)}"'),
    "french": text(number=lambda n: german(n).replace(".", "\u202f"), sep=";"),
    "swiss": text(number=lambda n: f"{n:,}".replace(",", "\u2019"), sep=";"),
    "accounts": text(number=lambda n: f'"(${-n:,})"' if n < 0 else f'"${n:,}"'),
    "signs": text(number=lambda n: f"{n:+E}".replace("-", "−")),
    "percent": text(number="{}%".format),
    "sep line": "sep=;\n" + text(sep=";"),
    "titles": "Plant report, January\nInterval,300\nFrom,2024-01-11\n\n" + CLEAN,
    "many titles": "".join(f"Setting {i};{i}\n" for i in range(30)) + text(sep=";"),
    "comments": lines(lambda h, r: ["# by cron", h, *r[:3], "# restarted, twice, at 5", *r[3:]]),
    "header as a comment": "# " + CLEAN,
    "units row": lines(lambda h, r: [h, ",%,-", *r]),
    "group row": ",Host,\n" + CLEAN,
    "empty rows": lines(lambda h, r: ["", h, "", *r[:3], ",,", "  ", *r[3:], "", ",,"]),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators on data": lines(lambda h, r: [h] + [row + "," for row in r]),
    "trailing separators on some": lines(lambda h, r: [h + ",", r[0] + ",", *r[1:]]),
    "cut in the time": CLEAN + "2024-01-1",
    "cut in a value": CLEAN + "2024-01-15 00:00:00,12",
    "footer": CLEAN + "Total,1,2\n\n(12 rows)\n",
    "joined exports": lines(lambda h, r: [h, *r[:5], h, *r[5:]]),
    "newest first": lines(lambda h, r: [h, *r[::-1]]),
    "shuffled": lines(lambda h, r: [h, *r[1::2], *r[::2]]),
    "pandas index": lines(lambda h, r: ["," + h] + [f"{i},{row}" for i, row in enumerate(r)]),
    "r row names": lines(lambda h, r: [h] + [f'"{i}",{row}' for i, row in enumerate(r, 1)]),
    "remarks": lines(lambda h, r: [h + ",remark"] + [row + ',"fine;\nreally"' for row in r]),
    "long": "time,metric,value\n" + "".join(f"{t},{n},{v}\n" for t, n, v in SAMPLES),
    "long, no header": "".join(f"{n};{t};{v}\n" for t, n, v in SAMPLES),
    "a time for each column": "time,cpu,time,load\n"
    + "".join(f"{t},{a},{u},{b}\n" for (t, a, _), (u, _, b) in zip(ROWS, ROWS[::-1], strict=True)),
    "times across": "".join(
        ",".join(map(str, row)) + "\n" for row in (["", *ISO], ["cpu", *CPU], ["load", *LOAD])
    ),
    "markdown": lines(lambda h, r: [f"|{x}|".replace(",", "|") for x in (h, "--,--,--", *r)]),
    "influx": "\r\n".join(
        f"#group,false,false,true,false,false,true\r\n,result,table,_start,_time,_value,_field{tag}"
        + "".join(f"\r\n,,0,{ISO[0]},{t},{v},{n}{tag}" for t, n, v in SAMPLES if n == name)
        + "\r\n"
        for name, tag in (("cpu", ""), ("load", ",,"))
    ),
}
TIME_FORMS = {
    form if isinstance(form, str) else f"{form(TIMES[0])}": text(form, sep=";")
    for form in (
        "%Y-%m-%dT%H:%M:%S.%f000Z",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%d %H:%M:%S +0000 UTC",
        "%Y-%m-%d %I:%M:%S %p",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%d %H:%M:%S:000",
        "%d.%m.%Y %H:%M - %d.%m.%Y %H:15",
        lambda t: f"{t:%Y/%m/%d} {'上下'[t.hour >= 12]}午 {t:%I:%M:%S}",
        lambda t: f"{t.timestamp():,.0f}",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d%H%M",
        "%y-%m-%d %H:%M",
        "%Y年%m月%d日 %H:%M",
        "%d/%m/%Y %H.%M.%S",
        "%d/%m/%y %H:%M",
        "%m/%d/%Y, %I:%M\u202f%p",
        "%d-%b-%y %H:%M:%S",
        "%d%b%Y:%H:%M:%S",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%b %d, %Y @ %H:%M:%S.000",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S UTC %Y",
        "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)",
        "%A, %B %d, %Y %I:%M %p",
        "%d. Januar %Y %H:%M",
        lambda t: f"{t + timedelta(hours=5.5):%Y-%m-%dT%H:%M}+05:30",
        lambda t: f"{t - timedelta(hours=3.5):%d.%m.%Y %H:%M} -0330",
        lambda t: f"{t + timedelta(hours=1):%Y-%m-%d %H:%M} CET",
        lambda t: f"{t.timestamp()}",
        lambda t: f"{t.timestamp():.0f}000",
        lambda t: f"{t.timestamp():.0f}000000000",
        lambda t: f"{t.timestamp() / 86400 + 25569:.5f}".replace(".", ","),
    )
}
SPLIT_FORMS = {
    "date, clock": text("%d.%m.%y,%H.%M.%S", header=["Date", "Time", "cpu", "load"]),
    "clock, date": text("%I:%M %p,%Y-%m-%d", header=["Time", "Date", "cpu", "load"]),
    "compact date, clock": text("%Y%m%d,%H:%M", header=["DATE", "TIME", "cpu", "load"]),
    "compact date and clock": text("%Y%m%d,%H%M%S", header=["DATE", "TIME", "cpu", "load"]),
    "date, hour": text("%Y-%m-%d,%H", header=["date", "hour", "cpu", "load"]),
    "parts": text("%Y,%m,%d,%H,%M", header=["Year,Month,Day,Hour,Minute", "cpu", "load"]),
    "month by name": text("%d,%b,%Y,%H:%M", header=["day,month,year,time", "cpu", "load"]),
}
JSON_FORMS = {
    "request": {"time": ISO, "values": COLUMNS},
    "request with epochs": {"time": EPOCHS, "values": COLUMNS},
    "records": RECORDS,
    "wrapped records": {"meta": {"count": 12, "tags": ["a"]}, "data": RECORDS},
    "steps": [{"time": t, "values": {"cpu": a, "load": b}} for t, a, b in ROWS],
    "columns": {"latitude": 1.5, "hourly": {"time": ISO, **COLUMNS}},
    "rows": [["time", "cpu", "load"], *ROWS],
    "pandas columns": {n: {f"{t:.0f}000": v for t, v in pairs} for n, pairs in PAIRS.items()},
    "pandas index": {t: {"cpu": a, "load": b} for t, a, b in ROWS},
    "pandas split": {"columns": ["cpu", "load"], "index": ISO, "data": [r[1:] for r in ROWS]},
    "prometheus": {
        "status": "success",
        "data": {
            "result": [
                {"metric": {"__name__": n, "job": "a"}, "values": [[t, str(v)] for t, v in pairs]}
                for n, pairs in PAIRS.items()
            ]
        },
    },
    "graphite": [{"target": n, "datapoints": [p[::-1] for p in ps]} for n, ps in PAIRS.items()],
    "datadog": {
        "series": [
            {"metric": n, "scope": "*", "pointlist": [[t * 1000, v] for t, v in pairs]}
            for n, pairs in PAIRS.items()
        ]
    },
    "cloudwatch": {
        "MetricDataResults": [
            {"Id": "m", "Label": n, "Timestamps": ISO[::-1], "Values": values[::-1]}
            for n, values in COLUMNS.items()
        ]
    },
    "influxql": {
        "results": [{"series": [{"name": "m", "columns": ["time", "cpu", "load"], "values": ROWS}]}]
    },
    "grafana frame": {
        "schema": {"fields": [{"name": "Time"}, {"name": "cpu"}, {"name": "load"}]},
        "data": {"values": [[t * 1000 for t in EPOCHS], CPU, LOAD]},
    },
}
FORMS = {
    **TEXT_FORMS,
    **TIME_FORMS,
    **SPLIT_FORMS,
    **{name: json.dumps(document) for name, document in JSON_FORMS.items()},
    "indented json": json.dumps(RECORDS, indent=2),
    "json lines": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "cut json lines": "".join(json.dumps(record) + "\n" for record in RECORDS) + '{"time": "20',
    "parquet": parquet(TIMES),
    "parquet with text times": parquet(ISO),
    "gzipped parquet": gzip.compress(parquet(NAIVE)),
    "xlsx": workbook(),
    "xlsx with a title": workbook([], ["Report"], []),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(read, form):
    table = read(FORMS[form])
    assert table.time.tolist() == EPOCHS
    assert {name: values.tolist() for name, values in table.values.items()} == COLUMNS
    assert table.step_seconds == 5 * 3600


def test_a_damaged_file_is_read_or_refused_but_never_crashes(read):
    rng = random.Random(0)
    sources = [FORMS[name] for name in FORMS if "xlsx" not in name]
    splinters = [b"", b'"', b",", b";", b"\n", b" ", b"-", b"\0", b"\xff", b"1e999", b"[", b"null"]
    refused = 0
    for source in sources * 4:
        content = bytearray(source.encode() if isinstance(source, str) else source)
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(content) + 1)
            content[start : start + rng.choice([0, 1, 2, 9, 200])] = rng.choice(splinters)
        try:
            table = read(bytes(content))
        except (Invalid, TooLarge):
            refused += 1
            continue
        assert len({len(values) for values in table.values.values()}) == 1
        assert not any(np.isinf(values).any() for values in table.values.values())
        assert table.time is None or np.isfinite(table.time).all()
    assert 0 < refused < len(sources) * 4


def test_a_sheet_can_be_chosen(read):
    assert "'Data'" in read(workbook()).notes[0]
    with pytest.raises(Invalid, match="no sheet 'Sums', only 'Sheet', 'Data'"):
        read(workbook(), sheet="Sums")
    with pytest.raises(Invalid, match="no rows"):
        read(workbook(), sheet="Sheet")
