"""The deployment of docs/deployment.md. Each "machine" has a project folder and a DAGSTER_HOME of its own."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import dagster as dg
import pytest

from harness.servers import HOST, PostgresServer, free_port
from harness.syncing import numbers
from harness.waiting import wait_until
from sync_project_tests.cli.scratch import copy_of, environment
from sync_project_tests.orchestration.test_service import Ui
from sync_project_tests.support.redis_server import RedisServer

pytestmark = pytest.mark.timeout(900)

ROOT = Path(__file__).parents[2]
PATIENCE = 150
TABLES = {"follow_left": "left_rows", "follow_right": "right_rows"}


class Cluster:
    def __init__(self, stack, project, folder):
        self._stack, self._project, self._folder = stack, project, folder
        storage, redis = stack.enter_context(PostgresServer()), stack.enter_context(RedisServer())
        self._shared = {
            "DAGSTER_POSTGRES_URL": f"postgresql+psycopg2://postgres@{HOST}:{storage.port}/postgres",
            "CELERY_BROKER_URL": redis.url(0),
            "CELERY_RESULT_BACKEND": redis.url(1),
            "CODE_SERVER_HOST": HOST,
            "CODE_SERVER_PORT": str(free_port()),
        }
        stack.enter_context(mock.patch.dict(os.environ, self._shared))
        assert self._start("control", "setup", "dagster", "instance", "info").wait(PATIENCE) == 0
        self.instance = stack.enter_context(dg.DagsterInstance.from_config(str(self._machine("control"))))

    def start_control(self):
        address = ["--host", HOST, "--port"]
        code = ["-m", "sync_project.definitions", *address, self._shared["CODE_SERVER_PORT"]]
        self._start("control", "code", "dagster", "code-server", "start", *code)
        wait_until(lambda: "Started Dagster code proxy server" in self.log("code"), PATIENCE)
        self._start("control", "daemon", "dagster-daemon", "run", "-w", "workspace.yaml")
        port = free_port()
        self._start("control", "ui", "dagster-webserver", "-w", "workspace.yaml", *address, str(port))
        return Ui(port)

    def start_worker(self, name, slots):
        command = ["celery", "--app", "dagster_celery.app", "worker", "--hostname", name]
        command += ["--loglevel", "INFO"]  # which names each task that it takes
        command += ["--concurrency", str(slots), "--max-tasks-per-child", "1", "--disable-prefetch"]
        return self._start(name, name, *command, SYNC_DISCOVER_ON_LOAD="1")

    def following_on(self, worker):
        """The id of each job's run that is at work there."""
        runs = self.instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED]))
        return {
            run.job_name: run.run_id
            for run in runs
            if run.tags.get("sync_project/working_on")
            and run.tags["dagster-celery/task_id"] in self.log(worker)
        }

    def log(self, name):
        return (self._folder / f"{name}.log").read_text(errors="replace")

    def _machine(self, name):
        if not (home := self._folder / name).exists():
            shutil.copytree(self._project.root, home)
            shutil.copytree(ROOT / "examples/cluster", home, dirs_exist_ok=True)
        return home

    def _start(self, machine, name, program, *arguments, **variables):
        home = self._machine(machine)
        variables |= {"DAGSTER_HOME": str(home), "SYNC_PROJECT_DIR": str(home), "PYTHONPATH": str(ROOT)}
        with (self._folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [Path(sys.executable).with_name(program), *arguments],
                cwd=home,
                env=environment() | self._shared | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._stack.callback(lambda: print(f"--- {name}\n{self.log(name)[-4000:]}"))
        self._stack.callback(kill, process)
        return process


def kill(process):
    """With all its children, as when a machine is lost."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def traffic(source):
    """Inserts, updates and deletes in both tables, without a pause long enough to end a run."""
    done = threading.Event()

    def write():
        with source.server.connect(source.name) as connection, connection.cursor() as cursor:
            for number in itertools.count(10):
                for table in TABLES.values():
                    cursor.execute(f"INSERT INTO {table} VALUES (%s, 'new')", [number])
                    cursor.execute(f"UPDATE {table} SET body = %s WHERE id = %s", [number, number - 3])
                    cursor.execute(f"DELETE FROM {table} WHERE id = %s AND id %% 4 = 0", [number - 7])
                if done.wait(0.05):
                    return

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            yield
        finally:
            done.set()
        writer.result()


def test_syncs_spread_over_two_workers_and_outlive_one_with_nothing_lost(project, tmp_path):
    project.create_tables(*TABLES.values())
    project.write("left", "CREATE DATABASE dst.{target} AS DATABASE src.{source} INCLUDING TABLE 'left.*';")
    project.write("right", copy_of("right_rows"))

    def rows(database, table):
        return database.execute(f"SELECT id, body FROM {table} ORDER BY id")

    with ExitStack() as stack:
        cluster = Cluster(stack, project, tmp_path)
        with traffic(project.source):
            # With one slot, the first worker must leave the other sync to the second.
            first = cluster.start_worker("first", slots=1)
            ui = cluster.start_control()
            ((moving, lost_run),) = wait_until(lambda: cluster.following_on("first"), PATIENCE).items()
            cluster.start_worker("second", slots=3)
            ((staying, kept_run),) = wait_until(lambda: cluster.following_on("second"), PATIENCE).items()
            assert {moving, staying} == TABLES.keys()
            copied = wait_until(lambda: project.ids(TABLES[moving]), PATIENCE)
            wait_until(lambda: project.ids(TABLES[moving])[-1] > copied[-1], PATIENCE)

            kill(first)
            killed_at = time.monotonic()
            wait_until(lambda: moving in cluster.following_on("second"), PATIENCE)
            reached = project.ids(TABLES[moving])[-1]
            wait_until(lambda: project.ids(TABLES[moving])[-1] > reached, PATIENCE)
            print(f"The sync was applying changes again {time.monotonic() - killed_at:.0f} s after the kill.")
            assert cluster.following_on("second")[staying] == kept_run

            # Terminating goes through the broker. The sensor then starts the next run.
            assert cluster.instance.run_launcher.terminate(kept_run)
            wait_until(lambda: cluster.following_on("second").get(staying, kept_run) != kept_run, PATIENCE)
            wait_until(lambda: cluster.instance.get_run_by_id(kept_run).is_finished, PATIENCE)

        for table in TABLES.values():
            expected = rows(project.source, table)
            wait_until(lambda: rows(project.target, table) == expected, PATIENCE)  # noqa: B023

        # What the second worker has discovered so far lacks this table, and no sensor runs there.
        project.create_tables("left_later")
        asset = ["dst", project.target.name, "left_later"]
        wait_until(lambda: "Serving dagster-webserver" in cluster.log("ui"), PATIENCE)
        wait_until(lambda: asset in ui.assets(), PATIENCE)
        assert ui.materialize(asset) == "SUCCESS"
        assert project.ids("left_later") == [1, 2]

        wait_until(lambda: ui.runs()[lost_run] == "FAILURE", PATIENCE)


def test_two_workers_share_the_copy_of_one_table_and_one_of_them_is_killed(project, tmp_path):
    source, target, count = project.source, project.target, 200_000
    source.execute(
        f"""CREATE TABLE large (id INT PRIMARY KEY, body CHAR(32));
            INSERT INTO large SELECT n, md5(n) FROM {numbers(count)}; ANALYZE TABLE large"""
    )
    settings = "SET 'parallelism.default' = '2'; SET 'scan.snapshot.rows-per-second' = '2000';"
    project.write("shop", settings + copy_of("large"))

    with ExitStack() as stack:
        cluster = Cluster(stack, project, tmp_path)
        cluster.start_worker("first", slots=1)
        cluster.start_control()
        holder = wait_until(lambda: cluster.following_on("first"), PATIENCE)["follow_shop"]
        second = cluster.start_worker("second", slots=1)
        helper = wait_until(lambda: cluster.following_on("second"), PATIENCE)["help_shop"]

        # Each chunk's record is noted with the run whose lease it was written under.
        wait_until(lambda: target.execute("SELECT to_regclass('_sync.chunks')")[0][0], PATIENCE)
        target.execute(
            """CREATE TABLE writers (run text, number bigint);
               CREATE RULE noting AS ON INSERT TO _sync.chunks DO ALSO INSERT INTO public.writers
               SELECT holder, new.number FROM _sync.leases
               WHERE current_setting('application_name') = 'sync-project ' || token"""
        )

        def chunks_by(run):
            return len(target.execute("SELECT FROM writers WHERE run = %s", [run]))

        wait_until(lambda: chunks_by(holder) > 2 and chunks_by(helper) > 2, PATIENCE)
        source.execute("UPDATE large SET body = 'changed' WHERE id % 100 = 0")
        kill(second)
        assert project.ids("large") is None

        wait_until(lambda: project.ids("large"), PATIENCE)
        print(
            f"The holder wrote {chunks_by(holder)} of the noted chunks, and the helper {chunks_by(helper)}."
        )
        query = "SELECT id, body FROM large ORDER BY id"
        assert target.execute(query) == list(source.execute(query))
        assert target.execute("SELECT number FROM writers GROUP BY number HAVING count(*) > 1") == []
        assert cluster.following_on("first") == {"follow_shop": holder}
        assert target.execute("SELECT event FROM _sync.history") == []
        wait_until(lambda: cluster.instance.get_run_by_id(helper).is_failure, PATIENCE)
