from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dagster as dg
import pytest

from harness.servers import CDC_PASSWORD, HOST, free_port
from harness.waiting import wait_until
from sync_project.orchestration import history
from sync_project.orchestration.assets.partitions import partitions_name
from sync_project.orchestration.discovery import DiscoveryCache
from sync_project.planning import Project
from sync_project_tests.cli.scratch import copy_of
from sync_project_tests.orchestration.observing import execute, failure, key, materializations, specs, tick

USERS = copy_of("u.+", "users")


class Shards:
    """A logical table as Dagster shows it. Shards go by their table's name."""

    def __init__(self, project, instance, table="users"):
        self.project, self.instance, self.table = project, instance, table
        self.key, self.prefix = key(project, table), f"{project.source.name}."
        self.name = partitions_name(("dst", project.target.name, table))

    def partitions(self):
        return [each.removeprefix(self.prefix) for each in self.instance.get_dynamic_partitions(self.name)]

    def add(self, *shards):
        self.instance.add_dynamic_partitions(self.name, [self.prefix + shard for shard in shards])

    def history(self, shard):
        return materializations(
            self.instance, dg.AssetRecordsFilter(self.key, asset_partitions=[self.prefix + shard])
        )

    def rows(self, shard):
        return [metadata["dagster/partition_row_count"] for metadata in self.history(shard)]

    def events(self, shard):
        wanted = dg.AssetRecordsFilter(self.key, asset_partitions=[self.prefix + shard])
        records = self.instance.fetch_observations(wanted, limit=20).records
        return " ".join(record.asset_observation.metadata["event"].value for record in records)

    def in_target(self):
        return {name for (name,) in self.project.target.execute(f"SELECT _table_name FROM {self.table}")}

    def materialize(self, definitions, first=None, last=None):
        ends = {"start": first, "end": last} if last else {}
        return definitions.resolve_implicit_global_asset_job_def().execute_in_process(
            instance=self.instance,
            asset_selection=[self.key],
            partition_key=self.prefix + first if first and not last else None,
            tags={f"dagster/asset_partition_range_{end}": self.prefix + name for end, name in ends.items()},
            raise_on_error=False,
        )


@pytest.fixture
def users(project, instance):
    project.create_tables("u1", "u2", "u10")
    project.write("shop", USERS)
    return Shards(project, instance)


@contextmanager
def following(project, definitions, instance):
    with ThreadPoolExecutor() as threads:
        run = threads.submit(execute, definitions, "follow_shop", instance)
        try:
            yield
        finally:
            (project.root / "syncs/shop.sql").unlink()
        assert run.result(30).success


def test_a_logical_table_has_one_upstream_asset_and_new_shards_need_no_reload(users, project, load):
    assets = specs(load())
    (upstream,) = (dependency.asset_key for dependency in assets[users.key].deps)
    assert assets.keys() == {upstream, users.key}
    lineage = assets[users.key].metadata["dagster/column_lineage"].deps_by_column
    assert lineage == {name: [dg.TableColumnDep(upstream, name)] for name in ("id", "body")}

    cache, plan = (
        DiscoveryCache(project.root, "shop"),
        Project(project.root).plan(project.root / "syncs/shop.sql"),
    )
    project.create_tables("u0")
    assert cache.refresh(plan) and not cache.changed
    project.source.execute("ALTER TABLE u2 ADD extra INT")
    assert cache.refresh(plan) and cache.changed


def test_the_sensor_adds_the_partitions_that_are_missing_in_the_order_of_their_numbers(users, load, instance):
    users.add("u1")
    definitions = load()
    (request,) = wait_until(lambda: tick(definitions, instance, "watch_shop").dynamic_partitions_requests)
    assert request.partitions_def_name == specs(definitions)[users.key].partitions_def.name
    assert request.partition_keys == [f"{users.prefix}u2", f"{users.prefix}u10"]


def test_a_partition_or_a_range_copies_only_its_shards(users, project, load):
    project.create_tables("u11")
    project.source.execute("INSERT INTO u10 VALUES (3, 'three')")
    users.add("u1", "u2", "u10", "u11")
    definitions = load()
    assert users.materialize(definitions, "u1").success
    assert users.in_target() == {"u1"}
    assert users.materialize(definitions, "u2", "u10").success
    assert users.in_target() == {"u1", "u2", "u10"}
    assert [users.rows(shard) for shard in users.partitions()] == [[2], [2], [3], []]
    assert users.history("u10")[0]["dagster/row_count"] == 7


def test_a_shard_that_cannot_merge_fails_the_range_after_the_others_are_reported(users, project, load):
    users.add("u1", "u2", "u10")
    definitions = load()
    assert users.materialize(definitions, "u1").success
    project.source.execute("DROP TABLE u2; CREATE TABLE u2 (id INT PRIMARY KEY, body DATE)")
    assert f"Shard {users.prefix}u2" in failure(users.materialize(definitions, "u2", "u10"))
    assert (users.rows("u2"), users.rows("u10")) == ([], [2])


