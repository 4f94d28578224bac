"""The shop's two databases: setting them up, changing the source, and reading both."""

import hashlib
import random
import secrets
import shutil
from pathlib import Path
from typing import NamedTuple

from psycopg import sql

from harness.servers import CDC_PASSWORD, mysql_rows
from sync_project.console import Console
from sync_project.planning import Project
from sync_project.planning.files import read_statements

EXAMPLE = Path(__file__).parents[1] / "shop"

CHANGES = [
    "INSERT INTO orders VALUES (4, 4, 'new', '2025-03-05')",
    "INSERT INTO order_lines VALUES (4, 'CUP-6', 2)",
    "UPDATE orders SET status = 'shipped' WHERE id = 2",
    "DELETE FROM order_lines WHERE order_id = 3 AND sku = 'TEA-2'",
    "UPDATE products SET price = price * 0.9 WHERE sku = 'CUP-6'",
    "ALTER TABLE customers ADD COLUMN tier VARCHAR(8) NOT NULL DEFAULT 'basic'",
    "UPDATE customers SET tier = 'gold' WHERE id = 1",
    "UPDATE reviews_eu.y2024 SET stars = 4 WHERE id = 2",
    "CREATE TABLE reviews_jp.y2025 LIKE reviews_jp.y2024",
    "INSERT INTO reviews_jp.y2025 VALUES (1, 2)",
]

_SHARDS = """SELECT table_schema, table_name FROM information_schema.tables
  WHERE table_schema LIKE 'reviews%' ORDER BY 1, 2"""
_OPEN_ORDERS = """SELECT o.id, c.name AS customer, o.status
  FROM orders o LEFT JOIN customers c ON o.customer = c.id WHERE o.status <> 'shipped'"""
_PRODUCTS = "SELECT sku, name, price FROM products"
_VERSIONS = "SELECT sku, name, price, _valid_to IS NULL AS current FROM ods.price_history"
_REVENUE = "SELECT SUM(quantity * price) FROM shop.order_lines JOIN shop.products USING (sku)"


class Contents(NamedTuple):
    columns: list[str]
    rows: list[tuple]


class Shop:
    def __init__(self, mysql, postgres):
        self.mysql = mysql
        self.postgres = postgres
        self._etl_password = secrets.token_hex(8)
        self._salt = secrets.token_hex(16)
        self._old_products = []

    def create(self):
        self.mysql.execute((EXAMPLE / "source/shop.sql").read_text(encoding="utf-8"))
        self.postgres.execute(sql.SQL("CREATE USER etl PASSWORD {}").format(self._etl_password))
        self.postgres.execute("CREATE DATABASE dw OWNER etl")

    def write_project(self, project):
        """Copy the example, with its catalogs pointed at the throwaway servers."""
        for folder in ("catalogs", "syncs"):
            shutil.copytree(EXAMPLE / folder, project / folder)
        for name in ("shop_definitions.py", "workspace.yaml"):
            shutil.copy(EXAMPLE / name, project)
        for name, usual_port, server in [("shop", "3306", self.mysql), ("dw", "5432", self.postgres)]:
            catalog = project / f"catalogs/{name}.sql"
            catalog.write_text(catalog.read_text().replace(usual_port, str(server.port)))
        dotenv = project / ".env"
        dotenv.touch(mode=0o600)
        dotenv.write_text(
            f"SYNC_SECRET_SHOP={CDC_PASSWORD}\nSYNC_SECRET_DW={self._etl_password}\nSYNC_SECRET_SALT={self._salt}\n"
        )

    def create_result_tables(self, project):
        console = Console(Project(project))
        for statement in read_statements(EXAMPLE / "tables.sql", project):
            console.execute(statement)

    def change(self, statement):
        """Run one transaction, and note the versions of products that it ends."""
        with self.mysql.connect("shop") as connection:
            before = set(mysql_rows(connection, _PRODUCTS))
            mysql_rows(connection, statement)
            self._old_products += before - set(mysql_rows(connection, _PRODUCTS))

    def take_an_order(self):
        """Place a random order and move the oldest open ones along, in one transaction."""
        self.change(f"""
            BEGIN;
            UPDATE orders SET status = IF(status = 'new', 'paid', 'shipped')
              WHERE status <> 'shipped' ORDER BY id LIMIT 2;
            INSERT INTO orders (customer, placed) SELECT id, CURDATE() FROM customers ORDER BY RAND() LIMIT 1;
            INSERT INTO order_lines (order_id, sku, quantity)
              SELECT LAST_INSERT_ID(), sku, {random.randint(1, 9)} FROM products ORDER BY RAND() LIMIT 2;
            COMMIT""")

    def revenue(self):
        return self.mysql.execute(_REVENUE)[0][0]

    def shards(self):
        return self.mysql.execute(_SHARDS)

    def source_tables(self):
        """What the target should have: the shop's tables, merged, joined, hashed and versioned as the script says."""
        reviews = " UNION ALL ".join(
            f"SELECT '{database}' AS _db_name, '{table}' AS _table_name, shard.* FROM `{database}`.`{table}` shard"
            for database, table in self.shards()
        )
        with self.mysql.connect("shop") as connection, connection.cursor() as cursor:
            names = [name for (name,) in mysql_rows(connection, "SHOW TABLES")]
            selects = {name: f"SELECT * FROM `{name}`" for name in names} | {
                "reviews": reviews,
                "open_orders": _OPEN_ORDERS,
            }
            tables = {name: _contents(cursor, select) for name, select in selects.items()}
        return tables | {
            "customers": self._hashed(tables["customers"], "email"),
            "price_history": self._versions(tables["products"]),
        }

    def target_tables(self):
        with self.postgres.connect("dw") as connection, connection.cursor() as cursor:
            names = cursor.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'ods'").fetchall()
            select = sql.SQL("SELECT * FROM ods.{}")
            return {
                name: _contents(
                    cursor, _VERSIONS if name == "price_history" else select.format(sql.Identifier(name))
                )
                for (name,) in names
            }

    def _hashed(self, contents, column):
        def digest(value):
            return None if value is None else hashlib.sha256(f"{self._salt}{value}".encode()).hexdigest()

        at = contents.columns.index(column)
        return contents._replace(rows=[(*row[:at], digest(row[at]), *row[at + 1 :]) for row in contents.rows])

    def _versions(self, products):
        rows = [*((*row, True) for row in products.rows), *((*row, False) for row in self._old_products)]
        return Contents([*products.columns, "current"], sorted(rows, key=repr))


def _contents(cursor, select):
    cursor.execute(select)
    # The two servers collate differently, so the rows are put in order here.
    return Contents([column[0] for column in cursor.description], sorted(cursor.fetchall(), key=repr))
