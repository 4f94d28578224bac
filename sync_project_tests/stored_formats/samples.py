"""The source and the script behind every stored sample.

A sample is what a release left in a target after SOURCE, a run, LATER and another run: the SQL that restores it,
and its binlog position.
"""

SOURCE_NAME, TARGET_NAME = "sample_source", "sample_target"
SOURCE = """SET sql_mode = 'ALLOW_INVALID_DATES';
    CREATE TABLE parent (id INT PRIMARY KEY, n INT, day DATE, gone INT);
    INSERT INTO parent VALUES (1, 1, NULL, 9), (2, 1, '2019-02-31', 9), (3, 0, NULL, 9), (4, 1, NULL, 9);
    CREATE TABLE child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE);
    INSERT INTO child VALUES (1, 1), (2, 2);
    CREATE TABLE soft (id INT PRIMARY KEY); INSERT INTO soft VALUES (1), (2);
    CREATE TABLE u1 (id INT PRIMARY KEY); CREATE TABLE u2 LIKE u1; INSERT INTO u2 VALUES (1)"""
LATER = "ALTER TABLE parent DROP gone; DELETE FROM soft WHERE id = 1"
RESULT_TABLE = "CREATE TABLE few (id int PRIMARY KEY, n int)"
MIRRORS = f"""
    CREATE DATABASE {TARGET_NAME} AS DATABASE src.{SOURCE_NAME} INCLUDING TABLE 'parent|child';
    CREATE TABLE soft WITH ('sink.soft-delete' = 'true') AS TABLE src.{SOURCE_NAME}.soft ADD COLUMN (twice AS id * 2);
    CREATE TABLE merged AS TABLE src.{SOURCE_NAME}.`u[0-9]`;"""
INSERT = f"INSERT INTO few SELECT id, n FROM src.{SOURCE_NAME}.parent WHERE n > 0;"
SCRIPTS = {
    "postgres": MIRRORS + INSERT,
    "hologres-on-postgres": MIRRORS + INSERT,
    "starrocks": MIRRORS,
    "mysql": INSERT,
}
