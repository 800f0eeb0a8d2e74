import numpy as np
import pytest
from numpy.testing import assert_array_equal

from adesn.service.base.errors import Invalid

NAN = np.nan


def column(cells, sep=";", name="x"):
    rows = (f"{1_700_000_000 + 60 * i}{sep}{cell}\n" for i, cell in enumerate(cells))
    return f"time{sep}{name}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["512 MiB", "1.5 GiB", "0"], [2**29, 1.5 * 2**30, 0], "B"),
        (["2 GiB", "3 GiB"], [2**31, 3 * 2**30], "B"),
        (["950 ms", "1.5 s", "2 min", "500 µs"], [0.95, 1.5, 120, 0.0005], "s"),
        (["12 ms", "13 ms"], [12, 13], "ms"),
        (["800 kb/s", "1.5 Mb/s"], [8e5, 1.5e6], "b/s"),
        (["950", "1.5 K", "2 Mil"], [950, 1500, 2e6], None),
        (["900 req/s", "1.5K req/s"], [900, 1500], "req/s"),
        (["290 K", "291 K"], [290, 291], "K"),
        (["21,5 °C", "-3 °C"], [21.5, -3], "°C"),
        (["5-", "1.5"], [-5, 1.5], None),
        (["1.234", "2.345.678"], [1234, 2345678], None),
        (["1,234", "0,5"], [1.234, 0.5], None),
        (["TRUE", "false"], [1, 0], None),
        (["1", "N/A", "#DIV/0!", "I/O Timeout", "", "-1.#IND"], [1] + [NAN] * 5, None),
        (["1", "-9999", "2", "3"], [1, NAN, 2, 3], None),
        (["-9000", "-9999", "2", "3"], [-9000, -9999, 2, 3], None),
        (["0", "-200", "0", "-200"], [0, -200, 0, -200], None),
    ],
)
def test_spellings(read, cells, values, unit):
    table = read(column(cells))
    np.testing.assert_allclose(table.values["x"], values, rtol=1e-15)
    assert table.units.get("x") == unit


def test_a_mark_that_could_be_either_needs_the_option(read):
    content = column(["1.234", "2.345"])
    with pytest.raises(Invalid, match=r"'1.234' in row 2.*decimal="):
        read(content)
    assert read(content, decimal=",").values["x"].tolist() == [1234, 2345]
    assert read(content, decimal=".").values["x"].tolist() == [1.234, 2.345]


def test_other_columns_settle_the_mark(read):
    assert read("a;b\n1.234;0,5\n2.345;1,5\n").values["a"].tolist() == [1234, 2345]
    assert read("a;b\n1.234;0.5\n2.345;1.5\n").values["a"].tolist() == [1.234, 2.345]


@pytest.mark.parametrize("stray", ["oops", "12abc", "1.2.3", "1,23", "5 kg", "<0.1"])
def test_stray_text_is_named_wherever_it_is(read, stray):
    cells = ["1.5;2.5"] * 5000
    cells[3333] = f"1.5;{stray}"
    table = read(column(cells, name="x;y"))
    assert list(table.values) == ["x"]
    assert f"{stray!r} in row 3335" in table.dropped["y"]


def test_stray_text_in_the_first_row_is_no_header(read):
    assert "'oops' in row 2" in read("a,b\n1,oops\n2,3\n4,5\n").dropped["b"]


def test_a_file_with_no_usable_column_is_refused(read):
    with pytest.raises(Invalid, match="'x' has 'offline' in row 3"):
        read(column(["1", "offline", "3"]))
    assert_array_equal(
        read(column([1, "offline", 3]), missing="Offline|3").values["x"], [1, NAN, NAN]
    )


def test_units_that_do_not_convert_are_named(read):
    with pytest.raises(Invalid, match="'3 s' in row 4"):
        read(column(["1 MB", "2 MB", "3 s"]))


def test_an_infinite_value_is_missing_and_named(read):
    table = read(column(["1", "+Inf", "1e999"]))
    assert_array_equal(table.values["x"], [1, NAN, NAN])
    assert any("'x' is infinite in 2 rows, the first being row 3" in n for n in table.notes)


def test_a_round_outlier_is_missing_only_if_columns_share_it(read):
    cells = [*range(20), -500, -500]
    alone = read(column(cells))
    assert alone.values["x"][-1] == -500
    assert any("missing=-500" in note for note in alone.notes)
    shared = column([f"{cell};{cell}" for cell in cells], name="x;y")
    assert np.isnan(read(shared).values["x"][-1])
    assert read(shared, missing="none").values["x"][-1] == -500


def test_quoted_commas_are_asked_about_unless_a_cell_settles_them(read):
    content = 'day,x\n2024-01-01,"12,974"\n2024-01-02,0\n2024-01-03,"3,100"\n'
    with pytest.raises(Invalid, match=r"'12,974' in row 2.*decimal="):
        read(content)
    assert read(content, decimal=",").values["x"].tolist() == [12.974, 0, 3.1]
    assert read(content, decimal=".").values["x"].tolist() == [12974, 0, 3100]
    assert read(content.replace(",0\n", ",987\n")).values["x"].tolist() == [12974, 987, 3100]


@pytest.mark.parametrize("mark", ["-999", "9999"])
def test_a_logger_s_mark_for_no_value_settles_no_comma(read, mark):
    with pytest.raises(Invalid, match="decimal="):
        read(f'day,x\n2024-01-01,"12,974"\n2024-01-02,{mark}\n2024-01-03,"3,100"\n')
