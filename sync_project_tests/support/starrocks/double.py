"""The double as a test sees it."""

import pymysql

from .cluster import Cluster
from .faults import Faults
from .http_api import serve_backend, serve_frontend
from .listening import Listener
from .loading import Loader
from .mysql_protocol import SqlConnection


class StarRocksDouble:
    """A strict stand-in for StarRocks 3.5 on loopback. The user root has no password.

    It was written from the documentation and the source of StarRocks and has never been compared with a
    live cluster. Where those leave doubt, it does what is worst for the client.
    """

    def __init__(self, backends=1, frontends=1, label_limit=1000):
        self._cluster = Cluster(backends, label_limit)
        self._frontends = frontends
        self._crashes = []
        self.faults = Faults(self._cluster)
        self._loader = Loader(self._cluster, self.faults)
        self.statements = []  # all SQL that reached the query port

    def __enter__(self):
        cluster, faults, loader = self._cluster, self.faults, self._loader
        self._backend = Listener(lambda connection: serve_backend(connection, loader), self._crashes)
        self.backend_port = self._backend.port
        faults.frontends = [
            Listener(lambda connection: serve_frontend(connection, loader, self.backend_port), self._crashes)
            for _ in range(self._frontends)
        ]
        faults.query_listener = Listener(
            lambda connection: SqlConnection(connection, cluster, faults, self.statements).serve(),
            self._crashes,
        )
        self.http_ports = [frontend.port for frontend in faults.frontends]
        self.query_port = faults.query_listener.port
        # The test's own statements have a port of their own, so they meet no fault and leave no trace.
        self._console = Listener(
            lambda connection: SqlConnection(connection, cluster, _NoFaults(cluster, faults), []).serve(),
            self._crashes,
        )
        return self

    def __exit__(self, *_):
        for listener in (*self.faults.frontends, self.faults.query_listener, self._backend, self._console):
            listener.close()
        self.faults.clear()
        if self._crashes:
            raise AssertionError("The double, or a hook given to it, crashed.") from self._crashes[0]

    def become(self, version, folds_names=False):
        """Before any table is made. `folds_names` is enable_table_name_case_insensitive, which came with 4.0."""
        self._cluster.version, self._cluster.folds_names = version, folds_names

    def connect(self, user="root", password="", **options):
        return _connect(self.query_port, user=user, password=password, **options)

    def execute(self, sql, args=None, database=None):
        """Run one statement as root in a new session, and return its rows. Raises PyMySQL's errors."""
        with _connect(self._console.port, user="root", database=database) as connection:
            cursor = connection.cursor()
            cursor.execute(sql, args)
            return list(cursor.fetchall())

    @property
    def loads(self):
        """Every `Load` that reached the backend, oldest first."""
        with self._cluster:
            return self._loader.loads

    def versions(self, database, table):
        """How many loads and write statements have been committed to the table."""
        with self._cluster as cluster:
            return cluster.table(database, table).versions


class _NoFaults(Faults):
    def __init__(self, cluster, faults):
        super().__init__(cluster)
        self.next_alter = faults.next_alter


def _connect(port, **options):
    return pymysql.connect(
        host="127.0.0.1", port=port, **{"autocommit": True, "ssl_disabled": True} | options
    )
