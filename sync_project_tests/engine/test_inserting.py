import datetime
import uuid
from decimal import Decimal

import pytest

from harness.databases import MySqlDatabase
from harness.servers import MySqlServer
from harness.syncing import Sync, mysql_catalog, numbers, traffic
from harness.waiting import wait_until
from sync_project.connectors.postgres.sink.writing import SORTED_FROM_ROWS
from sync_project.model.errors import SyncError
from sync_project.operations.check import check
from sync_project.operations.status import read_status

BIG = "INSERT INTO t SELECT id, UPPER(name), qty * 2 FROM src.o WHERE qty >= 10"
BIG_AT_SOURCE = "SELECT id, UPPER(name), qty * 2 FROM o WHERE qty >= 10 ORDER BY id"


@pytest.fixture
def sync(mariadb_sync):
    mariadb_sync.source.execute(
        """CREATE TABLE o (id INT PRIMARY KEY, name VARCHAR(9), qty INT, spare BOOL);
           INSERT INTO o VALUES (1, 'a', 10, 0), (2, 'b', 1, 0), (3, 'c', 30, 0)"""
    )
    mariadb_sync.target.execute("CREATE TABLE t (id INT PRIMARY KEY, name TEXT, n BIGINT)")
    return mariadb_sync.write(BIG)


def rows(sync, columns="*"):
    return sync.target.execute(f"SELECT {columns} FROM t ORDER BY 1, 2")


def test_rows_enter_and_leave_a_filter_and_others_rows_stay(sync):
    sync.target.execute("INSERT INTO t VALUES (2, 'theirs', 0), (4, 'theirs', 0), (9, 'theirs', 0)")
    sync.once()
    sync.source.execute(
        """UPDATE o SET qty = 0 WHERE id = 1; DELETE FROM o WHERE id = 2; UPDATE o SET id = 5 WHERE id = 3;
           INSERT INTO o VALUES (4, 'd', 40, 7), (9, 'low', 1, 0); ALTER TABLE o ADD x INT FIRST, DROP spare"""
    )

    assert sync.once() == []
    wanted = [(2, "theirs", 0), (4, "D", 80), (5, "C", 60), (9, "theirs", 0)]
    assert rows(sync) == wanted
    sync.source.execute("SET sql_log_bin = 0; DELETE FROM o WHERE id IN (5, 9)")
    sync.once(copy_again=True)
    assert rows(sync) == [row for row in wanted if row[0] != 5]
    assert sync.statuses[0].rows == 1
    assert len(sync.state("SELECT FROM pg_tables WHERE tablename ~ '^stage'")) == 1


def test_a_copy_is_right_while_rows_cross_the_filter(sync):
    sync.source.execute(f"INSERT INTO o SELECT n + 10, 'x', n % 20, 0 FROM {numbers(1000)}")
    sync.write(BIG, {"scan.incremental.snapshot.chunk.size": 50, "scan.snapshot.rows-per-second": 1000})
    with traffic(sync.source, lambda n: f"UPDATE o SET qty = 19 - qty WHERE id % 50 = {n % 50}"):
        sync.once()

    assert sync.once() == []
    assert rows(sync) == sync.source.execute(BIG_AT_SOURCE)
    assert read_status(sync.plan).work == ""


def test_a_computed_key_moves_its_row_and_must_be_unique(sync):
    sync.write("INSERT INTO t SELECT qty, name, id FROM src.o").once()
    sync.source.execute(
        "BEGIN; UPDATE o SET qty = 30 WHERE id = 1; UPDATE o SET qty = 10 WHERE id = 3; COMMIT"
    )
    assert sync.once() == []
    assert rows(sync) == [(1, "b", 2), (10, "c", 3), (30, "a", 1)]

    sync.source.execute("UPDATE o SET qty = 1 WHERE id = 3")
    assert "not unique: several source rows give id = 1" in sync.attempt()["o"]
    assert len(rows(sync)) == 3


def test_a_deleted_fact_takes_its_result_away_even_if_its_dimension_has_changed(sync):
    sync.source.execute(
        "CREATE TABLE d (name VARCHAR(9) PRIMARY KEY, code INT); INSERT INTO d VALUES ('a', 7), ('b', 8)"
    )
    sync.write(
        """INSERT INTO t SELECT w.code, e.name, e.qty FROM src.o AS e
           JOIN src.d FOR SYSTEM_TIME AS OF e.proctime AS w ON e.name = w.name"""
    ).once()
    sync.source.execute(
        "UPDATE d SET code = code * 10; DELETE FROM o WHERE id = 1; UPDATE o SET qty = 2 WHERE id = 2"
    )

    assert sync.once() == []
    assert rows(sync) == [(80, "b", 2)]


