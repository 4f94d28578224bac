import pytest

from sync_project.model.schema import TableName
from sync_project.model.settings import Flags, MappingSettings

pytestmark = pytest.mark.usefixtures("connect_returns_arguments")

CHUNK = "'scan.incremental.snapshot.chunk.size'"


def ctas(name="t", options="", hint="", source="shop", target="dw"):
    return f"CREATE TABLE {target}.{name} WITH ({options}) AS TABLE {source}.t /*+ OPTIONS({hint}) */;\n"


def test_options_layer_from_catalog_to_set_to_with_to_hint(folder):
    catalog = folder.like("shop", "shop").replace("(", f"({CHUNK}='1', ")
    statements = [ctas("a"), f"SET {CHUNK}='2';", ctas("b"), ctas("c", f"{CHUNK}='3'")]
    statements += [ctas("d", f"{CHUNK}='3'", f"{CHUNK.upper()}='4'"), ctas("e")]
    plan = folder.plan(catalog + "".join(statements))
    assert [route.settings.chunk_rows for route in plan.routes] == [1, 2, 3, 4, 2]


def test_options_reach_the_mapping(folder):
    assert folder.route(ctas()).settings == MappingSettings(flush_seconds=0)
    assert folder.route("CREATE DATABASE dw.a AS DATABASE shop.b").settings.creates_database
    route = folder.route(
        """SET 'execution.checkpointing.interval'='1 min'; SET 'execution.checkpointing.mode'='EXACTLY_ONCE';
        CREATE TABLE dw.t COMMENT 'Orders' WITH ('sink.buffer-flush.interval-ms'='2500',
        'sink.parallelism'='5')
        AS TABLE shop.t /*+ OPTIONS('sink.existing-rows'='Replace', 'property-version'='1',
        'connector'='mysql-cdc', 'database-name'='main', 'table-name'='t') */"""
    )
    (mapping,) = route.mappings(route.sources[0], {TableName("main", "t")})
    assert mapping.settings == MappingSettings(
        flush_seconds=2.5, flags=Flags.INTEGER, replace_existing_rows=True, comment="Orders"
    )


def test_with_reaches_the_target_and_the_hint_the_source(folder):
    plan = folder.plan(
        ctas(options="'username'='w', 'endpoint'='[::1]:6'", hint="'username'='h', 'port'='7'")
    )
    assert [plan.sources[0].key, plan.targets[0].key] == ["mysql://h@db1:7", "postgres://w@[::1]:6/lake"]


def test_statements_on_one_server_share_an_endpoint_with_the_strictest_limits(folder):
    plan = folder.plan(
        folder.like("shop", "again").replace("db1", "DB1")
        + ctas("a")
        + ctas("b", hint="'server-id'='10-12', 'connection.pool.size'='8', 'ssl-mode'='required'")
        + ctas(
            "c", hint="'server-id'='20', 'connection.pool.size'='6', 'ssl-mode'='disabled'", source="again"
        )
        + ctas("d", hint="'scan.snapshot.rows-per-second'='50'")
    )
    (source,) = plan.sources
    catalog, options, *_, secrets = source.connect()
    assert (catalog, secrets) == ("shop", {"hunter2"})
    assert (options.server_ids, options.snapshot_connections) == (range(10, 13), 6)
    assert (options.ssl_mode, options.rows_per_second) == ("required", 50)
    assert [route.sources[0].catalog for route in plan.routes] == ["shop", "shop", "again", "shop"]


def test_targets_are_shared_by_server_user_and_database_but_keep_their_labels(folder):
    plan = folder.plan(
        folder.like("dw", "bi").replace("dw1", "dw1:5432")
        + ctas("a")
        + ctas("b", target="bi")
        + ctas("other.c")
    )
    assert [target.connect()[2] for target in plan.targets] == ["lake", "other"]
    mappings = [route.mappings(plan.sources[0], {TableName("main", "t")})[0] for route in plan.routes]
    assert [mapping.label for mapping in mappings] == [
        ("dw", "lake", "a"),
        ("bi", "lake", "b"),
        ("dw", "other", "c"),
    ]


