import subprocess
import sys

from sync_project_tests.cli.scratch import environment

RUN_THEN_IMPORT = """
import atexit, sys
from sync_project.cli.main import main

atexit.register(lambda: print(*{"numpy", "pandas"} & {*sys.modules}, __import__("pandas").Series([1, 2]).sum()))
main()
"""


def test_a_run_loads_neither_numpy_nor_pandas_and_leaves_them_importable(project):
    project.create_tables("t")
    project.write("shop")
    project.run("run", "--once")
    project.source.execute("UPDATE t SET id = 3 WHERE id = 2")
    command = [sys.executable, "-c", RUN_THEN_IMPORT, "run", "--once"]
    done = subprocess.run(command, cwd=project.root, env=environment(), capture_output=True, text=True)

    assert project.ids("t") == [1, 3]
    assert done.stdout.splitlines()[-1] == "3"


def test_timestamps_reach_python(project):
    project.source.execute(
        """CREATE TABLE t (at TIMESTAMP PRIMARY KEY);
           SET time_zone = '+00:00'; INSERT INTO t VALUES ('2024-05-06 07:08:09')"""
    )
    project.write("shop")
    assert project.run("run", "--once").returncode == 0
    project.target.execute("DELETE FROM t")

    assert "missing: at = 2024-05-06 07:08:09" in project.run("verify").stdout
