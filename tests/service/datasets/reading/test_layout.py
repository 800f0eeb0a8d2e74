import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from adesn.service.base.errors import Invalid

NAN = np.nan


def check(table, expected):
    assert list(table.values) == list(expected)
    for name, values in expected.items():
        assert_array_equal(table.values[name], values)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("  86 \r\n 141 \r\n", {"column_1": [86, 141]}),
        (
            "  1.0e-01\t  2.5\t\n  2.0e-01\t  3.5\t\n",
            {"column_1": [0.1, 0.2], "column_2": [2.5, 3.5]},
        ),
        ("1,5;2,5\n3,5;4,5\n", {"column_1": [1.5, 3.5], "column_2": [2.5, 4.5]}),
        ("1700000000,5\n1700000060,6\n", {"column_2": [5, 6]}),
        ("flow rate\n1,5\n2,25\n3\n", {"flow rate": [1.5, 2.25, 3]}),
        ("delay\n5 ms\n6 ms\n", {"delay": [5, 6]}),
        ('x\n1\n""\n3\n\n', {"x": [1, NAN, 3]}),
        (",0,1\n0,1.5,2.5\n1,3.5,4.5\n", {"0": [1.5, 3.5], "1": [2.5, 4.5]}),
        ("time,1,2\n2024-01-01,5,6\n2024-01-02,7,8\n", {"1": [5, 7], "2": [6, 8]}),
        ('" a ","a","b\nc"\n1,2,3\n', {"a": [1], "a_2": [2], "b c": [3]}),
        (",In,Out\nday,max,max\n2024-01-01,1,2\n", {"In max": [1], "Out max": [2]}),
        ("day,value,unit\n2024-01-01,900,MB\n2024-01-02,1.5,GB\n", {"value": [9e8, 1.5e9]}),
        (
            "day,code,n\n2024-01-01,2xx,1\n2024-01-01,5xx,2\n2024-01-02,2xx,3\n2024-01-02,5xx,4\n",
            {"n{code=2xx}": [1, 3], "n{code=5xx}": [2, 4]},
        ),
        (
            "point,day,value\na,2024-01-01,1\na,2024-01-09,2\nb,2024-01-02,3\nb,2024-01-04,4\n",
            {"a": [1, NAN, NAN, 2], "b": [NAN, 3, 4, NAN]},
        ),
        ("a,b\n1\n2\n3\n4,5\n", {"a": [1, 2, 3, 4], "b": [NAN, NAN, NAN, 5]}),
        ("a,b\n1,2\n3,4\nTotal,6\n", {"a": [1, 3], "b": [2, 4]}),
        ("a,b\n1,2\n3,4\n5,6\nEnd of report\n", {"a": [1, 3, 5], "b": [2, 4, 6]}),
        ("x\n" + "1.25\n" * 6 + "1.2", {"x": [1.25] * 6}),
        (
            "Id,m1\nStatusCode,Complete\nMessages,\nFull label,AWS/EC2 CPU\nLabel,CPU\n"
            "2024/01/01 00:00:00,1.5\n2024/01/01 00:05:00,2.5\n",
            {"CPU": [1.5, 2.5]},
        ),
        (
            '"TOA5","Mast","CR1000","1","OS","CPU:a","2","Min"\n"TIMESTAMP","Wind","Air"\n'
            '"TS","m/s","Deg C"\n"","Avg","Avg"\n"2024-01-01 00:00:00",1.5,"NAN"\n'
            '"2024-01-01 00:01:00",2.5,3\n',
            {"Wind": [1.5, 2.5], "Air": [NAN, 3]},
        ),
        (
            "itemid,clock,value\n7,1700000000,1\n8,1700000001,2\n7,1700000060,3\n8,1700000061,4\n",
            {"7": [1, NAN, 3, NAN], "8": [NAN, 2, NAN, 4]},
        ),
        (
            "day,store,sold\n2024-01-01,1,5\n2024-01-01,2,6\n2024-01-02,1,7\n2024-01-02,2,8\n",
            {"sold{store=1}": [5, 7], "sold{store=2}": [6, 8]},
        ),
        (
            "day,room,t,rh\n2024-01-01,a,1,2\n2024-01-01,b,3,4\n2024-01-02,a,5,6\n2024-01-03,a,7,8\n",
            {
                "t{room=a}": [1, 5, 7],
                "t{room=b}": [3, NAN, NAN],
                "rh{room=a}": [2, 6, 8],
                "rh{room=b}": [4, NAN, NAN],
            },
        ),
        (
            "day,probe,value\n2024-01-01,a,1\n2024-01-02,a,2\n2024-01-03,a,3\n"
            "2024-01-01 00:01,b,4\n2024-01-02 00:01,b,5\n2024-01-03 00:01,b,6\n",
            {"a": [1, NAN, 2, NAN, 3, NAN], "b": [NAN, 4, NAN, 5, NAN, 6]},
        ),
        (
            "Series;Time;Value\na;2024-01-01;1 kB\na;2024-01-01;2 MB\nb;2024-01-01;3%\n"
            "b;2024-01-02;4%\n",
            {"a": [1e3, 2e6, NAN], "b": [3, NAN, 4]},
        ),
        (
            "day,state,x\n2024-01-01,ok,1\n2024-01-02,hot,2\n2024-01-03,ok,3\n2024-01-04,hot,4\n",
            {"x": [1, 2, 3, 4]},
        ),
        ("20240131,5\n20240201,6\n", {"column_2": [5, 6]}),
        ('"Plot: A"\n"#","Date Time","Temp"\n1,2024-01-01,5\n2,2024-01-02,6\n', {"Temp": [5, 6]}),
        ("lat,lon\n52.5,13.4\n\ntime,t2m\n2024-01-01,5\n2024-01-02,6\n", {"t2m": [5, 6]}),
        ("x\n1\nBad Total\n[N/A]\n4\n", {"x": [1, NAN, NAN, 4]}),
        (
            "a,b\n5 ms,1%\n,null\n1.5 s,3%\n7 ms,\n",
            {"a": [5e-3, NAN, 1.5, 7e-3], "b": [1, NAN, 3, NAN]},
        ),
        ("cpu,\nnull,\n1,\n2,\n3,\n", {"cpu": [NAN, 1, 2, 3]}),
        ('x\n"1,5 %"\n2 %\n"3,5 %"\n4 %\n5 %\n', {"x": [1.5, 2, 3.5, 4, 5]}),
        ("up\n30 s\n1 year\n", {"up": [30, 31_556_900]}),
        (
            '[{"metric": "cpu", "aggregateTags": [], "dps": {"1700000000": 5, "1700000060": 6}}]',
            {"cpu": [5, 6]},
        ),
        (
            '{"value": [{"name": {"value": "CPU"}, "timeseries": [{"data": ['
            '{"timeStamp": "2024-01-01T00:00:00Z"}, '
            '{"timeStamp": "2024-01-01T00:01:00Z", "average": 6}]}]}]}',
            {"average": [NAN, 6]},
        ),
        (
            '{"labels": ["time", "user"], "data": [[1700000001, 6], [1700000000, 5]]}',
            {"user": [5, 6]},
        ),
    ],
)
def test_layouts(read, content, expected):
    check(read(content), expected)


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1252", "Temperatur °C"),
        ("cp1252", "Température extérieure"),
        ("cp1251", "Температура воздуха"),
        ("gb18030", "室外温度传感器的平均值"),
    ],
)
def test_windows_encodings(read, encoding, name):
    content = f"time;{name}\n2024-01-01;1,5\n2024-01-02;2,5\n".encode(encoding)
    check(read(content), {name.encode(encoding).decode("cp1252", "replace"): [1.5, 2.5]})
    check(read(content, encoding=encoding), {name: [1.5, 2.5]})


