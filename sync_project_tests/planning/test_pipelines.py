from pathlib import Path

import pytest

from sync_project.model.errors import SyncError
from sync_project.model.schema import Listing, TableName
from sync_project.model.settings import Flags, Metadata, SchemaChangeBehavior, StartupMode

SOURCE = """source:
  type: mysql
  hostname: db1
  username: cdc
  password: ${secret_values.shop}
"""
SINKS = {
    "postgres": "  endpoint: dw1\n  username: etl\n  password: 0123\n  dbname: lake\n",
    "hologres": "  endpoint: dw1\n  username: etl\n  password: x\n  dbname: lake\n",
    "starrocks": "  jdbc-url: jdbc:mysql://fe:9030\n  load-url: fe:8030\n  username: etl\n  password: ''\n",
    "duckdb": "  path: lake.duckdb\n",
}


def text(rest="", tables=r"b.\.*", sink="postgres", source=""):
    """`rest` goes on from the sink's block."""
    return f"{SOURCE}  tables: {tables}\n{source}sink:\n  type: {sink}\n{SINKS[sink]}{rest}"


def plan(folder, content):
    return folder.project.plan(folder.write("syncs/a.yaml", content))


def refusal(folder, content):
    with pytest.raises(SyncError) as caught:
        plan(folder, content)
    assert caught.value.place and caught.value.remedy
    return str(caught.value)


def tables_of(names):
    return frozenset(TableName(*name.split(".", 1)) for name in names.split())


def mappings(planned, names):
    return [each for r in planned.routes for each in r.mappings(r.sources[0], tables_of(names))]


def feeds(planned, names):
    """A + marks a shard."""
    return " ".join(f"{m.table}>{m.target_table}{'+' * bool(m.shard)}" for m in mappings(planned, names))


def missing(planned, names):
    route = planned.routes[0]
    return route.missing({route.sources[0]: Listing(tables=tables_of(names), views=frozenset())})


def routes(*rules):
    return "route:\n" + "".join(
        f"  - source-table: {source}\n    sink-table: {sink}\n" + "    replace-symbol: <>\n" * ("<>" in sink)
        for source, sink in rules
    )


def transform(*lines):
    return "transform:\n  - source-table: b.t\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize("sink", SINKS)
def test_a_table_keeps_its_id(folder, sink):
    planned = plan(folder, text(sink=sink))

    assert feeds(planned, "b.t b.u c.t mysql.user") == "b.t>b.t b.u>b.u"
    assert planned.routes[0].settings.creates_database


def test_dots_part_and_escaped_dots_match(folder):
    tables = r"a.t_\.{1,2}, B[0-9].x|y, \.*.user"
    planned = plan(folder, text(tables=tables, source="  tables.exclude: b2.y\n"))

    found = mappings(planned, "a.t_1 a.t_123 b1.x b1.y b2.y b1.xy mysql.user c.user")
    assert [str(each.table) for each in found] == ["a.t_1", "b1.x", "b1.y", "c.user"]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([("b.t1", "o.x")], "b.t1>o.x b.t2>b.t2 c.t1>c.t1"),
        ([("B.T1", "x")], "b.t1>public.x b.t2>b.t2 c.t1>c.t1"),
        ([(r"b.\.*", "o.r_<>")], "b.t1>o.r_t1 b.t2>o.r_t2 c.t1>c.t1"),
        ([(r"\.*.\.*", "o.<>")], "b.t1>o.t1+ b.t2>o.t2+ c.t1>o.t1+"),
        ([(r"b.\.*", "o.<>"), (r"c.\.*", "o.<>")], "b.t1>o.t1+ b.t2>o.t2+ c.t1>o.t1+"),
        ([(r"c.t\.*", "o.x")], "b.t1>b.t1 b.t2>b.t2 c.t1>o.x+"),
        ([(r"b\.*", "o.x")], "b.t1>o.x+ b.t2>o.x+ c.t1>c.t1"),
        ([("b.t1", "o.x"), ("c.t1", "o.x")], "b.t1>o.x+ b.t2>b.t2 c.t1>o.x+"),
        ([("b.t1, b.t2", "o.x")], "b.t1>o.x+ b.t2>o.x+ c.t1>c.t1"),
        ([(r"(\.*).t(\d)", "s_$1.n$2")], "b.t1>s_b.n1 b.t2>s_b.n2 c.t1>s_c.n1"),
        ([(r"(\.*).t(\d)", "o.n$2")], "b.t1>o.n1+ b.t2>o.n2+ c.t1>o.n1+"),
        ([(r"(?:b).(?<n>t\d)", "o.${n}")], "b.t1>o.t1+ b.t2>o.t2+ c.t1>c.t1"),
        ([("b.t1", "o.x"), ("b.t1", "o.y"), ("b.t1", "o.y")], "b.t1>o.x b.t1>o.y b.t2>b.t2 c.t1>c.t1"),
    ],
)
def test_a_route_that_can_merge_makes_shards_from_the_first_table_on(folder, rules, expected):
    planned = plan(folder, text(routes(*rules), tables=r"\.*.\.*"))

    assert feeds(planned, "b.t1 b.t2 c.t1") == expected
    assert missing(planned, "b.t1 b.t2 c.t1") is None


