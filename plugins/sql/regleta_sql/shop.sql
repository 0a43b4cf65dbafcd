-- The sample: a fictional shop of electrical supplies. Every person, product and order is made up.

CREATE TABLE customers (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  email TEXT,
  city TEXT NOT NULL,
  country TEXT NOT NULL
);

CREATE TABLE products (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  category TEXT NOT NULL,
  price REAL NOT NULL,
  stock INTEGER NOT NULL
);

CREATE TABLE orders (
  id INTEGER PRIMARY KEY,
  customer_id INTEGER NOT NULL REFERENCES customers (id),
  ordered_on DATE NOT NULL,
  status TEXT NOT NULL
);

CREATE TABLE order_items (
  order_id INTEGER NOT NULL REFERENCES orders (id),
  product_id INTEGER NOT NULL REFERENCES products (id),
  quantity INTEGER NOT NULL,
  unit_price REAL NOT NULL,
  PRIMARY KEY (order_id, product_id)
);

CREATE VIEW order_totals AS
SELECT orders.id AS order_id, customer_id, ordered_on, status, round(sum(quantity * unit_price), 2) AS total
FROM orders JOIN order_items ON order_items.order_id = orders.id
GROUP BY orders.id;

INSERT INTO customers VALUES
  (1, 'Inés Valcárcel', 'ines@example.com', 'Sevilla', 'Spain'),
  (2, 'Tomás Arrieta', 'tomas@example.com', 'Bilbao', 'Spain'),
  (3, 'Ximena Olvera', 'ximena@example.com', 'Puebla', 'Mexico'),
  (4, 'Bruno Sequeira', 'bruno@example.com', 'Porto', 'Portugal'),
  (5, 'Maite Quiroga', NULL, 'Rosario', 'Argentina'),
  (6, 'Nuria Peñalver', 'nuria@example.com', 'Valencia', 'Spain'),
  (7, 'Joaquín Urrutia', 'joaquin@example.com', 'Valparaíso', 'Chile'),
  (8, 'Citlali Roldán', 'citlali@example.com', 'Mérida', 'Mexico');

INSERT INTO products VALUES
  (1, 'Power strip, 4 sockets', 'Power', 12.5, 140),
  (2, 'Power strip, 8 sockets', 'Power', 24.9, 65),
  (3, 'Travel adapter', 'Power', 18.0, 0),
  (4, 'Extension lead, 10 m', 'Cables', 16.75, 48),
  (5, 'USB-C cable, 2 m', 'Cables', 7.95, 310),
  (6, 'Desk lamp', 'Lighting', 39.0, 22),
  (7, 'LED bulb', 'Lighting', 4.25, 520),
  (8, 'Multimeter', 'Tools', 54.5, 9),
  (9, 'Wire stripper', 'Tools', 14.2, 37),
  (10, 'Soldering station', 'Tools', 89.0, 4);

INSERT INTO orders VALUES
  (1, 1, '2025-01-09', 'delivered'),
  (2, 3, '2025-01-21', 'delivered'),
  (3, 2, '2025-02-03', 'delivered'),
  (4, 4, '2025-02-14', 'cancelled'),
  (5, 1, '2025-02-27', 'delivered'),
  (6, 5, '2025-03-06', 'delivered'),
  (7, 6, '2025-03-18', 'delivered'),
  (8, 3, '2025-04-02', 'delivered'),
  (9, 7, '2025-04-15', 'shipped'),
  (10, 4, '2025-04-23', 'shipped'),
  (11, 1, '2025-05-05', 'pending'),
  (12, 6, '2025-05-12', 'pending');

INSERT INTO order_items VALUES
  (1, 1, 2, 11.9), (1, 7, 6, 4.25),
  (2, 8, 1, 54.5), (2, 9, 1, 14.2),
  (3, 2, 3, 24.9),
  (4, 6, 1, 39.0),
  (5, 4, 1, 16.75), (5, 5, 4, 7.95),
  (6, 3, 2, 18.0), (6, 5, 1, 7.95),
  (7, 6, 2, 39.0), (7, 7, 4, 4.25),
  (8, 1, 10, 12.5), (8, 4, 2, 16.75),
  (9, 8, 1, 54.5),
  (10, 2, 1, 24.9), (10, 6, 1, 39.0),
  (11, 7, 12, 4.25),
  (12, 5, 2, 7.95), (12, 9, 1, 14.2);
