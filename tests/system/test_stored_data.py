"""What a killed server of an earlier release left behind opens, and goes on as it did then."""

from tests.fixtures import killed
from tests.fixtures.records import assert_as_recorded, each_release, read_record


@each_release("sqlite")
def test_a_killed_servers_folder_opens_and_carries_on(folder, start_server, tmp_path):
    record = read_record(folder)
    server = start_server(killed.unpack(folder, tmp_path / "server" / "data"))
    assert_as_recorded(killed.carry_on(server, record["given"]), record)


@each_release("postgresql")
def test_a_killed_servers_database_opens_and_carries_on(folder, start_server, postgres, tmp_path):
    record = read_record(folder)
    server = start_server(killed.unpack(folder, tmp_path / "server" / "data", postgres))
    assert_as_recorded(killed.carry_on(server, record["given"]), record)
