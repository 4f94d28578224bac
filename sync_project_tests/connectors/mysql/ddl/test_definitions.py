from dataclasses import replace

import pytest

from sync_project.connectors.mysql.ddl.create_table import parse_create_table
from sync_project.connectors.mysql.ddl.dialect import ORACLE
from sync_project.connectors.mysql.ddl.errors import NotReplayableError
from sync_project.connectors.mysql.ddl.replay import apply_alter
from sync_project.connectors.mysql.ddl.statement_parser import parse_statement
from sync_project.connectors.mysql.definition import ColumnDefinition, ForeignKey, TableDefinition, UniqueKey
from sync_project.model.errors import TableError
from sync_project.model.schema import TableName
from sync_project_tests.connectors.mysql.ddl.dialects import MARIADB, MYSQL

SHOWN = """CREATE TABLE `t` (
  `id` int unsigned NOT NULL AUTO_INCREMENT /*!80023 INVISIBLE */,
  `a` varchar(9) CHARACTER SET utf8 NOT NULL DEFAULT 'it''s\\n' COMMENT 'x',
  `b` enum('?','é') COLLATE utf8mb4_bin DEFAULT NULL,
  `c` time(3) DEFAULT '01:02:03.400',
  UNIQUE KEY `nullable` (`c`),
  UNIQUE KEY `u` (`id`,`a`(3)),
  CONSTRAINT `f` FOREIGN KEY (`id`) REFERENCES `other`.`p` (`k`) ON DELETE CASCADE ON UPDATE RESTRICT
) ENGINE=InnoDB AUTO_INCREMENT=4 DEFAULT CHARSET=latin1 COMMENT='all'
/*!50100 PARTITION BY KEY (id) (PARTITION p COMMENT 'one' ENGINE = MyISAM) */"""
TABLE = parse_create_table(SHOWN, "db", MYSQL)


def alter(clauses, dialect=MYSQL, table=TABLE):
    return apply_alter(table, parse_statement(f"ALTER TABLE t {clauses}", "db", dialect), dialect)


def test_show_create_table_gives_the_whole_definition():
    expected = TableDefinition(
        columns=(
            ColumnDefinition(
                "id", "int", unsigned=True, nullable=False, auto_increment=True, default_known=False
            ),
            ColumnDefinition(
                "a",
                "varchar",
                9,
                0,
                False,
                "utf8mb3",
                "utf8mb3_general_ci",
                (),
                False,
                default="it's\n",
                comment="x",
            ),
            ColumnDefinition("b", "enum", charset="utf8mb4", collation="utf8mb4_bin", labels=(None, "é")),
            ColumnDefinition("c", "time", scale=3, default="01:02:03.400"),
        ),
        key=UniqueKey("u", ("id", "a"), 1),
        charset="latin1",
        collation="latin1_swedish_ci",
        comment="all",
        foreign_keys=(ForeignKey("f", ("id",), TableName("other", "p"), ("k",), "cascade"),),
    )
    assert expected == TABLE


def test_an_unknown_type_is_an_error_that_names_the_column():
    with pytest.raises(TableError, match=r"Column x of table db\.t has the type xmltype"):
        parse_create_table("CREATE TABLE `t` (`x` xmltype)", "db", MARIADB)


def test_an_alter_reports_its_renames_drops_and_additions():
    altered = alter(
        "CHANGE a c VARCHAR(9) CHARSET utf8 NOT NULL, RENAME COLUMN c TO a, DROP B, ADD b INT FIRST"
    )
    assert (altered.renames, altered.dropped, altered.added) == ({"a": "c", "c": "a"}, ("b",), ("b",))
    assert altered.definition.key == UniqueKey("u", ("id", "c"), 1)


@pytest.mark.parametrize(
    ("clauses", "settings", "reason"),
    [
        ("MODIFY a VARCHAR(20) NOT NULL", {}, "column a got a type"),  # It takes the table's latin1.
        ("MODIFY b ENUM('?','é','secret') COLLATE utf8mb4_bin", {}, "column b got a type"),
        ("MODIFY c TIME(3) NOT NULL", {"sql_mode": 0}, "became NOT NULL"),
        ("ADD x TIMESTAMP DEFAULT '2020-01-01'", {"time_zone": ""}, "column x"),
        ("ADD x TIMESTAMP DEFAULT '2020-01-01'", {"time_zone": "Europe/Paris"}, "column x"),
        ("ADD x VARBINARY(9) DEFAULT 'secreté'", {"client_charset": "latin1"}, "column x"),
        ("ADD x VARCHAR(9) DEFAULT 'secreté'", {"client_charset": ""}, "column x"),
        ("ADD x VARCHAR(9) DEFAULT 'secret\udcff'", {}, "column x"),
        ("ADD x ENUM('secret河')", {}, "a label of column x"),
        ("ADD x VARCHAR(70000)", {}, "too long"),
        ("ADD x DATE", {"mariadb": True, "sql_mode": ORACLE}, "sql_mode"),
        ("ADD x INT SECRET 'secret'", {}, "not understood"),
        ("UNION=(u)", {}, "not understood"),
        ("CHARSET DEFAULT", {}, "DEFAULT"),
        ("DROP missing", {}, "not known"),
        ("DROP a", {}, "key changed"),
        ("DROP FOREIGN KEY g", {}, "foreign key"),
        ("IMPORT TABLESPACE", {}, "IMPORT TABLESPACE"),
        ("ADD SYSTEM VERSIONING", {}, "VERSIONING"),
        ("EXCHANGE PARTITION p WITH TABLE u", {}, "EXCHANGE"),
    ],
)
def test_a_doubtful_alter_is_refused_with_a_reason_that_quotes_no_literal(clauses, settings, reason):
    with pytest.raises(NotReplayableError, match=reason) as caught:
        alter(clauses, replace(MYSQL, **settings))
    assert "secret" not in caught.value.reason.lower()
    assert not caught.value.removes_rows


@pytest.mark.parametrize("clauses", ["DROP PARTITION p, q", "TRUNCATE PARTITION ALL"])
def test_emptying_a_partition_is_told_apart(clauses):
    with pytest.raises(NotReplayableError) as caught:
        alter(clauses)
    assert caught.value.removes_rows


def test_a_foreign_key_whose_name_is_unsure_cannot_be_dropped():
    old = replace(MYSQL, version=50720)
    table = alter("ADD FOREIGN KEY ix (id) REFERENCES p (k)", old).definition
    for name in ("ix", "t_ibfk_1"):
        with pytest.raises(NotReplayableError, match="foreign key"):
            alter(f"DROP CONSTRAINT {name}", old, table)