def test_utf_16_without_its_mark_needs_the_option(read):
    content = "time;x\n2024-01-01;1,5\n2024-01-02;2,5\n".encode("utf-16-le")
    with pytest.raises(Invalid, match="`encoding` to utf-16-le"):
        read(content)
    check(read(content, encoding="utf-16-le"), {"x": [1.5, 2.5]})


def test_names_stay_as_written(read):
    names = ['<b>"x"</b>', "=1+1", "a'); DROP TABLE t;--"]
    header = ",".join('"' + name.replace('"', '""') + '"' for name in names)
    assert list(read(header + "\n1,2,3\n4,5,6\n").values) == names


def test_a_row_that_lost_a_cell_shifts_no_value(read):
    rows = [f"2024-01-{day},1,2,3;\n".replace(";", ",") for day in range(10, 20)]
    rows[4] = "2024-01-14,1,3,\n"
    table = read("day,a,b,c,\n" + "".join(rows))
    assert_array_equal(table.values["b"], [2] * 4 + [NAN] + [2] * 5)
    assert any("row 6" in note for note in table.notes)


def test_options_overrule_what_is_detected(read):
    check(read("10,20\n1,2\n", header=True), {"10": [1], "20": [2]})
    check(read("a:b\n1:2\n", delimiter=":"), {"a": [1], "b": [2]})
    long = "day,k,x\n2024-01-01,a,1\n2024-01-02,b,2\n"
    check(read(long, series_column="k"), {"x{k=a}": [1, NAN], "x{k=b}": [NAN, 2]})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\nx,y\nz,w\n", "no column of numbers.*row 2 has 'x'"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "Row 3 has 3 cells"),
        ("day,x\n2024-01-01,1,5\n2024-01-02,2,5\n", "names 2 columns"),
        ("x,note\n" + "1,a\n" * 400 + '2,"b\n3,c\n4,d"\n5,e\n', "Row 402 opens a quote"),
        ("time,x\nJan 15 10:00,1\nJan 15 10:01,2\n", "no year"),
        ("time,x\n1.70531E+12,1\n1.70531E+12,2\n", "rounded"),
        ("a\tb\n987\t1\n1.234\t2\n", "decimal="),
        ("<!DOCTYPE html><p>Sign in", "web page"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not CSV"),
        (b"\x1f\x8b\x08\x00", "cut short"),
        (b"PAR1\x15\x00", "Parquet"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "not a workbook"),
        ('{"values": {"x": [1, 2]', "not valid JSON"),
        ('{"status": "error", "error": "timeout"}', "timeout"),
        ('{"times": [1], "values": {"x": [1]}}', "Unknown key 'times'"),
        ('{"time": [1, 2], "values": {"x": [1]}}', "'x' has 1 and 'time' has 2"),
        ('{"time": [1, null], "values": {"x": [1, 2]}}', "row 2"),
        ('{"values": {"x": 1}}', "must be a list"),
        ('{"values": {"x": [1, 2], "y": [1, "two"]}}', "'y' has 'two' in row 2"),
    ],
)
def test_refusals_name_the_cause(read, content, cause):
    with pytest.raises(Invalid, match=cause):
        read(content)


