-- Each case has a schema of its own. Its first line runs before the base backup, and each further line is
-- one transaction. ClickHouse is compared with the source after every line.

-- case added
CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT g, 'v' || g FROM generate_series(1, 5) g
ALTER TABLE t ADD plain int, ADD label text NOT NULL DEFAULT 'it''s \ here', ADD price numeric(8,2) DEFAULT 1.50; UPDATE t SET label = 'new' WHERE id = 1
ALTER TABLE t ADD seen timestamptz DEFAULT '2024-02-29 01:02:03.456789+00', ADD day date DEFAULT '1969-12-31', ADD ok bool NOT NULL DEFAULT true
ALTER TABLE t ADD tags text[] DEFAULT '{a,NULL,"b c"}', ADD nothing int[], ADD doc jsonb DEFAULT '{"a": 1}', ADD ratio float8 DEFAULT 0.1
ALTER TABLE t ADD never date DEFAULT 'infinity', ADD odd numeric(4,1) DEFAULT 'NaN', ADD u uuid DEFAULT '00112233-4455-6677-8899-aabbccddeeff'
ALTER TABLE t ALTER label SET DEFAULT 'other'; INSERT INTO t (id) VALUES (6); UPDATE t SET v = 'x' WHERE id = 2
ALTER TABLE t ADD counted serial

-- case renamed
CREATE TABLE t (id int PRIMARY KEY, a text, b date); INSERT INTO t VALUES (1, 'x', 'infinity'), (2, 'y', '2020-01-01')
ALTER TABLE t RENAME b TO c; INSERT INTO t VALUES (3, 'z', '-infinity')
ALTER TABLE t RENAME a TO swap; ALTER TABLE t RENAME c TO a; ALTER TABLE t RENAME swap TO c
ALTER TABLE t RENAME id TO key; UPDATE t SET c = 'new' WHERE key = 1
ALTER TABLE t RENAME TO u; CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (7); DELETE FROM u WHERE key = 2
ALTER TABLE t RENAME TO swap; ALTER TABLE u RENAME TO t; ALTER TABLE swap RENAME TO u; INSERT INTO u VALUES (8)
CREATE SCHEMA elsewhere; ALTER TABLE u SET SCHEMA elsewhere; INSERT INTO elsewhere.u VALUES (9)
ALTER SCHEMA elsewhere RENAME TO beyond

-- case dropped
CREATE TABLE t (id int PRIMARY KEY, a date, b text, c int); INSERT INTO t VALUES (1, 'infinity', 'b', 1), (2, NULL, 'b', 2); CREATE TABLE gone AS TABLE t
ALTER TABLE t DROP c; INSERT INTO t VALUES (3, '2020-01-01', 'b')
ALTER TABLE t DROP a, ADD a date DEFAULT '2001-01-01'
ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO a
DROP TABLE gone; CREATE TABLE gone (other text); INSERT INTO gone VALUES ('reborn')
CREATE TABLE brief (id int); INSERT INTO brief VALUES (1); DROP TABLE brief
ALTER TABLE t DROP id; INSERT INTO t VALUES ('b'); DELETE FROM t WHERE ctid = (SELECT min(ctid::text)::tid FROM t)

-- case retyped
CREATE TABLE t (id int PRIMARY KEY, a varchar(5), n numeric(6,2), s smallint, z timestamp); INSERT INTO t VALUES (1, 'a', 1.5, 1, '2020-01-01'), (2, NULL, 'NaN', NULL, NULL), (3, 'c', NULL, 3, 'infinity'), (8, 'h', 0, 0, '9999-12-31 01:02:03.5'), (9, 'i', 0, 0, '0044-03-15 BC')
ALTER TABLE t ALTER a TYPE text, ALTER z TYPE timestamptz
ALTER TABLE t ALTER n TYPE numeric(30,2); INSERT INTO t VALUES (4, 'd', 1e20, 4, now())
ALTER TABLE t ALTER n TYPE numeric, ALTER z TYPE timestamp
ALTER TABLE t ALTER s TYPE text USING 'was ' || s
ALTER TABLE t ALTER id TYPE bigint; INSERT INTO t (id) VALUES (5000000000)
ALTER TABLE t ALTER id TYPE text USING 'k' || id; DELETE FROM t WHERE id = 'k1'

-- case nullable
CREATE TABLE t (id int PRIMARY KEY, a int, b text NOT NULL); INSERT INTO t VALUES (1, NULL, 'b'), (2, NULL, 'b')
UPDATE t SET a = 1 WHERE id = 1; DELETE FROM t WHERE id = 2
ALTER TABLE t ALTER a SET NOT NULL; INSERT INTO t VALUES (3, 3, 'b')
ALTER TABLE t ALTER b DROP NOT NULL; INSERT INTO t VALUES (4, 4, NULL)
ALTER TABLE t ALTER a DROP NOT NULL; INSERT INTO t VALUES (5, NULL, NULL)

-- case rekeyed
CREATE TABLE t (a numeric(4,0) PRIMARY KEY, b int NOT NULL); INSERT INTO t SELECT g, 10 - g FROM generate_series(1, 5) g
ALTER TABLE t ALTER a TYPE numeric(20,0); UPDATE t SET b = 0 WHERE a = 1
ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (b); UPDATE t SET a = 2 WHERE b = 7
ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t SELECT * FROM t; UPDATE t SET a = 9 WHERE b = 0
DELETE FROM t WHERE ctid IN (SELECT DISTINCT ON (b) ctid FROM t); ALTER TABLE t ADD PRIMARY KEY (b, a)
ALTER TABLE t DROP CONSTRAINT t_pkey, ADD id serial PRIMARY KEY; UPDATE t SET b = 1

