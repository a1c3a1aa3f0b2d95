-- What exists before the captured WAL.
CREATE TABLE items (id int PRIMARY KEY, name text NOT NULL, price numeric(10, 2), added date);
INSERT INTO items SELECT n, 'old item ' || n, n * 0.5, '2020-01-01' FROM generate_series(1, 40) n;
CREATE TABLE documents (id int PRIMARY KEY, body text, version int DEFAULT 1);