def test_a_mixed_sync_materializes_before_any_partition_is_known(users, project, load, instance):
    project.create_tables("plain", "o1", "o2")
    project.write("shop", USERS + copy_of("o[0-9]", "orders") + copy_of("plain"))
    definitions, orders = load(), Shards(project, instance, "orders")
    assert orders.materialize(definitions).success
    assert (orders.rows("o2"), project.ids("plain"), project.ids("users")) == ([2], None, None)
    assert execute(definitions, "materialize_shop", instance).success
    assert (users.partitions(), orders.partitions()) == (["u1", "u2", "u10"], ["o1", "o2"])
    assert (users.rows("u10"), orders.rows("o2")) == ([2], [2, 2])
    assert materializations(instance, key(project, "plain"))[0]["dagster/row_count"] == 2


def test_each_partition_has_its_own_history_while_a_run_follows(users, project, load, instance):
    definitions = load()
    with following(project, definitions, instance):
        wait_until(lambda: all(users.rows(shard) for shard in ("u1", "u2", "u10")))
        project.source.execute("INSERT INTO u2 VALUES (3, 'three')")
        wait_until(lambda: users.rows("u2") == [2, 3])
        assert users.history("u2")[-1]["dagster/row_count"] == 7
        assert users.materialize(definitions, "u2", "u10").success
        assert [users.rows(shard) for shard in users.partitions()] == [[2], [2, 3, 3], [2, 2]]

        assert project.run("resync", f"{users.prefix}u1").returncode == 0
        wait_until(lambda: len(users.rows("u1")) == 2)
        assert "a user asked" in users.history("u1")[-1]["note"] and "a user asked" in users.events("u1")
        assert "New shard" in users.events("u2") and "a user asked" not in users.events("u2")

        project.create_tables("u3")
        project.source.execute("DROP TABLE u10")
        wait_until(lambda: users.rows("u3") and "u10: The source table is gone" in users.events("u10"))
        assert users.partitions() == ["u1", "u2", "u10", "u3"] and users.rows("u10") == [2, 2]
        assert "No source table feeds" in failure(users.materialize(definitions, "u10"))
        assert users.materialize(definitions, "u1", "u3").success


def test_busy_shards_take_turns_and_all_are_reported_at_the_end(users, project, load, instance, monkeypatch):
    monkeypatch.setattr(history, "SHARDS_AT_A_TIME", 1)
    shards = ("u1", "u2", "u10")
    with following(project, load(), instance):
        wait_until(lambda: all(map(users.rows, shards)))
        for shard in shards:
            project.source.execute(f"INSERT INTO {shard} VALUES (3, 'three')")
        wait_until(lambda: len(project.ids("users")) == 9)
        project.create_tables("u3")
        wait_until(lambda: users.rows("u3") and users.rows("u1") == [2, 3])
        assert (users.rows("u2"), users.rows("u10")) == ([2], [2])
    assert [users.rows(shard) for shard in shards] == [[2, 3]] * 3


def test_awkward_shard_names_each_get_a_partition_that_materializes(project, load, instance):
    names = {
        "u a": "u-x20-a",
        "u-x20-a": "u-x2d-x20-a",
        "u|,": "u-x7c--x2c-",
        "u.b": "u-x2e-b",
        "u订单": "u订单",
    }
    project.create_tables(*names)
    project.write("shop", USERS)
    definitions, users = load(), Shards(project, instance)
    assert execute(definitions, "materialize_shop", instance).success
    assert set(users.partitions()) == set(names.values())
    assert users.materialize(definitions, users.partitions()[0], users.partitions()[-1]).success
    for name, partition in names.items():
        assert [metadata["shard"] for metadata in users.history(partition)] == [users.prefix + name] * 2


def test_tables_that_are_copied_only_once_materialize(users, project, load, instance):
    project.create_tables("plain")
    statements = (USERS + copy_of("plain")).replace(";", " /*+ OPTIONS('scan.startup.mode'='snapshot') */;")
    project.write("shop", statements)
    definitions, plain = load(), key(project, "plain")
    users.add("u1")
    job = definitions.resolve_implicit_global_asset_job_def()
    for _ in range(2):
        assert job.execute_in_process(instance=instance, partition_key=f"{users.prefix}u1").success
    assert users.rows("u1") == [2, 2] and users.in_target() == {"u1"}
    assert [metadata["dagster/row_count"] for metadata in materializations(instance, plain)] == [2, 2]


def test_a_server_that_is_down_fails_the_job_but_not_the_partitions_of_others(users, project, load, instance):
    project.write(
        "shop",
        f"CREATE CATALOG src2 WITH ('type'='mysql', 'hostname'='{HOST}', 'port'='{free_port()}',"
        f" 'username'='cdc', 'password'='{CDC_PASSWORD}', 'default-database'='x');"
        + USERS.replace("src.", "`src2?`."),
    )
    users.prefix = f"src.{users.prefix}"
    definitions = load()
    assert "src2" in failure(execute(definitions, "materialize_shop", instance))
    assert [users.rows(shard) for shard in users.partitions()] == [[2]] * 3
    assert "dagster/row_count" not in users.history("u1")[0]
    assert users.materialize(definitions, "u1", "u2").success
    assert [users.rows(shard) for shard in users.partitions()] == [[2, 2], [2, 2], [2]]