-- case emptied
CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT g, 'old' FROM generate_series(1, 9) g
INSERT INTO t VALUES (10, 'before'); TRUNCATE t; INSERT INTO t VALUES (1, 'after'), (2, 'after')
SAVEPOINT s; TRUNCATE t; ROLLBACK TO s; DELETE FROM t WHERE id = 2
VACUUM FULL t
TRUNCATE t; ALTER TABLE t ADD w int; INSERT INTO t VALUES (3, 'c', 3)
CLUSTER t USING t_pkey
CREATE TABLE copied AS SELECT * FROM t; TRUNCATE t

-- case labels
CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad'); CREATE TABLE t (id int PRIMARY KEY, m mood, ms mood[]); CREATE TABLE k (m mood PRIMARY KEY); INSERT INTO t VALUES (1, 'sad', '{sad,NULL,ok}'), (2, 'ok', '{}'), (3, NULL, NULL); INSERT INTO k VALUES ('sad'), ('ok')
ALTER TYPE mood RENAME VALUE 'sad' TO 'it''s \ blue'; INSERT INTO t VALUES (4, 'glad', '{glad}')
ALTER TYPE mood RENAME VALUE 'ok' TO 'swap'; ALTER TYPE mood RENAME VALUE 'glad' TO 'ok'; ALTER TYPE mood RENAME VALUE 'swap' TO 'glad'
ALTER TYPE mood ADD VALUE 'new'
UPDATE k SET m = 'new' WHERE m = 'glad'

-- case parts
CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id); CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE b PARTITION OF t FOR VALUES FROM (10) TO (20); INSERT INTO t SELECT g, 'v' FROM generate_series(7, 13) g; CREATE TABLE c (v text, id int PRIMARY KEY); INSERT INTO c VALUES ('c', 21), ('c', 22)
CREATE TABLE d PARTITION OF t FOR VALUES FROM (30) TO (40); UPDATE t SET id = 31 WHERE id = 7
UPDATE c SET v = 'changed' WHERE id = 21; ALTER TABLE t ATTACH PARTITION c FOR VALUES FROM (20) TO (30); DELETE FROM t WHERE id = 22
ALTER TABLE t DETACH PARTITION b; UPDATE b SET v = 'alone' WHERE id = 10; DELETE FROM b WHERE id = 11
ALTER TABLE t ATTACH PARTITION b FOR VALUES FROM (10) TO (20)
ALTER TABLE t ADD w int DEFAULT 4; TRUNCATE a; INSERT INTO t VALUES (8, 'again', 5)
DROP TABLE d; ALTER TABLE t ALTER w TYPE bigint
TRUNCATE t; INSERT INTO t VALUES (12, 'last', 1)

-- case regrouped
CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (1), (2)
DELETE FROM t WHERE id = 1; CREATE TABLE one PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (1)
DROP TABLE one

-- case keyless_parts
CREATE TABLE t (n int, v text) PARTITION BY LIST (n); CREATE TABLE a PARTITION OF t FOR VALUES IN (1); CREATE TABLE b PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (1, 'x'), (1, 'x'), (2, 'x'), (2, 'x')
UPDATE t SET n = 2 WHERE n = 1 AND ctid = '(0,1)'
VACUUM FULL b
ALTER TABLE t DETACH PARTITION b; DELETE FROM b WHERE ctid = '(0,2)'
ALTER TABLE t ATTACH PARTITION b DEFAULT; UPDATE t SET v = 'y' WHERE ctid = '(0,1)'

-- case keys
CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT g, 'v' || g FROM generate_series(1, 6) g
UPDATE t SET id = 100 WHERE id = 1
UPDATE t SET id = -1 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 3; UPDATE t SET id = 3 WHERE id = -1
UPDATE t SET id = -id; UPDATE t SET id = 1 - id
DELETE FROM t WHERE id = 4; INSERT INTO t VALUES (4, 'again'); UPDATE t SET id = 50 WHERE id = 4; INSERT INTO t VALUES (4, 'third')
INSERT INTO t VALUES (4, 'x'), (60, 'y') ON CONFLICT (id) DO UPDATE SET id = 61

-- case deferred
CREATE TABLE t (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text); INSERT INTO t SELECT g, 'v' || g FROM generate_series(1, 6) g
UPDATE t SET id = id + 1
UPDATE t SET id = 9 - id
INSERT INTO t VALUES (2, 'twin'); DELETE FROM t WHERE id = 2 AND v <> 'twin'
VACUUM FULL t
UPDATE t SET id = id - 1

-- case twins
CREATE TABLE t (v text, n int); INSERT INTO t SELECT 'same', 1 FROM generate_series(1, 6)
DELETE FROM t WHERE ctid = '(0,2)'; UPDATE t SET n = 2 WHERE ctid = '(0,3)'
VACUUM t
INSERT INTO t VALUES ('same', 1), ('same', 1), (NULL, NULL), (NULL, NULL)
VACUUM FULL t
DELETE FROM t WHERE ctid = '(0,1)'; UPDATE t SET n = n