def test_editing_the_query_takes_back_old_results_and_renaming_the_script_copies_nothing(tmp_path, sync):
    sync.once()
    edited = BIG.replace(">= 10", "< 20")
    assert sync.write(edited).once() == ["o"]
    assert rows(sync) == [(1, "A", 20), (2, "B", 2)]

    assert Sync(tmp_path, sync.source, sync.target, "renamed").write(edited).once() == []


def test_two_syncs_fill_different_columns_of_one_table(tmp_path, sync):
    sync.write("INSERT INTO t (name, id) SELECT name, id FROM src.o")
    other = Sync(tmp_path, sync.source, sync.target, "other")
    other.write(
        "INSERT INTO t /*+ OPTIONS('ignoredelete' = 'true') */ (ID, n) SELECT id, qty FROM src.o WHERE id > 1"
    )
    with sync.following():
        other.once()
        sync.source.execute(
            "UPDATE o SET name = 'new', qty = 5 WHERE id = 2; INSERT INTO o VALUES (4, 'd', 4, 0)"
        )
        other.once()
        sync.once()

    assert rows(sync) == [(1, "a", None), (2, "new", 5), (3, "c", 30), (4, "d", 4)]


def test_insertorignore_neither_overwrites_nor_deletes_what_was_there(sync):
    sync.target.execute("INSERT INTO t VALUES (1, 'theirs', 0), (4, 'theirs', 0)")
    sync.write(BIG, {"mutatetype": "insertorignore"}).once()
    sync.source.execute(
        "INSERT INTO o VALUES (4, 'd', 40, 0), (5, 'e', 50, 0); UPDATE o SET name = 'z' WHERE id = 3"
    )
    sync.once()
    assert rows(sync, "id, name") == [(1, "theirs"), (3, "C"), (4, "theirs"), (5, "E")]

    sync.source.execute("DELETE FROM o")
    sync.once()
    assert rows(sync, "id, name") == [(1, "theirs"), (4, "theirs")]


@pytest.mark.parametrize(("source_key", "target_key"), [(True, False), (False, True), (False, False)])
def test_either_table_may_lack_a_key(sync, source_key, target_key):
    sync.source.execute("DO 0" if source_key else "ALTER TABLE o DROP PRIMARY KEY")
    sync.target.execute("SELECT" if target_key else "ALTER TABLE t DROP CONSTRAINT t_pkey")
    sync.target.execute("INSERT INTO t VALUES (99, 'theirs', 0)")
    sync.once()
    sync.source.execute(
        "UPDATE o SET qty = 11 WHERE id < 3; DELETE FROM o WHERE id = 3; INSERT INTO o VALUES (4, NULL, 10, 0)"
    )

    for again in (False, True):
        assert sync.once(copy_again=again) == ["o"] * again
        assert rows(sync) == [*sync.source.execute(BIG_AT_SOURCE), (99, "theirs", 0)]


def test_cascades_truncation_and_changes_to_what_the_query_reads_are_followed(sync):
    sync.source.execute(
        """CREATE TABLE p (name VARCHAR(9) PRIMARY KEY); INSERT INTO p SELECT UPPER(name) FROM o;
           ALTER TABLE o ADD FOREIGN KEY (name) REFERENCES p (name) ON DELETE CASCADE"""
    )
    sync.once()
    for change, copied in [
        ("DELETE FROM p WHERE name = 'A'", []),
        ("SET binlog_row_image = MINIMAL; UPDATE o SET spare = 1; DELETE FROM o WHERE id = 2", []),
        ("UPDATE o SET qty = 77", ["o"]),
        ("ALTER TABLE o MODIFY qty BIGINT", ["o"]),
        ("TRUNCATE o", ["o"]),
    ]:
        sync.source.execute(change)
        assert sync.once() == copied
        assert rows(sync) == sync.source.execute(BIG_AT_SOURCE)


def test_a_logical_table_is_a_source_with_its_shard_columns(sync):
    sync.source.execute("CREATE TABLE o2 LIKE o; INSERT INTO o2 VALUES (8, 'h', 80, 0)")
    sync.write("INSERT INTO t SELECT id, _table_name, qty FROM src.`o2?` WHERE qty > 10").once()
    sync.source.execute("UPDATE o2 SET qty = 81; DELETE FROM o")
    sync.once()

    assert rows(sync) == [(8, "o2", 81)]


