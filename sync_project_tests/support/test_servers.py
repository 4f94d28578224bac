import subprocess
import sys
from pathlib import Path

import pymysql
import pytest

from harness.servers import CDC_PASSWORD, HOST, MySqlServer, PostgresServer, mysql_rows
from harness.waiting import wait_until


def test_the_cdc_user_can_read_and_cannot_write(source):
    source.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (%s)", (1,))
    login = {"host": HOST, "port": source.server.port, "user": "cdc", "password": CDC_PASSWORD}
    with pymysql.connect(**login, database=source.name) as connection:
        assert mysql_rows(connection, "SELECT id, @@log_bin, @@binlog_format FROM t") == [(1, 1, "ROW")]
        with pytest.raises(pymysql.OperationalError, match="denied"):
            mysql_rows(connection, "DELETE FROM t")


def test_a_killed_server_comes_back_with_its_data_port_and_options():
    with MySqlServer("mariadb", "--server-id=7") as server:
        server.execute("CREATE DATABASE d; CREATE TABLE d.t AS SELECT 1 AS id")
        port = server.port
        server.stop(kill=True)
        server.start()
        assert server.execute("SELECT id, @@port, @@server_id FROM d.t") == [(1, port, 7)]


def test_a_stopped_postgres_comes_back_with_its_data_and_settings():
    with PostgresServer("work_mem=7MB") as server:
        server.execute("CREATE TABLE t AS SELECT 1 AS id")
        server.stop()
        server.start()
        assert server.execute("SELECT id, current_setting('work_mem') FROM t") == [(1, "7MB")]


def test_a_server_and_its_folder_go_when_their_owner_is_killed():
    owner = (
        "from harness.servers import MySqlServer\n"
        "with MySqlServer() as server: print(server.port, server.folder, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", owner], cwd=Path(__file__).parents[2], **pipes) as process:
        port, folder = process.stdout.readline().strip().split(" ", 1)
        process.kill()
        process.wait()
    wait_until(lambda: not Path(folder).exists())
    with pytest.raises(pymysql.OperationalError, match="Can't connect"):
        pymysql.connect(host=HOST, port=int(port), user="cdc", password=CDC_PASSWORD)
