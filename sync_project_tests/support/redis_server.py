"""A throwaway Redis on loopback. Run as a module, it fetches the program."""

import signal
import socket
import sys

from harness import programs
from harness.servers import HOST, _Server


def redis():
    for path in programs._on_path("redis-server"):
        return programs.Program(path)
    root = programs._debian_packages("Redis", "redis-server", "redis-tools")
    return programs.Program(root / "usr/bin/redis-server", programs._libraries_in(root))


class RedisServer(_Server):
    _shutdown_signal = signal.SIGTERM
    _crash_signal = signal.SIGKILL

    def __init__(self):
        super().__init__(redis())

    def url(self, database):
        return f"redis://{HOST}:{self.port}/{database}"

    def connect(self):
        return socket.create_connection((HOST, self.port))

    def _takes_connections(self):
        try:
            return super()._takes_connections()
        except ConnectionRefusedError:
            return False

    def _create_data(self):
        """Redis starts from an empty folder."""

    def _command(self):
        return [self.program.path, "--bind", HOST, "--port", str(self.port), "--save", ""]


if __name__ == "__main__":
    try:
        redis()
    except programs.SetupError as error:
        sys.exit(str(error))
