"""Where clusters differ, and what their source does that their manual does not say."""

import math
from contextlib import closing

import pytest

from harness.syncing import numbers
from harness.waiting import wait_until
from sync_project.connectors.starrocks.client import Address, Session
from sync_project.connectors.starrocks.options import StarRocksOptions
from sync_project.connectors.starrocks.sink import loading
from sync_project.model.errors import TargetUnavailableError
from sync_project_tests.connectors.starrocks.test_faults import SMALL
from sync_project_tests.support.starrocks import load_formats
from sync_project_tests.support.starrocks import loading as backend
from sync_project_tests.support.starrocks.faults import OUTAGES


def test_a_statement_that_meets_a_node_that_is_down_is_an_outage(sink, double):
    options = StarRocksOptions(endpoint=sink.catalog["endpoint"], username="root", password="", dbname="d")
    with closing(Session(Address("sr", options, []))) as session:
        for text in OUTAGES:
            double.faults.fail(text, sql="^SELECT 1")
            with pytest.raises(TargetUnavailableError):
                session.rows("SELECT 1")


def test_any_refusal_to_read_the_state_is_ridden_out(sync, double):
    sync.source.execute(SMALL)
    with sync.following() as seen:
        wait_until(lambda: seen.copied)
        outage = double.faults.fail("Words of a later version", sql="^SELECT.*_sync_state", times=math.inf)
        sync.source.execute("UPDATE t SET n = 1")
        wait_until(lambda: seen.notices)
        outage.release()
        sync.wait_until_equal()

    assert seen.copied == ["t"]


def test_a_load_that_misses_a_tablet_is_sent_again(sync, double):
    sync.source.execute(SMALL)
    sync.once()
    fault = double.faults.fail("tablet 10123 not found", table="t")
    sync.source.execute("UPDATE t SET n = 1")

    assert (sync.settle(), fault.fired) == ([], 1)


def test_a_transaction_may_pass_the_json_limit_and_old_parsers_get_small_bodies(sync, double, monkeypatch):
    double.become("3.3.5")
    sync.source.execute(SMALL)
    sync.write(settings={"sink.semantic": "exactly-once"}, target_options={"sink.max-retries": 0}).once()
    monkeypatch.setattr(load_formats, "JSON_LIMIT", 20_000)
    monkeypatch.setattr(backend, "PARSER_BYTES", 60_000)
    monkeypatch.setattr(loading, "_MOST_BODY_BYTES_IN_3_3", 10_000)
    sync.source.execute(f"INSERT INTO t SELECT n + 5, n FROM {numbers(1000)}")

    assert sync.settle() == []
    assert [load.size > 20_000 for load in double.loads if load.table == "t"] == [True]


def test_names_that_a_path_would_have_to_encode_are_followed(sync, double):
    names = ["order$items", "order items", "订单"]
    for name in names:
        sync.source.execute(SMALL.replace(" t ", f" `{name}` "))
    sync.write(f"CREATE DATABASE `a#b` AS DATABASE src.{sync.source.name}").once()
    for name in names:
        sync.source.execute(f"UPDATE `{name}` SET n = 1")

    assert sync.once() == []
    assert [double.execute(f"SELECT sum(n) FROM `a#b`.`{name}`") for name in names] == [[(2,)]] * 3


def test_a_cluster_that_ignores_letter_case_is_followed_and_merges_no_tables(sync, double):
    double.become("4.0.1", folds_names=True)
    sync.source.execute(f"{SMALL}; CREATE TABLE u LIKE t; CREATE TABLE w LIKE t")
    create = "CREATE TABLE {} AS TABLE src.{};".format
    sync.write(create("Orders", "t")).once()
    sync.source.execute("ALTER TABLE t ADD x INT; UPDATE t SET x = 1")
    assert sync.once() == []
    assert not sync.difference("t", "orders")

    notes = sync.write(create("Twin", "u") + create("twin", "w")).attempt()
    assert ["would be one table" in note for note in notes.values()] == [True, True]


def test_a_table_whose_column_names_fill_more_than_a_header_is_followed(sync):
    columns = ", ".join(f"`{'é' * 59}{n}` INT" for n in range(270))
    sync.source.execute(
        f"CREATE TABLE t (id INT PRIMARY KEY, n INT, {columns}); INSERT INTO t (id) VALUES (1), (2)"
    )
    sync.once()
    sync.source.execute("DELETE FROM t WHERE id = 1; UPDATE t SET n = 1")

    assert sync.settle() == []
