"""`up`: Dagster's UI and daemon for one project."""

import fcntl
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from sync_project.cli.once import readable_plans
from sync_project.cli.output import say
from sync_project.cli.signals import catching_signals
from sync_project.model.errors import SyncError
from sync_project.planning import Project
from sync_project.planning.scaffold import TEMPLATES
from sync_project.startup import UP_ENVIRONMENT

HOST = "127.0.0.1"


def serve(project: Project, port: int) -> None:
    """Run until a signal comes."""
    root = project.root
    home = root / ".sync" / "dagster"
    try:
        home.mkdir(parents=True, exist_ok=True)
        ours, dagsters = (home / "up.lock").open("w"), (home / "processes.lock").open("w")
    except OSError as error:
        raise SyncError(
            f"Cannot write {error.filename}: {error.strerror}.", "Dagster keeps its history there."
        ) from None
    with ours, dagsters:
        try:
            fcntl.flock(ours, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SyncError(f"`sync-project up` is already running in {root}.", "Stop it first.") from None
        # This waits while the processes of a killed `up` are being ended.
        fcntl.flock(dagsters, fcntl.LOCK_EX)
        _require_free(port)
        (home / "dagster.yaml").write_bytes(_own_or_default(root, "dagster.yaml").read_bytes())
        # This prints the scripts' errors, which the UI will show too.
        readable_plans(project, project.scripts())
        _run_dagster(root, home, port, dagsters.fileno())


def _run_dagster(root: Path, home: Path, port: int, lock: int) -> None:
    log = home / "dagster.log"
    command = [sys.executable, "-m", "dagster", "dev", "--host", HOST, "--port", str(port)]
    command += ["--workspace", str(_own_or_default(root, "workspace.yaml")), "--log-level", "warning"]
    with (
        catching_signals(second_ends_at_once=False) as interruption,
        subprocess.Popen(
            [sys.executable, "-m", "sync_project.cli.reaper", str(log), *command],
            # In the project's folder, Dagster would read .env itself, only once and by other rules.
            cwd=home,
            env={**os.environ, **UP_ENVIRONMENT, "DAGSTER_HOME": str(home), "SYNC_PROJECT_DIR": str(root)},
            stdin=subprocess.PIPE,
            pass_fds=[lock],
            start_new_session=True,
        ) as reaper,  # Leaving this block closes the reaper's input, and waits for it.
    ):
        say(f"Starting Dagster. Its log is {log}.")
        announced = False
        while not interruption.signal:
            if reaper.poll() is not None:
                raise SyncError("Dagster has stopped.", f"The end of {log} says why.")
            if not announced and (announced := _is_listening(port)):
                say(f"Dagster is at http://{HOST}:{port} until you press Ctrl-C.")
            time.sleep(0.1)


def _own_or_default(root: Path, name: str) -> Path:
    return root / name if (root / name).exists() else TEMPLATES / name


def _require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise SyncError(f"Cannot listen on {HOST}:{port}: {reason}.", "Choose another --port.") from None


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