def test_changes_reach_a_time_column_with_no_new_copy(sync):
    sync.target.execute("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, at time)")
    sync.source.execute("CREATE TABLE c (id INT PRIMARY KEY, at TIME(1))")
    sync.write("INSERT INTO t SELECT * FROM src.c").once()
    sync.source.execute("INSERT INTO c VALUES (1, '09:00:01.5'), (2, NULL)")

    assert sync.once() == []
    assert rows(sync) == [(1, datetime.time(9, 0, 1, 500_000)), (2, None)]


def test_addresses_that_the_target_spells_its_own_way_are_no_difference(sync):
    sync.target.execute("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, ip inet, net cidr, mac macaddr)")
    sync.source.execute(
        """CREATE TABLE c (id INT PRIMARY KEY, ip TEXT, net TEXT, mac TEXT);
           INSERT INTO c VALUES (1, '10.0.0.1', '10.0.0.0/8', '08-00-2B-01-02-03'), (2, NULL, NULL, NULL),
                                (3, '::FFFF:1.2.3.4', '2001:0DB8:0:0::/64', '0800.2b01.0203')"""
    )
    sync.write("INSERT INTO t SELECT * FROM src.c").once()
    assert sync.verify() == []

    sync.target.execute("UPDATE t SET ip = '10.0.0.1/8' WHERE id = 1")
    assert sync.verify() != []


def test_types_that_the_owner_chose_are_filled(sync):
    sync.target.execute(
        "DROP TABLE t; CREATE TABLE t (id uuid PRIMARY KEY, n numeric, j json, c char(3), at timestamp(0))"
    )
    sync.write(
        "INSERT INTO t SELECT MD5(name), qty / 4.0, '{\"a\":  1}', name, TIMESTAMP '2020-01-01 00:00:00' FROM src.o"
    ).once()
    sync.source.execute("DELETE FROM o WHERE id > 1; UPDATE o SET qty = 2")

    assert sync.once() == []
    key = uuid.UUID("0cc175b9c0f1b6a831c399e269772661")
    assert rows(sync) == [(key, Decimal("0.5"), {"a": 1}, "a  ", datetime.datetime(2020, 1, 1))]


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("INSERT INTO nowhere SELECT id FROM src.o", "Create it first"),
        ("INSERT INTO t (id, nmae) SELECT id, name FROM src.o", "no column nmae"),
        ("INSERT INTO t (name) SELECT name FROM src.o", "leaves out id"),
        ("INSERT INTO t SELECT id, name, name FROM src.o", "CAST"),
    ],
)
def test_a_query_that_does_not_fit_is_refused_before_anything_is_written(sync, statement, fault):
    assert fault in str(check(sync.write(statement).plan).problems[0])
    assert fault in sync.attempt()["o"]
    assert rows(sync) == []


def test_a_row_may_move_between_two_filters_and_both_may_be_edited(sync):
    both = "".join(
        f"INSERT INTO t SELECT id, '{name}', qty FROM src.o WHERE qty {test} 5;"
        for name, test in ["l<", "h>"]
    )
    sync.write(both).once()
    sync.source.execute("UPDATE o SET qty = 7 - qty")
    assert sync.once() == []
    assert rows(sync) == [(1, "l", -3), (2, "h", 6), (3, "l", -23)]

    sync.write(both.replace(" 5;", " -5;")).once()
    assert rows(sync) == [(1, "h", -3), (2, "h", 6), (3, "l", -23)]


def test_tables_of_one_name_on_two_servers_both_arrive(sync):
    with MySqlServer() as server, MySqlDatabase(server) as far:
        name = sync.source.name
        far.execute(
            f"CREATE DATABASE {name}; CREATE TABLE {name}.o (id INT PRIMARY KEY); INSERT INTO {name}.o VALUES (8)"
        )
        inserts = "".join(
            f"INSERT INTO t (id) SELECT id FROM {catalog}.{name}.o AS e;" for catalog in ("src", "far")
        )
        sync.write(mysql_catalog("far", far) + inserts).once()

    assert sync.target.execute("SELECT sum(id) FROM t") == [(14,)]


