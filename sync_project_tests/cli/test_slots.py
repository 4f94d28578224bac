from harness.servers import HOST, PostgresServer
from sync_project_tests.cli.scratch import run_command


def test_the_slot_of_a_sync_is_listed_and_dropped(tmp_path):
    with PostgresServer("wal_level=logical") as server:
        server.execute("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
        catalog = f"""CREATE CATALOG app WITH ('type'='postgres', 'endpoint'='{HOST}:{server.port}',
                      'username'='postgres', 'password'='', 'dbname'='postgres')"""
        assert run_command(tmp_path, "sql", "-e", catalog).returncode == 0
        (tmp_path / "syncs").mkdir()
        (tmp_path / "syncs/a.sql").write_text(
            "INSERT INTO app.b SELECT id FROM app.a /*+ OPTIONS('binlog'='true') */"
        )
        ran = run_command(tmp_path, "run", "--once")
        assert ran.returncode == 0, ran.stderr
        ((name,),) = server.execute("SELECT slot_name FROM pg_replication_slots")
        assert name in run_command(tmp_path, "slots", "app").stdout
        assert run_command(tmp_path, "slots", "app", "--drop", name).returncode == 0
        assert not server.execute("SELECT slot_name FROM pg_replication_slots")
