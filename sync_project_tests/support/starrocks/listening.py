"""A loopback port that can be closed, with its connections, and opened again."""

import contextlib
import socket
import threading

from .errors import TableDropped


class Listener:
    def __init__(self, serve, crashes):
        self._serve, self._crashes = serve, crashes
        self._connections = set()
        self._thread = None
        self._socket = self._bind(0)
        self.port = self._socket.getsockname()[1]
        self.start()

    @staticmethod
    def _bind(port):
        bound = socket.socket()
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(("127.0.0.1", port))
        return bound

    @property
    def running(self):
        return self._thread is not None

    def start(self):
        if not self.running:
            self._socket.listen(128)
            self._thread = threading.Thread(target=self._accept, daemon=True)
            self._thread.start()

    def stop(self):
        """Refuse connections, but keep the port from being given to anyone else."""
        if self.running:
            _shut(self._socket)
            self._thread.join()
            self._thread = None
            self._socket.close()
            self._socket = self._bind(self.port)
            self.disconnect()

    def close(self):
        self.stop()
        self._socket.close()

    def disconnect(self):
        for connection in list(self._connections):
            _shut(connection)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._socket.accept()
                self._connections.add(connection)
                threading.Thread(target=self._handle, args=(connection,), daemon=True).start()

    def _handle(self, connection):
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._serve(connection)
        except (OSError, TableDropped):
            pass
        except Exception as crash:
            self._crashes.append(crash)
        finally:
            self._connections.discard(connection)
            _shut(connection)
            connection.close()


def _shut(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
