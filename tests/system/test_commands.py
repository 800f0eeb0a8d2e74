import json
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from adesn.service.cli.lines import LineReader
from tests.harness import daily_cycle, free_port, unique
from tests.parts.incidents import Shop

ADESN = [sys.executable, "-m", "adesn.service"]


def as_csv(rows, first=0):
    return "time,cpu,mem\n" + "".join(
        f"{t},{v},1\n" for t, v in zip(*daily_cycle(rows, first), strict=True)
    )


@pytest.fixture(scope="module")
def adesn(sqlite_server):
    def run(*args, stdin="", url=sqlite_server.url):
        env = os.environ | {"ADESN_URL": url}
        command = [*ADESN, *map(str, args)]
        return subprocess.run(command, input=stdin, env=env, capture_output=True, text=True)

    return run


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "history.csv"
    path.write_text(as_csv(600))
    return path


@pytest.fixture(scope="module")
def name(adesn, history):
    name = unique()
    done = adesn("train", history, "--target", "cpu", "--name", name, "--set", "seed=3")
    assert done.returncode == 0, done.stderr
    assert "last-value MAE" in done.stdout
    assert "100%" in done.stderr
    return name


def test_training_again_adds_a_version_unless_the_settings_differ(adesn, history, name):
    again = adesn("train", history, "--target", "cpu", "--name", name, "--json")
    assert json.loads(again.stdout)["version"] == 2
    other = adesn("train", history, "--target", "mem", "--name", name)
    assert (other.returncode, other.stdout) == (1, "")
    assert "targets" in other.stderr
    assert name in adesn("list", "models").stdout


def test_failures_have_their_own_exit_codes(adesn, history, sqlite_server):
    undecided = adesn("train", history)
    assert (undecided.returncode, "'mem'" in undecided.stderr) == (2, True)
    misspelt = adesn("train", history, "--target", "cpus")
    assert (misspelt.returncode, "'cpu'" in misspelt.stderr) == (1, True)
    assert sqlite_server.api.get("/v1/models/cpus").status_code == 404
    assert adesn("list", "jobs", url=f"http://127.0.0.1:{free_port()}").returncode == 3


def test_stream_answers_as_the_api_does_and_skips_bad_lines(adesn, name, sqlite_server):
    lines = as_csv(300, 600).splitlines()
    lines[100:100] = ["soon,1,1", "1,high,1"]
    done = adesn("stream", name, stdin="\n".join(lines))
    assert done.returncode == 1
    assert "line 101" in done.stderr
    assert "line 102" in done.stderr
    times, values = daily_cycle(300, 600)
    api = sqlite_server.api
    expected = api.steps(api.session(name), values, time=times)["prediction"]["cpu"]["value"]
    answers = map(json.loads, done.stdout.splitlines())
    assert [answer["prediction"]["cpu"]["value"] for answer in answers] == expected


def test_stream_keeps_a_named_session_and_can_fail_on_an_alert(adesn, name):
    args = ("stream", name, "--session", unique(), "--fail-on-alert")
    assert adesn(*args, stdin="50\n55\n").returncode == 0
    done = adesn(*args, stdin='{"cpu": 500}\n')
    assert (done.returncode, json.loads(done.stdout)["seq"]) == (5, 3)


def test_stream_answers_a_live_pipe_across_a_crash_of_the_server(start_server):
    server = start_server()
    command = [*ADESN, "stream", server.api.trained_model(), "--url", server.url]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as pipe:
        pipe.stdin.write(b"50\n")
        assert json.loads(pipe.stdout.readline())["seq"] == 1
        server.stop(signal.SIGKILL)
        pipe.stdin.write(b"55\n")
        server.start()
        assert json.loads(pipe.stdout.readline())["seq"] == 2
    assert pipe.returncode == 0
    assert server.api.ok("GET", "/v1/sessions")["total"] == 0


def test_backtest_prints_the_verdict(adesn, name, tmp_path):
    (tmp_path / "later.csv").write_text(as_csv(200, 600))
    report = json.loads(adesn("backtest", name, tmp_path / "later.csv", "--json").stdout)
    assert report["verdict"] in adesn("backtest", name, tmp_path / "later.csv").stdout


def test_names_are_printed_as_text(adesn, sqlite_server):
    sqlite_server.api.model(targets=["[bold]x[/bold]\x1b[2J"])
    assert r"[bold]x[/bold]\x1b[2J" in adesn("list", "models").stdout


