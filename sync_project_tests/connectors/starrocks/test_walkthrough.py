"""Scripts as Flink's users write them for StarRocks, with every connection option repeated in the statement."""

import datetime
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.servers import CDC_PASSWORD, CDC_USER
from harness.syncing import Recorder
from sync_project.engine.runtime.runner import run_sync
from sync_project.interfaces.reports import Goal
from sync_project.operations.check import check
from sync_project.planning import Project

NORMAL = """'starrocks.create.table.properties'=' engine = olap primary key(post_id)
    distributed by hash(post_id ) buckets 8'"""
SIMPLE = "'starrocks.create.table.properties'=' buckets 8', 'starrocks.create.table.mode'='simple'"
BUFFERED = "'sink.buffer-flush.interval-ms' = '5000'"
CHECKPOINTS = """set 'execution.checkpointing.interval' = '1 min';
    set 'execution.checkpointing.mode' = 'EXACTLY_ONCE';
    set 'execution.checkpointing.timeout' = '10 min';"""


def write_scripts(folder, source, double, database):
    sql, http = f"127.0.0.1:{double.query_port}", f"127.0.0.1:{double.http_ports[0]}"
    login = f"""'hostname' = '127.0.0.1', 'port' = '{source.server.port}',
        'username' = '{CDC_USER}', 'password' = '{CDC_PASSWORD}'"""
    start = f"""CREATE CATALOG mysql WITH ('type' = 'mysql', {login}, 'default-database' = '{source.name}');
        CREATE CATALOG sr WITH ('type' = 'starrocks', 'endpoint' = '{sql}', 'username' = 'test',
            'password' = 'pw 123', 'dbname' = '{database}');
        use CATALOG sr;"""
    sink = rf"""'jdbc-url'='jdbc:mysql://{sql}', 'load-url'='{http}', 'username'='test', 'password' = 'pw 123',
        'sink.properties.row_delimiter' = '\x02', 'sink.properties.column_separator' = '\x01'"""
    hint = f"/*+ OPTIONS ( 'connector' = 'mysql-cdc', {login}, 'database-name' = '{source.name}'"

    def ctas(name, table, options):
        return f"""CREATE TABLE IF NOT EXISTS {name} with ({options}, 'database-name'='{database}',
            'table-name'='{table}', {sink}) as table mysql.{source.name}.posts {hint}, 'table-name' = 'posts' )*/;"""

    scripts = {
        "buffered": ctas("buffered", "buffered", f"{NORMAL}, {BUFFERED}, 'sink.use.new-api'='false'"),
        "exact": CHECKPOINTS + ctas("exact", "exact", f"{NORMAL}, 'sink.semantic' = 'exactly-once'"),
        "simple": ctas("only_a_name", "simple", f"{SIMPLE}, {BUFFERED}"),
        "whole": f"""CREATE DATABASE IF NOT EXISTS sr_db with ({SIMPLE}, {BUFFERED}, {sink})
            as DATABASE mysql.{source.name} including table 'posts','tags' {hint} )*/;""",
    }
    (folder / "syncs").mkdir()
    for name, text in scripts.items():
        (folder / "syncs" / f"{name}.sql").write_text(start + text)
    return {name: Project(folder).plan(folder / "syncs" / f"{name}.sql") for name in scripts}


@pytest.mark.long_on_mysql
def test_three_forms_of_ctas_and_a_cdas_follow_the_source(tmp_path, source, sink, double):
    source.execute(
        """CREATE TABLE posts (post_id INT UNSIGNED AUTO_INCREMENT, title VARCHAR(100) NOT NULL,
               author VARCHAR(40) NOT NULL, sent DATE, votes int DEFAULT NULL, PRIMARY KEY (post_id))
               ENGINE=InnoDB DEFAULT CHARSET=utf8;
           CREATE TABLE tags (id INT PRIMARY KEY); CREATE TABLE unlisted (id INT PRIMARY KEY);
           INSERT INTO posts VALUES (18, 'one', 'ann', '2022-06-22', 3)"""
    )
    double.execute("CREATE USER 'test' IDENTIFIED by 'pw 123'")
    double.execute(f"GRANT CREATE TABLE ON DATABASE {sink.name} TO test")
    plans = write_scripts(tmp_path, source, double, sink.name)

    remedies = [problem.remedy for name in ("exact", "whole") for problem in check(plans[name]).problems]
    rights = "GRANT SELECT, INSERT, DELETE, ALTER, DROP ON ALL TABLES IN DATABASE `{}` TO USER 'test'@'%';"
    assert remedies == [
        f"Run: {rights.format(sink.name)}",
        "Run: CREATE DATABASE `sr_db`; GRANT CREATE TABLE ON DATABASE `sr_db` TO USER 'test'@'%'; "
        + rights.format("sr_db"),
    ]
    for statement in re.findall(r"(?:CREATE|GRANT) [^;]+", " ".join(remedies)):
        double.execute(statement)
    report = check(plans["simple"])
    assert not report.problems
    assert "DISTRIBUTED BY HASH (`post_id`) buckets 8" in report.statements[0]
    assert not double.loads

    first, second = (
        (18, "one", "ann", datetime.date(2022, 6, 22), 3),
        (1, "two", "bo", datetime.date(2022, 6, 23), 1),
    )
    retitled = (18, "\x01\x02", *first[2:])
    steps = {
        "DO 0": [first],
        "INSERT INTO posts VALUES (1, 'two', 'bo', '2022-06-23', 1)": [second, first],
        "UPDATE posts SET title = x'0102' WHERE post_id = 18": [second, retitled],
        "DELETE FROM posts WHERE post_id = 1": [retitled],
        "ALTER TABLE posts ADD COLUMN views INT; INSERT INTO posts VALUES (1, 'two', 'bo', '2022-06-23', 1, 2)": [
            (*second, 2),
            (*retitled, None),
        ],
    }
    seen = Recorder()
    for change, rows in steps.items():
        source.execute(change)
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda plan: run_sync(plan, Goal(), seen, threading.Event()), plans.values()))
        for table in ("buffered", "exact", "simple", "sr_db.posts"):
            assert sink.execute(f"SELECT * FROM {table} ORDER BY post_id") == rows, (change, table)

    assert sorted(seen.copied) == ["posts"] * 4 + ["tags"]
    assert double.execute("SHOW TABLES FROM sr_db") == [("_sync_state",), ("posts",), ("tags",)]
    assert {(load.table, load.headers["timeout"]) for load in double.loads if load.two_phase} == {
        ("exact", "600")
    }
