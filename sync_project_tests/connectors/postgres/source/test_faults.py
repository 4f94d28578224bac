import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from harness.waiting import wait_until

COLUMNS = "id int, n int, v text"


@contextmanager
def traffic(database):
    stop = threading.Event()

    def write():
        with database.server.connect(database.name) as connection:
            for n in range(1, 100_000):
                for table in "tu":
                    connection.execute(
                        f"""INSERT INTO {table} VALUES ({n}, 0, 'a'); UPDATE {table} SET n = n + 1 WHERE id = {n // 2};
                            DELETE FROM {table} WHERE id = {n // 3}"""
                    )
                if stop.wait(0.002):
                    return

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            yield
        finally:
            stop.set()
            writing.result()


def test_nothing_is_lost_to_writes_during_the_copy_a_cut_stream_or_a_kill(stream):
    stream.create(f"{COLUMNS}, PRIMARY KEY (id)")
    stream.create(COLUMNS, "u")
    run = stream.source.execute
    run("ALTER TABLE u REPLICA IDENTITY FULL")
    stream.write("INSERT INTO dst.t SELECT * FROM src.t; INSERT INTO dst.u SELECT * FROM src.u;")

    def wait_until_caught_up():
        ((newest,),) = run("SELECT coalesce(max(id), 1) FROM u")
        reached = f"SELECT 1 FROM t, u WHERE t.id > {newest} AND u.id > {newest} LIMIT 1"
        wait_until(lambda: stream.target.execute(reached), timeout=30)

    with traffic(stream.source), stream.process():
        wait_until_caught_up()
        cut = "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE active"
        assert run(f"{cut} AND database = current_database()")
        wait_until_caught_up()
    assert stream.settle("t", "u") == []