def test_the_demo_catches_its_fault_and_leaves_nothing_behind(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path), "ADESN_DATABASE_URL": "sqlite:///not-this.sqlite"}
    done = subprocess.run([*ADESN, "demo"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "; 0 alerts" in done.stdout
    assert "The fault raised an alert" in done.stdout
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "lines",
    [
        ["Time;y;other;u", "5;2;x;1"],
        ['"timestamp","u","y"', "", '"timestamp","u","y"', '"5", 1, 2'],
        ['{"time": 5, "u": 1, "y": 2, "host": "a"}'],
        ['{"time": "5", "values": {"u": 1, "y": 2}}'],
    ],
)
def test_every_form_of_line_gives_the_same_row(lines):
    reader = LineReader(["u"], ["y"])
    assert list(filter(None, map(reader.read, lines))) == [{"values": {"u": 1, "y": 2}, "time": 5}]


def test_a_decimal_comma_is_not_taken_for_a_time_and_a_value():
    with pytest.raises(ValueError, match="header"):
        LineReader(["cpu"], ["cpu"]).read("50,5")


@pytest.mark.parametrize(
    ("inputs", "targets", "lines", "values", "time"),
    [
        (["u"], ["y"], ["1"], {"u": 1}, None),
        (["u"], ["y"], ["1700000000\t1\t2"], {"u": 1, "y": 2}, 1.7e9),
        (["u"], ["y"], ["2026-03-01,1"], {"u": 1}, "2026-03-01"),
        (["u"], ["y"], ["Date,Time,u", "2026-03-01,10:30,?"], {"u": None}, "2026-03-01 10:30"),
        (["u"], ["y"], ["ds,u", "2026-03-01 10:30,1"], {"u": 1}, "2026-03-01 10:30"),
        (["time"], ["time"], ["time", "7"], {"time": 7}, None),
        (["column_2"], ["column_1"], ["1,2"], {"column_1": 1, "column_2": 2}, None),
    ],
)
def test_a_live_line_finds_its_columns_and_its_time(inputs, targets, lines, values, time):
    rows = filter(None, map(LineReader(inputs, targets).read, lines))
    assert list(rows) == [{"values": values, "time": time}]


def test_stream_reads_an_export_as_train_does(adesn, name, sqlite_server):
    times, values = daily_cycle(100, 600)
    values[3] = None
    rows = [
        f"{datetime.fromtimestamp(t, UTC):%d.%m.%Y;%H:%M};" + f"{v} %".replace(".", ",") * bool(v)
        for t, v in zip(times, values, strict=True)
    ]
    done = adesn("stream", name, stdin="\r\n".join(["sep=;", "Datum;Zeit;cpu", *rows[::-1], ""]))
    assert done.returncode == 0, done.stderr
    api = sqlite_server.api
    expected = api.steps(api.session(name), values, time=times)["prediction"]["cpu"]["value"]
    answers = map(json.loads, done.stdout.splitlines())
    assert [answer["prediction"]["cpu"]["value"] for answer in answers] == expected


def test_a_terminated_stream_leaves_no_session(name, sqlite_server):
    before = sqlite_server.api.ok("GET", "/v1/sessions")["total"]
    command = [*ADESN, "stream", name, "--url", sqlite_server.url]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as pipe:
        pipe.stdin.write(b"50\n")
        assert json.loads(pipe.stdout.readline())["seq"] == 1
        pipe.terminate()
        assert pipe.wait() == 143
    assert sqlite_server.api.ok("GET", "/v1/sessions")["total"] == before


def test_a_deviation_may_be_a_percentage(adesn, name, sqlite_server):
    session = unique()
    options = "--session", session, "--set", "min_deviation=20%"
    assert adesn("stream", name, *options, stdin=as_csv(3, 600)).returncode == 0
    assert (
        sqlite_server.api.ok("GET", f"/v1/sessions/{session}")["options"]["min_deviation"] == "20%"
    )


def test_an_incident_is_listed_muted_and_given_feedback(adesn, sqlite_server):
    shop = Shop(sqlite_server.api, "ab")
    [incident] = shop.go(20, a=60).incidents()
    _, line = adesn("incidents", "--watch", shop.name).stdout.splitlines()
    assert line.split()[:4] == [incident["id"], "open", "critical", "no"]
    assert "service=a" in line
    assert incident["reason"] in line

    mute = adesn("mutes", "add", shop.metric, "--for", "1h30m").stdout.strip()
    [made] = json.loads(adesn("mutes", "list", "--json").stdout)
    length = datetime.fromisoformat(made["end"]) - datetime.fromisoformat(made["start"])
    assert (made["id"], length.total_seconds()) == (mute, pytest.approx(5400, abs=30))
    assert shop.incidents()[0]["muted"]
    assert adesn("mutes", "remove", mute).returncode == 0
    assert not shop.incidents()[0]["muted"]

    assert adesn("feedback", incident["id"], "new_normal").returncode == 0
    shop.go(5, a=60)
    query = "--watch", shop.name, "--state", "all", "--since", "10w", "--json"
    [closed] = json.loads(adesn("incidents", *query).stdout)
    assert (closed["state"], closed["feedback"]) == ("closed", "new_normal")


def test_a_mute_repeats_in_its_zone_and_needs_one_end(adesn):
    window = "--start", "2026-01-05T02:00", "--end", "1767578400", "--timezone", "Europe/Berlin"
    mute = adesn("mutes", "add", "backups", *window, "--repeat", "daily").stdout.strip()
    _, line = adesn("mutes", "list").stdout.splitlines()
    assert line.split()[1:5] == ["backups", "2026-01-05T01:00:00Z", "2026-01-05T02:00:00Z", "daily"]
    assert [adesn("mutes", "remove", mute).returncode for _ in range(2)] == [0, 1]
    for wrong in ((), ("--for", "soon"), ("--for", "1h", *window)):
        assert adesn("mutes", "add", "backups", *wrong).returncode == 2
