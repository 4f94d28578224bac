"""One first copy by one worker and by four, each of which has a slow link of its own to the servers."""

import os
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress

from benchmarks.rig import BenchmarkError, rig
from benchmarks.shapes import ORDERS
from harness.servers import HOST
from harness.waiting import wait_until

_LINK_BYTES = 1_000_000
_PACKET_BYTES = 1 << 12
_BURST_SECONDS = 0.01
_WORKERS, _LEAST = 4, 3
_SETTINGS = {"connection.pool.size": 2 * _WORKERS, "scan.incremental.snapshot.chunk.size": 1000}


def behind_slow_links(report, rows):
    """The links are so slow that two cores can serve all four."""
    with rig() as bench:
        bench.fill(ORDERS, rows := rows // 4)
        alone, together = _copy(bench, 1), _copy(bench, _WORKERS)
    report.tell(f"first copy of {rows:,} rows at {_LINK_BYTES / 1e6:.0f} MB/s, 1 worker", f"{alone:.1f} s")
    figure = f"{together:.1f} s = {alone / together:.2f}x as fast"
    report.judge(f"the same by {_WORKERS} workers", figure, f"{_LEAST}x", met=alone >= _LEAST * together)


def _copy(bench, workers):
    """All start at once, and the time ends when the table is there."""
    sync = bench.sync
    target = sync.target = bench.new_target()
    sync.write(
        settings=_SETTINGS,
        source_options={"port": "${secret_values.source_port}"},
        target_options={"endpoint": "${secret_values.target_endpoint}"},
    )
    bench.settle()
    with ExitStack() as stack:
        began, processes = time.perf_counter(), []
        for _ in range(workers):
            link = _Link(stack)
            ends = {
                "SYNC_SECRET_SOURCE_PORT": str(link.port_to(bench.source.server)),
                "SYNC_SECRET_TARGET_ENDPOINT": f"{HOST}:{link.port_to(bench.postgres)}",
            }
            processes.append(
                stack.enter_context(sync.process(env=os.environ | ends, stdout=subprocess.DEVNULL))
            )

        def is_published():
            if any(process.poll() is not None for process in processes):
                raise BenchmarkError("A worker has ended.")
            return target.execute("SELECT to_regclass(%s)", [ORDERS.name])[0][0]

        wait_until(is_published, timeout=3600)
        seconds = time.perf_counter() - began
    bench.require_equal(ORDERS, target)
    return seconds


class _Link:
    """Proxies that share one limit, for both directions together."""

    def __init__(self, stack):
        self._stack, self._lock, self._free_at = stack, threading.Lock(), 0.0

    def port_to(self, server):
        listener = self._stack.enter_context(socket.create_server((HOST, 0)))
        self._stack.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self._accept, args=[listener, server.port], daemon=True).start()
        return listener.getsockname()[1]

    def _accept(self, listener, port):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection((HOST, port))
                for origin, destination in (ends, ends[::-1]):
                    origin.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=[origin, destination], daemon=True).start()

    def _carry(self, origin, destination):
        with suppress(OSError):
            while data := origin.recv(_PACKET_BYTES):
                with self._lock:
                    now, seconds = time.monotonic(), len(data) / _LINK_BYTES
                    free_at = self._free_at = max(self._free_at, now - _BURST_SECONDS) + seconds
                time.sleep(max(free_at - now, 0))
                destination.sendall(data)
        with suppress(OSError):
            destination.shutdown(socket.SHUT_RDWR)
