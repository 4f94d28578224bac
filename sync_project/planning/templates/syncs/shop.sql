-- Each script in this folder is one sync. Put in your own server here and its password
-- in .env, then try the script with `sync-project check`.

-- The source is only read. Its user needs no more than:
--   GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO 'cdc';
CREATE CATALOG shop WITH (
  'type' = 'mysql',
  'hostname' = 'mysql.example.invalid',
  'port' = '3306',
  'username' = 'cdc',
  'password' = '${secret_values.shop}',
  'default-database' = 'shop'
);

-- The target is a file in the project folder, made by the first run. Its database is named after it.
CREATE CATALOG dw WITH (
  'type' = 'duckdb',
  'path' = 'dw.duckdb'
);

-- For PostgreSQL, use these options instead, and put SYNC_SECRET_DW in .env:
--   'type' = 'postgres', 'endpoint' = 'postgres.example.invalid:5432', 'dbname' = 'dw',
--   'username' = 'etl', 'password' = '${secret_values.dw}'

-- Copy every table of the database `shop`, and keep them current.
CREATE DATABASE IF NOT EXISTS dw.dw
AS DATABASE shop.shop INCLUDING ALL TABLES;

-- Or take one table, under a name of your choice:
-- CREATE TABLE IF NOT EXISTS dw.dw.customers AS TABLE shop.shop.users;
