from contextlib import ExitStack

import pytest

from harness.servers import PgBouncer
from sync_project.model.errors import SyncError

SETTINGS = "SELECT name, setting FROM pg_settings WHERE source = 'session' AND name <> 'application_name'"


def through(pooler, sync):
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
    return sync.write(target_options={"endpoint": f"{pooler.host}:{pooler.port}"})


def settings_of_three_sessions(pooler, database):
    with ExitStack() as stack:
        clients = [stack.enter_context(pooler.connect(database.name, autocommit=False)) for _ in range(3)]
        return [client.execute(SETTINGS).fetchall() for client in clients]


@pytest.mark.parametrize("round_robin", [0, 1])
def test_a_pooler_in_transaction_mode_is_refused_before_anything_is_set(mariadb_sync, target, round_robin):
    settings = ("pool_mode=transaction", "default_pool_size=3", f"server_round_robin={round_robin}")
    with PgBouncer(target.server, *settings) as pooler:
        before = settings_of_three_sessions(pooler, target)
        with pytest.raises(SyncError, match="pooler in transaction mode"):
            through(pooler, mariadb_sync).once()
        assert settings_of_three_sessions(pooler, target) == before


def test_a_pooler_in_session_mode_serves(mariadb_sync, target):
    with PgBouncer(target.server, "pool_mode=session") as pooler:
        assert through(pooler, mariadb_sync).settle() == ["t"]
