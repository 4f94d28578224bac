"""A MySQL database for the contract suite, written by a user with no more than the documented grants."""

import pymysql

from harness.databases import MySqlDatabase


class MySqlSink:
    can = frozenset({"foreign keys", "inserts", "padded CHAR"})

    def __init__(self, request, server="mariadb_server", name=None):
        self._database = MySqlDatabase(request.getfixturevalue(server), name)
        self.name, self.server = self._database.name, self._database.server

    def __enter__(self):
        self._database.__enter__()
        self.execute(
            f"""CREATE USER {self.name} IDENTIFIED BY 'writes';
                GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP ON {self.name}.* TO {self.name}"""
        )
        self.catalog = {
            "type": "mysql",
            "hostname": "127.0.0.1",
            "port": self.server.port,
            "username": self.name,
            "password": "writes",
            "default-database": self.name,
        }
        return self

    def __exit__(self, *_):
        self.execute(f"DROP USER {self.name}")
        self._database.__exit__()

    def execute(self, statement, parameters=None):
        return list(self._database.execute(statement, parameters))

    def rows(self, table, columns):
        try:
            return self.execute(f"SELECT {', '.join(f'`{name}`' for name in columns)} FROM `{table}`")
        except pymysql.Error as error:
            if error.args[0] in (1054, 1146):
                return None
            raise