def test_overrides_replace_catalog_options_but_not_hints(folder):
    plan = folder.plan(
        ctas(hint="'port'='1'"), {"shop": {"Hostname": "db2", "port": "2"}, "unused": {"a": "b"}}
    )
    assert plan.sources[0].key == "mysql://cdc@db2:1"


def test_certificate_files_are_found_from_the_project_folder(folder):
    path = folder.write("tls/ca.pem", "")
    _, options, *_ = folder.plan(ctas(hint="'ssl-ca'='tls/ca.pem'")).sources[0].connect()
    assert (options.ssl_ca, options.ssl_mode) == (path, "verify-ca")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (
            ctas(options="'schema-name'='a'"),
            "1:25: The option 'schema-name' is not known here.",
        ),
        (ctas(hint="'serverid'='1'"), "Did you mean 'server-id'?"),
        (ctas(hint="'server–id'='1'"), "not ASCII"),
        (ctas(options="'hostname'='a'"), "given by 'endpoint'"),
        (ctas(hint="'port'='http'"), "The value of 'port' is not valid. Give a whole number"),
        (ctas(hint="'ssl-ca'='nowhere.pem'"), "readable file"),
        (ctas(hint="'table-name'='u'"), "another table"),
        (ctas(source="shop.main", hint="'database-name'='old'"), "another database"),
        (ctas(hint="'scan.startup.specific-offset.skip-rows'='1'"), "between transactions"),
        (ctas("a") + ctas("b", hint="'password'='other'"), "another value at catalogs/shop.sql:1:"),
        ("SET 'execution.checkpointing.intervall'='1s'", "Did you mean 'execution.checkpointing.interval'?"),
        ("SET 'execution.checkpointing.interval'='soon'", "a unit"),
        ("SET 'execution.runtime-mode'='once'", "--once"),
        ("SET 'sink.existing-rows'='keep'", "'refuse' or 'replace'"),
        ("CREATE CATALOG a WITH ('hostname'='b')", "no 'type'"),
        ("CREATE CATALOG a WITH ('type'='kafka')", "'kafka' is not supported"),
        ("CREATE CATALOG a WITH ('type'='mysql', 'user'='b')", "Did you mean 'username'?"),
        ("CREATE CATALOG `../a` WITH ('type'='mysql')", "only letters"),
        (
            "CREATE CATALOG shop WITH ('type'='mysql', 'hostname'='a', 'username'='b');" + ctas(),
            "lacks 'password' and 'default-database'",
        ),
    ],
)
def test_a_wrong_option_is_refused_where_it_is_written(folder, script, words):
    assert words in folder.refusal(script)


def test_the_fingerprint_follows_meaning_and_not_spelling(folder):
    script = folder.like("dw", "dw") + ctas(options="'sink.existing-rows'='replace'", hint="'server-id'='5'")
    same = [
        "-- note\r\n" + script.replace(" ", "\n  ").lower(),
        script.replace("'replace'", "'REPLACE'").replace("'postgres'", "'Postgres'").replace("shop", "SHOP"),
        script.replace("dw.t", "dw.lake.`public.t`").replace("TABLE dw", "TABLE IF NOT EXISTS dw"),
        "SET 'parallelism.default'='2';" + script.replace("'password'=''", "'password'='new'"),
    ]
    changes = [("dw.t", "dw.T"), ("shop.t", "shop.u"), ("replace", "refuse"), ("'5'", "'6'"), ("dw1", "dw2")]
    different = [script.replace(*change) for change in changes]
    assert len({folder.plan(text).fingerprint for text in [script, *same]}) == 1
    assert len({folder.plan(text).fingerprint for text in [script, *different]}) == 1 + len(changes)