def test_a_dimension_whose_column_is_retyped_stops_nothing(sync):
    sync.source.execute("CREATE TABLE d (id INT PRIMARY KEY, n SMALLINT); INSERT INTO d VALUES (1, 1)")
    sync.write(
        "INSERT INTO t (id, n) SELECT e.id, d.n FROM src.o e "
        "JOIN src.d FOR SYSTEM_TIME AS OF e.proctime d ON e.id = d.id"
    )
    with sync.following():
        wait_until(lambda: rows(sync))
        sync.source.execute(
            "ALTER TABLE d MODIFY n BIGINT; UPDATE d SET n = 9000000000; UPDATE o SET qty = 0"
        )
        wait_until(lambda: rows(sync) == [(1, None, 9000000000)], timeout=20)


def test_a_name_that_could_be_a_catalogs_or_a_databases_is_refused(sync):
    name = "postgres"
    with pytest.raises(SyncError, match="could be the catalog"):
        sync.write(mysql_catalog(name, sync.source) + f"INSERT INTO t (id) SELECT id FROM {name}.o").once()


def test_a_lookup_finds_text_that_its_character_set_has_two_codes_for(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute(
        """CREATE TABLE signs (sign VARCHAR(5) CHARSET cp932 PRIMARY KEY, n INT);
           INSERT INTO signs VALUES (_cp932 x'8790', 7);
           CREATE TABLE t (id INT PRIMARY KEY, sign VARCHAR(5)); INSERT INTO t VALUES (1, '≒')"""
    )
    sync.target.execute("CREATE TABLE r (id int PRIMARY KEY, n int)")
    sync.write(
        """INSERT INTO r SELECT id, n FROM src.t AS e
           LEFT JOIN src.signs FOR SYSTEM_TIME AS OF e.proctime AS s ON s.sign = e.sign"""
    ).once()

    assert sync.target.execute("SELECT * FROM r") == [(1, 7)]


@pytest.mark.parametrize(
    "statement", ["INSERT INTO t SELECT * FROM src.ranks", "CREATE TABLE t AS TABLE src.ranks"]
)
def test_in_a_large_batch_rows_hand_a_unique_value_on_in_the_order_of_the_log(sync, statement):
    sync.source.execute(
        f"""CREATE TABLE ranks (id INT PRIMARY KEY, place INT UNIQUE);
            INSERT INTO ranks SELECT n, n FROM {numbers(SORTED_FROM_ROWS)}"""
    )
    sync.target.execute("DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, place INT UNIQUE)")
    sync.write(statement).once()
    sync.source.execute("UPDATE ranks SET place = place + 1 ORDER BY id DESC")

    assert sync.once() == []
    assert rows(sync) == sync.source.execute("SELECT * FROM ranks ORDER BY id")


def test_a_delete_leaves_the_columns_that_another_sync_fills(tmp_path, sync):
    sync.write("INSERT INTO t (id, name) SELECT id, name FROM src.o WHERE qty > 0").once()
    other = Sync(tmp_path, sync.source, sync.target, "other")
    other.write("INSERT INTO t (id, n) SELECT id, qty FROM src.o").once()
    sync.source.execute("UPDATE o SET qty = 0 WHERE id = 1; DELETE FROM o WHERE id = 2")

    assert sync.once() == other.once() == []
    assert rows(sync) == [(1, None, 0), (3, "c", 30)]


def test_of_two_results_with_one_key_the_remaining_one_comes_back(sync):
    sync.source.execute("CREATE TABLE p LIKE o")
    sync.write("".join(f"INSERT INTO t SELECT id, name, qty FROM src.{name};" for name in "op")).once()
    sync.source.execute("INSERT INTO p VALUES (1, 'p', 0, 0)")
    sync.once()
    sync.source.execute("DELETE FROM p")

    assert sync.once() == []
    assert rows(sync)[0] == (1, "a", 10)


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_narrowing_a_pattern_takes_back_the_results_of_the_shards_left_out(sync, key):
    sync.source.execute("CREATE TABLE o2 LIKE o; INSERT INTO o2 VALUES (8, 'h', 80, 0)")
    sync.target.execute(f"DROP TABLE t; CREATE TABLE t (id INT {key}, n INT)")
    sync.write("INSERT INTO t SELECT id, qty FROM src.`o2?`").once()
    sync.write("INSERT INTO t SELECT id, qty FROM src.`o[2-9]`").once()

    assert rows(sync) == [(8, 80)]
    assert len(sync.state("SELECT FROM pg_tables WHERE tablename ~ '^stage'")) == 1


@pytest.mark.parametrize("cache", ["NONE", "PARTIAL"])
@pytest.mark.parametrize(
    ("collation", "found"),
    [("latin1_german1_ci", [1, 2, 3, 4]), ("utf8mb4_bin", [1, 3]), ("utf8mb4_unicode_nopad_ci", [1, 2, 4])],
)
def test_a_lookup_matches_as_the_dimensions_collation_does(sync, collation, found, cache):
    sync.source.execute(
        f"""CREATE TABLE d (k VARCHAR(9) COLLATE {collation} PRIMARY KEY); INSERT INTO d VALUES ('DE'), ('?');
            REPLACE INTO o (id, name) VALUES (1, 'DE'), (2, 'de'), (3, 'DE '), (4, 'dé'), (5, '≒'), (6, NULL)"""
    )
    sync.write(
        f"""INSERT INTO t (id, name) SELECT e.id, d.k FROM src.o e
            JOIN src.d /*+ OPTIONS('lookup.cache' = '{cache}') */ FOR SYSTEM_TIME AS OF e.proctime d
            ON e.name = d.k"""
    ).once()

    assert rows(sync, "id, name") == [(id, "DE") for id in found]


def test_a_collation_of_postgres_counts_in_lookups_and_in_keys(sync):
    sync.target.execute(
        """CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
           CREATE TABLE d (k text COLLATE caseless PRIMARY KEY, n INT); INSERT INTO d VALUES ('A', 7)"""
    )
    sync.write(
        """INSERT INTO t SELECT id, d.k, d.n FROM src.o e
           JOIN d FOR SYSTEM_TIME AS OF e.proctime d ON e.name = d.k"""
    ).once()
    assert rows(sync) == [(1, "A", 7)]

    sync.write("INSERT INTO d SELECT name, id FROM src.o").once()
    sync.source.execute("INSERT INTO o VALUES (4, 'B', 0, 0)")
    assert "not unique" in sync.attempt()["o"]


def test_lookups_wait_for_a_table_that_the_script_copies(sync):
    sync.source.execute("CREATE TABLE c (id INT PRIMARY KEY, n INT); INSERT INTO c VALUES (1, 1)")
    mirror = "CREATE TABLE c AS TABLE src.c;"
    join = "INSERT INTO t (id, n) SELECT e.id, n FROM src.o e JOIN c FOR SYSTEM_TIME AS OF e.proctime c ON e.id = c.id"
    sync.write(mirror + join).once()
    assert rows(sync, "id, n") == [(1, 1)]

    sync.source.execute(
        "ALTER TABLE c ADD u CHAR(36) DEFAULT UUID(); INSERT INTO c (id, n) VALUES (2, 2); UPDATE o SET qty = 0"
    )
    assert sync.once() == ["c"]
    assert rows(sync, "id, n") == [(1, 1), (2, 2)]

    sync.source.execute("INSERT INTO c (id, n) VALUES (3, 3)")
    sync.write(mirror + join + " WHERE e.id > 1").once()
    assert rows(sync, "id, n") == [(2, 2), (3, 3)]


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_a_new_copy_stamps_only_the_rows_that_changed(sync, key):
    sync.target.execute(f"DROP TABLE t; CREATE TABLE t (id INT {key}, n INT, at timestamptz)")
    sync.write(
        "INSERT INTO t SELECT id, qty, op_ts FROM src.o /*+ OPTIONS('catalog.table.metadata-columns' = 'op_ts') */"
    ).once()
    sync.source.execute("SET timestamp = 1000000000; UPDATE o SET qty = 0 WHERE id = 2; SET timestamp = 0")
    sync.once()
    sync.source.execute("SET sql_log_bin = 0; UPDATE o SET qty = 0 WHERE id = 3")

    sync.once(copy_again=True)
    first, second, third = (at.timestamp() for _, at in rows(sync, "id, at"))
    assert (first, second) == (0, 1000000000)
    assert third == pytest.approx(datetime.datetime.now().timestamp(), abs=60)


def test_a_new_copy_looks_up_again_what_the_table_has_lost(sync):
    sync.write(
        """INSERT INTO t (id, n) SELECT e.id, d.qty FROM src.o e
           JOIN src.o FOR SYSTEM_TIME AS OF e.proctime d ON e.id = d.id"""
    ).once()
    sync.target.execute("TRUNCATE t; INSERT INTO t VALUES (1, 'theirs', NULL)")

    sync.once(copy_again=True)
    assert rows(sync) == [(1, "theirs", 10), (2, None, 1), (3, None, 30)]
