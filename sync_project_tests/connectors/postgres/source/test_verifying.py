from harness.waiting import wait_until


def test_a_batch_is_compared_with_the_source_as_it_is_now(batch):
    batch.create("id uuid PRIMARY KEY, v jsonb")
    batch.source.execute("""INSERT INTO t VALUES (gen_random_uuid(), '{"a": 1}')""")
    batch.once()
    assert batch.verify() == []
    batch.source.execute("""UPDATE t SET v = '{"a": 2}'""")

    (fault,) = batch.verify()
    assert fault.endswith("(in v)") and batch.repair() == []


def test_a_stream_is_verified_and_repaired_beside_its_run(stream):
    stream.create("id int PRIMARY KEY, v text")
    stream.source.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    stream.once()
    with stream.following():
        stream.source.execute("UPDATE t SET v = 'c' WHERE id = 2")
        wait_until(lambda: not stream.differences())
        stream.target.execute("DELETE FROM t WHERE id = 1")
        assert stream.verify() == ["missing: id = 1"]
        assert stream.repair() == []
