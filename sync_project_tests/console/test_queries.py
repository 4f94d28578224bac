from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from sync_project.model.errors import Place, SyncError, UnavailableError
from sync_project.model.schema import TableName
from sync_project.planning.dimensions import DimensionTable
from sync_project_tests.connectors.starrocks.conftest import DoubleSink
from sync_project_tests.console.shell import mysql_catalog, postgres_catalog
from sync_project_tests.contract.driving import SinkSync

KINDS = ("mysql", "postgres", "hologres")


@pytest.fixture(params=KINDS)
def store(request, shell, mariadb_source, target):
    """A database that the catalog `c` can write. `src` reads the MySQL one."""
    shell.run(mysql_catalog(mariadb_source))
    if request.param == "mysql":
        shell.run(mysql_catalog(mariadb_source, "c", user="root", password=""))
        return mariadb_source
    shell.run(postgres_catalog(target, "c", kind=request.param))
    return target


def dimension(shell, store, target):
    with shell.console.scope() as scope:
        side = scope.connect(scope.catalog("c")).configuration
    table = TableName("public" if store is target else store.name, "d")
    return DimensionTable(side, store.name, table, Place("a.sql", 1, 1))


def test_values_are_upserted_and_come_back_exactly(shell, store):
    store.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(30), n DECIMAL(30,10), d DATE, own INT DEFAULT 7)"
    )
    text, number = "it's 100% \\ $1 é", "12345678901234567890.0000000001"
    literal = text.replace("'", "''")
    shell.run(
        f"INSERT INTO c.t (id, s, n, d) VALUES (1, '{literal}', {number}, DATE '2024-02-29'), (2, 'a', NULL, NULL)"
    )
    shell.run("INSERT INTO c.t (ID, s) VALUES (2, 'b'), (2, 'c')")
    shell.run("INSERT INTO c.t /*+ OPTIONS('mutatetype'='insertorignore') */ (id, s) VALUES (2, 'z')")
    assert sorted(shell.run("SELECT * FROM c.t").rows) == [
        (1, text, number, "2024-02-29", 7),
        (2, "c", None, None, 7),
    ]
    assert shell.run("SELECT id + 1 AS next FROM c.t WHERE n IS NULL").rows == [(3,)]
    assert len(shell.run("SELECT s FROM c.t LIMIT 1").rows) == 1
    assert "syncs/" in shell.refusal("INSERT INTO c.t SELECT * FROM c.t")


def test_a_row_that_clashes_on_another_unique_key_writes_nothing(shell, store):
    store.execute("CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE); INSERT INTO t VALUES (1, 1)")
    with pytest.raises(SyncError, match=r"(?i)duplicate"):
        shell.run("INSERT INTO c.t VALUES (2, 2), (3, 1)")
    assert list(store.execute("SELECT * FROM t")) == [(1, 1)]


def test_a_join_looks_up_rows_by_several_columns(shell, store, mariadb_source):
    store.execute("CREATE TABLE d (a INT, b VARCHAR(9), name TEXT, PRIMARY KEY (a, b))")
    store.execute("INSERT INTO d VALUES (1, 'o''x', 'first'), (2, 'y', 'second'), (1, 'y', 'third')")
    mariadb_source.execute("CREATE TABLE f (id INT PRIMARY KEY, a BIGINT, b VARCHAR(20) CHARSET utf8mb4)")
    mariadb_source.execute(
        "INSERT INTO f VALUES (1, 1, 'o''x'), (2, 2, 'y'), (3, NULL, 'y'), (4, 1 << 40, '😀')"
    )
    found = shell.run(
        """SELECT e.id, w.name FROM src.f AS e LEFT JOIN c.d /*+ OPTIONS('lookup.cache'='PARTIAL') */
           FOR SYSTEM_TIME AS OF e.proctime AS w ON e.a = w.a AND e.b = w.b"""
    )
    assert found.rows == [(1, "first"), (2, "second"), (3, None), (4, None)]


def test_lookups_survive_threads_and_a_lost_connection(shell, store, target):
    store.execute("CREATE TABLE d (id INT PRIMARY KEY, n INT); INSERT INTO d VALUES (1, 10), (2, 20)")
    listing = (
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'sync-project'"
        if store is target
        else "SELECT id FROM information_schema.processlist"
    )
    table, before = dimension(shell, store, target), set(store.execute(listing))

    def look(key):
        return table.lookup(pa.table({"id": pa.array([key], pa.int32())}), ["n"]).column("n").to_pylist()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(look, [1, 2, 3] * 4)) == [[10], [20], []] * 4
    ours = set(store.execute(listing)) - before
    assert ours
    for (session,) in ours:
        store.execute(
            f"SELECT pg_terminate_backend({session}, 5000)" if store is target else f"KILL {session}"
        )
    assert look(2) == [20]


