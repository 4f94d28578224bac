import base64
import gzip
import http.client
import json
import math
from urllib.parse import urlsplit

import pytest

from harness.waiting import wait_until

from . import StarRocksDouble
from .test_sql import JOB, KEYED, items

ROOT = "Basic " + base64.b64encode(b"root:").decode()
PATH = "/api/shop/items/_stream_load"


def send(port, method, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        given = {"Authorization": ROOT, "Expect": "100-continue"} | headers
        connection.request(method, path, body, {name: value for name, value in given.items() if value})
        response = connection.getresponse()
        return response.status, response.getheader("Location"), response.read().decode()
    finally:
        connection.close()


def follow(sr, method, path, body=None, **headers):
    port = sr.http_ports[-1]
    while True:
        _, location, text = send(port, method, path, body if port == sr.backend_port else None, **headers)
        if not location:
            return json.loads(text)
        port = urlsplit(location).port


def load(sr, body, table="items", **headers):
    if isinstance(body, list):
        body, headers = json.dumps(body), {"format": "json", "strip_outer_array": "true"} | headers
    data = body.encode() if isinstance(body, str) else body
    return follow(sr, "PUT", f"/api/shop/{table}/_stream_load", data, **headers)


def call(sr, op, body=None, label="one", **headers):
    method = "PUT" if op == "load" else "POST"
    return follow(
        sr, method, f"/api/transaction/{op}", body, db="shop", table="items", label=label, **headers
    )


def state(sr, label="one"):
    return follow(sr, "GET", f"/api/shop/get_load_state?label={label}")["state"]


def prepare(sr, label="one"):
    call(sr, "begin", label=label)
    call(sr, "load", b"1\ta\t1\n", label=label)
    return call(sr, "prepare", label=label)


def test_a_frontend_redirects_only_a_proper_request(sr):
    port = sr.http_ports[0]
    assert send(port, "PUT", PATH)[:2] == (307, f"http://127.0.0.1:{sr.backend_port}{PATH}")
    assert "There is no 100-continue header" in send(port, "PUT", PATH, Expect=None)[2]
    assert send(port, "PUT", PATH, Authorization=None)[0] == 401
    sr.execute("CREATE USER guest")
    assert send(port, "PUT", PATH, Authorization="Basic " + base64.b64encode(b"guest:").decode())[0] == 401
    assert "no valid Basic authorization" in send(sr.backend_port, "PUT", PATH, Authorization=None)[2]


def test_bad_values_become_null_unless_the_load_is_strict(sr):
    rows = [{"id": 1, "name": "éééé", "stock": 40000}]
    reply = load(sr, rows, strict_mode="true")
    assert (reply["Status"], reply["Message"], reply["NumberFilteredRows"]) == (
        "Fail",
        "too many filtered rows",
        1,
    )
    url = urlsplit(reply["ErrorURL"])
    assert "éééé" in send(url.port, "GET", f"{url.path}?{url.query}")[2]
    assert load(sr, rows)["Status"] == "Success"
    assert items(sr) == [(1, None, None)]
    assert [(each.table, each.rows, each.outcome) for each in sr.loads] == [
        ("items", 0, "ABORTED"),
        ("items", 1, "VISIBLE"),
    ]


def test_unknown_names_are_ignored_and_only_unlisted_columns_get_defaults(sr):
    load(sr, [{"id": 1, "NAME": "a", "other": 1}], strict_mode="true")
    load(sr, [{"id": 2, "name": "b", "typo": 1}], columns="id,name,typo", strict_mode="true")
    assert items(sr) == [(1, None, None), (2, "b", 7)]
    assert "no default value" in load(sr, [{"name": "c"}], columns="name")["Message"]


def test_csv_escapes_nothing_unless_told_and_cannot_carry_the_null_marker(sr):
    assert load(sr, "1\ta\tb\t2\n")["Message"] == "too many filtered rows"
    load(sr, "1\x01\x01\\N\x02\x02", column_separator="\\x01", row_delimiter="\\x02")
    load(sr, '2,"a,""\n",1\n3,"\\N",1\n', column_separator=",", enclose='"')
    assert items(sr) == [(1, "", None), (2, 'a,"\n', 1), (3, None, 1)]


def test_a_chunked_and_compressed_stream_of_objects_loads_with_expressions(sr):
    body = iter([gzip.compress(b'{"id": 1, "raw": "a"}\n{"id": 2, "raw": "b"}')])
    load(sr, body, format="json", compression="gzip", columns="id, raw, name = upper(raw)")
    assert items(sr) == [(1, "A", 7), (2, "B", 7)]


def test_a_delete_and_then_an_upsert_of_one_key_loses_the_row(sr):
    load(sr, [{"id": 1, "__op": 1}, {"id": 1}, {"id": 2, "stock": 1}, {"id": 2, "stock": 2}])
    assert items(sr) == [(2, None, 2)]


def test_long_keys_and_nulls_in_a_delete_row_fail_the_load(sr):
    sr.execute(f"CREATE TABLE shop.t (id VARCHAR(200), a INT NOT NULL) {KEYED}")
    assert load(sr, [{"id": "k" * 128, "a": 1}], "t")["Status"] == "Success"
    assert "primary key size exceed" in load(sr, [{"id": "k" * 129, "a": 1}], "t")["Message"]
    assert load(sr, [{"id": "k", "__op": 1}], "t")["Message"] == "too many filtered rows"
    assert "no load data" in load(sr, [], "t")["Message"]


def test_partial_and_conditional_updates_keep_what_they_should(sr):
    load(sr, "1\ta\t5\n2\tb\t5\n")
    load(sr, "1\tx\n3\ty\n", columns="id,name", partial_update="true")
    load(
        sr,
        "1\told\t4\t0\n2\told\t4\t1\n3\tnew\t7\t0\n",
        columns="id,name,stock,__op",
        merge_condition="stock",
    )
    assert items(sr) == [(1, "x", 5), (3, "new", 7)]


def test_a_load_during_an_alter_drops_the_new_column(sr):
    sr.execute("ALTER TABLE shop.items ADD COLUMN extra INT")
    assert load(sr, [{"id": 1, "extra": 5}], columns="id,extra", strict_mode="true")["Status"] == "Success"
    sr.faults.finish_alters()
    assert items(sr) == [(1, None, 7, None)]


def test_a_label_loads_once_until_it_is_evicted(sr):
    load(sr, "1\ta\t1\n", label="one")
    reply = load(sr, "1\tb\t1\n", label="one")
    assert (reply["Status"], reply["ExistingJobStatus"]) == ("Label Already Exists", "FINISHED")
    assert "Label format" in load(sr, "1\tb\t1\n", label="a.b")["Message"]
    sr.faults.evict_labels()
    assert state(sr) == "UNKNOWN"
    load(sr, "1\tc\t1\n", label="one")
    assert items(sr) == [(1, "c", 1)]


def test_labels_belong_to_a_database_and_the_oldest_go_past_the_limit():
    with StarRocksDouble(label_limit=2) as sr:
        for database in ("shop", "other"):
            sr.execute(f"CREATE DATABASE {database}")
            sr.execute(f"CREATE TABLE {database}.items (id INT) {KEYED}")
        load(sr, "1\n", label="one")
        assert follow(sr, "PUT", "/api/other/items/_stream_load", b"1\n", label="one")["Status"] == "Success"
        sr.execute("INSERT INTO shop.items VALUES (2)")
        assert state(sr) == "VISIBLE"
        sr.execute("INSERT INTO shop.items VALUES (3)")
        assert state(sr) == "UNKNOWN"


def test_a_transaction_shows_its_rows_at_the_commit(sr):
    assert prepare(sr)["NumberLoadedRows"] == 1
    assert (state(sr), items(sr)) == ("PREPARED", [])
    assert call(sr, "begin")["ExistingJobStatus"] == "RUNNING"
    assert call(sr, "load", b"2\tb\t1\n")["Status"] == "TXN_NOT_EXISTS"
    assert [call(sr, op)["Status"] for op in ("commit", "commit", "rollback")] == ["OK", "OK", "FAILED"]
    assert (items(sr), sr.versions("shop", "items")) == ([(1, "a", 1)], 1)
    assert call(sr, "commit", label="unknown")["Status"] == "FAILED"


def test_a_transaction_ends_by_rollback_bad_rows_or_timeout(sr):
    prepare(sr)
    assert [call(sr, op)["Status"] for op in ("rollback", "rollback", "commit")] == ["OK", "OK", "FAILED"]
    call(sr, "begin")
    assert call(sr, "load", b"x\ta\t1\n")["Status"] == "OK"
    assert "ErrorURL" in call(sr, "prepare")
    assert state(sr) == "ABORTED"
    prepare(sr)
    sr.faults.advance_clock(86401)
    assert (state(sr), items(sr)) == ("ABORTED", [])


def test_an_alter_waits_for_a_prepared_transaction(sr):
    prepare(sr)
    sr.execute("ALTER TABLE shop.items ADD COLUMN extra INT")
    assert {sr.execute(JOB)[0][9] for _ in range(3)} == {"WAITING_TXN"}
    call(sr, "commit")
    assert sr.execute(JOB)[0][9] == "FINISHED"
    assert items(sr) == [(1, "a", 1, None)]


def test_a_dropped_connection_hides_whether_the_load_committed(sr):
    sr.faults.drop_before_commit()
    sr.faults.drop_after_commit(nth=2)
    for outcome in ("ABORTED", "VISIBLE"):
        with pytest.raises(ConnectionError):
            load(sr, "1\ta\t1\n", label="one")
        assert state(sr) == outcome


def test_a_failure_may_or_may_not_have_committed(sr):
    sr.faults.too_many_versions(table="items")
    assert "too many versions" in load(sr, "1\ta\t1\n", label="one")["Message"]
    assert state(sr) == "ABORTED"
    sr.faults.status_unknown(times=2)
    assert "Transaction status unknown" in load(sr, "1\ta\t1\n", label="one")["Message"]
    prepare(sr, "two")
    assert call(sr, "commit", label="two")["Status"] == "FAILED"
    assert state(sr) == state(sr, "two") == "VISIBLE"


def test_rows_appear_late_and_in_order_after_a_publish_timeout(sr):
    fault = sr.faults.publish_timeout(math.inf)
    assert [load(sr, f"1\t{name}\t1\n", label=name)["Status"] for name in "ab"] == ["Publish Timeout"] * 2
    assert (state(sr, "a"), items(sr)) == ("COMMITTED", [])
    fault.release()
    assert items(sr) == [(1, "b", 1)]


def test_a_held_load_can_overwrite_a_later_one(sr):
    fault = sr.faults.hold(drop=True)
    with pytest.raises(ConnectionError):
        load(sr, "1\told\t1\n", label="one")
    assert load(sr, "", label="one")["ExistingJobStatus"] == "RUNNING"
    load(sr, "1\tnew\t1\n")
    fault.release()
    wait_until(lambda: state(sr) == "VISIBLE")
    assert items(sr) == [(1, "old", 1)]


def test_hooks_see_the_state_before_and_after_a_call(sr):
    seen = []
    for when in ("before", "after"):
        sr.faults.call(lambda call: seen.append((call.label, len(items(sr)))), when, op="commit")
    prepare(sr)
    call(sr, "commit")
    assert seen == [("one", 0), ("one", 1)]


def test_a_follower_takes_over_from_a_stopped_frontend(sr):
    sr.faults.stop_frontend(0)
    with pytest.raises(ConnectionRefusedError):
        send(sr.http_ports[0], "PUT", PATH)
    assert prepare(sr)["Status"] == "OK"
    sr.faults.start_frontend(0)
    assert send(sr.http_ports[0], "PUT", PATH)[0] == 307
