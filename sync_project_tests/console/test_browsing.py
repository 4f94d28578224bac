from sync_project.frontends.description import Name
from sync_project.model.errors import Place
from sync_project_tests.console.shell import mysql_catalog, postgres_catalog


def preview(shell, *parts):
    return shell.console.preview(Name(parts, Place("typed", 1, 1)), 5).rows


def test_a_mysql_table_is_shown_in_flinks_terms_and_a_view_is_not(shell, source):
    source.execute(
        """CREATE TABLE `a%b` (id BIGINT UNSIGNED PRIMARY KEY, ok TINYINT(1) NOT NULL COMMENT 'fine', body TEXT,
               seen TIMESTAMP(3) NULL, raw BLOB, bits BIT(9), spot POINT) COMMENT 'all of it';
           CREATE TABLE axb (id INT); CREATE VIEW v AS SELECT 1 AS one;
           INSERT INTO `a%b` VALUES (1, 1, REPEAT('x', 999), NULL, 0xff00, 5, POINT(1, 2))"""
    )
    shell.run(mysql_catalog(source, more=", 'catalog.table.metadata-columns'='op_ts;table_name'"))
    assert shell.names("USE CATALOG src; SHOW TABLES") == ["a%b", "axb"]
    assert shell.names(r"SHOW TABLES LIKE 'a\%_'") == ["a%b"]
    assert shell.names(f"SHOW TABLES IN src.{source.name} NOT LIKE '%x%'") == ["a%b"]
    assert shell.names("SHOW CURRENT DATABASE") == [source.name]
    assert [row[:6] for row in shell.run("DESCRIBE `a%b`").rows] == [
        ("id", "DECIMAL(20, 0)", False, "PRI(id)", None, None),
        ("ok", "BOOLEAN", False, None, None, "fine"),
        ("body", "STRING", True, None, None, None),
        ("seen", "TIMESTAMP_LTZ(3)", True, None, None, None),
        ("raw", "BYTES", True, None, None, None),
        ("bits", "BINARY(2)", True, None, None, None),
        ("spot", "BYTES", True, None, None, None),
        ("op_ts", "TIMESTAMP_LTZ(3)", False, None, "METADATA VIRTUAL", None),
        ("table_name", "STRING", False, None, "METADATA VIRTUAL", None),
        ("table_comment", None, None, None, None, "all of it"),
    ]
    hinted = shell.run("DESC src.`a%b` /*+ OPTIONS('catalog.table.treat-tinyint1-as-boolean'='false') */")
    assert hinted.rows[1][1] == "TINYINT"
    assert preview(shell, "a%b") == [("1", "1", "x" * 200, None, "0xFF00", "5", "POINT(1 2)")]
    assert "a view is not a table" in shell.refusal("DESCRIBE v")
    assert "no database `nowhere`" in shell.refusal("USE nowhere")
    for statement in ("CREATE TABLE t (id INT)", "DROP TABLE axb", "ALTER TABLE axb ADD c INT"):
        assert "through the mysql catalog" in shell.refusal(statement)


def test_a_logical_table_has_the_columns_of_all_its_shards(shell, mariadb_source):
    mariadb_source.execute(
        """CREATE TABLE u1 (id INT PRIMARY KEY); CREATE TABLE u2 (id BIGINT PRIMARY KEY, more DATE NOT NULL);
           CREATE TABLE ux (id DATE PRIMARY KEY)"""
    )
    shell.run(mysql_catalog(mariadb_source))
    key = "PRI(_db_name, _table_name, id)"
    assert [row[:4] for row in shell.run(r"DESCRIBE src.`u\d`").rows] == [
        ("_db_name", "STRING", False, key),
        ("_table_name", "STRING", False, key),
        ("id", "BIGINT", False, key),
        ("more", "DATE", True, None),
    ]
    assert shell.names(f"DESCRIBE `s.*`.{mariadb_source.name}.u1")[0] == "_catalog_name"
    assert "cannot be merged" in shell.refusal("DESCRIBE src.`u.`")
    assert "No table matches" in shell.refusal("DESCRIBE src.`z.*`")


def test_every_listed_name_of_a_postgres_table_can_be_described(shell, target):
    target.execute(
        """CREATE SCHEMA ods; CREATE SCHEMA _sync; CREATE TABLE _sync.x (); CREATE VIEW v AS SELECT 1;
           CREATE TABLE t (id uuid) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF t DEFAULT;
           CREATE TABLE ods.t (n int[]); INSERT INTO ods.t VALUES ('{1}'); CREATE TABLE "a.b" (c char(2))"""
    )
    shell.run(postgres_catalog(target) + postgres_catalog(target, "lake", ", 'schemaname'='ods'"))
    names = shell.names("SHOW TABLES FROM dw")
    assert names == ["ods.t", "public.a.b", "t"]
    assert [shell.run(f"DESCRIBE dw.`{name}`").rows for name in names] == [
        [("n", "STRING", True, None, None, None, "integer[]")],
        [("c", "VARCHAR(2)", True, None, None, None, "character(2)")],
        [("id", "STRING", True, None, "PARTITION", None, "uuid")],
    ]
    assert "public.t" in shell.names("SHOW TABLES FROM lake")
    assert preview(shell, "lake", "t") == [("{1}",)]
    assert "has no table" in shell.refusal("DESCRIBE dw.v")
    shell.run(postgres_catalog(target, "postgres"))
    assert "could be the catalog" in shell.refusal("USE CATALOG dw; DROP TABLE postgres.t")
