"""The rules for statements on a `hologres` catalog, which here points at PostgreSQL."""

from sync_project_tests.console.shell import postgres_catalog


def hologres_catalog(target, name="holo", more=""):
    return postgres_catalog(target, name, more, kind="hologres")


def test_a_table_gets_the_catalogs_properties_under_its_own_and_set_changes_only_those_given(shell, target):
    defaults = ", 'table_property.binlog.level'='replica', 'table_property.orientation'='column'"
    shell.run(hologres_catalog(target, more=f"{defaults}, 'catalog.table.metadata-columns'='hg_shard_id'"))
    created = shell.run(
        """CREATE TABLE holo.t (id INT, PRIMARY KEY (id) NOT ENFORCED)
           WITH ('connector'='hologres', 'table_property.orientation'='row', 'cdcmode'='true')"""
    )
    assert "does not keep 'cdcmode'" in created.message
    shell.run("ALTER TABLE holo.t SET ('table_property.binlog.ttl'='60')")
    assert {row[0]: row[4] for row in shell.run("DESCRIBE holo.t").rows} == {
        "id": None,
        "hg_shard_id": "METADATA VIRTUAL",
        "table_property.binlog.level": "replica",
        "table_property.binlog.ttl": "60",
        "table_property.orientation": "row",
    }
    assert "cannot change" in shell.refusal("ALTER TABLE holo.t SET ('table_property.orientation'='column')")


def test_what_hologres_catalogs_forbid_is_refused(shell, target):
    assert "lower-case letters and digits" in shell.refusal(hologres_catalog(target, "my_holo"))
    shell.run(hologres_catalog(target, more=", 'ignore-non-persisted-options'='false'"))
    create = "CREATE TABLE holo.t (id INT)"
    assert "'cdcmode'" in shell.refusal(f"{create} WITH ('connector'='hologres', 'cdcmode'='true')")
    missing = f"{create} WITH ('connector'='hologres', 'table_property.clustering_key'='day')"
    assert "does not have" in shell.refusal(missing)
    assert shell.names("SHOW TABLES FROM holo") == []
    shell.run(create)
    assert shell.names("SHOW TABLES FROM holo") == ["t"]
