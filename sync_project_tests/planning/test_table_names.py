import pytest

from sync_project_tests.planning.test_pipelines import feeds, mappings, missing

LOWER = "'sink.lower-case-names' = 'true'"


def cdas(options, source="b", rest=""):
    return f"CREATE DATABASE dw.lake WITH ({options}) AS DATABASE shop.`{source}` {rest};"


def named(template):
    return f"'sink.table-name' = '{template}'"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (cdas(named("Ods_{table-name}")), "b.T>public.Ods_T"),
        (cdas(f"{named('Ods_{table-name}')}, {LOWER}, 'schemaname' = 'Raw'"), "b.T>raw.ods_t"),
        (cdas(named("{database-name}_{table-name}"), "b|c"), "b.T>public.b_T c.T>public.c_T"),
        (cdas(named("x_{table-name}"), "b|c"), "b.T>public.x_T+ c.T>public.x_T+"),
        (cdas(named("x_{table-name}")) + cdas(named("y_{table-name}")), "b.T>public.x_T b.T>public.y_T"),
        (
            f"SET {named('{database-name}_{table-name}')}; CREATE TABLE dw.lake.u AS TABLE shop.b.T;",
            "b.T>public.b_u",
        ),
        (f"SET {LOWER}; INSERT INTO dw.lake.U SELECT a FROM shop.b.T;", "b.T>public.U"),
    ],
)
def test_names(folder, script, expected):
    assert feeds(folder.plan(script), "b.T c.T") == expected


def test_every_table_of_a_database_gets_the_added_columns(folder):
    planned = folder.plan(cdas(LOWER, rest="ADD COLUMN (Origin AS 'eu')"))

    assert [each.query.adds for each in mappings(planned, "b.t b.u")] == [("origin",)] * 2


def test_a_key_is_in_lower_case_too(folder):
    script = f"CREATE TABLE dw.lake.T (PRIMARY KEY (Id) NOT ENFORCED) WITH ({LOWER}) AS TABLE shop.b.T;"

    settings = folder.route(script).settings
    assert (settings.key, settings.lower_case_names) == (("id",), True)


@pytest.mark.parametrize(
    ("script", "names"),
    [
        (cdas(LOWER), "b.T b.t"),
        (cdas(LOWER, "b|c"), "b.T c.t"),
        (cdas(named("{database-name}{table-name}"), "b.*"), "b.ct bc.t"),
        (cdas(named("x_{table-name}")) + "CREATE TABLE dw.lake.x_t AS TABLE shop.c.u;", "b.t c.u"),
    ],
)
def test_collisions(folder, script, names):
    assert "both" in str(missing(folder.plan(script), names))


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (cdas(named("x")), "all tables would have one name"),
        (cdas(named("{table_name}")), "braces"),
        (cdas(named("ods.{table-name}")), "no dot"),
        (cdas(f"{LOWER}, 'schemaname' = '_SYNC'"), "kept for the state"),
        (
            f"CREATE TABLE dw.lake.t WITH ({named('{database-name}')}) AS TABLE shop.`b.*`.t;",
            "no one database",
        ),
        (f"INSERT INTO dw.lake.t /*+ OPTIONS({LOWER}) */ SELECT a FROM shop.b.t;", "makes no table"),
    ],
)
def test_refusals(folder, script, expected):
    assert expected in folder.refusal(script)
