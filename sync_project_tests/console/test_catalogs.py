import subprocess

import pytest

from harness.servers import CDC_PASSWORD
from sync_project.console.storage import write_secret
from sync_project.model.errors import SyncError
from sync_project.planning.environment import parse_env
from sync_project.planning.secrets import Secrets
from sync_project_tests.console.shell import mysql_catalog, postgres_catalog

AWKWARD = [' it\'s "a" #1 ', "ends in \\", "a\\'b\\n", "$HOME ${x} y", "two\nlines\\", "cr\r\nlf", "pä€😀"]


def test_a_catalog_is_stored_with_its_password_in_a_private_ignored_file(shell, mariadb_source):
    (shell.root / ".env").write_text("# mine\nOTHER=1")
    (shell.root / ".gitignore").write_text("*.log")
    message = shell.run(mysql_catalog(mariadb_source)).message
    stored = (shell.root / "catalogs/src.sql").read_text()
    assert "'${secret_values.src}'" in stored and CDC_PASSWORD not in stored + message
    assert (shell.root / ".env").read_text() == f"# mine\nOTHER=1\nSYNC_SECRET_SRC='{CDC_PASSWORD}'\n"
    assert (shell.root / ".env").stat().st_mode & 0o777 == 0o600
    assert (shell.root / ".gitignore").read_text() == "*.log\n.env\n"
    assert mariadb_source.name in shell.names("SHOW DATABASES FROM src")


def test_any_password_is_read_back_and_none_replaces_another(tmp_path):
    names = [write_secret(tmp_path, "a-b", password) for password in AWKWARD]
    assert [Secrets(tmp_path).fill_in(f"${{secret_values.{name}}}", None) for name in names] == AWKWARD
    assert write_secret(tmp_path, "a-b", AWKWARD[1]) == names[1]


def test_a_secret_that_is_set_or_wanted_elsewhere_is_not_taken(shell, target, monkeypatch):
    monkeypatch.setenv("SYNC_SECRET_DW", "another")
    shell.script("a", postgres_catalog(target, "own", password="${secret_values.dw_2}"))
    shell.run(postgres_catalog(target, password="it's mine"))
    assert parse_env((shell.root / ".env").read_text()) == {"SYNC_SECRET_DW_3": "it's mine"}


def test_no_password_goes_into_a_file_that_git_tracks(tmp_path):
    (tmp_path / ".env").touch()
    subprocess.run("git init -q && git add -f .env", shell=True, cwd=tmp_path, check=True)
    with pytest.raises(SyncError, match="git rm --cached"):
        write_secret(tmp_path, "a", "b")
    assert not (tmp_path / ".env").read_text()


def test_a_catalog_that_does_not_work_leaves_nothing_behind(shell, mariadb_source, target):
    refusal = shell.refusal(mysql_catalog(mariadb_source, password="mistyped"))
    assert "Cannot connect" in refusal and "mistyped" not in refusal
    assert "nowhere" in shell.refusal(mysql_catalog(mariadb_source).replace(mariadb_source.name, "nowhere"))
    assert "nowhere" in shell.refusal(postgres_catalog(target).replace(target.name, "nowhere"))
    assert "'dbname'" in shell.refusal(postgres_catalog(target).replace("'dbname'", "'schemaname'"))
    assert "letters" in shell.refusal(postgres_catalog(target, "`../up`"))
    assert list(shell.root.iterdir()) == []


def test_a_catalog_is_never_changed_in_place(shell, target):
    shell.run(postgres_catalog(target))
    stored = (shell.root / "catalogs/dw.sql").read_text()
    assert "DROP CATALOG" in shell.refusal(postgres_catalog(target, "DW"))
    assert "DROP CATALOG" in shell.refusal("ALTER CATALOG dw SET ('dbname' = 'other')")
    shell.run(postgres_catalog(target, "IF NOT EXISTS dw", ", 'schemaname'='ods'", password="new"))
    assert (shell.root / "catalogs/dw.sql").read_text() == stored and not (shell.root / ".env").exists()


def test_dropping_a_catalog_names_the_scripts_that_need_it(shell, mariadb_source, target):
    shell.run(postgres_catalog(target) + mysql_catalog(mariadb_source) + "USE CATALOG dw")
    copy = "CREATE TABLE dw.t AS TABLE src.t"
    shell.script("needs", copy)
    shell.script("has_own", postgres_catalog(target) + copy)
    shell.script("falls_back", postgres_catalog(target, "IF NOT EXISTS dw") + copy)
    assert shell.run("DROP CATALOG DW").message.endswith(
        "next start: syncs/needs.sql. These scripts go on without it: syncs/falls_back.sql."
    )
    assert shell.names("SHOW CATALOGS") == ["src"] and shell.names("SHOW CURRENT CATALOG") == []
    assert "no catalog" in shell.refusal("DROP CATALOG dw")
    (shell.root / "catalogs/src.sql").write_text("damaged")
    assert shell.names("DROP CATALOG IF EXISTS dw; DROP CATALOG src; SHOW CATALOGS") == []


def test_a_statement_in_the_wrong_place_is_sent_to_the_right_one(shell):
    assert "syncs/" in shell.refusal("CREATE TABLE dw.t AS TABLE src.t")
    shell.script("a", "CREATE TABLE IF NOT EXISTS dw.dw.t (id INT) WITH ('connector' = 'hologres');")
    with pytest.raises(SyncError, match=r"syncs/a\.sql:1:1: .*`sync-project sql`"):
        shell.console.project.plan(shell.root / "syncs/a.sql")
