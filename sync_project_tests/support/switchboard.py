"""One address in front of several servers, as a load balancer or a DNS name would be."""

import socket
import threading
from contextlib import suppress

from harness.servers import HOST


class Switchboard:
    """Stands in for the server that it leads to, except for its port."""

    def __init__(self, server):
        self._server, self._pairs = server, {}
        self._ends, self._muted, self._is_cut = [], set(), False

    def __enter__(self):
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for end in [self._listener, *self._ends]:
            _hang_up(end)
            end.close()

    def __getattr__(self, name):
        return getattr(self._server, name)

    def lead_to(self, server):
        ends, self._server = list(self._ends), server
        for end in ends:
            _hang_up(end)

    def go_silent(self, client_port=None):
        """Connections that are open stay so, and carry nothing more. New ones work.

        `client_port` picks one connection, by the port that the server sees.
        """
        self._muted |= set(self._pairs[client_port] if client_port else self._ends)

    def cut(self):
        """As `go_silent`, and new connections are taken but lead nowhere, until `mend`."""
        self._is_cut = True
        self.go_silent()

    def mend(self):
        self._is_cut = False

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._is_cut:
                    self._ends.append(client)
                    continue
                server = socket.create_connection((HOST, self._server.port))
                self._ends += [client, server]
                self._pairs[server.getsockname()[1]] = client, server
                for pair in (client, server), (server, client):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, origin, destination):
        with suppress(OSError):
            while data := origin.recv(1 << 16):
                if origin not in self._muted:
                    destination.sendall(data)
        if origin not in self._muted:
            _hang_up(destination)


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
