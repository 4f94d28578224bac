import socket
import subprocess
import sys

import pytest

from harness.servers import HOST
from harness.waiting import wait_until
from sync_project_tests.cli.scratch import run_command


def test_a_port_in_use_gets_a_plain_message(tmp_path):
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        result = run_command(tmp_path, "up", "--port", str(port))
    assert result.returncode == 1
    assert (
        result.stderr == f"Cannot listen on {HOST}:{port}: Address already in use. Choose another --port.\n"
    )


def test_the_reaper_ends_even_a_grandchild_that_ignores_interrupts(tmp_path):
    grandchild = (
        "import signal, socket, time; signal.signal(signal.SIGINT, signal.SIG_IGN);"
        f"server = socket.create_server(({HOST!r}, 0));"
        "print(server.getsockname()[1], flush=True); time.sleep(99)"
    )
    child = f"import subprocess, sys; subprocess.Popen([sys.executable, '-c', {grandchild!r}]).wait()"
    program = (
        "import sys, sync_project.cli.reaper as k; k.GRACE_SECONDS = 1; k.keep(sys.argv[1], sys.argv[2:])"
    )
    log = tmp_path / "log"
    command = [sys.executable, "-c", program, log, sys.executable, "-c", child]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        port = int(wait_until(lambda: log.exists() and log.read_text()))
        with pytest.raises(OSError, match="in use"):
            socket.create_server((HOST, port))
    socket.create_server((HOST, port)).close()
