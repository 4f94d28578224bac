"""A throwaway OpenSSH server on loopback, which forwards connections and runs no commands."""

import contextlib
import os
import signal
import socket
from dataclasses import replace
from pathlib import Path

import asyncssh

from harness import programs
from harness.servers import HOST, _Server, unprivileged_account

USER = "tunnel"


class Bastion(_Server):
    """Settings are written `Name=value`. `options` are those of a catalog behind it."""

    _shutdown_signal = signal.SIGTERM
    _crash_signal = signal.SIGKILL

    def __init__(self, *settings):
        super().__init__(programs.sshd())
        self.settings = list(settings)
        self.user_key = asyncssh.generate_private_key("ssh-ed25519")
        self._user_key_text = self.user_key.export_private_key().decode()

    @property
    def options(self):
        return {
            "ssh.hostname": HOST,
            "ssh.port": self.port,
            "ssh.username": USER,
            "ssh.private-key": self._user_key_text,
            "ssh.host-key": self.fingerprint,
        }

    def connect(self):
        return socket.create_connection((HOST, self.port))

    def change_host_key(self):
        """It counts from the next start."""
        key, path = asyncssh.generate_private_key("ssh-ed25519"), self.folder / "host_key"
        key.write_private_key(path)
        path.chmod(0o600)
        self._hand_over(path)
        self.fingerprint = key.get_fingerprint()

    def stop(self, kill=False):
        """Each connection has processes of its own, which would outlive the listener."""
        sessions = _descendants(self.process.pid) if self.process else []
        super().stop(kill)
        for pid in sessions:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _account(self):
        return (
            unprivileged_account()
        )  # As root, sshd needs a user and a folder that only its installation makes.

    def _hand_over(self, path):
        if account := self._account():
            os.chown(path, account["user"], account["group"])

    def _create_data(self):
        self.change_host_key()
        self.user_key.write_public_key(self.folder / "authorized_keys")
        self._hand_over(self.folder / "authorized_keys")
        self._hand_over(self.folder)
        owner = self.folder.stat()
        files = {
            "passwd": f"{USER}:x:{owner.st_uid}:{owner.st_gid}::{self.folder}:/bin/sh\n",
            "group": f"{USER}:x:{owner.st_gid}:\n",
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)
            self._hand_over(self.folder / name)
        paths = {f"NSS_WRAPPER_{name.upper()}": str(self.folder / name) for name in files}
        self.program = replace(self.program, environment=self.program.environment | paths)

    def _command(self):
        own = [f"ListenAddress={HOST}:{self.port}", f"HostKey={self.folder}/host_key", "PidFile=none"]
        own += [f"AuthorizedKeysFile={self.folder}/authorized_keys", "StrictModes=no", "MaxSessions=0"]
        own += ["PasswordAuthentication=no", "KbdInteractiveAuthentication=no"]
        # OpenSSH 9.8 and 10 moved parts of the server into programs of their own.
        for part in ("session", "auth"):
            if (path := self.program.prefix / f"lib/openssh/sshd-{part}").exists():
                own.append(f"Sshd{part.title()}Path={path}")
                own.append("PerSourcePenalties=no")
        return [
            self.program.path,
            "-D",
            "-e",
            "-f",
            os.devnull,
            *(f"-o{each}" for each in self.settings + own),
        ]


def _descendants(pid):
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text(errors="replace").rpartition(")")[2].split()[1]) == pid:
                children.append(int(stat.parent.name))
    return children + [each for child in children for each in _descendants(child)]
