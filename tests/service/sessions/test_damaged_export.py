import sqlite3
from contextlib import closing


def test_a_damaged_session_leaves_the_others_in_the_scrape(start_service):
    server = start_service()
    api, model = server.api, server.api.trained_model()
    for session in ("sound", "broken"):
        api.session(model, id=session, export={})
        api.step(session, 50)
    with closing(sqlite3.connect(server.data_dir / "adesn.sqlite")) as database, database:
        database.execute("UPDATE sessions SET tail = x'00' WHERE id = 'broken'")
    page = api.get("/metrics").text
    assert 'session="sound"' in page
    assert 'session="broken"' not in page
