import pytest

from sync_project.model.schema import Listing, TableName


def tables(*names):
    return frozenset(TableName(*name.split(".", 1)) for name in names)


TABLES = tables("main.users", "main.a1", "main.a_tmp", "main.c", "main.cc", "main.x$", "old.users", "old.log")
LISTING = Listing(TABLES, frozenset({"main", "old", "empty"}), tables("main.report"))
CDAS = "CREATE DATABASE dw.lake AS DATABASE shop."


def fed(route):
    return [
        (str(mapping.table), ".".join(mapping.label)) for mapping in route.mappings(route.sources[0], TABLES)
    ]


def missing(plan, listing=LISTING):
    errors = [route.missing(dict.fromkeys(plan.sources, listing)) for route in plan.routes]
    return " ".join(str(error) for error in errors if error)


@pytest.mark.parametrize(
    ("script", "source", "target"),
    [
        ("CREATE TABLE dw.other.T AS TABLE shop.old.users", "old.users", "dw.other.T"),
        ("CREATE TABLE DW.t AS TABLE Shop.users", "main.users", "dw.lake.t"),
        ("CREATE TABLE dw.`ods.t` AS TABLE shop.users", "main.users", "dw.lake.ods.t"),
        ("CREATE TABLE dw.`public.t` AS TABLE shop.users", "main.users", "dw.lake.t"),
        ("CREATE TABLE dw.t WITH ('schemaname'='ods') AS TABLE shop.users", "main.users", "dw.lake.ods.t"),
        ("CREATE TABLE dw.t WITH ('dbname'='other') AS TABLE shop.users", "main.users", "dw.other.t"),
        ("CREATE TABLE dw.t AS TABLE shop.log /*+ OPTIONS('database-name'='old') */", "old.log", "dw.lake.t"),
        ("USE CATALOG dw; CREATE TABLE t AS TABLE shop.users", "main.users", "dw.lake.t"),
        ("USE CATALOG dw; CREATE TABLE dw.t AS TABLE shop.users", "main.users", "dw.lake.t"),
        ("USE CATALOG dw; CREATE TABLE shop.t AS TABLE shop.users", "main.users", "dw.shop.t"),
        ("USE CATALOG dw; USE other; CREATE TABLE t AS TABLE shop.users", "main.users", "dw.other.t"),
        ("USE dw.other; USE CATALOG dw; CREATE TABLE t AS TABLE shop.users", "main.users", "dw.lake.t"),
        ("USE CATALOG shop; CREATE TABLE dw.t AS TABLE old.users", "old.users", "dw.lake.t"),
        ("USE shop.old; CREATE TABLE dw.t AS TABLE users", "old.users", "dw.lake.t"),
    ],
)
def test_names_resolve_against_the_catalog_in_use(folder, script, source, target):
    assert fed(folder.route(script)) == [(source, target)]


@pytest.mark.parametrize(
    ("clauses", "names"),
    [
        ("", ["a1", "a_tmp", "c", "cc", "users", "x$"]),
        ("INCLUDING TABLE 'a.*', 'c' EXCLUDING TABLE 'a_tmp'", ["a1", "c"]),
        ("INCLUDING TABLE 'c|user'", ["c"]),
        (r"INCLUDING TABLE 'a\d', 'x$', '(?i)USERS'", ["a1", "users", "x$"]),
        ("INCLUDING ALL TABLES EXCLUDING TABLE '[ac].*'", ["users", "x$"]),
    ],
)
def test_a_cdas_syncs_the_tables_whose_whole_names_match(folder, clauses, names):
    route = folder.route(f"CREATE DATABASE dw.lake WITH ('schemaname'='ods') AS DATABASE shop.main {clauses}")
    assert fed(route) == [(f"main.{name}", f"dw.lake.ods.{name}") for name in names]


