import pytest

from sync_project.cli.resync import select
from sync_project.interfaces.reports import Selection
from sync_project.model.errors import SyncError
from sync_project_tests.cli.mappings import mapping

MAPPINGS = [
    mapping("shop.orders", "ods.orders"),
    mapping("old.orders", "public.orders"),
    mapping("shop.people", "public.customers"),
    mapping("db1.user1", "public.users", sharded=True),
    mapping("db2.user1", "public.users", sharded=True),
    mapping("db2.user2", "public.users", sharded=True),
]


@pytest.mark.parametrize(
    ("name", "table", "shard"),
    [
        ("customers", "customers", None),
        ("people", "customers", None),
        ("ods.orders", "ods.orders", None),
        ("dst.dw.`ods.orders`", "ods.orders", None),
        ("src.shop.orders", "ods.orders", None),
        ("public.orders", "orders", None),
        ("dst.dw.orders", "orders", None),
        ("users", "users", None),
        ("user2", "users", "db2.user2"),
        ("db1.user1", "users", "db1.user1"),
        ("dst.dw.users:db2.user1", "users", "db2.user1"),
    ],
)
def test_a_name_needs_only_the_parts_that_make_it_unique(name, table, shard):
    assert select(name, MAPPINGS) == Selection(("dst", "dw", table), shard)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("orders", "dst.dw.ods.orders, dst.dw.orders"),
        ("user1", "dst.dw.users:db1.user1, dst.dw.users:db2.user1"),
        ("Custmers", "Did you mean customers?"),
    ],
)
def test_an_unclear_name_is_refused_with_names_that_would_do(name, advice):
    with pytest.raises(SyncError) as refusal:
        select(name, MAPPINGS)
    assert advice in refusal.value.remedy


def test_resync_mends_the_named_table_and_no_other(project):
    project.create_tables("a", "b")
    project.write("shop")
    assert project.run("run", "--once").returncode == 0
    project.target.execute("DELETE FROM a WHERE id = 1; DELETE FROM b WHERE id = 1")
    result = project.run("resync", "a")
    assert result.returncode == 0, result.stderr
    assert (project.ids("a"), project.ids("b")) == ([1, 2], [2])
