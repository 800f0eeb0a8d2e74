import pytest

from adesn.service.app.config import load_settings
from adesn.service.base.errors import StartupError


def test_an_option_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "adesn.yml"
    config.write_text("port: 1\nworkers: 1\nlog_level: error\nlimits: {rows: 5, columns: 6}\n")
    monkeypatch.setenv("ADESN_PORT", "2")
    monkeypatch.setenv("ADESN_WORKERS", "2")
    monkeypatch.setenv("ADESN_LIMITS__ROWS", "7")
    settings = load_settings(config, port=3, workers=None)
    assert (settings.port, settings.workers, settings.log_level) == (3, 2, "error")
    assert (settings.limits.rows, settings.limits.columns) == (7, 6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("api_key: hunter2: x\n", "line 1"),
        ("api_kee: hunter2\n", "api_kee"),
        ("hunter2", "setting"),
        ('prometheus_headers: {X-Key: "hunter2\\nHost: a"}', "one line"),
        ("prometheus_headers: {Authorization Bearer hunter2: a}", "one word"),
        ("remote_write_headers: {Content-Type: hunter2}", "set by the protocol"),
    ],
)
def test_a_bad_file_is_explained_without_showing_its_keys(tmp_path, text, cause):
    config = tmp_path / "adesn.yml"
    config.write_text(text)
    with pytest.raises(StartupError, match=cause) as refusal:
        load_settings(config)
    assert "hunter2" not in str(refusal.value)


def test_headers_are_secrets(tmp_path, monkeypatch):
    config = tmp_path / "adesn.yml"
    config.write_text("prometheus_headers: {X-Scope-OrgID: 20417}")
    monkeypatch.setenv("ADESN_REMOTE_WRITE_HEADERS", '{"X-Key": "hunter2"}')
    settings = load_settings(config)
    assert settings.prometheus_headers["X-Scope-OrgID"].get_secret_value() == "20417"
    assert settings.remote_write_headers["X-Key"].get_secret_value() == "hunter2"
    assert "hunter2" not in repr(settings)
