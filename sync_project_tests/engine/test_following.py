from random import Random

import pytest

from harness.databases import MySqlDatabase, PostgresDatabase
from harness.servers import MySqlServer, PostgresServer
from harness.syncing import Sync, numbers, traffic
from harness.waiting import wait_until

BANK = f"""CREATE TABLE a (id INT PRIMARY KEY, money INT); CREATE TABLE b LIKE a; CREATE TABLE log (n INT);
           INSERT INTO a SELECT n, 100 FROM {numbers(20)}; INSERT INTO b SELECT * FROM a"""
TOTAL = "SELECT (SELECT sum(money) FROM a) + (SELECT sum(money) FROM b), (SELECT count(*) FROM log)"


def transfer(n):
    return f"""BEGIN; UPDATE a SET money = money - {n} WHERE id = {n % 20}; INSERT INTO log VALUES (1);
               UPDATE b SET money = money + {n} WHERE id = {n % 7}; COMMIT"""


def test_changes_follow_across_log_rotation_and_a_new_column(sync, source):
    source.execute("CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    with sync.following() as seen:
        sync.wait_until_equal()
        source.execute(
            """INSERT INTO t VALUES (3, 'c'); FLUSH BINARY LOGS; UPDATE t SET id = id + 1 ORDER BY id DESC;
               ALTER TABLE t ADD n INT; FLUSH BINARY LOGS; DELETE FROM t WHERE id = 2; UPDATE t SET n = id"""
        )
        sync.wait_until_equal()

    assert seen.copied == ["t"]
    assert sync.settle() == []
    assert [status.rows for status in sync.statuses] == [2]


@pytest.mark.long_on_mysql
def test_kills_while_streaming_lose_nothing_repeat_nothing_and_tear_no_transaction(sync, source, target):
    source.execute(BANK)
    sync.once()
    random, totals = Random(1), set()

    def logged():
        ((total, count),) = target.execute(TOTAL)
        totals.add(total)
        return count

    with traffic(source, transfer):
        for _ in range(4):
            goal = logged() + random.randrange(20, 120)
            with sync.process():
                wait_until(lambda goal=goal: logged() > goal)

    assert totals == {4000}
    assert sync.settle() == []


def test_the_checkpoint_moves_past_other_tables_changes(sync, source):
    source.execute("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE other LIKE t")
    sync.write("CREATE TABLE t AS TABLE src.t;").once()
    source.execute("INSERT INTO other VALUES (1); ALTER TABLE other ADD x INT; FLUSH BINARY LOGS")
    sync.once()

    ((position,),) = sync.state(
        "SELECT position FROM _sync.checkpoints JOIN _sync.units ON checkpoint = checkpoints.id"
    )
    assert source.execute("SHOW BINARY LOGS")[-1][0] in position


def test_following_rides_out_restarts_of_either_server(tmp_path):
    with (
        MySqlServer() as mysql,
        PostgresServer() as postgres,
        MySqlDatabase(mysql) as source,
        PostgresDatabase(postgres) as target,
    ):
        source.execute("CREATE TABLE t (id INT PRIMARY KEY)")
        sync = Sync(tmp_path, source, target)
        with sync.following() as seen:
            for n, (server, kill) in enumerate([(mysql, False), (mysql, True), (postgres, True)]):
                sync.wait_until_equal()
                server.stop(kill)
                server.start()
                source.connection, target.connection = (
                    mysql.connect(source.name),
                    postgres.connect(target.name),
                )
                source.execute(f"INSERT INTO t VALUES ({n})")
            sync.wait_until_equal()

        assert seen.copied == ["t"]


def test_one_source_table_feeds_several_targets_and_a_missing_database_is_made(mariadb_sync):
    sync, made = mariadb_sync, f"{mariadb_sync.target.name}_made"
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
    sync.write(
        f"""CREATE TABLE t AS TABLE src.t; CREATE TABLE `ods.u` AS TABLE src.t;
            CREATE DATABASE {made} AS DATABASE src.{sync.source.name}"""
    ).once()
    sync.source.execute("INSERT INTO t VALUES (2)")

    assert sync.settle() == []
    assert sync.target.execute("SELECT sum(id) FROM ods.u") == [(3,)]
    with sync.target.server.connect(made) as connection:
        assert connection.execute("SELECT sum(id) FROM t").fetchall() == [(3,)]
