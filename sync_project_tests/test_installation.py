"""The package as a user gets it: built from its source distribution, and run away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from harness.servers import CDC_PASSWORD

CHECKOUT = Path(__file__).parents[1]


def run(*command, cwd, **environment):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("SYNC_", "PYTHON"))
    }
    result = subprocess.run(command, cwd=cwd, env=inherited | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installation")
    built = shutil.ignore_patterns("__pycache__", "*.so")
    shutil.copytree(CHECKOUT / "sync_project", folder / "source/sync_project", ignore=built)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md"):
        shutil.copy(CHECKOUT / name, folder / "source")
    # This makes the source distribution, then the wheel from it.
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "source"]
    run(*build, cwd=folder)
    (wheel,) = folder.glob("dist/*.whl")

    prefix = folder / "venv"
    venv.create(prefix, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    run(*pip, "install", "--no-index", "--no-deps", wheel, cwd=folder)
    # Borrow the dependencies. Python reads no .pth file in a borrowed folder, so the checkout stays unseen.
    (packages,) = prefix.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return prefix


def test_the_installed_package_loads_in_dagster_without_the_checkout(installation, tmp_path):
    run(installation / "bin/sync-project", "init", cwd=tmp_path)
    program = "import sync_project.definitions as loaded; print(loaded.__file__)"
    origin = run(installation / "bin/python", "-c", program, cwd=tmp_path)
    assert Path(origin.strip()).is_relative_to(installation)


def test_the_installed_command_makes_a_project_and_syncs_it(installation, tmp_path, mariadb_source, target):
    command = installation / "bin/sync-project"
    run(command, "init", "project", cwd=tmp_path)
    project = tmp_path / "project"
    assert {"syncs", "workspace.yaml", "dagster.yaml", ".env"} <= {path.name for path in project.iterdir()}

    (project / "syncs/notes.sql").write_text(f"""
        CREATE CATALOG origin WITH ('type'='mysql', 'hostname'='127.0.0.1',
          'port'='{mariadb_source.server.port}', 'username'='cdc', 'password'='${{secret_values.origin}}',
          'default-database'='{mariadb_source.name}');
        CREATE CATALOG copies WITH ('type'='postgres', 'endpoint'='127.0.0.1:{target.server.port}',
          'username'='postgres', 'password'='${{secret_values.origin}}', 'dbname'='{target.name}');
        CREATE TABLE copies.{target.name}.notes AS TABLE origin.{mariadb_source.name}.notes;
    """)
    with (project / ".env").open("a") as dotenv:
        dotenv.write(f"\nSYNC_SECRET_ORIGIN={CDC_PASSWORD}\n")

    mariadb_source.execute("CREATE TABLE notes (id INT PRIMARY KEY, body TEXT)")
    mariadb_source.execute("INSERT INTO notes VALUES (1, 'copied')")
    run(command, "run", "--once", "notes", cwd=project)
    assert target.execute("SELECT * FROM notes") == [(1, "copied")]

    mariadb_source.execute("INSERT INTO notes VALUES (2, 'followed')")
    run(command, "run", "--once", "notes", cwd=project)
    assert target.execute("SELECT * FROM notes ORDER BY id") == [(1, "copied"), (2, "followed")]
