"""ALTERs with the outcome that they must have on every server that accepts them.

A script is a table and its steps. A step is what follows ALTER TABLE t, or a whole statement.
"""

from dataclasses import dataclass, field

from sync_project_tests.connectors.mysql.ddl.oracle import REFUSED, REPLAYED


@dataclass
class ChangeEvent:
    sql: str
    outcome: str
    everywhere: bool
    settings: dict = field(default_factory=dict)


def replays(sql, everywhere=True, **settings):
    return ChangeEvent(sql, REPLAYED, everywhere, settings)


def refuses(sql, everywhere=True, **settings):
    return ChangeEvent(sql, REFUSED, everywhere, settings)


SOME = False  # Not every server has the syntax.
_PLAIN = (
    "CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(9)); INSERT INTO t VALUES (0, 1, 'é'), (2, 3, NULL)"
)
_PARENT = "CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (0), (1), (2), (3);"

SCRIPTS = {
    "positions and names": (
        _PLAIN,
        replays("ADD c INT FIRST, ADD (d INT, e TEXT, KEY (d)), ADD COLUMN f INT AFTER d, COMMENT 'x'"),
        replays("CHANGE a b INT, CHANGE b a VARCHAR(9)"),
        replays("MODIFY b BIGINT AFTER a, CHANGE ID `i``d` INT FIRST, ADD g INT AFTER `i``d`"),
        replays("MODIFY C INT, DROP e, ADD e INT NOT NULL DEFAULT 4"),
        replays("RENAME COLUMN f TO g, RENAME COLUMN g TO f", SOME),
        replays("ADD IF NOT EXISTS f TEXT, ADD IF NOT EXISTS (h INT, h TEXT), DROP IF EXISTS z", SOME),
        replays("DROP d, ADD IF NOT EXISTS d TEXT", SOME),
        replays("CHANGE f ff INT, ADD IF NOT EXISTS ff TEXT, CHANGE IF EXISTS z y INT", SOME),
        replays(
            "ADD k INT /*!50100 , ADD l INT */ /*!99999 , ADD m INT */ /*M!100100 , ADD n INT */ -- , ADD o"
        ),
        replays("ADD `select` INT /*!50700 , ADD q INT */ # x\n, ADD 1st INT, ADD 名前 INT, ADD vector INT;"),
        replays('CHANGE "K" "x, y" BIGINT COMMENT \'ends in \\\'', mode="ANSI_QUOTES,NO_BACKSLASH_ESCAPES"),
        replays("ALTER l SET INVISIBLE, ALGORITHM=INSTANT", SOME),
        replays("SET STATEMENT max_statement_time=60 FOR ALTER ONLINE TABLE t NOWAIT ADD r INT", SOME),
        replays("ORDER BY l DESC, e"),
        refuses("ALTER IGNORE TABLE t ADD UNIQUE (e)", SOME),
        replays("RENAME TO u, ADD s INT"),
    ),
    "types": (
        _PLAIN,
        replays(
            "ADD (c1 BOOL, c2 INT8 UNSIGNED, c3 MIDDLEINT ZEROFILL, c4 DEC, c5 FIXED(7), c6 FLOAT(25), c7 REAL,"
            " c8 LONG, c9 LONG VARBINARY, d1 NCHAR VARYING(3), d2 CHAR BYTE, d3 TEXT(100), d4 BLOB(70000),"
            " d5 POINT, d6 JSON, d7 YEAR(4), d8 BIT, d9 VARCHAR(3) BINARY, e1 CHAR(0), e2 TINYINT(1) UNSIGNED)"
        ),
        replays("ADD e3 REAL, ADD e4 TEXT CHARSET binary, ADD e5 TIME(0)", mode="REAL_AS_FLOAT"),
        replays("ADD (f1 UUID NOT NULL, f2 INET4 NOT NULL, f3 INET6 NOT NULL, f4 TEXT COMPRESSED)", SOME),
        replays("ADD f5 UUID DEFAULT '123e4567-e89b-12d3-a456-426655440000'", SOME),
        replays("ADD f6 CHAR(2) COLLATE uca1400_ai_ci", SOME),
        replays("ADD (g1 VECTOR(3), g2 VECTOR)", SOME),
        replays("ADD g3 GEOMETRY SRID 4326", SOME),
        replays("ADD g4 INT COLUMN_FORMAT FIXED STORAGE DISK", SOME),
        replays("ADD g5 INT CHECK (g5 > 0)"),
        replays("DEFAULT CHARSET binary, ADD h1 VARCHAR(3) DEFAULT 'é', ADD h2 ENUM('a')"),
        replays("CHARSET utf8mb4 COLLATE utf8mb4_bin, ADD h3 TEXT"),
        refuses("COLLATE latin1_bin CHARSET latin1"),
    ),
    "values of old rows": (
        _PLAIN,
        replays(
            "ADD (c1 INT NOT NULL, c2 DECIMAL(5,2) NOT NULL, c3 BINARY(3) NOT NULL, c4 ENUM('x','y') NOT NULL,"
            " c5 BIT(9) NOT NULL, c6 TIME(2) NOT NULL, c7 YEAR NOT NULL, c8 TEXT NOT NULL, c9 SET('x') NOT NULL)"
        ),
        replays("ADD (d1 DATE NOT NULL, d2 DATETIME(3) NOT NULL, d3 TIMESTAMP NOT NULL)", mode=""),
        replays(
            "ADD (e1 INT DEFAULT -2.5, e2 DECIMAL(4,2) DEFAULT '1.255', e3 FLOAT DEFAULT 912.3,"
            " e4 BOOL DEFAULT TRUE, e5 BIT(12) DEFAULT b'101', e6 BINARY(4) DEFAULT 0xFF, e7 CHAR(4) DEFAULT 'a ',"
            " e8 SET('x','y') DEFAULT 'Y,x', e9 VARCHAR(4) DEFAULT '😀?', f1 DOUBLE(9,2) DEFAULT 1.005)"
        ),
        replays("ADD g1 TIMESTAMP(1) NULL DEFAULT '2020-01-01 00:00:59.96'", zone="+05:45"),
        replays("ADD g2 TEXT DEFAULT '', ADD g3 DATETIME ON UPDATE CURRENT_TIMESTAMP", mode=""),
        replays("ALTER a SET DEFAULT 5, ALTER e1 DROP DEFAULT, ALTER COLUMN c1 SET DEFAULT 0x10"),
        replays("MODIFY d2 DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3)", mode=""),
        replays("ALTER d2 DROP DEFAULT", mode=""),
        replays("MODIFY g3 DATETIME DEFAULT NOW() ON UPDATE NOW()", mode=""),
        replays("ALTER g3 SET DEFAULT '2020-01-01'", mode=""),
        replays("MODIFY g3 DATETIME DEFAULT NOW()", mode=""),
        replays("ALTER g3 DROP DEFAULT", mode=""),
        replays("MODIFY a INT DEFAULT (id + 1), MODIFY c1 INT NOT NULL DEFAULT (id + 1)", SOME, mode=""),
        replays("ALTER a DROP DEFAULT, ALTER c1 SET DEFAULT 3", mode=""),
        refuses("ADD h0 FLOAT DEFAULT 912.3456", mode=""),
        refuses("ADD h1 DATETIME DEFAULT CURRENT_TIMESTAMP", mode=""),
        refuses("ADD h2 INT DEFAULT (id + 1)", SOME, mode=""),
        refuses("ADD h3 INT AS (id + 1)", mode=""),
        refuses("ADD h4 SERIAL", mode=""),
        refuses("ADD h5 TIMESTAMP FIRST", mode="", explicit=False),
    ),
    "widening": (
        "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n TINYINT UNSIGNED, d DECIMAL(5,2), f FLOAT,"
        " s VARCHAR(9), x TEXT, e ENUM('a','b'), w DATETIME(1), y BINARY(2), k INT) CHARSET latin1;"
        "INSERT INTO t VALUES (1, 255, 1.26, 0.1, 'é€ ', 'ü', 'b', '2020-01-02 03:04:05.6', 'a', NULL);"
        "UPDATE t SET id = 0",
        replays("MODIFY id BIGINT AUTO_INCREMENT, MODIFY n SMALLINT, MODIFY d DECIMAL(9,4), MODIFY f DOUBLE"),
        replays("MODIFY s VARCHAR(300), MODIFY e ENUM('a','b','c'), MODIFY w DATETIME(6), MODIFY n DEC(5)"),
        replays("CONVERT TO CHARACTER SET utf8"),
        replays("CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"),
        replays("MODIFY s TEXT NOT NULL"),
        replays("ENGINE=MyISAM"),
        refuses("MODIFY f DOUBLE NOT NULL"),
        replays("ENGINE InnoDB ROW_FORMAT=DYNAMIC, AUTO_INCREMENT=50, STATS_PERSISTENT=DEFAULT"),
        refuses("MODIFY k INT NOT NULL", mode=""),
        refuses("MODIFY d DECIMAL(9,1)"),
        refuses("MODIFY e ENUM('b','a','c')"),
        refuses("MODIFY y BINARY(4)"),
        refuses("MODIFY w DATETIME"),
        refuses("MODIFY x LONGTEXT CHARSET latin1"),
        refuses("MODIFY k INT UNSIGNED NOT NULL"),
        refuses("ENGINE=BLACKHOLE", mode=""),
    ),
    "generated columns": (
        "CREATE TABLE t (id INT PRIMARY KEY, a DECIMAL(5,1), n INT, s VARCHAR(3), g VARCHAR(20) AS (concat(a, s))"
        " STORED, h INT AS (n + 1)); INSERT INTO t (id, a, n, s) VALUES (1, 1.5, 2, 'x')",
        replays("ADD b INT FIRST, MODIFY s VARCHAR(6)"),
        replays("CHANGE h i INT AS (N+1) COMMENT 'c'"),
        replays("RENAME COLUMN n TO m, ADD n INT", SOME),
        refuses("MODIFY a DECIMAL(9,3)"),
        refuses("MODIFY i INT AS (id + 2)"),
        replays("DROP g"),
    ),
    "keys": (
        "CREATE TABLE t (a INT NOT NULL, b INT, c VARCHAR(20) NOT NULL, UNIQUE (b), KEY (c));"
        "INSERT INTO t VALUES (1, 2, 'x')",
        replays("ADD UNIQUE ab (a, b), DROP INDEX c"),
        refuses("MODIFY b INT NOT NULL"),
        replays(
            "CREATE UNIQUE INDEX later USING BTREE ON t (a DESC) COMMENT 'x' ALGORITHM=INPLACE LOCK=NONE"
        ),
        replays("CHANGE b bb BIGINT NOT NULL, RENAME INDEX b TO uk"),
        replays("DROP INDEX later ON t"),
        replays(
            "ADD CONSTRAINT positive CHECK (a > 0), ADD FULLTEXT (c), ADD CONSTRAINT named UNIQUE (c(5))"
        ),
        replays("DROP CONSTRAINT positive, DROP CONSTRAINT named", SOME),
        replays("ADD UNIQUE sum ((a + bb)), ALTER INDEX ab INVISIBLE", SOME),
        replays("ALTER INDEX ab VISIBLE, DROP INDEX sum", SOME),
        replays("CREATE OR REPLACE UNIQUE INDEX ab ON t (c, a)", SOME),
        refuses("DROP KEY uk"),
        refuses("ADD PRIMARY KEY (c(3), a)"),
        replays("MODIFY c VARCHAR(40)"),
        refuses("DROP PRIMARY KEY, ADD PRIMARY KEY (a)"),
        refuses("MODIFY a INT AUTO_INCREMENT"),
    ),
    "foreign keys": (
        _PARENT + _PLAIN,
        replays("ADD FOREIGN KEY (A) REFERENCES p (id) ON UPDATE SET NULL ON DELETE CASCADE"),
        replays(
            "ADD c INT, ADD FOREIGN KEY (c) REFERENCES t (id), ADD CONSTRAINT n FOREIGN KEY (id) REFERENCES p (id)"
        ),
        replays("CHANGE id pk INT, CHANGE a aa INT"),
        replays("DROP FOREIGN KEY t_ibfk_2, ADD FOREIGN KEY (c) REFERENCES p (id) ON DELETE SET NULL"),
        replays("DROP FOREIGN KEY t_ibfk_3, ADD FOREIGN KEY (c) REFERENCES t (pk), ALGORITHM=COPY"),
        replays("DROP FOREIGN KEY N"),
        replays("ADD d INT REFERENCES p (id) ON DELETE CASCADE"),
        replays("DROP CONSTRAINT t_ibfk_1", SOME),
        replays("ADD CONSTRAINT m FOREIGN KEY IF NOT EXISTS (pk) REFERENCES p (id)", SOME),
        replays("ADD CONSTRAINT m FOREIGN KEY IF NOT EXISTS (aa) REFERENCES p (id)", SOME),
        replays("ADD FOREIGN KEY ix (aa) REFERENCES p (id) ON DELETE NO ACTION"),
        replays("RENAME u"),
    ),
    "partitions": (
        _PLAIN,
        replays("ADD c INT PARTITION BY HASH (id) PARTITIONS 3"),
        replays("COALESCE PARTITION 1"),
        replays(
            "PARTITION BY RANGE (id) (PARTITION x VALUES LESS THAN (1), PARTITION y VALUES LESS THAN (5))"
        ),
        replays("ADD PARTITION (PARTITION z VALUES LESS THAN (9))"),
        replays("REORGANIZE PARTITION y, z INTO (PARTITION y VALUES LESS THAN MAXVALUE)"),
        replays("ALGORITHM=DEFAULT, REBUILD PARTITION x, y", SOME),
        refuses("TRUNCATE PARTITION x"),
        refuses("DROP PARTITION x"),
        replays("PARTITION BY LIST (id) (PARTITION x VALUES IN (0, 2))"),
        refuses("REORGANIZE PARTITION x INTO (PARTITION x VALUES IN (0))"),
        replays("ADD INDEX (a) REMOVE PARTITIONING"),
    ),
}