def test_the_request_body_is_taken_literally(read):
    values = {
        "timestamp": [1.7e9, 1.7e9 + 1, 1.7e9 + 2, 1.7e9 + 3, None],
        "x": [1, 2, 3, -9999, None],
    }
    table = read(json.dumps({"values": values}))
    assert table.time is None
    check(table, {name: np.array(column, float) for name, column in values.items()})
    timed = read(json.dumps({"time": [120, 0, 60], "values": {"x": [3, 1, 2]}}))
    assert (timed.time.tolist(), timed.values["x"].tolist()) == ([0, 60, 120], [1, 2, 3])


def test_a_label_that_never_changes_is_reported_as_such(read):
    table = read("itemid,clock,value\n7,1700000000,1\n7,1700000060,2\n")
    assert table.dropped == {"itemid": "Column 'itemid' is '7' in every row."}


@pytest.mark.parametrize("title", ["Pump Station Log", "pump station log\n"])
def test_a_title_of_as_many_words_as_columns_is_not_the_header(read, title):
    rows = "2024-01-01 10:00:00 1.5\n2024-01-01 10:01:00 2.5\n"
    assert list(read(f"{title}\ntime flow\n{rows}").values) == ["flow"]


@pytest.mark.parametrize("title", ["Pump station log", "Pump Station Log\n", "readings of today:"])
def test_a_line_that_may_be_a_title_or_the_header_is_asked_about(read, title):
    content = f"{title}\n1.5 2.5 3.5\n1.6 2.4 3.7\n"
    with pytest.raises(Invalid, match=r"title.*header="):
        read(content)
    assert list(read(content, header=False).values) == ["column_1", "column_2", "column_3"]
    assert list(read(content, header=True).values) == title.split()


def below(line, first="2024-01-0{}"):
    return line + "".join(f"\n{first.format(n)}{f' {n}.5' * line.count(' ')}" for n in (1, 2, 3))


@pytest.mark.parametrize(
    "title", ["Daily Sales Report", "Server Load", "SERVER LOAD", "Messwerte Januar"]
)
def test_so_is_a_capitalised_one_that_does_not_name_the_times(read, title):
    with pytest.raises(Invalid, match=r"title.*header="):
        read(below(title))


@pytest.mark.parametrize("first", ["2024-01-0{}", "170000000{}"])
@pytest.mark.parametrize("header", ["Date cpu mem", "TIME CPU", "Datum Wert", "Timestamp load"])
def test_a_word_for_time_above_the_times_makes_a_header(read, header, first):
    assert list(read(below(header, first)).values) == header.split()[1:]
