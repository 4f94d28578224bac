-- The MySQL database that the example copies.
CREATE DATABASE shop CHARACTER SET utf8mb4;
USE shop;

CREATE TABLE customers (
  id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  name VARCHAR(80) NOT NULL COMMENT 'As printed on the invoice',
  city VARCHAR(80),
  email VARCHAR(80)
);

CREATE TABLE products (
  sku VARCHAR(16) PRIMARY KEY,
  name VARCHAR(80) NOT NULL,
  price DECIMAL(8, 2) NOT NULL COMMENT 'In euros, with tax'
);

CREATE TABLE orders (
  id BIGINT AUTO_INCREMENT PRIMARY KEY,
  customer INT UNSIGNED NOT NULL,
  status ENUM('new', 'paid', 'shipped') NOT NULL DEFAULT 'new',
  placed DATE NOT NULL
);

CREATE TABLE order_lines (
  order_id BIGINT,
  sku VARCHAR(16),
  quantity SMALLINT NOT NULL,
  PRIMARY KEY (order_id, sku)
);

INSERT INTO customers VALUES
  (1, 'Corner Café', 'Lyon', 'cafe@example.com'), (2, 'Teehaus Süd', 'Köln', 'tee@example.org'),
  (3, '駅前喫茶', 'Kyoto', 'kissa@example.net'), (4, 'Night Kiosk', NULL, NULL);
INSERT INTO products VALUES
  ('BEAN-1', 'Espresso beans', 18.50), ('CUP-6', 'Six cups', 24.00), ('TEA-2', 'Sencha', 9.95);
INSERT INTO orders VALUES
  (1, 1, 'shipped', '2025-03-03'), (2, 2, 'paid', '2025-03-04'), (3, 3, 'new', '2025-03-04');
INSERT INTO order_lines VALUES
  (1, 'BEAN-1', 4), (1, 'CUP-6', 1), (2, 'TEA-2', 12), (3, 'BEAN-1', 2), (3, 'TEA-2', 5);

-- Reviews are sharded: a database for each region, and a table for each year.
CREATE DATABASE reviews_eu CHARACTER SET utf8mb4;
CREATE DATABASE reviews_jp CHARACTER SET utf8mb4;

CREATE TABLE reviews_eu.y2024 (
  id INT PRIMARY KEY,
  stars SMALLINT NOT NULL
);
CREATE TABLE reviews_eu.y2025 LIKE reviews_eu.y2024;
CREATE TABLE reviews_jp.y2024 LIKE reviews_eu.y2024;

INSERT INTO reviews_eu.y2024 VALUES (1, 5), (2, 3);
INSERT INTO reviews_eu.y2025 VALUES (1, 4);
INSERT INTO reviews_jp.y2024 VALUES (1, 5);
