-- One of each kind of record and catalog change that rows are rebuilt from. It runs on the tables of setup.sql.
INSERT INTO items SELECT n, 'item ' || n, n * 1.25, date '2024-02-27' + n FROM generate_series(41, 60) n;
COPY items FROM stdin;
61	tab\there	\N	\N
62	Zoë's "quoted" 名前	-0.01	infinity
\.
UPDATE items SET price = price + 1 WHERE id % 7 = 0;
UPDATE items SET name = name || repeat('.', 1500) WHERE id <= 8;  -- onto other pages
DELETE FROM items WHERE id BETWEEN 20 AND 24;
INSERT INTO items VALUES (30, 'taken'), (63, 'free') ON CONFLICT (id) DO UPDATE SET name = excluded.name;

SELECT pg_switch_wal();
CHECKPOINT;
UPDATE items SET price = 0 WHERE id IN (30, 31);
BEGIN;
  DELETE FROM items WHERE id = 10;
  SAVEPOINT kept;
  UPDATE items SET added = NULL WHERE id = 11;
  SAVEPOINT undone;
  DELETE FROM items;
  ROLLBACK TO undone;
COMMIT;
BEGIN;
  UPDATE items SET name = 'never';
ROLLBACK;
BEGIN;
  UPDATE items SET name = 'prepared' WHERE id = 12;
PREPARE TRANSACTION 'twelve';
VACUUM items;
COMMIT PREPARED 'twelve';

-- Compressed in the row, out of line, and both.
INSERT INTO documents VALUES (1, repeat('ab', 2000)), (2, noise(3000)), (3, noise(2600, 1) || repeat('z', 6000));
UPDATE documents SET version = 2 WHERE id = 2;
UPDATE documents SET body = noise(2500, 2) WHERE id = 3;
DELETE FROM documents WHERE id = 2;

SELECT pg_switch_wal();
CREATE TYPE size AS ENUM ('small', 'large');
ALTER TABLE items ADD COLUMN size size DEFAULT 'small', ADD COLUMN tags text[] DEFAULT '{new}', DROP COLUMN added;
ALTER TYPE size ADD VALUE 'huge';
UPDATE items SET size = 'huge' WHERE id = 13;
VACUUM FULL pg_namespace;
CREATE SCHEMA stock;
ALTER TABLE items SET SCHEMA stock;
ALTER TABLE stock.items RENAME name TO title;
ALTER TABLE stock.items ALTER price TYPE float8;
DELETE FROM stock.items WHERE id = 14;

CREATE TABLE visits (day date, detail jsonb) PARTITION BY RANGE (day);
CREATE TABLE visits_old PARTITION OF visits FOR VALUES FROM (MINVALUE) TO ('2025-01-01');
CREATE TABLE visits_new PARTITION OF visits DEFAULT;
CALL audit.watch();
INSERT INTO visits VALUES ('2024-12-31', '{"pages": [1, 2]}'), ('2025-01-01', 'null');
UPDATE visits SET day = day + 1;
TRUNCATE visits_new;
DROP TABLE documents;
