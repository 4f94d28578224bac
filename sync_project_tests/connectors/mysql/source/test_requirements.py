import subprocess

import pytest

from harness.databases import MySqlDatabase
from harness.servers import CDC_PASSWORD, MySqlServer, chosen_flavors
from harness.syncing import Sync
from sync_project.model.errors import SyncError


@pytest.mark.parametrize(
    ("options", "statement", "cause"),
    [
        (["--skip-log-bin"], "DO 0", "no binlog"),
        (["--binlog-format=MIXED"], "DO 0", "binlog_format=MIXED"),
        ([], "REVOKE REPLICATION SLAVE ON *.* FROM cdc", "GRANT REPLICATION SLAVE"),
        ([], "ALTER USER cdc IDENTIFIED BY 'another'", "Access denied"),
        (
            [],
            "CHANGE MASTER TO master_host = '127.0.0.1', master_port = {port}; START SLAVE",
            "log_slave_updates",
        ),
    ],
)
def test_a_server_that_cannot_be_followed_is_refused(
    tmp_path, target, mariadb_server, options, statement, cause
):
    with MySqlServer("mariadb", *options) as server, MySqlDatabase(server) as source:
        source.execute("CREATE TABLE t (id INT PRIMARY KEY)")
        source.execute(statement.format(port=mariadb_server.port))

        with pytest.raises(SyncError) as refusal:
            Sync(tmp_path, source, target).once()

    assert cause in str(refusal.value)
    assert CDC_PASSWORD not in str(refusal.value)


def test_a_table_that_the_binlog_leaves_out_is_refused(tmp_path, target):
    with MySqlServer("mariadb", "--binlog-do-db=elsewhere") as server, MySqlDatabase(server) as source:
        source.execute("CREATE TABLE t (id INT PRIMARY KEY)")

        assert "binlog-do-db" in Sync(tmp_path, source, target).attempt()["t"]


def certificate(folder, name, *options):
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}", *options]
    subprocess.run([*command, "-out", f"{name}.pem", "-keyout", f"{name}.key"], cwd=folder, check=True)
    return folder / f"{name}.pem"


@pytest.mark.parametrize("flavor", chosen_flavors())
@pytest.mark.long_on_mysql
def test_tls_checks_the_authority_and_the_identity(tmp_path, target, flavor):
    authority, stranger = certificate(tmp_path, "authority"), certificate(tmp_path, "stranger")
    own = certificate(
        tmp_path,
        "server",
        "-CA",
        "authority.pem",
        "-CAkey",
        "authority.key",
        "-addext",
        "subjectAltName=DNS:localhost",
    )
    subprocess.run(
        ["openssl", "rsa", "-traditional", "-in", "server.key", "-out", "rsa.key"], cwd=tmp_path, check=True
    )
    files = [f"--ssl-ca={authority}", f"--ssl-cert={own}", f"--ssl-key={tmp_path / 'rsa.key'}"]
    with MySqlServer(flavor, *files) as server, MySqlDatabase(server) as source:
        source.execute("CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT); ALTER USER cdc REQUIRE SSL")
        sync = Sync(tmp_path, source, target)
        for options in [
            {"ssl-mode": "disabled"},
            {"ssl-mode": "verify-ca", "ssl-ca": stranger},
            {"ssl-mode": "verify-identity", "ssl-ca": authority},
        ]:
            with pytest.raises(SyncError, match="Cannot connect"):
                sync.write(source_options=options).once()
        for n, options in enumerate(
            [
                {},
                {"ssl-mode": "verify-ca", "ssl-ca": authority},
                {"ssl-mode": "verify-identity", "ssl-ca": authority, "hostname": "localhost"},
            ]
        ):
            source.execute(f"INSERT INTO t VALUES ({n}, REPEAT('x', 200000))")
            sync.write(source_options=options).settle()


def test_required_tls_never_falls_back_to_plain_text(mariadb_sync):
    with pytest.raises(SyncError, match="SSL"):
        mariadb_sync.write(source_options={"ssl-mode": "required"}).once()


@pytest.mark.parametrize("mode", ["disabled", "required"])
def test_caching_sha2_password_works_with_a_cold_cache(tmp_path, target, mode):
    for flavor in set(chosen_flavors()) - {"mariadb", "5.7"} or {"8.0"}:
        with MySqlServer(flavor) as server, MySqlDatabase(server) as source:
            assert source.execute("SELECT plugin FROM mysql.user WHERE user = 'cdc'") == [
                ("caching_sha2_password",)
            ]
            source.execute(f"CREATE TABLE `{flavor[0]}{flavor[-1]}` (id INT PRIMARY KEY)")
            assert Sync(tmp_path, source, target).write(source_options={"ssl-mode": mode}).settle()
