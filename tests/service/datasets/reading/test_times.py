import numpy as np
import pytest

from adesn.service.base.errors import Invalid


def series(times, name="time"):
    return f"{name},x\n" + "".join(f"{time},{i}\n" for i, time in enumerate(times))


def spelled(table, unit="D"):
    return table.time.astype("datetime64[s]").astype(f"datetime64[{unit}]").astype(str).tolist()


@pytest.mark.parametrize(
    ("name", "times", "days"),
    [
        ("Month", ["1749-01", "1749-02"], ["1749-01-01", "1749-02-01"]),
        ("Month", ["Dec-99", "Jan-00", "Feb-00"], ["1999-12-01", "2000-01-01", "2000-02-01"]),
        ("Month", ["202312", "202401"], ["2023-12-01", "2024-01-01"]),
        ("when", ["March 2024", "April 2024"], ["2024-03-01", "2024-04-01"]),
        ("when", ["2023Q4", "2024Q1"], ["2023-10-01", "2024-01-01"]),
        ("when", ["2024-W01", "2024-W02"], ["2024-01-01", "2024-01-08"]),
        ("when", ["01.02.2024", "02.02.2024"], ["2024-02-01", "2024-02-02"]),
        ("Year", ["1700", "1701"], ["1700-01-01", "1701-01-01"]),
        ("Date", ["45292", "45293"], ["2024-01-01", "2024-01-02"]),
    ],
)
def test_calendars(read, name, times, days):
    assert spelled(read(series(times, name))) == days


def test_day_or_month_first_is_never_guessed(read):
    content = series(["01/02/2024", "01/03/2024"])
    with pytest.raises(Invalid, match=r"'01/02/2024'.*date_order=dmy"):
        read(content)
    assert spelled(read(content, date_order="dmy")) == ["2024-02-01", "2024-03-01"]
    assert spelled(read(content, date_order="mdy")) == ["2024-01-02", "2024-01-03"]


def test_one_late_date_settles_the_order(read):
    table = read(series(["01/02/2024"] * 90_000 + ["01/13/2024"]))
    assert spelled(table)[0] == "2024-01-02"


@pytest.mark.parametrize("bad", ["2024-02-30 00:00", "2024-02-02 25:00", "soon"])
def test_an_unreadable_time_is_named(read, bad):
    with pytest.raises(Invalid, match=f"'{bad}' in row 3"):
        read(series(["2024-02-01 00:00", bad, "2024-02-03 00:00", "2024-02-04 00:00"]))


def test_offsets_decide_whether_times_are_wall_clock(read):
    assert read(series(["2024-01-01 00:00", "2024-01-01 01:00"])).wall_clock
    assert not read(series(["2024-01-01 00:00Z", "2024-01-01 01:00+00:00"])).wall_clock
    assert not read(series([1_700_000_000, 1_700_000_060])).wall_clock
    with pytest.raises(Invalid, match="with an offset"):
        read(series(["2024-01-01 00:00Z", "2024-01-01 01:00"]))


@pytest.mark.parametrize("step", [1, -1])
def test_an_hour_that_the_clocks_repeat_keeps_its_order(read, step):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00", "03:30"]
    rows = [f"2024-10-27 {clock},{host},{i}\n" for i, clock in enumerate(clocks) for host in "ab"]
    for some in rows, rows[::2]:
        table = read("time,host,x\n" + "".join(some[::step]))
        assert [time[-5:] for time in spelled(table, "m")] == clocks
        assert all(values.tolist() == list(range(7)) for values in table.values.values())


def test_repeated_times_are_kept_in_file_order(read):
    table = read(series(["2024-01-02", "2024-01-01", "2024-01-02", "2024-01-03"]))
    assert table.values["x"].tolist() == [1, 0, 2, 3]
    assert any("repeat" in note for note in table.notes)


@pytest.mark.parametrize("name", ["bytes_total", "response_time", "T"])
def test_a_measurement_is_not_taken_for_the_time(read, name):
    values = [1_700_000_000, 1_700_000_060] if name == "bytes_total" else [1, 2, 3]
    table = read(series(values, name))
    assert table.time is None
    assert table.values[name].tolist() == values


def test_elapsed_time_takes_its_unit_from_the_name_or_the_option(read):
    assert read(series([0, 100, 200], "Time (ms)")).step_seconds == 0.1
    assert read(series([0, 1, 2], "k"), time_column="K", time_unit="min").step_seconds == 60
    assert read(series([0, 1, 2]), time_column="none").time is None
    with pytest.raises(Invalid, match="the columns are 'time', 'x'"):
        read(series([0, 1, 2]), time_column="when")


def test_sar_output_crosses_midnight(read):
    table = read(
        "Linux 6.1.0 (web1) \t01/02/2024 \t_x86_64_\t(2 CPU)\n\n"
        "11:40:01 PM     CPU     %user     %idle\n"
        "11:50:01 PM     all      1.50     98.50\n"
        "12:00:01 AM     all      2.50     97.50\n\n"
        "12:00:01 AM     CPU     %user     %idle\n"
        "12:10:01 AM     all      3.50     96.50\n"
        "Average:        all      2.50     97.50\n"
    )
    assert np.diff(table.time).tolist() == [600, 600]
    assert table.values["%user"].tolist() == [1.5, 2.5, 3.5]


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("date", ["2024031411", "2024031413"]),
        ("MESS_DATUM", ["202403141100", "202403141300"]),
        ("Date,Time,AM/PM", ["2024-03-14,11:00,AM", "2024-03-14,01:00,PM"]),
        ("Date,Heure", ["14/03/2024,11h00", "14/03/2024,13h00"]),
        ("Aika", ["14.3.2024 klo 11.00", "14.3.2024 klo 13.00"]),
        ("Idő", ["2024. 03. 14. 11:00", "2024. 03. 14. 13:00"]),
        ("when", ['"March 14, 2024 at 11:00AM"', '"March 14, 2024 at 01:00PM"']),
        ("t_stamp", [1_710_414_000_000, 1_710_421_200_000]),
    ],
)
def test_more_ways_to_write_the_hour(read, name, times):
    table = read(series(times, name))
    assert spelled(table, "m") == ["2024-03-14T11:00", "2024-03-14T13:00"]
    assert list(table.values) == ["x"]


def test_epoch_seconds_that_spell_a_date_stay_seconds(read):
    times = [1_701_011_200, 1_701_011_201, 1_701_011_202]
    assert read(series(times)).time.tolist() == times


def test_elapsed_hours_may_count_past_a_day(read):
    table = read(series([f"{hour}:30:00" for hour in range(0, 120, 20)]))
    assert table.time.tolist() == [3600 * hour + 1800 for hour in range(0, 120, 20)]
