import asyncio
import os
import socket
import subprocess
import sys
from contextlib import closing

import asyncssh
import pytest

from harness.bastion import Bastion
from harness.databases import MySqlDatabase, PostgresDatabase
from harness.servers import HOST, MySqlServer, PostgresServer, free_port
from harness.syncing import Sync, mysql_catalog
from harness.waiting import wait_until
from sync_project.connectors.common.ssh import forwarded_port, forwarded_socket
from sync_project.connectors.mysql.options import MySqlOptions
from sync_project.console.console import Console
from sync_project.frontends.sql.parser import parse_script
from sync_project.model.errors import SyncError, UnavailableError
from sync_project.planning import Project
from sync_project_tests.connectors.mysql.source.conftest import connect
from sync_project_tests.connectors.mysql.source.test_requirements import certificate
from sync_project_tests.connectors.postgres.source.reading import Reading
from sync_project_tests.connectors.starrocks.conftest import DoubleSink
from sync_project_tests.contract.driving import SinkSync


@pytest.fixture(scope="module")
def bastion():
    with Bastion("LogLevel=DEBUG1") as bastion:
        yield bastion


def options_behind(bastion, changes=None):
    given = {"hostname": HOST, "username": "u", "password": "", "default-database": "d"}
    given |= bastion.options | (changes or {})
    return MySqlOptions.model_validate({key: value for key, value in given.items() if value is not None})


def greeting(bastion, port, changes=None):
    with forwarded_socket("src", options_behind(bastion, changes), (), HOST, port) as opened:
        return opened.recv(100)


def forwarded(bastion, port):
    return bastion.log.count(f"target {HOST} port {port}")


def test_a_sync_follows_through_a_bastion_and_outlives_its_restart(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT); INSERT INTO t VALUES (1, REPEAT('x', 5e6))"
    )
    with Bastion("LogLevel=DEBUG1") as bastion:
        sync.write(source_options=bastion.options, target_options=bastion.options)
        with sync.following():
            sync.wait_until_equal()
            bastion.stop(kill=True)
            source.execute("INSERT INTO t VALUES (2, 'while it was away')")
            before = [forwarded(bastion, each.server.port) for each in (source, sync.target)]
            bastion.start()
            sync.wait_until_equal()
        after = [forwarded(bastion, each.server.port) for each in (source, sync.target)]
    assert 0 < before[0] < after[0] and 0 < before[1] < after[1]


@pytest.mark.parametrize(
    ("known", "cause"), [(None, "not trusted yet"), ("SHA256:" + "A" * 43, "has changed")]
)
def test_an_untrusted_host_key_is_refused_before_the_log_in(bastion, mariadb_server, known, cause):
    greeting(bastion, mariadb_server.port)  # A trusted connection must not serve the next.
    attempts = bastion.log.count("userauth-request")
    with pytest.raises(SyncError, match=cause) as refusal:
        greeting(bastion, mariadb_server.port, {"ssh.host-key": known})
    assert bastion.fingerprint in refusal.value.cause and "ssh-keygen -lf" in refusal.value.remedy
    assert not isinstance(refusal.value, UnavailableError)
    assert bastion.log.count("userauth-request") == attempts > 0


def test_a_key_is_read_as_users_save_it(bastion, mariadb_server, tmp_path):
    text, file = bastion.options["ssh.private-key"], tmp_path / "key"
    file.write_bytes(
        bastion.user_key.export_private_key(passphrase="open sesame", rounds=1, ignore_few_rounds=True)
    )
    encrypted = {"ssh.private-key": None, "ssh.private-key-file": file}
    for changes in [
        *({"ssh.private-key": text.replace("\n", end)} for end in ("\r\n", "\\n", "\n    ")),
        {**encrypted, "ssh.passphrase": "open sesame"},
        {"ssh.host-key": f"SHA256:{'A' * 43}, {bastion.fingerprint}"},
    ]:
        assert b"MariaDB" in greeting(bastion, mariadb_server.port, changes)
    for changes in [encrypted, {**encrypted, "ssh.passphrase": "wrong"}, {"ssh.private-key": text[:150]}]:
        with pytest.raises(SyncError, match="cannot be read"):
            greeting(bastion, mariadb_server.port, changes)


def test_each_failure_on_the_way_is_named(bastion, mariadb_server):
    with pytest.raises(UnavailableError, match="Cannot connect through the SSH bastion"):
        greeting(bastion, mariadb_server.port, {"ssh.port": free_port()})
    with pytest.raises(UnavailableError, match="cannot reach"):
        greeting(bastion, free_port())
    with pytest.raises(SyncError, match="refused the log-in"):
        greeting(bastion, mariadb_server.port, {"ssh.private-key": None, "ssh.password": "wrong"})
    with Bastion("AllowTcpForwarding=no") as strict, pytest.raises(SyncError, match="AllowTcpForwarding"):
        greeting(strict, mariadb_server.port)


def test_the_local_port_serves_no_other_process_and_closes_after_use(bastion, mariadb_server):
    with forwarded_port("src", options_behind(bastion), (), HOST, mariadb_server.port) as port:
        code = f"import socket; print(socket.create_connection(({HOST!r}, {port})).recv(100))"
        assert subprocess.check_output([sys.executable, "-Sc", code], text=True) == "b''\n"
        with socket.create_connection((HOST, port)) as own:
            assert b"MariaDB" in own.recv(100)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((HOST, port))


