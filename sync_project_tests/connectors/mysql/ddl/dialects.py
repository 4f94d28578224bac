from sync_project.connectors.mysql.ddl.dialect import Dialect

_COLLATIONS = {"latin1": "latin1_swedish_ci", "utf8": "utf8_general_ci", "utf8mb4": "utf8mb4_general_ci"}
MYSQL = Dialect(False, 80033, sql_mode=1 << 21, collations=_COLLATIONS)
MARIADB = Dialect(True, 101119, sql_mode=1 << 21, collations=_COLLATIONS)
