-- Makes a server at wal_level=logical write as many kinds of record as SQL can. :space is an empty folder.

SET enable_seqscan = off;
SET enable_bitmapscan = off;

-- Gives the snapshots a later horizon, so that deleted index pages can be used again.
CREATE PROCEDURE spend_xids(n int) LANGUAGE plpgsql AS $$
BEGIN
  FOR i IN 1..n LOOP PERFORM txid_current(); COMMIT; END LOOP;
END $$;
CALL spend_xids(300);

-- Heap
CREATE TABLE item (id int PRIMARY KEY, n int, note text) WITH (fillfactor = 90);
INSERT INTO item SELECT i, 0, repeat('x', 100) FROM generate_series(1, 200) i;
UPDATE item SET n = 1 WHERE id % 20 = 0;
UPDATE item SET n = 2, note = repeat('y', 500) WHERE id % 2 = 0;
SELECT sum(n) FROM item;
UPDATE item SET id = id + 1000 WHERE id < 10;
DELETE FROM item WHERE id % 7 = 0;
INSERT INTO item VALUES (5000, 0, '') ON CONFLICT DO NOTHING;
COPY item (id) FROM PROGRAM 'seq 6000 6600';
BEGIN;
SELECT FROM item WHERE id = 11 FOR KEY SHARE;
SELECT FROM item WHERE id = 12 FOR SHARE;
SELECT FROM item WHERE id = 13 FOR NO KEY UPDATE;
SAVEPOINT inner_one;
UPDATE item SET n = 3 WHERE id = 11;
DELETE FROM item WHERE id = 12;
SELECT FROM item WHERE id = 13 FOR UPDATE;
COMMIT;
VACUUM item;
CHECKPOINT;
UPDATE item SET n = 4 WHERE id < 60;
VACUUM FREEZE item;
DELETE FROM item WHERE id > 5000;
VACUUM item;
CREATE TABLE counter (id serial);
INSERT INTO counter DEFAULT VALUES;
TRUNCATE counter;
TRUNCATE counter RESTART IDENTITY CASCADE;
CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY);
BEGIN;
COMMENT ON TABLE item IS 'changes a catalog';
ALTER TABLE item ADD COLUMN extra int;
COMMIT;

-- Transactions
SET synchronous_commit = remote_apply;
INSERT INTO counter DEFAULT VALUES;
RESET synchronous_commit;
SELECT pg_replication_origin_create('elsewhere');
SELECT pg_replication_origin_advance('elsewhere', 'A/B0');
SELECT pg_replication_origin_session_setup('elsewhere');
SELECT format($$
  BEGIN;
  SELECT pg_replication_origin_xact_setup('12/345678', '2020-02-29 23:59:59.5+00');
  CREATE TABLE kept_%1$s (a int);
  SAVEPOINT one;
  CREATE TABLE dropped_%1$s (a text);
  TRUNCATE counter;
  DROP TABLE dropped_%1$s;
  %2$s
$$, n, ending)
FROM unnest(ARRAY['COMMIT', 'ROLLBACK', 'PREPARE TRANSACTION ''it''''s "1"''']) WITH ORDINALITY AS t(ending, n)
\gexec
COMMIT PREPARED 'it''s "1"';
BEGIN;
SAVEPOINT one;
CREATE TABLE never (a int);
PREPARE TRANSACTION 'second';
ROLLBACK PREPARED 'second';
SELECT pg_replication_origin_session_reset();
SELECT pg_replication_origin_drop('elsewhere');
BEGIN;
SELECT 'SAVEPOINT s; INSERT INTO counter DEFAULT VALUES' FROM generate_series(1, 2) \gexec
CHECKPOINT;
SELECT 'SAVEPOINT s; INSERT INTO counter DEFAULT VALUES' FROM generate_series(1, 70) \gexec
LOCK item, counter;
CHECKPOINT;
COMMIT;

-- Files, databases and the server
CREATE TABLESPACE other LOCATION :'space';
CREATE TABLE away (a int) TABLESPACE other;
DROP TABLE away;
CHECKPOINT;
DROP TABLESPACE other;
VACUUM FULL pg_database;
SELECT pg_create_restore_point('before "lunch" é');
SELECT pg_logical_emit_message(true, 'pre fix', '\x00ff10'::bytea), pg_logical_emit_message(false, '', '');

-- B-tree. Long keys that do not compress make a deep tree of few rows.
CREATE FUNCTION wide(i int, parts int) RETURNS text IMMUTABLE LANGUAGE sql AS $$
  SELECT to_char(i, 'FM000000') || string_agg(md5(i || '/' || p), '') FROM generate_series(1, parts) p $$;
