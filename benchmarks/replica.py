"""A backlog of sysbench's small transactions over many tables, beside the source's own replication."""

from statistics import mean

from benchmarks import sysbench
from benchmarks.rig import BenchmarkError, rig
from harness.binlogs import log_end
from harness.servers import CDC_PASSWORD, CDC_USER, HOST, MySqlServer

_MOST = 0.6
# It does not wait for the disk at a commit.
_REPLICA = (
    "--server-id=2",
    "--innodb-buffer-pool-size=1G",
    "--innodb-log-file-size=1G",
    "--innodb-flush-log-at-trx-commit=0",
)


def sysbench_backlog(report, rows):
    transactions = rows // 10
    with rig() as bench, MySqlServer("mariadb", *_REPLICA) as replica:
        replica.execute(
            "CHANGE MASTER TO master_host = %s, master_port = %s, master_user = %s, master_password = %s",
            [HOST, bench.source.server.port, CDC_USER, CDC_PASSWORD],
        )

        def replicate():
            replica.execute("START SLAVE")
            if replica.execute("SELECT MASTER_POS_WAIT(%s, %s, 600)", log_end(bench.source.server))[0][0] in (
                None,
                -1,
            ):
                raise BenchmarkError("The replica has failed.")
            replica.execute("STOP SLAVE")

        sysbench.run(bench, "prepare")
        replicate()
        bench.ours()
        ours, theirs = [], []
        for threads in (0, 4):
            replica.execute(f"SET GLOBAL slave_parallel_threads = {threads}")
            sysbench.run(bench, f"--events={transactions}", "--time=0", "--threads=2", "run")
            theirs.append(bench.seconds(replicate))
            ours.append(bench.ours().seconds)
        if differences := bench.sync.differences():
            raise BenchmarkError(f"The copy differs: {differences[0]}")
    ratio = mean(ours) / min(theirs)
    figure = f"{mean(ours):.1f} s = {ratio:.2f}x a replica's {min(theirs):.1f} s"
    report.judge(
        f"backlog of {transactions:,} sysbench transactions", figure, f"{_MOST}x", met=ratio <= _MOST
    )
