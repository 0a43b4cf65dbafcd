import pytest

SHOP = """
    DROP DATABASE IF EXISTS shop; DROP DATABASE IF EXISTS archive;
    CREATE DATABASE archive; CREATE DATABASE shop CHARACTER SET utf8mb4; USE shop;
    CREATE TABLE salaries (id INT PRIMARY KEY, amount INT);
    CREATE TABLE customers (
        id INT PRIMARY KEY AUTO_INCREMENT, name VARCHAR(40) NOT NULL COMMENT 'As on the invoice',
        card_number TEXT, salaries INT REFERENCES salaries (id), UNIQUE KEY by_name (name)
    ) COMMENT 'Fictional buyers';
    CREATE TABLE orders (id INT PRIMARY KEY, customer INT REFERENCES customers (id));
    CREATE TABLE log (line TEXT) ENGINE = MyISAM;
    CREATE TABLE archive.old_orders (id INT PRIMARY KEY);
    CREATE VIEW payroll AS SELECT SUM(amount) AS total FROM salaries;
    CREATE SEQUENCE tickets;
    CREATE FUNCTION note() RETURNS INT BEGIN INSERT INTO log VALUES ('x'); RETURN 1; END;
    CREATE FUNCTION litter() RETURNS INT BEGIN
        SET @left = 1, time_zone = '+05:00'; RETURN GET_LOCK('left', 0);
    END;
    CREATE PROCEDURE wipe() DELETE FROM orders;
    INSERT INTO salaries VALUES (1, 98765);
    INSERT INTO customers VALUES (1, 'Ana', '4111', 1), (2, 'Bo', '4222', NULL);
    INSERT INTO orders VALUES (1, 1), (2, 1), (3, 2);
    SET GLOBAL sql_mode = DEFAULT;
"""


@pytest.fixture
def shop(mariadb):
    """The server, with a fresh `shop` database."""
    mariadb.run(SHOP)
    return mariadb
