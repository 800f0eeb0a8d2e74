import pytest

from adesn.service.watches.state.fleet import CHUNK
from tests.harness import daily_cycle, eventually, problem, unique
from tests.parts.incidents import Shop
from tests.parts.watches import BEGIN, scraped


def test_an_incident_from_its_first_row_to_its_end(shop):
    [young] = shop.go(30).go(1, a=50).incidents()
    assert (young["state"], young["severity"], young["muted"]) == ("open", "warning", False)
    [grown] = shop.go(5, a=80).go(14, a=60).incidents(state="open")
    assert (grown["id"], grown["severity"]) == (young["id"], "critical")
    assert (grown["labels"], grown["target"]) == ({"service": "a"}, shop.metric)
    figures = [grown[part]["value"] for part in ("start", "peak")] + [
        grown["value"],
        grown["expected"],
    ]
    assert figures == pytest.approx([150, 180, 160, 100], abs=4)
    assert grown["reason"].startswith(f"{shop.metric} is 1")
    one = shop.one()
    assert (one["incident"], one["severity"], one["reason"]) == (
        grown["id"],
        "critical",
        grown["reason"],
    )
    assert scraped(shop.api, "adesn_severity", watch=shop.name)[0].value == 2
    assert scraped(shop.api, "adesn_expected", watch=shop.name)[0].value == grown["expected"]
    assert scraped(shop.api, "adesn_incident_info", incident=grown["id"])

    [over] = shop.go(30).incidents()
    assert (over["id"], over["state"], over["first_time"]) == (
        young["id"],
        "closed",
        young["first_time"],
    )
    assert (
        shop.about("incidents")["items"]
        == [over]
        == [shop.api.ok("GET", f"/v1/incidents/{over['id']}")]
    )
    assert shop.incidents(state="open") == []


def test_an_incident_and_its_rows_outlast_a_restart_and_the_history(start_service):
    service = start_service()
    shop = Shop(service.api, history=600)
    [incident] = shop.go(10, a=70).go(100).incidents()
    path = f"/v1/incidents/{incident['id']}/rows"
    rows = shop.api.ok("GET", path)
    assert (rows["alert"].index(True), rows["value"][120] > 160) == (120, True)
    shop.go(3, a=-70)
    service.stop()
    service.start()
    for _ in range(3):
        before = shop.one()["rows"]
        shop.go(4200)
        eventually(
            lambda: (
                not any(
                    c.unsaved_rows
                    for f in service.services.monitor.fleets.sound()
                    for c in f.chunks
                )
            )
        )
        assert shop.one()["rows"] == before + 4200
    assert shop.incidents()[0] == incident
    assert shop.incidents()[1]["start"]["value"] < 40
    later = shop.api.ok("GET", path)
    assert later == rows


def test_a_sessions_incidents_are_in_the_same_list(api, model):
    session, values = api.session(model, export={"team": unique()}), daily_cycle(2700, first=600)[1]
    answers = api.steps(session, [*values[:50], values[50] + 100])
    assert answers["expected"]["cpu"][-1] == pytest.approx(values[50], abs=3)
    api.step(session, values[51] + 120)
    [incident] = api.ok("GET", f"/v1/incidents?session={session}&state=open")["items"]
    assert (incident["first_seq"], incident["last_seq"], incident["target"]) == (51, 52, "cpu")
    assert (incident["session"], incident["labels"]["model"]) == (session, model)
    assert incident["peak"]["value"] == values[51] + 120
    assert (
        scraped(api, "adesn_incident_info", session=session)[0].labels["incident"] == incident["id"]
    )
    for at in range(52, 2700, 300):
        api.steps(session, values[at : at + 300])
    rows = api.ok("GET", f"/v1/incidents/{incident['id']}/rows")
    assert rows["value"][:52] == [*values[:50], values[50] + 100, values[51] + 120]
    assert api.ok("GET", f"/v1/sessions/{session}/incidents")["items"][-1]["state"] == "closed"


def test_filters_and_orders(api):
    shop = Shop(api, ["a", 'b"x', "c"])
    shop.go(1, a=40).go(100).go(20, c=90).go(100).go(20, **{'b"x': 60})

    def names(**query):
        return [each["labels"]["service"][0] for each in shop.incidents(**query)]

    assert [names(order=order) for order in ("worst", "latest")] == [list("bca")] * 2
    assert (names(), names(severity="warning"), names(state="closed")) == (
        list("acb"),
        ["a"],
        ["a", "c"],
    )
    assert (names(label='service=b"x'), names(label="service=b")) == (["b"], [])
    assert names(selector=f'{shop.metric}{{service=~"a|c"}}') == ["a", "c"]
    assert names(start=BEGIN + 60 * 690, end=BEGIN + 60 * 730) == ["c"]
    assert "start" in problem(api.get("/v1/incidents?start=soon"), 422)
    assert "no incident" in problem(api.get("/v1/incidents/inc_0"), 404)


def test_an_incident_ends_with_its_series_and_is_forgotten_in_time(start_service):
    service = start_service({"ADESN_LIMITS__INCIDENT_RETENTION_SECONDS": "1"})
    shop = Shop(service.api).go(10, a=70)
    assert shop.incidents(state="open")
    shop.change(silent_after_seconds=0.05)
    eventually(lambda: not shop.incidents(state="open"))
    eventually(lambda: not shop.incidents())
    assert service.api.ok("GET", "/v1/incident-groups")["items"] == []


def test_services_that_go_dark_are_one_group_and_a_disk_is_not_in_it(start_service):
    api = start_service().api
    names = [f"s{number}" for number in range(12)]
    requests, latency, disks = Shop(api, names), Shop(api, names[:2]), Shop(api, "xy", "host")
    requests.go(2, s7=-100).go(10, all=-100)
    latency.go(3).go(9, s1=70)
    disks.go(2).go(10, x=40)
    [shop, disk] = api.ok("GET", "/v1/incident-groups?state=open")["items"]
    assert (shop["size"], shop["severity"], shop["first"]["labels"]) == (
        13,
        "critical",
        {"service": "s7"},
    )
    assert {each["group"] for each in requests.incidents() + latency.incidents()} == {shop["id"]}
    assert (disk["size"], disk["labels"]["host"]) == (1, "x")
    assert api.ok("GET", f"/v1/incident-groups/{disk['id']}") == disk
    assert shop["first"]["peers"] == {"siblings": 11, "alike": 11}
    assert disk["first"]["peers"] == {"siblings": 1, "alike": 0}
    assert len(requests.incidents(group=shop["id"])) == 12
    assert requests.go(100).go(10, s3=-100).incidents()[-1]["group"] != shop["id"]


def test_series_of_several_chunks_that_fail_together_each_have_an_incident(sqlite_server):
    shop = Shop(sqlite_server.api, [f"s{number}" for number in range(CHUNK + 5)], layers=1)
    found = shop.go(10, all=60).incidents(state="open")
    assert len({each["series"] for each in found}) == CHUNK + 5
    assert {one["incident"] for one in shop.series(limit=1000)} == {each["id"] for each in found}
    assert len({each["group"] for each in found}) == 1
