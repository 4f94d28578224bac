"""What users do to a lake."""

import shutil

import pytest

from sync_project.connectors.iceberg.sink.session import Session
from sync_project.model.errors import SyncError


@pytest.fixture
def pair(sync):
    sync.source.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT); CREATE TABLE u LIKE t; INSERT INTO t VALUES (1, 0), (2, 0)"
    )
    sync.once()
    sync.source.execute("UPDATE t SET n = 1; INSERT INTO u VALUES (1, 1)")
    return sync


def test_a_lake_that_was_copied_is_refused_and_the_original_left_alone(pair):
    shutil.copytree(pair.target.folder, pair.target.folder.with_name("copy"))
    before = set(pair.target.folder.rglob("*"))
    with pytest.raises(SyncError, match=f"were made in {pair.target.folder},"):
        pair.write(target_options={"warehouse": "copy"}).once()

    assert set(pair.target.folder.rglob("*")) == before


def test_a_catalog_of_another_name_goes_on_in_the_same_tables(pair):
    pair.path.write_text(pair.path.read_text().replace("CATALOG dst", "CATALOG lake"))

    assert pair.settle() == []


def test_a_table_whose_folder_is_gone_is_copied_again(pair):
    shutil.rmtree(pair.target.folder / "sink" / "t")

    assert pair.settle() == ["t"]


def test_a_key_that_was_added_twice_is_there_once_after_a_change(pair):
    table = pair.target.table("t")
    table.append(table.scan().to_arrow())
    pair.once()

    assert pair.differences() == []


def test_a_property_that_cannot_be_followed_parks_its_table_alone(pair):
    age = "history.expire.max-snapshot-age-ms"
    pair.target.table("t").transaction().set_properties({age: "1h"}).commit_transaction()
    assert "whole numbers" in pair.attempt()["t"] and pair.differences("u") == []

    pair.target.table("t").transaction().remove_properties(age).commit_transaction()
    pair.settle()


def test_a_property_that_is_set_while_a_change_is_pending_stays(pair, monkeypatch):
    kept, make = "write.metadata.previous-versions-max", Session._make

    def meddling(self, name, change):
        pair.target.table(name.name).transaction().set_properties({kept: "7"}).commit_transaction()
        return make(self, name, change)

    monkeypatch.setattr(Session, "_make", meddling)
    pair.settle()

    assert pair.target.table("t").properties[kept] == "7"
