import pytest

from harness.databases import MySqlDatabase
from harness.servers import MySqlServer, chosen_flavors
from harness.syncing import Sync, numbers, traffic
from harness.waiting import wait_until
from sync_project.interfaces.reports import Selection

CHUNK = "scan.incremental.snapshot.chunk.size"
RATE = "scan.snapshot.rows-per-second"
KEYS = {
    "dense": ("k INT", "n - 50"),
    "sparse": ("k BIGINT UNSIGNED", "CAST(n AS UNSIGNED) * 184467440737095516"),
    "text": ("k VARCHAR(20) COLLATE utf8mb4_unicode_ci", "CONCAT(ELT(1 + n % 4, 'a', 'B', 'É', '_'), n)"),
    "latin1": ("k CHAR(9) CHARSET latin1", "CONCAT(ELT(1 + n % 3, 'å', 'Z', 'a'''), n)"),
    "ucs2": ("k VARCHAR(9) CHARSET ucs2", "CONCAT('Ω', n)"),
    "bytes": ("k BINARY(16)", "UNHEX(MD5(n))"),
    "decimals": ("k DECIMAL(40,5)", "1000000000000000000000000000000 + n / 1000"),
    "floats": ("k FLOAT", "16777000 + n"),
    "moments": ("k TIMESTAMP(6)", "TIMESTAMP '2024-01-01 00:00:00' + INTERVAL n MICROSECOND"),
    "times": ("k TIME(1)", "SEC_TO_TIME(n / 10 - 5)"),
    "bits": ("k BIT(64)", "CAST(n AS UNSIGNED) * 184467440737095516"),
    "composite": ("e ENUM('z', 'a', 'm'), y YEAR, k INT", "1 + n % 3, IF(n % 2, 0, 1999), n"),
}


def chunks(sync):
    return sum(count for (count,) in sync.state("SELECT count(*) FROM _sync.chunks"))


def test_any_key_is_cut_into_chunks_that_miss_and_repeat_no_row(sync, source):
    for name, (columns, values) in KEYS.items():
        key = ", ".join(column.split()[0] for column in columns.replace("', '", "").split(", "))
        source.execute(f"CREATE TABLE `{name}` ({columns}, PRIMARY KEY ({key}))")
        source.execute(f"INSERT INTO `{name}` SELECT {values} FROM {numbers(100)}")
    source.execute(
        "CREATE TABLE prefixed (k TEXT, PRIMARY KEY (k(9))); INSERT INTO prefixed VALUES ('a'), ('b')"
    )
    sync.write("CREATE TABLE first AS TABLE src.dense;").once()
    sync.target.execute(
        """CREATE TABLE seen AS SELECT * FROM _sync.chunks;
           CREATE RULE seen AS ON INSERT TO _sync.chunks DO ALSO INSERT INTO seen VALUES (new.*)"""
    )

    sync.write(settings={CHUNK: 17}).settle()

    assert sync.target.execute("SELECT max(row_count), count(DISTINCT stage) FROM seen") == [
        (17, len(KEYS) + 1)
    ]


def test_a_copy_is_right_while_the_source_is_written(sync, source):
    source.execute(
        f"CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t SELECT n, 0 FROM {numbers(2000)}"
    )
    sync.write(settings={CHUNK: 50, RATE: 1500})
    writes = [
        "UPDATE t SET v = v + 1 WHERE id % 97 = {n} % 97",
        "UPDATE IGNORE t SET id = -{n} WHERE id = 1999 - {n}",
        "DELETE FROM t WHERE id = {n} * 7",
        "REPLACE INTO t VALUES ({n} * 13, {n})",
    ]
    with traffic(source, lambda n: writes[n % 4].format(n=n)) as done:
        assert sync.once() == ["t"]

    assert len(done) > 10
    assert sync.settle() == []