CREATE TABLE tree (id int, k text);
CREATE INDEX ON tree (k);
INSERT INTO tree SELECT i, wide(i, 12) FROM generate_series(300, 1, -1) i;
DELETE FROM tree WHERE id < 298;
VACUUM tree;
CALL spend_xids(3);
VACUUM tree;
INSERT INTO tree SELECT i, wide(i, 12) FROM generate_series(301, 500) i;
CREATE TABLE twins (id int, k int);
CREATE INDEX ON twins (k);
INSERT INTO twins SELECT i, i % 3 FROM generate_series(1, 1500) i;
DELETE FROM twins WHERE id % 10 = 0;
VACUUM twins;
INSERT INTO twins SELECT i, i % 3 FROM generate_series(1, 100) i;
DELETE FROM twins WHERE k = 1 OR id % 11 = 0;
SELECT count(id) FROM twins WHERE k = 1;
INSERT INTO twins SELECT i, i FROM generate_series(1, 600) i;

CREATE TABLE killed (id int, k int);
CREATE INDEX ON killed (k);
INSERT INTO killed SELECT i, i FROM generate_series(1, 300) i;
DELETE FROM killed;
SELECT count(id) FROM killed WHERE k > 0;
INSERT INTO killed SELECT i, i FROM generate_series(1, 300) i;

-- Hash
CREATE TABLE hashed (id int, k int);
CREATE INDEX ON hashed USING hash (k);
INSERT INTO hashed SELECT i, i % 2 FROM generate_series(1, 3600) i;
DELETE FROM hashed WHERE id % 5 < 2;
VACUUM hashed;
DELETE FROM hashed WHERE k = 1;
SELECT count(id) FROM hashed WHERE k = 1;
INSERT INTO hashed SELECT i, 1 FROM generate_series(1, 600) i;
CREATE TABLE spread (k int);
CREATE INDEX ON spread USING hash (k) WITH (fillfactor = 10);
INSERT INTO spread SELECT generate_series(1, 600);

-- GIN. A tiny fill factor spreads the rows, so that posting lists compress badly and split early.
CREATE TABLE tagged (id int, tags text[]) WITH (fillfactor = 10);
CREATE INDEX tagged_tags ON tagged USING gin (tags) WITH (fastupdate = on);
INSERT INTO tagged SELECT i, ARRAY['all', wide(i, 4)] FROM generate_series(1, 300) i;
SELECT gin_clean_pending_list('tagged_tags');
INSERT INTO tagged SELECT i, ARRAY['all'] FROM generate_series(301, 14000) i;
ALTER INDEX tagged_tags SET (fastupdate = off);
SELECT gin_clean_pending_list('tagged_tags');
INSERT INTO tagged SELECT i, ARRAY['all', wide(i % 5, 4)] FROM generate_series(14001, 14300) i;
DELETE FROM tagged WHERE id BETWEEN 100 AND 13900;
VACUUM tagged;

-- GiST
CREATE TABLE shape (id int, p point);
CREATE INDEX ON shape USING gist (p);
INSERT INTO shape SELECT i, point(i, i) FROM generate_series(1, 700) i;
DELETE FROM shape WHERE id < 500;
VACUUM shape;
CALL spend_xids(3);
VACUUM shape;
DELETE FROM shape;
SELECT count(id) FROM shape WHERE p <@ box '(0,0),(9999,9999)';
INSERT INTO shape SELECT i, point(i, i) FROM generate_series(500, 1200) i;

-- SP-GiST
CREATE TABLE word (id int, w text);
CREATE INDEX ON word USING spgist (w);
INSERT INTO word VALUES (0, 'gone'), (0, NULL);
DELETE FROM word;
VACUUM word;
INSERT INTO word SELECT i, 'common' || wide(i * 37 % 900, 2) FROM generate_series(1, 900) i;
INSERT INTO word SELECT i, left('common', i % 6) || md5(i::text) FROM generate_series(1, 600) i;
INSERT INTO word SELECT i, NULL FROM generate_series(1, 600) i;
DELETE FROM word WHERE id % 3 = 0;
CALL spend_xids(3);
VACUUM word;

-- BRIN
CREATE TABLE ranged (id int, t text) WITH (fillfactor = 10);
CREATE INDEX ranged_t ON ranged USING brin (t) WITH (pages_per_range = 1);
INSERT INTO ranged SELECT i, wide(i, 4) FROM generate_series(1, 300) i;
SELECT brin_summarize_new_values('ranged_t');
UPDATE ranged SET t = 'z' || wide(id, 30) WHERE id % 4 = 0;
SELECT brin_desummarize_range('ranged_t', 0);

-- Generic records
CREATE EXTENSION bloom;
CREATE INDEX ON counter USING bloom (id);
INSERT INTO counter DEFAULT VALUES;