def test_one_database_needs_no_shards_to_keep_its_names(folder):
    assert feeds(plan(folder, text(routes((r"\.*.\.*", "o.<>")))), "b.t") == "b.t>o.t"


def test_the_first_route_alone(folder):
    rules = routes(("b.t", "o.x"), (r"b.\.*", "o.<>")) + "pipeline:\n  route-mode: FIRST_MATCH\n"

    assert feeds(plan(folder, text(rules)), "b.t b.u") == "b.t>o.x b.u>o.u"


@pytest.mark.parametrize(
    ("rest", "names"),
    [
        (routes(("b.t", "b.u")), "b.t b.u"),
        (routes((r"b.t\d", "b.u")), "b.t1 b.u"),
        ("  sink.lower-case-names: true\n", "b.T b.t"),
    ],
)
def test_tables_that_meet_by_chance_are_refused(folder, rest, names):
    assert "would both be named" in str(missing(plan(folder, text(rest)), names))


def test_tables_that_are_not_there(folder):
    assert "Did you mean `b.orders`?" in str(missing(plan(folder, text(tables="b.order")), "b.orders"))
    assert "selects no table" in str(missing(plan(folder, text()), "c.t"))


def test_starrocks_has_a_route_for_each_database(folder):
    rules = routes((r"s_\d+.\.*", "merged.<>"), ("b.t", "ods.t"))
    planned = plan(folder, text(rules, r"b.\.*, s_\d+.\.*", "starrocks"))

    assert [target.database for target in planned.targets] == ["b", "merged", "ods"]
    assert feeds(planned, "b.t b.u s_1.v") == "b.u>b.u s_1.v>merged.v+ b.t>ods.t"


def test_starrocks_takes_a_pattern_that_lists_its_databases(folder):
    planned = plan(folder, text(tables="eu|us.t, s_(a|b)[1-2].t", sink="starrocks"))

    assert [target.database for target in planned.targets] == ["eu", "s_a1", "s_a2", "s_b1", "s_b2", "us"]


def test_our_own_options_pass_through(folder):
    source = "  columns.hash: t.mail\n  columns.hash.salt: ${secret_values.shop}\n"
    planned = plan(folder, text(transform("table-options: sink.mode=history"), source=source))

    t, u = (each.settings for each in mappings(planned, "b.t b.u"))
    assert (t.keeps_history, u.keeps_history, u.column_rules.salt) == (True, False, "hunter2")


def test_starrocks_tables_take_buckets_and_properties(folder):
    rest = "  table.create.num-buckets: 4\n  table.create.properties.replication_num: 3\n"
    planned = plan(
        folder, text(rest + transform("table-options: replication_num=1, comment=Hi"), sink="starrocks")
    )

    own, other = (dict(each.settings.table_options)["clauses"] for each in mappings(planned, "b.t b.u"))
    assert other == r'"BUCKETS 4 PROPERTIES (\"replication_num\" = \"3\")"'
    assert own == other.replace("3", "1")


