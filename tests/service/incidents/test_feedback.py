import pytest

from tests.harness import daily_cycle
from tests.parts.incidents import Shop


@pytest.mark.parametrize("rows_later", [0, 100])
def test_a_false_alarm_quietens_the_like_but_not_a_larger_one(shop, rows_later):
    [incident] = shop.go(2, a=30).go(rows_later or 1, a=0 if rows_later else 30).incidents()
    assert shop.feedback(incident, "false_alarm")["feedback"] == "false_alarm"
    assert len(shop.go(200).go(2, a=30).go(200).incidents()) == 1
    assert len(shop.go(2, a=90).incidents()) == 2


def test_a_new_normal_is_accepted_now_and_survives_a_restart(start_service):
    service = start_service()
    shop = Shop(service.api)
    [incident] = shop.go(60, a=50).incidents()
    assert shop.feedback(incident, "new_normal")["state"] == "closed"
    before = shop.go(5, a=50).one()
    assert (before["alert"], before["expected"]) == (False, pytest.approx(150, abs=3))
    service.stop()
    service.start()
    assert shop.one()["expected"] == before["expected"]
    assert len(shop.go(100, a=50).incidents()) == 1


def test_what_is_real_is_never_got_used_to(sqlite_server):
    shop = Shop(sqlite_server.api, "ab")
    shop.feedback(shop.go(1, all=20).incidents(label="service=a")[0], "real")
    for gap in range(40):
        shop.go(70 + gap).go(1, all=22)
    told, untold = (len(shop.incidents(label=f"service={name}")) for name in "ab")
    assert untold < told == 41


def test_a_session_takes_feedback(api, model):
    session, values = api.session(model), daily_cycle(30, first=600)[1]
    assert api.steps(session, [value + 100 for value in values[:10]])["alert"][-1]
    [incident] = api.ok("GET", f"/v1/sessions/{session}/incidents")["items"]
    told = api.ok("POST", f"/v1/incidents/{incident['id']}/feedback", {"verdict": "new_normal"})
    assert told["state"] == "closed"
    assert not any(api.steps(session, [value + 100 for value in values[10:]])["alert"])
