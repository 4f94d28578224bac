-- Copy every table of the MySQL database `shop` into the PostgreSQL schema `ods`, and keep it current.
-- The customers' addresses arrive only as hashes.
CREATE DATABASE IF NOT EXISTS dw.dw WITH (
  'schemaname' = 'ods',
  'columns.hash' = 'customers\.email', 'columns.hash.salt' = '${secret_values.salt}'
) AS DATABASE shop.shop INCLUDING ALL TABLES;

-- Keep every version of each product, and so every price that it has had.
CREATE TABLE IF NOT EXISTS dw.dw.`ods.price_history` WITH ('sink.mode' = 'history') AS TABLE shop.shop.products;

-- Merge the shards of the reviews into one table. In Dagster, each shard is a partition of it.
CREATE TABLE IF NOT EXISTS dw.dw.`ods.reviews` AS TABLE shop.`reviews_[a-z]+`.`y[0-9]+`;

-- Keep the orders that are not shipped yet, each with its customer's name, which a lookup join adds.
INSERT INTO dw.dw.`ods.open_orders`
SELECT o.id, c.name, o.status
FROM shop.shop.orders AS o
LEFT JOIN shop.shop.customers FOR SYSTEM_TIME AS OF o.proctime AS c ON o.customer = c.id
WHERE o.status <> 'shipped';