def test_a_table_follows_its_first_transform(folder):
    rules = transform(
        r"projection: \*, __data_event_type__ AS op, op_ts",
        "primary-keys: Id, `N`",
        "partition-keys: N",
        "table-options: comment=a, b;mutatetype=insertorignore",
        "table-options.delimiter: ';'",
        "converter-after-transform: SOFT_DELETE",
    )
    rest = f"  sink.lower-case-names: true\n{rules}  - source-table: b.t|u\n    filter: id > 1\n"
    t, u, v = mappings(plan(folder, text(rest, source="  metadata.list: op_ts\n")), "b.t b.u b.v")

    assert (t.settings.key, t.settings.partitioned_by, t.settings.comment) == (("id", "n"), ("n",), "a, b")
    assert t.settings.metadata == (Metadata.TIME, Metadata.OPERATION)
    assert (t.settings.soft_delete, t.settings.mutation) == (True, "insertorignore")
    assert (u.settings.soft_delete, u.settings.metadata, bool(u.query), v.query) == (False, (), True, None)


def test_options_have_their_effect(folder):
    source = "  treat-tinyint1-as-boolean.enabled: false\n  scan.snapshot.fetch.size: 9\n  name: In\n"
    rest = "pipeline:\n  parallelism: 2\n  execution.runtime-mode: BATCH\n  schedule.cron: '@daily'\n"
    planned = plan(folder, text(rest + "  schema.change.behavior: try_evolve\n", source=source))

    settings = planned.routes[0].settings
    assert (settings.flags, settings.startup.mode) == (Flags.INTEGER, StartupMode.SNAPSHOT)
    assert (settings.behavior, planned.schedules.materialize) == (SchemaChangeBehavior.EVOLVE, "0 0 * * *")
    assert planned.schedules.parallelism == 2


def test_drops_can_be_left_out(folder):
    rest = "  exclude.schema.changes: [drop]\npipeline:\n  schema.change.behavior: evolve\n"

    assert plan(folder, text(rest)).routes[0].settings.behavior is SchemaChangeBehavior.KEEP_DROPPED


def test_secrets_variables_and_digits_stay_as_typed(folder, monkeypatch, connect_returns_arguments):
    monkeypatch.setenv("SYNC_VAR_DB", "b")
    monkeypatch.setenv("SYNC_VAR_WHO", "it's: #")
    planned = plan(folder, text(transform("filter: who = '${vars.who}'"), tables="${vars.db}.t"))

    assert planned.sources[0].connect()[1].password.get_secret_value() == "hunter2"
    assert planned.targets[0].connect()[1].password.get_secret_value() == "0123"
    assert (
        planned.fingerprint
        == plan(folder, text(transform("filter: \"who = 'it''s: #'\""), "b.t")).fingerprint
    )


def test_the_fingerprint_follows_the_rules(folder):
    rests = ["", routes(("b.t", "o.t")), routes(("b.t", "o.u")), "  schemaname: public\n"]
    rests += [
        transform(line) for line in ("filter: a > 1", "filter: a > 2", "projection: a", "primary-keys: a")
    ]

    assert len({plan(folder, text(rest)).fingerprint for rest in rests}) == len(rests)