def test_a_dimension_that_is_away_is_an_outage_of_no_target(shell, target, postgres_server):
    shell.run(postgres_catalog(target, "c"))
    table = dimension(shell, target, target)
    postgres_server.execute(f'ALTER DATABASE "{target.name}" ALLOW_CONNECTIONS false')
    try:
        with pytest.raises(UnavailableError) as caught:
            table.describe()
    finally:
        postgres_server.execute(f'ALTER DATABASE "{target.name}" ALLOW_CONNECTIONS true')
    assert caught.type is UnavailableError


def test_a_mysql_lookup_keeps_flags_and_takes_keys_that_its_column_cannot_hold(shell, source):
    source.execute("CREATE TABLE d (k VARCHAR(5) CHARSET latin1 PRIMARY KEY, flag TINYINT(1))")
    source.execute("INSERT INTO d VALUES ('é', 5), ('?', 1)")
    shell.run(mysql_catalog(source, "c"))
    found = dimension(shell, source, None).lookup(pa.table({"k": ["é", "😀"]}), ["k", "flag"])
    assert found.select(["k", "flag"]).to_pylist() == [{"k": "é", "flag": 5}]


def test_postgres_types_of_its_own_are_read_and_looked_up(shell, target):
    uuid = "0a0a0a0a-0000-4000-8000-000000000001"
    target.execute("CREATE TABLE d (k uuid PRIMARY KEY, n numeric, t time, r real, b bytea, at timestamptz)")
    target.execute(f"INSERT INTO d VALUES ('{uuid}', 1.5, '01:02:03.5', 0.1, 'a', '2025-01-01 01:00+01')")
    shell.run(postgres_catalog(target, "c"))
    assert shell.run("SELECT * FROM c.d").rows == [
        (uuid, "1.5", "01:02:03.500000", 0.1, "0x61", "2025-01-01 00:00:00+00:00")
    ]
    assert dimension(shell, target, target).lookup(pa.table({"k": [uuid, "none"]}), ["k"]).num_rows == 1
    shell.run(f"INSERT INTO c.d (k, n, t) VALUES ('{uuid}', 0.12345678901234567890123, TIME '04:05:06')")
    assert target.execute("SELECT n::text, t::text FROM d") == [("0.12345678901234567890123", "04:05:06")]
    with pytest.raises(SyncError, match="does not fit"):
        dimension(shell, target, target).lookup(pa.table({"k": [uuid]}), ["n"])
    target.execute("CREATE TABLE spans AS SELECT interval '1 month' AS span")
    assert "does not fit" in shell.refusal("SELECT * FROM c.spans")


def test_a_select_needs_no_table(shell):
    assert shell.run("SELECT 7 / 2, UPPER('a')").rows == [(3, "A")]


def test_a_mysql_dimension_that_is_retyped_is_never_read_wrongly(shell, mariadb_source):
    mariadb_source.execute("CREATE TABLE d (k INT PRIMARY KEY, n DECIMAL(4,1))")
    shell.run(mysql_catalog(mariadb_source, "c"))
    table = dimension(shell, mariadb_source, None)
    table.describe()
    mariadb_source.execute("ALTER TABLE d MODIFY n DECIMAL(8,3); INSERT INTO d VALUES (1, 1.234)")
    with pytest.raises(SyncError, match="does not match"):
        table.lookup(pa.table({"k": [1]}), ["k", "n"])


def test_a_logical_table_is_selected_with_its_shard_and_metadata_columns(shell, mariadb_source):
    mariadb_source.execute("CREATE TABLE u1 (id INT PRIMARY KEY, a TINYINT(1), b TINYINT(1))")
    mariadb_source.execute("CREATE TABLE u2 (id BIGINT PRIMARY KEY, a TINYINT(1), b TINYINT(1), more INT)")
    mariadb_source.execute("INSERT INTO u1 VALUES (1, 1, 1); INSERT INTO u2 VALUES (1, 0, 2, 9)")
    shell.run(mysql_catalog(mariadb_source, more=", 'catalog.table.metadata-columns'='op_type'"))
    found = shell.run(
        "USE CATALOG src; SELECT _table_name, a, b, more, op_type FROM `u.*` /*+ OPTIONS('server-id'='6-9') */"
    )
    assert repr(found.rows) == repr([("u1", True, 1, None, "+I"), ("u2", False, 2, 9, "+I")])
    assert "can only be sources" in shell.refusal("INSERT INTO u1 VALUES (2, 1, 1)")


def test_a_starrocks_table_is_selected_in_its_types(shell, tmp_path, mariadb_source):
    mariadb_source.execute("CREATE TABLE t (id INT PRIMARY KEY, f BOOL, n DECIMAL(5,2), at DATETIME, s TEXT)")
    mariadb_source.execute(
        "INSERT INTO t VALUES (1, 1, 1.5, '2025-01-02 03:04:05', NULL), (2, 0, 0, NULL, NULL)"
    )
    with DoubleSink() as sink:
        sync = SinkSync(tmp_path, mariadb_source, sink)
        sync.once()
        found = shell.run(f"{sync.catalog_sql} SELECT id + 1, f, n, `at`, s FROM t WHERE n > 1 LIMIT 1")
    assert found.rows == [(2, True, "1.50", "2025-01-02 03:04:05", None)]
