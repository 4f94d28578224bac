from dataclasses import replace

import pytest

from sync_project.connectors.registry import CONNECTORS
from sync_project.frontends.sql.parser import parse_script
from sync_project.model.schema import TableName
from sync_project.model.settings import Mutation
from sync_project.planning.dimensions import cache_of

INSERT = "INSERT INTO dw.lake.t SELECT id FROM shop.main.a"
JOIN = """INSERT INTO dw.lake.t SELECT e.id FROM shop.main.a e
          JOIN {} FOR SYSTEM_TIME AS OF e.proctime AS w ON e.id = w.id"""
ROCKS = "CREATE CATALOG sr WITH ('type'='starrocks', 'endpoint'='sr1', 'username'='u', 'password'='', 'dbname'='d');"


def mappings(route, *tables):
    return route.mappings(route.sources[0], [TableName(*name.split(".")) for name in tables])


def test_inserts_share_a_table_and_read_logical_tables(folder):
    first, second = folder.plan(
        f"""BEGIN STATEMENT SET; {INSERT};
            INSERT INTO dw.lake.t /*+ OPTIONS('ignoredelete'='true') */ (id, b)
            SELECT id, b FROM shop.`db.*`.`user.*` /*+ OPTIONS('server-id'='6000-6018') */; END"""
    ).routes
    assert [(mapping.label, mapping.settings.shares_table) for mapping in mappings(first, "main.a")] == [
        (("dw", "lake", "t"), True)
    ]
    shards = mappings(second, "db1.user1", "db2.user1", "main.a")
    assert [mapping.partition for mapping in shards] == ["db1.user1", "db2.user1"] and shards[0].query
    assert (second.settings.insert_columns, second.settings.ignore_deletes) == (("id", "b"), True)


def test_a_ctas_takes_computed_columns_and_a_key(folder):
    route = folder.route(
        "CREATE TABLE dw.t (PRIMARY KEY (c) NOT ENFORCED) AS TABLE shop.a ADD COLUMN c AS id + 1"
    )
    (mapping,) = mappings(route, "main.a")
    assert (mapping.settings.key, mapping.query.adds) == (("c",), ("c",))


def test_the_fingerprint_follows_the_query_and_its_time_zone(folder):
    dated = f"{INSERT} WHERE CAST(seen AS DATE) = DATE '2025-01-01'"
    texts = [INSERT, dated, f"SET 'table.local-time-zone'='Asia/Tokyo'; {dated}"]
    assert len({folder.plan(text).fingerprint for text in texts}) == 3
    assert folder.plan(INSERT.replace(" ", "\n ")).fingerprint == folder.plan(INSERT).fingerprint


def test_a_hint_speaks_of_the_table_before_it(folder):
    route = folder.route(
        """INSERT INTO dw.lake.t /*+ OPTIONS('mutatetype'='insertorignore') */
           SELECT id FROM dw.raw.a /*+ OPTIONS('schemaname'='ods') */"""
    )
    (mapping,) = mappings(route, "ods.a", "public.a")
    assert (mapping.source_label, mapping.label) == (("dw", "raw", "ods.a"), ("dw", "lake", "t"))
    assert mapping.settings.mutation is Mutation.IGNORE


def test_each_database_and_way_of_reading_has_its_own_source(folder, monkeypatch):
    postgres = CONNECTORS["postgres"]
    recording = replace(postgres.source, connect=lambda *arguments: arguments[2:4])
    monkeypatch.setitem(CONNECTORS, "postgres", replace(postgres, source=recording))
    sources = ["x.a", "x.`s.b`", "y.a", "x.a /*+ OPTIONS('binlog'='true') */"]
    text = "".join(f"INSERT INTO shop.main.t{n} SELECT id FROM dw.{each};" for n, each in enumerate(sources))
    plan = folder.plan(text)
    assert [route.settings.batch for route in plan.routes] == [True, True, True, False]
    assert [source.connect()[0] for source in plan.sources] == ["x", "y", "x"]
    consumer = plan.sources[2].connect()[1]
    assert folder.plan(text + INSERT.replace("dw.lake", "shop.main")).sources[2].connect()[1] == consumer
    assert folder.plan(text.replace("shop.main", "shop.other")).sources[2].connect()[1] != consumer


def test_a_dimension_counts_among_the_catalogs_of_a_script(folder):
    script = folder.write("syncs/a.sql", folder.like("dw", "dims") + JOIN.format("dims.d.`ods.people`"))
    assert [catalog.name for catalog in folder.project.catalogs(script)] == ["shop", "dims", "dw"]
    assert folder.project.plan(script).routes[0].dimensions == (("dims", "d", "ods.people"),)


@pytest.mark.parametrize(
    ("hint", "cache"),
    [
        ("'lookup.cache'='PARTIAL'", (10_000, 10)),
        ("'lookup.partial-cache.max-rows'='5', 'lookup.partial-cache.expire-after-write'='1 min'", (5, 60)),
        ("'lookup.cache.max-rows'='7', 'lookup.cache.ttl'='2s'", (7, 2)),
        ("'cache'='LRU', 'cacheSize'='9', 'cacheTTLMs'='500'", (9, 0.5)),
        ("'cache'='None', 'cacheSize'='9'", (0, 10)),
        ("'port'='1'", (0, 10)),
    ],
)
def test_each_spelling_of_a_cache_is_read(hint, cache):
    (statement,) = parse_script(f"DESCRIBE t /*+ OPTIONS({hint}) */", "a.sql")
    assert cache_of(statement.hints) == cache


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{INSERT}; CREATE TABLE dw.lake.t AS TABLE shop.b", "both feed"),
        (f"SET 'sink.soft-delete'='true'; {INSERT}", "does not apply to INSERT INTO"),
        (f"SET 'table.local-time-zone'='Mars'; {INSERT}", "Europe/Paris"),
        (f"{INSERT}\n/*+ OPTIONS('server-di'='1') */", "a.sql:2:13: The option 'server-di'"),
        (f"{INSERT} /*+ OPTIONS('ignoredelete'='true') */", "after the target"),
        ("INSERT INTO dw.t SELECT 1", "FROM"),
        (f"{INSERT} {INSERT}", "semicolon"),
        ("INSERT INTO dw.t (a, a) SELECT 1", "twice"),
        ("INSERT INTO dw.t VALUES (1)", "sync-project sql"),
        ("SELECT * FROM shop.a", "sync-project sql"),
        ("CREATE TABLE shop.main.t AS TABLE shop.main.a", "use INSERT INTO"),
        ("CREATE TABLE dw.lake.t AS TABLE dw.lake.a", "use INSERT INTO"),
        (ROCKS + "CREATE TABLE sr.d.t WITH ('ignoredelete'='true') AS TABLE shop.a", "only for INSERT"),
        (JOIN.format("shop.main.b /*+ OPTIONS('lookup.cach'='NONE') */"), "Did you mean 'lookup.cache'"),
        (JOIN.format("shop.main.b /*+ OPTIONS('lookup.cache'='SOME') */"), "'none' or 'partial'"),
    ],
)
def test_an_insert_that_cannot_work_is_refused(folder, text, message):
    assert message in folder.refusal(text)
