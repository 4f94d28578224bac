import pytest

from sync_project.console import storage
from sync_project.frontends.sql.parser import parse_script
from sync_project.model.errors import SyncError
from sync_project.model.schema import TableName

SCRIPT = """-- ${vars.unset} is not read in a comment.
CREATE TABLE dw.lake_${vars.stage}.`${vars.stage}.t` AS TABLE shop.main.t
/*+ OPTIONS('scan.incremental.snapshot.chunk.size' = '${vars.chunk-size}') */;"""


def test_one_script_gives_each_environment_its_own_names_and_options(folder, monkeypatch):
    folder.write(".env", "SYNC_SECRET_SHOP=x\nSYNC_VAR_STAGE=dev\nSYNC_VAR_CHUNK_SIZE=77")
    fingerprints = set()
    for stage in ("dev", "prod"):
        plan = folder.plan(SCRIPT)
        (route,) = plan.routes
        (mapping,) = route.mappings(route.sources[0], {TableName("main", "t")})
        assert mapping.label == ("dw", f"lake_{stage}", f"{stage}.t")
        assert mapping.settings.chunk_rows == 77
        fingerprints.add(plan.fingerprint)
        monkeypatch.setenv("SYNC_VAR_STAGE", "prod")
    assert len(fingerprints) == 2

    assert "a.sql:2:" in (refusal := folder.refusal(SCRIPT.replace("_${vars.stage}", "_${vars.other}")))
    assert "The variable SYNC_VAR_OTHER is not set" in refusal
    assert "${vars.name}" in folder.refusal(SCRIPT.replace("${vars.chunk-size}", "1${var.size}"))


def test_a_value_stays_inside_its_name_or_text():
    text = "INSERT INTO ${vars.x} SELECT '${vars.x}', 1 FROM a_${vars.x} WHERE b"
    (insert,) = parse_script(text, "a.sql", lambda *_: "o'k`;")
    assert insert.target.parts == ("o'k`;",)
    assert insert.query == "SELECT 'o''k`;', 1 FROM `a_o'k``;` WHERE b"
    with pytest.raises(SyncError):
        parse_script("${vars.x} CATALOG a", "a.sql", lambda *_: "USE")


def test_a_stored_catalog_keeps_the_reference(tmp_path):
    text = "CREATE CATALOG a WITH ('hostname' = '${vars.host}', 'username' = 'o''k')"
    (statement,) = parse_script(text, "-e", lambda *_: "db1")
    assert [option.value for option in statement.options] == ["db1", "o'k"]
    stored = storage.write_catalog(tmp_path, statement).read_text()
    assert "'hostname' = '${vars.host}'" in stored and "'username' = 'o''k'" in stored
