import pytest

from sync_project.model.errors import SyncError
from sync_project.operations.check import check

both_servers = pytest.mark.parametrize("sink", ["imitation", "plain"], indirect=True)
HOLOGRES = "'connector' = 'hologres'"
PARCELS = """CREATE TABLE parcels (id INT PRIMARY KEY, Town VARCHAR(9), grams SMALLINT NOT NULL DEFAULT 0);
             INSERT INTO parcels VALUES (1, 'Oslo', 20), (2, 'Riga', 30)"""


def properties(shell, table):
    rows = shell.run(f"DESCRIBE {table}").rows
    return {
        row[0].removeprefix("table_property."): row[4] for row in rows if row[0].startswith("table_property.")
    }


@both_servers
def test_a_table_is_made_with_properties_and_altered_in_every_way(shell, sink):
    shell.run(
        f"""CREATE TABLE `{sink.name}`.`ods.a` (id DECIMAL(9, 0), Town STRING, seen TIMESTAMP(9),
                PRIMARY KEY (id) NOT ENFORCED)
            WITH ({HOLOGRES}, 'table_property.orientation' = 'Row, Column', 'table_property.distribution_key' = 'id',
                  'table_property.clustering_key' = 'town:DESC', 'table_property.segment_key' = 'seen');
            ALTER TABLE `ods.a` RENAME TO dst.{sink.name}.`ods.b`;
            ALTER TABLE `ods.b` ADD price DECIMAL(38, 2) COMMENT 'Net';
            ALTER TABLE `ods.b` SET ('table_property.binlog.level' = 'replica',
                'table_property.bitmap_columns' = 'price:off');
            ALTER TABLE `ods.b` RENAME price TO cost;
            ALTER TABLE `ods.b` MODIFY id DECIMAL(9, 0) COMMENT 'Number'"""
    )

    assert [(row[0], row[5], row[6]) for row in shell.run("DESCRIBE `ods.b`").rows[:4]] == [
        ("id", "Number", "bigint"),
        ("Town", None, "text"),
        ("seen", None, "timestamp without time zone"),
        ("cost", "Net", "numeric(38,2)"),
    ]
    found = properties(shell, "`ods.b`")
    assert found.pop("bitmap_columns") == (
        "price:off" if hasattr(sink, "guard") else "cost:off"
    )  # the shim does not follow renames
    assert found == {
        "binlog.level": "replica",
        "clustering_key": '"Town":desc',
        "distribution_key": "id",
        "orientation": "row,column",
        "segment_key": "seen",
    }
    assert shell.names("SHOW TABLES") == ["ods.b"]


def test_what_hologres_would_refuse_is_refused_with_its_cause(shell):
    shell.run(f"CREATE TABLE a (id INT, v INT) WITH ({HOLOGRES})")
    keyed = f"CREATE TABLE b (id INT, v INT, PRIMARY KEY (id) NOT ENFORCED) WITH ({HOLOGRES}, "
    for statement, cause in {
        "ALTER TABLE a SET ('table_property.orientation' = 'column')": "cannot change",
        "ALTER TABLE a SET ('table_property.bitmap_columns' = 'w')": "names the column w",
        "ALTER TABLE a SET ('table_property.binlog.tl' = '1')": "table_property.binlog.ttl",
        "ALTER TABLE a ADD hg_x INT": "hg_",
        f"CREATE TABLE b (id INT) WITH ({HOLOGRES}, 'table_property.orientation' = 'row')": "needs a primary key",
        keyed + "'table_property.distribution_key' = 'v')": "only columns of the primary key",
        keyed + "'table_property.clustering_key' = 'v:up')": ":asc or :desc",
        keyed + "'ignore-non-persisted-options' = 'false', 'ignoredelete' = 'true')": "ignoredelete",
    }.items():
        assert cause in shell.refusal(statement)
    assert shell.names("SHOW TABLES") == ["a"]


