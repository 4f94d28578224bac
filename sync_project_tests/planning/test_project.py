import re
import subprocess
import sys

import pytest

from sync_project.model.errors import SyncError
from sync_project.planning import Project

CTAS = "CREATE TABLE dw.t AS TABLE shop.t"


def test_the_project_is_the_named_folder_or_else_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SYNC_PROJECT_DIR", raising=False)
    assert Project.locate().root == tmp_path
    monkeypatch.setenv("SYNC_PROJECT_DIR", "other")
    assert Project.locate().root == tmp_path / "other"
    monkeypatch.setenv("SYNC_PROJECT_DIR", "nowhere")
    with pytest.raises(SyncError, match="not a folder"):
        Project.locate()


def test_scripts_are_found_by_name_or_path(folder):
    project = folder.project
    assert project.scripts() == []
    orders, users, *_ = (
        folder.write(f"syncs/{name}", "") for name in ("orders.sql", "users.SQL", "._users.sql", "notes.txt")
    )
    loose = folder.write("loose.sql", "")
    assert project.scripts() == [orders, users]
    assert project.scripts(["users", "syncs/orders.sql", "orders.sql", str(loose)]) == [users, orders, loose]
    with pytest.raises(SyncError, match="Did you mean `orders`"):
        project.scripts(["order"])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CTAS.encode("utf-16"), "1:1: The file is not UTF-8"),
        (CTAS.encode("utf-16-le"), "1:2: The file is not UTF-8"),
        ("\n-- café".encode("cp1252"), "2:7: The file is not UTF-8"),
        pytest.param(b" " * (2**20 + 1), "larger than the limit", id="huge"),
    ],
)
def test_a_file_that_cannot_be_read_as_a_script_is_refused(folder, content, words):
    assert words in folder.refusal(content)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("CREATE CATALOG", "Expected a name"),
        ("", "one CREATE CATALOG"),
        ("CREATE CATALOG other WITH ('type'='mysql')", "Rename the file"),
    ],
)
def test_a_broken_stored_catalog_stops_only_the_scripts_that_use_it(folder, content, words):
    folder.write("catalogs/eu.sql", content)
    assert folder.plan(CTAS).name == "a"
    assert re.match(f"catalogs/eu.sql:1:.*{words}", folder.refusal("USE CATALOG eu"))
    errors = []
    assert [catalog.name for catalog in folder.project.stored_catalogs(errors.append)] == ["dw", "shop"]
    assert len(errors) == 1
    assert re.search(words, str(errors[0]))


def test_a_scripts_own_catalog_hides_a_stored_one_unless_it_says_if_not_exists(folder):
    own = folder.like("shop", "shop").replace("db1", "db2")
    assert "@db2:" in folder.plan(own + CTAS).sources[0].key
    assert "@db1:" in folder.plan(own.replace("CATALOG", "CATALOG IF NOT EXISTS") + CTAS).sources[0].key
    assert "already has a catalog" in folder.refusal(own + own + CTAS)


def test_planning_imports_no_driver(folder):
    folder.write("syncs/a.sql", CTAS)
    code = (
        "import sys; from sync_project.planning import Project; p = Project(sys.argv[1]); "
        "p.plan(p.scripts()[0]); print({'dagster', 'psycopg', 'pyarrow', 'pymysql'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, folder.project.root], text=True) == "set()\n"