@pytest.mark.parametrize(
    "save",
    [
        lambda t: t.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda t: t.replace("\n", "\r\n").encode("utf-16"),
        lambda t: t.replace(": ", ":\t").replace("\n", " \t\n").encode(),
        lambda t: f"# note\n---\n{t.rstrip()}".encode(),
    ],
)
def test_a_file_means_the_same_however_it_is_saved(folder, save):
    content = text(transform(r"projection: \*, 'é' AS e", "filter: |", "  a > 1", "  AND b > 2"))

    assert plan(folder, save(content)).fingerprint == plan(folder, content).fingerprint


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "1:1: The pipeline is empty"),
        ("- a", "Expected the keys"),
        (SOURCE, "has no 'sink'"),
        (text().replace("  hostname: db1\n", ""), "lacks 'hostname'"),
        (text("routes: []"), "13:1: The key 'routes' is not known in a pipeline file. Did you mean 'route'?"),
        (text("  dbname: other"), "13:3: This key is already given at syncs/a.yaml:12:3"),
        (text("\tschemaname: x"), "tab"),
        (text().replace("type: mysql", "type:\xa0mysql"), "no-break space"),
        (text("---\nsource:"), "its own file"),
        (text("pipeline: " + "[" * 100), "limit"),
        (text("a: &a [x]\nb: [" + "*a," * 200 + "]"), "limit"),
        (text("# é").encode("cp1252"), "UTF-8"),
        (text().replace("type: postgres", "type: doris"), "8:3: A sink of type 'doris'"),
        (text(tables="b.*"), "6:11: The pattern is not a valid"),
        (text(tables="b..*"), "one dot between"),
        (text(tables=r'"b.\.*"'), "single quotes"),
        (text(tables="mysql.user"), "system database"),
        (text(tables=r"b\d.t", sink="starrocks"), "must be plain from the file"),
        (
            text(source="  debezium.skipped.operations: d\n"),
            "7:3: This value of 'debezium.skipped.operations'",
        ),
        (text(source="  schema-change.enabled: false\n"), "schema-change.enabled: false"),
        (text(source="  prot: 1\n"), "Did you mean 'port'?"),
        (text("  exclude.schema.changes: [truncate.table]"), "leaves out truncate.table"),
        (text("pipeline:\n  schema.change.behavior: ignore"), "ignore' is not supported"),
        (text("pipeline:\n  user-defined-function:\n    - name: f"), "needs a JVM"),
        (text("pipeline:\n  local-time-zone: Mars"), "14:3"),
        (text(routes(("b.*", "o.t"))), "can match no table"),
        (text(routes(("b.t", "a.b.c"))), "no table id"),
        (text(routes(("b.t", "o.$1"))), "no group 1"),
        (text(routes(("b.t", "_sync.t"))), "kept for the state"),
        (text(transform("projection: *, a")), r"\*"),
        (text(transform("projection: a, nope(b) AS c")), "15:20: The function NOPE"),
        (text(transform("projection: a + 1")), "has no name"),
        (text(transform("projection: a, b AS A")), "twice"),
        (text(transform("filters: a")), "Did you mean 'filter'?"),
        (text(transform("filter: a = '${secret_values.shop}'")), "cannot come from a secret"),
        (text(transform("table-options: endpoint=x")), "'endpoint' is not known here"),
        (
            text(transform("filter: a = 1") + "  - source-table: b.t\n    filter: a = 2"),
            "only its first rule",
        ),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_refusals(folder, content, expected):
    assert expected in refusal(folder, content)


@pytest.mark.parametrize(
    "line", [": !s3cret", ": &s3cret", ": *s3cret", ":s3cret", ": 's3cret", ": a: s3cret"]
)
def test_a_password_that_yaml_misreads_is_refused_and_not_shown(folder, line):
    assert "s3cret" not in refusal(folder, text().replace(": 0123", line))


def test_pipelines_are_scripts_and_may_not_share_a_name(folder):
    paths = [folder.write(f"syncs/{name}", text()) for name in ("a.yaml", "b.YML", "b.sql", "c.txt")]

    assert folder.project.scripts() == paths[:3]
    assert [catalog.name for catalog in folder.project.catalogs(paths[0])] == ["a_source", "a_sink"]
    with pytest.raises(SyncError, match="More than one script is named b"):
        folder.project.plan(paths[1])


def test_the_manuals_example(folder, monkeypatch):
    monkeypatch.setenv("SYNC_SECRET_DW", "x")
    page = (Path(__file__).parents[2] / "docs" / "pipelines.md").read_text(encoding="utf-8")

    planned = plan(folder, page.partition("```yaml\n")[2].partition("```")[0])
    assert feeds(planned, "shop.orders shop.tmp_1") == "shop.orders>ods.raw_orders"