@both_servers
def test_a_ctas_gets_its_own_and_the_catalogs_properties_and_keeps_them_through_a_new_table(
    sync, shell, sink
):
    sync.source.execute(PARCELS)
    defaults = {
        "binlog": "true",
        "cdcMode": "true",
        "connectionPoolName": "p",
        "table_property.binlog.ttl": "600",
    }
    sync.write(
        f"""CREATE TABLE IF NOT EXISTS dst.{sink.name}.parcels
            WITH ({HOLOGRES}, 'table_property.clustering_key' = 'grams') AS TABLE src.parcels""",
        target_options=defaults,
    ).settle()
    sink.execute("GRANT SELECT ON parcels TO PUBLIC")
    sync.source.execute("ALTER TABLE parcels MODIFY grams INT NOT NULL")

    assert sync.settle() == ["parcels"]
    assert [event for event in sync.seen.events if "again" in event] == [
        "Copying again: column grams became INT, which Hologres cannot do in place."
    ]
    assert properties(shell, "parcels") == {"binlog.ttl": "600", "clustering_key": "grams"}
    assert sink.execute("SELECT has_table_privilege('public', 'parcels', 'SELECT')") == [(True,)]
    report = check(sync.plan)
    assert ("standing in" in " ".join(report.passed)) == (not hasattr(sink, "guard"))
    assert "set_table_property" in report.statements[-1]


def test_a_cdas_fills_a_schema_and_the_tables_that_were_made_beforehand(sync, shell, sink):
    sync.source.execute(
        f"{PARCELS}; CREATE TABLE vans (id INT PRIMARY KEY); CREATE TABLE depots LIKE parcels"
    )
    sync.source.execute("INSERT INTO vans VALUES (1); INSERT INTO depots SELECT * FROM parcels")
    shell.run(
        f"""CREATE TABLE `ods.parcels` (id BIGINT, Town STRING, PRIMARY KEY (id) NOT ENFORCED)
            WITH ({HOLOGRES}, 'table_property.orientation' = 'row');
            CREATE TABLE `ods.depots` (id INT) WITH ({HOLOGRES}, 'table_property.clustering_key' = 'id')"""
    )
    sync.write(
        f"""CREATE DATABASE IF NOT EXISTS dst.{sink.name} WITH ('sink.parallelism' = '3', 'schemaname' = 'ods')
            AS DATABASE src.{sync.source.name}"""
    ).once()

    assert [sync.difference(name, f"ods.{name}") for name in ("parcels", "vans", "depots")] == ["", "", ""]
    assert properties(shell, "`ods.parcels`") == {"orientation": "row"}
    assert properties(shell, "`ods.depots`") == {"clustering_key": "id"}


def test_normalized_types_let_the_source_widen_with_no_copy(sync):
    sync.source.execute(PARCELS)
    sync.write("CREATE TABLE parcels WITH ('enableTypeNormalization' = 'true') AS TABLE src.parcels").once()
    sync.source.execute(
        "ALTER TABLE parcels MODIFY grams BIGINT, MODIFY Town TEXT; UPDATE parcels SET grams = 1e10"
    )

    assert sync.settle() == []


def test_types_and_names_are_those_that_lose_nothing(sync):
    sync.source.execute(
        """CREATE TABLE t (a DECIMAL(18, 0), b DECIMAL(19, 0), c DECIMAL(4, 1), d TIMESTAMP(3) NULL,
                           e TIMESTAMP(4) NULL, f TIME, g DECIMAL(39, 0), hg_h INT, PRIMARY KEY (a, b, c));
           INSERT INTO t (a, b, c, hg_h) VALUES (1, 2, 3, 4)"""
    )
    sync.once()
    sync.source.execute("UPDATE t SET hg_h = 5")
    sync.once()

    times = ["timestamp with time zone", "timestamp without time zone"]
    assert list(sync.columns("t").values()) == ["bigint", "text", "text", *times, "text", "text", "integer"]
    assert sync.target.execute("SELECT * FROM t") == [(1, "2", "3.0", None, None, None, None, 5)]


