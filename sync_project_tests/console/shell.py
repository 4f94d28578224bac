"""A project whose statements run in this process."""

import pytest

from harness.servers import CDC_PASSWORD, HOST
from sync_project.console import Console
from sync_project.frontends.sql.parser import parse_script
from sync_project.model.errors import SyncError
from sync_project.planning import Project


def mysql_catalog(source, name="src", more="", password=CDC_PASSWORD, user="cdc"):
    password = password.replace("'", "''")
    return (
        f"CREATE CATALOG {name} WITH ('type'='mysql', 'hostname'='{HOST}', 'port'='{source.server.port}',"
        f" 'username'='{user}', 'password'='{password}', 'default-database'='{source.name}'{more});"
    )


def postgres_catalog(target, name="dw", more="", password="", kind="postgres"):
    password = password.replace("'", "''")
    return (
        f"CREATE CATALOG {name} WITH ('type'='{kind}', 'endpoint'='{HOST}:{target.server.port}',"
        f" 'username'='postgres', 'password'='{password}', 'dbname'='{target.name}'{more});"
    )


class Shell:
    def __init__(self, root):
        self.root = root
        self.console = Console(Project(root))

    def run(self, text):
        """The last statement's result."""
        return [self.console.execute(statement) for statement in parse_script(text, "typed")][-1]

    def names(self, text):
        return [row[0] for row in self.run(text).rows]

    def refusal(self, text):
        with pytest.raises(SyncError) as caught:
            self.run(text)
        assert caught.value.place and caught.value.remedy
        return str(caught.value)

    def script(self, name, text):
        (self.root / "syncs").mkdir(exist_ok=True)
        (self.root / "syncs" / f"{name}.sql").write_text(text)
