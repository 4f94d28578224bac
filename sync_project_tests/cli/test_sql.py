import csv
import io
import json
import subprocess

from prompt_toolkit.application import create_app_session
from prompt_toolkit.document import Document
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

from harness.waiting import wait_until
from sync_project.cli.completion import NameCompleter
from sync_project.cli.prompt import run_prompt
from sync_project_tests.cli.scratch import COMMAND, environment, run_command
from sync_project_tests.console.shell import Shell, mysql_catalog, postgres_catalog


def test_statements_come_from_arguments_a_file_or_a_pipe_and_text_stays_text(tmp_path, target):
    name = '[red]"a", :smile: é\x1b[2J' + "x" * 30
    target.execute('CREATE TABLE "{}" ()'.format(name.replace('"', '""')))
    first = run_command(
        tmp_path, "sql", "--format", "json", "-e", postgres_catalog(target), "-e", "SHOW TABLES IN dw"
    )
    assert json.loads(first.stdout) == [{"table name": name}] and "Created" in first.stderr

    (tmp_path / "list.sql").write_bytes(b"\xef\xbb\xbfUSE CATALOG dw;\r\nSHOW TABLES;\r\n")
    second = run_command(tmp_path, "sql", "-f", "list.sql", "--format", "csv")
    assert list(csv.reader(io.StringIO(second.stdout))) == [["table name"], [name]]

    statements = "SHOW TABLES FROM dw;\nDESCRIBE dw.missing; DROP CATALOG dw"
    third = subprocess.run(
        [COMMAND, "sql"], input=statements, cwd=tmp_path, env=environment(), capture_output=True, text=True
    )
    assert name.replace("\x1b", r"\x1b") in third.stdout
    assert third.returncode == 1 and third.stderr.startswith("stdin:2:1: ")
    assert (tmp_path / "catalogs/dw.sql").exists()


def test_a_running_sync_outlives_its_catalog(project):
    project.create_tables("a")
    shell = Shell(project.root)
    shell.run(mysql_catalog(project.source) + postgres_catalog(project.target))
    shell.script("shop", "CREATE TABLE dw.a AS TABLE src.a")
    with project.started("run") as process:
        wait_until(lambda: project.ids("a"))
        shell.run("DROP CATALOG src; DROP CATALOG dw")
        wait_until(lambda: "The sync goes on as it was." in process.said())
        project.source.execute("INSERT INTO a VALUES (3, 'three')")
        wait_until(lambda: project.ids("a") == [1, 2, 3])


def test_the_prompt_outlasts_mistakes_and_its_history_holds_no_password(tmp_path, target, capsys):
    shell, catalog = Shell(tmp_path), postgres_catalog(target, password="hunter2")
    typed = [catalog.replace("password", "pasword"), "hunter2;", catalog, "USE CATALOG\rdw;", "quit"]
    with create_pipe_input() as keys, create_app_session(keys, DummyOutput()):
        keys.send_text("\r".join(typed) + "\r")
        run_prompt(shell.console, shell.run)
    assert shell.names("SHOW CURRENT CATALOG") == ["dw"]
    assert len(capsys.readouterr().err.splitlines()) == 2
    history = (tmp_path / ".sync/sql_history").read_text()
    assert "+USE CATALOG\n+dw;" in history and "hunter2" not in history


def test_tab_offers_keywords_catalogs_databases_and_tables(tmp_path, target):
    shell = Shell(tmp_path)
    shell.run(postgres_catalog(target) + "CREATE TABLE dw.`ods.users` (id INT)")

    def offers(text):
        return [each.text for each in NameCompleter(shell.console).get_completions(Document(text), None)]

    assert offers("sho") == ["SHOW"]
    assert offers("USE CATALOG ") == ["dw"]
    assert target.name in offers("DESCRIBE dw.")
    assert offers(f"DESCRIBE dw.{target.name}.`od") == ["`ods.users`"]
    assert offers("DESCRIBE nowhere.") == []