def test_other_shards_keys_are_respelt_when_one_gains_digits(sync):
    for name in ("s1", "s2"):
        sync.source.execute(
            f"CREATE TABLE {name} (id DECIMAL(9, 0) PRIMARY KEY); INSERT INTO {name} VALUES (1), (2)"
        )
    sync.write("CREATE TABLE merged AS TABLE src.`s[12]`").once()
    for scale in (1, 3):
        sync.source.execute(f"ALTER TABLE s1 MODIFY id DECIMAL(20, {scale})")
        sync.once()
    sync.source.execute("DELETE FROM s2 WHERE id = 1")

    assert sync.once() == []
    assert sync.rows("merged", "_table_name id") == [("s1", "1.000"), ("s1", "2.000"), ("s2", "2.000")]


def test_tables_that_hologres_cannot_hold_are_parked_with_the_cause(sync):
    sync.source.execute(f"{PARCELS}; INSERT INTO parcels (id) VALUES (3)")
    for name in ("a", "b", "c"):
        sync.source.execute(f"CREATE TABLE {name} (id INT PRIMARY KEY, v INT)")
    sync.source.execute("ALTER TABLE a DROP PRIMARY KEY")
    notes = sync.write(
        """CREATE TABLE parcels PARTITIONED BY (Town) AS TABLE src.parcels;
           CREATE TABLE a AS TABLE src.a;
           CREATE TABLE b PARTITIONED BY (id, v) AS TABLE src.b;
           CREATE TABLE c WITH ('table_property.bitmap_columns' = 'w') AS TABLE src.c"""
    ).attempt()

    assert "id = 3 has NULL in Town" in notes["parcels"]
    assert "primary key" in notes["a"]
    assert "several columns" in notes["b"]
    assert "names the column w" in notes["c"]


def test_a_view_that_prevents_a_new_table_is_named(sync):
    sync.source.execute(PARCELS)
    sync.once()
    sync.target.execute("CREATE VIEW heavy AS SELECT id FROM parcels")
    sync.source.execute("ALTER TABLE parcels MODIFY grams INT")

    assert "view heavy" in sync.attempt()["parcels"]
    assert sync.rows("heavy", "id") == [(1,), (2,)]
    sync.target.execute("DROP VIEW heavy")
    assert sync.settle() == ["parcels"]


def test_options_are_checked_when_the_script_is_read(sync):
    strict = {"ignore-non-persisted-options": "false"}
    for given, catalog, cause in [
        ("'mutatetype' = 'insertorignore'", strict, "'mutatetype' cannot be given here"),
        (HOLOGRES, {**strict, "binlog": "true"}, "'binlog' cannot be given here"),
        (HOLOGRES, {"catalog.table.metadata-columns": "hg_binlog_lsn"}, "can only be sources"),
        ("'ignoreNullWhenUpdate' = 'true'", {}, "unlike the source"),
        ("'schemaname' = 'holo_x'", {}, "Choose another schema"),
        ("'connector' = 'jdbc'", {}, "'hologres'"),
    ]:
        sync.write(f"CREATE TABLE t WITH ({given}) AS TABLE src.t", target_options=catalog)
        with pytest.raises(SyncError, match=cause):
            _ = sync.plan


def test_options_that_both_sides_have_go_to_the_right_one(sync):
    sync.write(
        "CREATE TABLE t WITH ('property-version' = '1', 'catalog.table.metadata-columns' = 'op_ts') AS TABLE src.t",
        target_options={"username": "BASIC$etl"},
    )
    (route,) = sync.plan.routes

    assert (route.settings.flags, route.settings.metadata) == ("boolean-while-true", ("op_ts",))
    assert "BASIC$etl@" in route.target.key
