"""Runs a command into a log until our standard input closes, then ends it and all that it started.

Signalling `dagster dev` alone leaves its run workers alive. And standard input closes however the parent
ends, so nothing outlives even a `kill -9` of `sync-project up`.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from typing import IO

GRACE_SECONDS = 15.0
LOG_BYTES = 10_000_000


def keep(log: str, command: list[str]) -> None:
    child = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0
    )
    # Every descendant inherits the pipe, so it ends when the last of them has.
    relay = threading.Thread(target=_relay, args=[child.stdout, log], daemon=True)
    parent = threading.Thread(target=os.read, args=[sys.stdin.fileno(), 1], daemon=True)
    relay.start()
    parent.start()
    while parent.is_alive() and child.poll() is None:
        time.sleep(0.1)
    for number in (signal.SIGINT, signal.SIGKILL):
        # macOS raises PermissionError for a group of zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, number)
        relay.join(GRACE_SECONDS)
    child.wait()


def _relay(output: IO[bytes], log: str) -> None:
    handler = RotatingFileHandler(log, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8")
    for line in output:
        handler.emit(logging.makeLogRecord({"msg": line.decode(errors="replace").rstrip()}))


if __name__ == "__main__":
    keep(sys.argv[1], sys.argv[2:])