def test_closed_connections_leave_nothing_open(bastion, mariadb_source):
    def use():
        with closing(connect(mariadb_source, options=bastion.options)) as source:
            source.check_access()

    use()
    before = len(os.listdir("/dev/fd"))
    for _ in range(5):
        use()
    wait_until(lambda: len(os.listdir("/dev/fd")) <= before)


def test_tls_checks_the_servers_own_name(bastion, tmp_path):
    authority = certificate(tmp_path, "authority")
    signed = ["-CA", "authority.pem", "-CAkey", "authority.key", "-addext", "subjectAltName=DNS:localhost"]
    own, key = certificate(tmp_path, "server", *signed), tmp_path / "server.key"
    with (
        MySqlServer("mariadb", f"--ssl-cert={own}", f"--ssl-key={key}") as mysql,
        PostgresServer() as postgres,
    ):
        for file in (own, key):
            copy = postgres.folder / "data" / file.name.replace(".pem", ".crt")
            copy.write_bytes(file.read_bytes())
            copy.chmod(0o600)
            os.chown(copy, postgres.folder.stat().st_uid, -1)
        postgres.stop()
        postgres.settings.append("ssl=on")
        postgres.start()
        with MySqlDatabase(mysql) as source, PostgresDatabase(postgres) as target:
            source.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
            shared = {**bastion.options, "ssl-ca": authority}

            def sync(source_host, target_host):
                return Sync(tmp_path, source, target).write(
                    source_options={**shared, "ssl-mode": "verify-identity", "hostname": source_host},
                    target_options={
                        **shared,
                        "ssl-mode": "verify-full",
                        "endpoint": f"{target_host}:{postgres.port}",
                    },
                )

            assert sync("localhost", "localhost").settle() == ["t"]
            for hosts in [(HOST, "localhost"), ("localhost", HOST)]:
                with pytest.raises(SyncError, match=r"mismatch|does not match"):
                    sync(*hosts).once()


def test_one_host_name_behind_two_bastions_is_two_servers(bastion, mariadb_sync):
    sync, database = mariadb_sync, mariadb_sync.source.name
    catalogs = {"a": bastion.options, "b": {**bastion.options, "ssh.port": 1}, "c": bastion.options, "d": {}}
    sync.write(
        "".join(
            mysql_catalog(name, sync.source, options) + f"CREATE TABLE {name} AS TABLE {name}.{database}.t;"
            for name, options in catalogs.items()
        )
    )
    assert len({endpoint.key for endpoint in sync.plan.sources}) == 3


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"ssh.hostname": None}, "Give 'ssh.hostname'"),
        ({"ssh.username": None}, "Give 'ssh.username'"),
        ({"ssh.private-key": None}, "Give 'ssh.private-key'"),
        ({"ssh.host-key": "none"}, "SHA256"),
    ],
)
def test_half_a_bastion_is_refused_rather_than_bypassed(bastion, mariadb_sync, changes, remedy):
    options = {key: value for key, value in (bastion.options | changes).items() if value is not None}
    with pytest.raises(SyncError, match=remedy):
        mariadb_sync.write(source_options=options).once()


def test_a_postgres_source_streams_through_a_bastion(bastion, tmp_path, target):
    with PostgresServer("wal_level=logical", "fsync=off") as server, PostgresDatabase(server) as source:
        sync = Reading(tmp_path, source, target, binlog="true", **bastion.options)
        sync.create("id int PRIMARY KEY")
        sync.settle()
        source.execute("INSERT INTO t VALUES (1)")
        assert sync.settle() == [] and forwarded(bastion, server.port)


def test_starrocks_is_loaded_through_a_bastion(bastion, tmp_path, mariadb_source):
    mariadb_source.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
    with DoubleSink() as sink:
        assert SinkSync(tmp_path, mariadb_source, sink).write(target_options=bastion.options).settle() == [
            "t"
        ]
        assert all(forwarded(bastion, port) for port in (sink.double.query_port, sink.double.backend_port))


def test_a_stored_catalog_keeps_its_private_key_out_of_its_file(bastion, tmp_path, mariadb_source):
    console, key = Console(Project(tmp_path)), bastion.options["ssh.private-key"]
    for statement in parse_script(
        mysql_catalog("src", mariadb_source, bastion.options) + "SHOW DATABASES IN src;", "test"
    ):
        result = console.execute(statement)
    assert mariadb_source.name in str(result)
    holders = [path.name for path in tmp_path.rglob("*") if path.is_file() and key[50:90] in path.read_text()]
    assert holders == [".env"]


def test_a_password_logs_in(bastion, mariadb_server):
    """OpenSSH checks passwords only as root, so this bastion is the library's."""

    class Guard(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return password == "pässword"

        def connection_requested(self, host, port, *origin):
            return (host, port) == (HOST, mariadb_server.port)

    async def through():
        key = asyncssh.generate_private_key("ecdsa-sha2-nistp256")
        server = await asyncssh.listen(HOST, 0, server_factory=Guard, server_host_keys=[key])
        login = {"ssh.port": server.get_port(), "ssh.host-key": key.get_fingerprint()}
        login |= {"ssh.private-key": None, "ssh.password": "pässword"}
        with closing(server):
            return await asyncio.to_thread(greeting, bastion, mariadb_server.port, login)

    assert b"MariaDB" in asyncio.run(through())