def test_a_killed_copy_stays_out_of_sight_and_resumes_where_it_was(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(
        f"CREATE TABLE t (id CHAR(32) PRIMARY KEY); INSERT INTO t SELECT MD5(n) FROM {numbers(5000)}"
    )
    sync.write(settings={CHUNK: 100, RATE: 500})
    with sync.process("--once"):
        wait_until(lambda: chunks(sync) >= 8)
    wait_until(
        lambda: not sync.target.execute("SELECT FROM pg_stat_activity WHERE application_name ~ '^sync'")
    )
    assert sync.columns("t") == {}
    ((stage, last),) = sync.state("SELECT stage, max(number) FROM _sync.chunks GROUP BY 1")
    # Leave a gap, as a slow chunk does, and mark a row that must not be read again.
    ((lower, upper),) = sync.state(
        "DELETE FROM _sync.chunks WHERE number = 2 RETURNING lower_bound::json->>0, upper_bound::json->>0"
    )
    hexed = "upper(encode(id::bytea, 'hex'))"
    sync.target.execute(f"DELETE FROM _sync.{stage} WHERE {hexed} > %s AND {hexed} <= %s", [lower, upper])
    sync.target.execute(f"INSERT INTO _sync.{stage} VALUES ('marker')")
    source.execute("DELETE FROM t ORDER BY id LIMIT 5")

    sync.write(settings={CHUNK: 700}).once()

    assert last > 2
    assert sync.target.execute("DELETE FROM t WHERE id = 'marker' RETURNING id") == [("marker",)]
    assert sync.differences() == []
    assert sync.state("SELECT tablename FROM pg_tables WHERE tablename ~ '^stage'") == []


def test_copying_keeps_to_its_connections_and_its_rate(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    for name in "abcdef":
        source.execute(
            f"CREATE TABLE {name} (id INT PRIMARY KEY); INSERT INTO {name} SELECT n FROM {numbers(300)}"
        )
    sync.write(settings={CHUNK: 50, RATE: 600, "connection.pool.size": 2})
    ((first,),) = source.server.execute("SELECT CONNECTION_ID()")  # other tests share the server and the user
    query = f"""SELECT count(*) FROM information_schema.processlist
                WHERE user = 'cdc' AND command <> 'Binlog Dump' AND id > {first}"""
    counts = []

    def sample():
        counts.append((source.execute(query)[0][0], sum(seen.progress.values())))
        return len(seen.copied) == 6

    with sync.following() as seen:
        wait_until(sample)

    assert (
        2 <= sorted(count for count, _ in counts)[len(counts) * 9 // 10] <= 3
    )  # one more asks short questions
    assert len({rows for _, rows in counts}) > 5


def test_a_source_that_allows_few_connections_is_copied_all_the_same(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(f"CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t SELECT n FROM {numbers(1000)}")
    source.execute(
        f"""CREATE USER {source.name} IDENTIFIED BY 'pässwörd' WITH MAX_USER_CONNECTIONS 3;
            GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {source.name}"""
    )
    sync.write(settings={CHUNK: 10}, source_options={"username": source.name, "password": "pässwörd"})

    assert sync.settle() == ["t"]


def test_selecting_one_table_copies_only_that_table(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a")

    assert sync.once(only=frozenset([Selection(("dst", sync.target.name, "b"))])) == ["b"]
    assert sync.columns("a") == {}
    assert sync.once() == ["a"]


@pytest.mark.parametrize(
    ("flavor", "gtids"),
    [
        (flavor, gtids)
        for flavor in chosen_flavors()
        for gtids in ("OFF", "ON")[: 1 if flavor == "mariadb" else 2]
    ],
)
def test_a_transaction_that_is_logged_but_not_yet_visible_is_not_lost(tmp_path, target, flavor, gtids):
    role = "master" if flavor in ("mariadb", "5.7") else "source"
    options = [f"--plugin-load-add=semisync_{role}.so", f"--gtid-mode={gtids}", "--enforce-gtid-consistency"]
    with (
        MySqlServer(flavor, *([] if flavor == "mariadb" else options)) as server,
        MySqlDatabase(server) as source,
    ):
        source.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
        sync, semi_sync = Sync(tmp_path, source, target), f"GLOBAL rpl_semi_sync_{role}"
        source.execute(f"SET {semi_sync}_wait_point = AFTER_SYNC, {semi_sync}_timeout = 4000")
        source.execute(f"SET {semi_sync}_enabled = 1")
        with traffic(source, lambda n: "DO 0" if n else "INSERT INTO t VALUES (2)"):
            wait_until(
                lambda: source.execute("SHOW STATUS LIKE 'Rpl_semi_sync_%_wait_sessions'")[0][1] == "1"
            )
            assert source.execute("SELECT * FROM t") == [(1,)]
            sync.once()

        sync.settle()
        assert target.execute("SELECT count(*) FROM t") == [(2,)]