def test_a_cdas_follows_tables_that_come_and_go(folder):
    route = folder.route(CDAS + "main")
    for names in (["a"], ["a", "b"], ["b"]):
        mappings = route.mappings(route.sources[0], tables(*(f"main.{name}" for name in names)))
        assert [mapping.table.name for mapping in mappings] == names


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("CREATE TABLE dw.t AS TABLE shop.report", "a.sql:1:28: `main.report` is a view"),
        ("CREATE TABLE dw.t AS TABLE shop.USERS", "Did you mean `users`?"),
        ("CREATE TABLE dw.t AS TABLE shop.log", "Did you mean `old.log`?"),
        ("CREATE TABLE dw.t AS TABLE shop.mian.users", "no database `mian`. Did you mean `main`?"),
        ("CREATE TABLE dw.t AS TABLE shop.`z[0-9]+`", "has no table that matches `main.z[0-9]+`"),
        (CDAS + "mian", "Did you mean `main`?"),
        (
            CDAS + "main INCLUDING TABLE 'user'",
            "matches no table of the database `main`. Did you mean `users`",
        ),
        (CDAS + "main INCLUDING TABLE 'rep.*'", "`report` is a view"),
        (CDAS + "empty INCLUDING TABLE 'a'", "matches no table"),
        (f"{CDAS}main;\n{CDAS}old", "2:1: This statement and the one at syncs/a.sql:1:1 both feed"),
        (f"{CDAS}old;\nCREATE TABLE dw.log AS TABLE shop.c", "both feed the table `public.log`"),
    ],
)
def test_what_the_source_lacks_is_explained(folder, script, words):
    assert words in missing(folder.plan(script))


@pytest.mark.parametrize(
    "script",
    [
        CDAS + "empty",
        CDAS + "main INCLUDING TABLE 'c', 'not_made_yet'",
        f"{CDAS}main EXCLUDING TABLE 'users'; {CDAS}old",
        f"{CDAS}main EXCLUDING TABLE 'c'; CREATE TABLE dw.c AS TABLE shop.c",
        "CREATE TABLE dw.a AS TABLE shop.c; CREATE TABLE dw.b AS TABLE shop.c",
    ],
)
def test_nothing_is_missing_from_a_sound_script(folder, script):
    assert missing(folder.plan(script)) == ""


def test_a_two_part_name_with_two_meanings_is_refused(folder):
    plan = folder.plan("USE CATALOG shop; CREATE TABLE dw.t AS TABLE shop.users")
    assert missing(plan) == ""
    assert "could mean" in missing(plan, Listing(TABLES | tables("shop.users")))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("CREATE TABLE dw.t AS TABLE shop.a", "CREATE TABLE dw.lake.`public.t` AS TABLE shop.b"),
        ("CREATE TABLE dw.t AS TABLE shop.a", "CREATE TABLE dw.t WITH ('username'='me') AS TABLE shop.b"),
        ("CREATE TABLE dw.t AS TABLE shop.t", CDAS + "main"),
        (CDAS + "main", CDAS + "main INCLUDING ALL TABLES"),
    ],
)
def test_two_statements_cannot_write_one_table(folder, first, second):
    message = folder.refusal(f"{first};\n{second}")
    assert message.startswith("syncs/a.sql:2:1: This statement and the one at syncs/a.sql:1:1 both feed")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("-- nothing", "syncs nothing"),
        ("CREATE TABLE t AS TABLE shop.t", "USE CATALOG"),
        ("CREATE TABLE dw.t AS TABLE shpo.a.t", "Did you mean `shop`?"),
        ("CREATE TABLE shop.t AS TABLE dw.t", "cannot be the target"),
        ("USE CATALOG dw; CREATE TABLE t AS TABLE main.t", "cannot be the source"),
        ("CREATE TABLE dw.`_sync.t` AS TABLE shop.t", "The schema `_sync`"),
        (f"SET 'schemaname'='_sync'; {CDAS}main", "1:5: The schema `_sync`"),
        ("CREATE TABLE dw.`ods.` AS TABLE shop.t", "`schema.table`"),
        ("CREATE TABLE dw.`a.t` WITH ('schemaname'='b') AS TABLE shop.t", "another schema"),
        (CDAS + "mysql", "system database"),
        (CDAS + "main INCLUDING TABLE '*'", ".* stands for any text"),
        (CDAS + "main EXCLUDING TABLE 'a,b'", "list of tables"),
        (CDAS + "main EXCLUDING TABLE 'a '", "space"),
        (CDAS + "main EXCLUDING TABLE 'a[[:digit:]]'", "POSIX"),
        pytest.param(f"{CDAS}main INCLUDING TABLE '{'(' * 5000}{')' * 5000}'", "too deeply", id="nesting"),
        pytest.param("".join(f"{CDAS}db{n};" for n in range(101)), "limit of 100", id="many-databases"),
    ],
)
def test_a_script_that_cannot_work_is_refused(folder, script, words):
    assert words in folder.refusal(script)
