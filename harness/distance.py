"""A port on loopback that leads to a server as if over a network, and notes each round trip."""

import asyncio
import contextlib
import threading


class DistantPort:
    """`connections` has, for each one, what its client sent in each round trip."""

    def __init__(self, port, round_trip_seconds):
        self._server_port, self._seconds = port, round_trip_seconds / 2
        self.connections = []

    def __enter__(self):
        listening = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._listen(listening)], daemon=True)
        self._thread.start()
        listening.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    @property
    def round_trips(self):
        return sum(map(len, self.connections))

    async def _listen(self, listening):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = server.sockets[0].getsockname()[1]
        listening.set()
        await self._closing.wait()
        server.close()

    async def _serve(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._server_port)
        self.connections.append(trips := [])
        answered = True

        def ask(data):
            nonlocal answered
            if answered:
                trips.append(bytearray())
            trips[-1] += data
            answered = False
            self._loop.call_later(self._seconds, far_writer.write, data)

        def deliver(data):
            nonlocal answered
            answered = True
            writer.write(data)

        def answer(data):
            self._loop.call_later(self._seconds, deliver, data)

        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(self._pump(reader, ask, far_writer), self._pump(far_reader, answer, writer))

    async def _pump(self, reader, pass_on, writer):
        with contextlib.closing(writer):
            with contextlib.suppress(ConnectionError):
                while data := await reader.read(1 << 16):
                    pass_on(data)
            await asyncio.sleep(2 * self._seconds)
