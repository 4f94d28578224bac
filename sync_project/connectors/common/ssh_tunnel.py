"""Carries local connections through a bastion. One thread does so for the whole process."""

import asyncio
import os
import socket
import threading
from collections import defaultdict
from collections.abc import Coroutine, Hashable
from contextlib import suppress
from typing import Any, TypeVar

import asyncssh

from sync_project.connectors.common.options import SSH_KEYS, CatalogOptions
from sync_project.connectors.common.ssh_login import log_in

_PIECE_BYTES = 1 << 18

_R = TypeVar("_R")
_Channel = tuple[asyncssh.SSHReader[bytes], asyncssh.SSHWriter[bytes]]


class Tunnel:
    """The way to one server. `joined` is set once a connection has been taken."""

    def __init__(self, options: CatalogOptions, host: str, port: int) -> None:
        self._options, self._host, self._port = options, host, port
        self._unused: _Channel | None = None
        self.joined = threading.Event()

    @property
    def local_port(self) -> int:
        return int(self._listener.sockets[0].getsockname()[1])

    def listen(self, address: str) -> None:
        """Reaches the server first, since a driver would only see its connection close."""

        async def start() -> asyncio.Server:
            self._unused = await self._channel()
            return await asyncio.start_server(self._carry, address, 0, limit=_PIECE_BYTES)

        self._listener = _bastions.run(start())

    def stop_listening(self) -> None:
        async def stop() -> None:
            self._listener.close()
            if self._unused:
                self._unused[1].close()

        _bastions.run(stop())

    async def _channel(self) -> _Channel:
        async with asyncio.timeout(self._options.connect_timeout):
            connection = await _bastions.connection(self._options)
            return await connection.open_connection(self._host, self._port)

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """libpq connects a second time if it tries both with and without TLS."""
        with suppress(asyncssh.Error, OSError):
            try:
                if not _is_own(writer.get_extra_info("peername"), writer.get_extra_info("sockname")):
                    return
                channel, self._unused = self._unused, None
                self.joined.set()
                far_reader, far_writer = channel or await self._channel()
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
            finally:
                writer.close()


async def _copy(
    reader: asyncio.StreamReader | asyncssh.SSHReader[bytes],
    writer: asyncio.StreamWriter | asyncssh.SSHWriter[bytes],
) -> None:
    """Closing the writer ends the copy in the other direction too."""
    with suppress(asyncssh.Error, OSError):
        while piece := await reader.read(_PIECE_BYTES):
            writer.write(piece)
            await writer.drain()
    writer.close()


def _is_own(client: object, listener: object) -> bool:
    """Whether this process holds the client's end of a connection. TCP does not tell who is calling."""
    for descriptor in os.listdir("/dev/fd"):
        with suppress(OSError):
            candidate = socket.socket(fileno=int(descriptor))
            try:
                if (candidate.getsockname(), candidate.getpeername()) == (client, listener):
                    return True
            finally:
                candidate.detach()
    return False


class _Bastions:
    """Keeps one SSH connection for each log-in, and makes another when that has been lost."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._starting = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._connections: dict[Hashable, asyncssh.SSHClientConnection] = {}
        self._logging_in: dict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)

    def run(self, work: Coroutine[Any, Any, _R]) -> _R:
        with self._starting:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name="ssh", daemon=True).start()
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def connection(self, options: CatalogOptions) -> asyncssh.SSHClientConnection:
        login = tuple(map(options.value_of, SSH_KEYS))
        async with self._logging_in[login]:
            if login not in self._connections or self._connections[login].is_closed():
                self._connections[login] = await log_in(options)
            return self._connections[login]


_bastions = _Bastions()
os.register_at_fork(after_in_child=_bastions.reset)
