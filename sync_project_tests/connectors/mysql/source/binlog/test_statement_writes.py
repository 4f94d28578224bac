from contextlib import closing

import pytest

from harness.servers import CDC_PASSWORD
from sync_project_tests.connectors.mysql.source.conftest import LogProbe, connect

CHECKSUM = """REPLACE INTO sums (id, cnt, crc) SELECT 1, COUNT(*) AS cnt, COALESCE(LOWER(CONV(BIT_XOR(CAST(CRC32(
    CONCAT_WS('#', `id`, convert(`id` using utf8mb4), CONCAT(ISNULL(`id`)))) AS UNSIGNED)), 10, 16)), 0) AS crc
    FROM `t` FORCE INDEX(`PRIMARY`) WHERE ((`id` >= '1')) AND ((`id` <= '9')) /*checksum chunk*/;
    UPDATE sums SET cnt = '7' WHERE id = 1"""
TABLES = "CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE sums (id INT PRIMARY KEY, cnt INT, crc CHAR(40))"


@pytest.fixture
def beat(source):
    """A system table such as managed hosts add."""
    name = f"mysql.beat_{source.name}"
    source.execute(f"CREATE TABLE {name} (id INT PRIMARY KEY, v BIGINT); CREATE TABLE t (id INT PRIMARY KEY)")
    yield name
    source.execute(f"SET binlog_format = ROW; DROP TABLE {name}")


def test_housekeeping_in_system_tables_and_ddl_on_a_namesake_cost_nothing(connected, source, beat):
    log = LogProbe(connected, source, "t")
    other = f"{source.name}_other"
    source.execute(
        f"""SET binlog_format = STATEMENT;
            /* rds internal mark */ CREATE TABLE IF NOT EXISTS {beat} (id INT);
            INSERT INTO {beat}(id, v) values (1, UNIX_TIMESTAMP()) ON DUPLICATE KEY UPDATE v = VALUES(v);
            UPDATE {beat} SET v = (SELECT COUNT(*) FROM t) WHERE id IN (1); DELETE FROM {beat} WHERE id = 1;
            CREATE DATABASE {other}; CREATE TABLE {other}.t (a INT); ALTER TABLE {other}.t ADD b INT;
            /*M! SET STATEMENT sql_mode = '' FOR */ ALTER TABLE {other}.t COMMENT "b"; DROP DATABASE {other}"""
    )

    assert log.read_on(connected) == [[], []]


@pytest.mark.parametrize("value", ["writes()", "(SELECT n FROM calling)"])
def test_a_stored_function_behind_a_write_to_a_system_table_leads_to_a_repair(sync, source, beat, value):
    source.execute(
        """INSERT INTO t VALUES (1);
           CREATE FUNCTION writes() RETURNS INT DETERMINISTIC BEGIN DELETE FROM t; RETURN 1; END;
           CREATE VIEW calling AS SELECT writes() AS n"""
    )
    sync.once()
    source.execute(f"SET binlog_format = STATEMENT; INSERT INTO {beat} VALUES (1, {value})")

    assert sync.settle() == []
    assert sync.target.execute("SELECT * FROM t") == []


def as_statements(source, statements):
    source.execute(f"SET binlog_format = STATEMENT; {statements}; SET binlog_format = ROW")


def test_a_write_copies_what_it_certainly_reaches_and_doubts_the_rest_once(connected, source):
    source.execute(
        f"""{TABLES}; CREATE TABLE c (id INT, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE);
            CREATE TABLE m (id INT) ENGINE=MyISAM;
            CREATE TABLE merged (id INT) ENGINE=MERGE UNION=(m) INSERT_METHOD=LAST"""
    )
    log = LogProbe(connected, source, "c", "m", "sums")

    as_statements(source, f"{CHECKSUM}; INSERT INTO t VALUES (1); UPDATE t SET id = 2")
    assert log.read_on(connected) == [["sums"], ["c", "m"]]
    as_statements(source, "DELETE t FROM t LEFT JOIN sums USING (id); INSERT INTO merged VALUES (1)")
    assert log.read_on(connected) == [["c", "m"], ["m", "sums"]]


@pytest.fixture
def user(source):
    """Has a role of the same name with an `r` after it."""
    name = f"u{source.name}"[-30:]
    source.execute(
        f"""CREATE USER {name} IDENTIFIED BY '{CDC_PASSWORD}';
            GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {name}"""
    )
    yield name
    source.execute(
        f"DROP USER {name}; /*M! DROP ROLE IF EXISTS {name}r */ /*!80000 DROP ROLE IF EXISTS {name}r */"
    )


@pytest.mark.parametrize(
    ("grants", "doubted"),
    [
        ("GRANT TRIGGER ON *.* TO {user}", []),
        ("GRANT ALL ON `{db}%`.* TO {user}", []),
        ("GRANT TRIGGER ON sums TO {user}", []),
        ("GRANT TRIGGER ON t TO {user}", ["t"]),
        ("GRANT TRIGGER ON `{db}%`.* TO {user}; GRANT SELECT ON {db}.* TO {user}", ["t"]),
        (
            """CREATE ROLE {user}r; GRANT TRIGGER ON {db}.* TO {user}r; GRANT {user}r TO {user};
               SET DEFAULT ROLE {user}r /*M! FOR */ /*!80000 TO */ {user}""",
            [],
        ),
    ],
    ids=["global", "pattern", "table", "other table", "hidden pattern", "role"],
)
def test_a_user_who_can_see_that_there_is_no_trigger_has_no_doubt(source, user, grants, doubted):
    if "ROLE" in grants and source.server.flavor == "5.7":
        grants = "GRANT TRIGGER ON {db}.* TO {user}"  # It has no roles.
    source.execute(f"{TABLES}; {grants.format(user=user, db=source.name)}")
    with closing(connect(source, user)) as connected:
        log = LogProbe(connected, source, "t")
        as_statements(source, CHECKSUM)

        assert log.read_on(connected) == [[], doubted]


@pytest.mark.parametrize(
    "later",
    ["DO 0", "DROP TRIGGER g", "CREATE TABLE new LIKE sums; RENAME TABLE sums TO old, new TO sums"],
)
def test_a_trigger_raises_a_doubt_even_if_it_is_gone_by_now(source, user, later):
    source.execute(f"{TABLES}; GRANT TRIGGER ON *.* TO {user}")
    with closing(connect(source, user)) as connected:
        log = LogProbe(connected, source, "t")
        source.execute("CREATE TRIGGER g AFTER INSERT ON sums FOR EACH ROW DELETE FROM t")
        as_statements(source, f"INSERT INTO sums (id) VALUES (1); {later}")

        assert log.read_on(connected) == [[], ["t"]]
