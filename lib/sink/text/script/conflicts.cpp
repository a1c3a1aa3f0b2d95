// The routines that find a script's rows, compare their values, and list what does not fit.

#include "sink/text/script/routines.h"

namespace walsift {

std::string_view conflict_routines() {
  return R"sql(
-- A row whose xmin has a greater age than this is older than the changes. NULL if this database's xids do not tell.
CREATE FUNCTION pg_temp.walsift_horizon_age() RETURNS int LANGUAGE plpgsql AS $$
DECLARE h record; reached pg_lsn := pg_current_wal_insert_lsn(); own text := left(pg_walfile_name(reached), 8);
BEGIN
  SELECT * INTO h FROM walsift_horizon;
  IF ('x' || own)::bit(32)::int <> h.timeline THEN
    reached := substring(pg_read_file('pg_wal/' || own || '.history') FROM '(?n)^' || h.timeline || '\s+(\S+)');
  END IF;
  RETURN CASE WHEN pg_temp.walsift_is_source() AND reached >= h.lsn AND h.xid IS NOT NULL THEN greatest(age(h.xid), 0) END;
EXCEPTION WHEN insufficient_privilege OR undefined_file THEN RETURN NULL;
END $$;

-- Values are compared by their text, as some types have no `=`, and for others equal values differ (1.0 and 1.00).
CREATE PROCEDURE pg_temp.walsift_match(t pg_temp.walsift_tables, checks_values bool, undoes bool) LANGUAGE plpgsql AS $$
DECLARE
  live text := format('(SELECT * FROM %s t WHERE %L)', pg_temp.walsift_live(t.rel), NOT t.is_emptied);
  same_key text; differences text; additions text; expected text; actual text; total bigint;
BEGIN
  SELECT string_agg(format('t.%I %s s.c%s', name, pg_temp.walsift_operator((SELECT pg_temp.walsift_equality(o.oid) FROM pg_opclass o
             JOIN pg_am a ON a.oid = opcmethod WHERE amname = 'btree' AND opcdefault AND opcintype = base)), i), ' AND ') FILTER (WHERE is_key),
         string_agg(format($q$CASE WHEN (s.op = '-' OR get_bit(s.mask, %1$s - 1) = 1) AND ROW(t.%2$I)::text COLLATE "C" <> ROW(s.c%1$s)::text
             THEN format('%%I is %%s, expected %%s', %2$L, pg_temp.walsift_show(t.%2$I), pg_temp.walsift_show(s.c%1$s)) END$q$, i, name), ', ')
           FILTER (WHERE checks_values AND NOT is_key AND (is_updated OR t.deletes > 0)),
         string_agg('s.c' || i, ', '), string_agg(format('t.%I', name), ', ')
    INTO same_key, differences, expected, actual FROM pg_temp.walsift_columns(t.rel, t.columns) WHERE i > 0;
  -- A delete would also take what has been written to columns that are newer than the changes.
  SELECT string_agg(format($q$CASE WHEN ROW(t.%1$I)::text COLLATE "C" <> ROW(%2$L::%3$s)::text
             THEN format('%%I, a newer column, is %%s', %1$L, pg_temp.walsift_show(t.%1$I)) END$q$, name, array_to_string(attmissingval, ''), type), ', ')
    INTO additions FROM pg_temp.walsift_columns(t.rel) JOIN pg_attribute ON (attrelid, attnum) = (t.rel, number)
    WHERE checks_values AND t.deletes > 0 AND pg_temp.walsift_is_source() AND t.rel = t.id AND number > t.last_column AND NOT is_generated;
  differences := coalesce(format($q$nullif(array_to_string(ARRAY[%s]::text[], ', and '), '')$q$, differences), 'NULL');
  additions := coalesce('nullif(array_to_string(ARRAY[' || additions || $q$], ', and '), '')$q$, 'NULL::text');

  IF same_key IS NOT NULL THEN
    EXECUTE format($q$INSERT INTO walsift_matches SELECT %s, s.n, s.op, s.mask, t.ctid,
        CASE WHEN t.ctid IS NOT NULL AND s.note IS NULL THEN coalesce(%s, CASE s.op WHEN '-' THEN %s END) END
      FROM walsift_%1$s s LEFT JOIN %4$s t ON %5$s WHERE s.op IN ('-', '<')$q$, t.tab, differences, additions, live, same_key);
    GET DIAGNOSTICS total = ROW_COUNT;
    IF total > t.updates + t.deletes THEN
      INSERT INTO walsift_obstacles SELECT n, NULL, 'several rows have this key' FROM walsift_matches WHERE tab = t.tab GROUP BY n HAVING count(*) > 1;
    END IF;
  ELSE
    -- Of identical rows, the first change takes the newest, the second the next, and so on. An undo takes none that
    -- is older than its changes.
    EXECUTE format($q$WITH s AS (SELECT n, op, mask, ROW(%2$s)::text COLLATE "C" AS image FROM walsift_%1$s s WHERE op IN ('-', '<')),
        t AS (SELECT ctid AS tid, ROW(%3$s)::text COLLATE "C" AS image, %4$s AS why, age(xmin) FROM ONLY %5$s t
              WHERE NOT $1 AND (age(xmin) > $2) IS NOT true)
      INSERT INTO walsift_matches SELECT %1$s, n, op, mask, tid, CASE op WHEN '-' THEN why END
      FROM (SELECT *, row_number() OVER (PARTITION BY image ORDER BY op) AS twin FROM s) s
        LEFT JOIN (SELECT *, row_number() OVER (PARTITION BY image ORDER BY why IS NOT NULL, age) AS twin FROM t
                   WHERE image IN (SELECT image FROM s)) t USING (image, twin)$q$, t.tab, expected, actual, additions, t.name)
      USING t.is_emptied, CASE WHEN undoes THEN pg_temp.walsift_horizon_age() END;
  END IF;
END $$;

-- Without a key, nothing else keeps a second run from adding its rows again. A script makes more than 20 routines before
-- it writes, so its rows have a cmin of 20 or more, unless an aborted change has overwritten that and left an xmax.
CREATE PROCEDURE pg_temp.walsift_find_repeats(t pg_temp.walsift_tables) LANGUAGE plpgsql AS $$
DECLARE expected text; actual text;
BEGIN
  IF t.is_emptied OR 'key' = ANY (t.columns[:][6:6]) OR current_setting('walsift.add_twins', true) = 'on' THEN RETURN; END IF;
  SELECT string_agg('s.c' || i, ', '), string_agg(format('t.%I', name), ', ')
    INTO expected, actual FROM pg_temp.walsift_columns(t.rel, t.columns) WHERE i > 0;
  EXECUTE format($q$WITH s AS (SELECT n, ROW(%2$s)::text COLLATE "C" AS image FROM walsift_%1$s s WHERE op = '+'),
      t AS (SELECT ROW(%3$s)::text COLLATE "C" AS image, count(*) AS twins FROM ONLY %4$s t
            WHERE (age(xmin) > $1) IS NOT true AND (cmin::text::bigint >= 20 OR NOT xmax = '0')
              AND NOT EXISTS (SELECT FROM walsift_matches m WHERE m.tab = %1$s AND m.tid = t.ctid) GROUP BY 1)
    INSERT INTO walsift_obstacles SELECT n, NULL, 'an identical row has come since, as from an earlier run of this script', true
    FROM (SELECT *, row_number() OVER (PARTITION BY image ORDER BY n) AS twin FROM s) s JOIN t USING (image) WHERE twin <= twins$q$,
    t.tab, expected, actual, t.name) USING pg_temp.walsift_horizon_age();
END $$;

-- The WAL does not hold the rows that a TRUNCATE removed. Those that are older than all its transactions were among them.
CREATE PROCEDURE pg_temp.walsift_match_all(t pg_temp.walsift_tables, checks_values bool) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format($q$INSERT INTO walsift_matches SELECT $1, -($1::bigint << 40) - row_number() OVER (), '-', NULL, ctid,
      CASE WHEN $2 AND (age(xmin) > $3) IS NOT true THEN 'TRUNCATE would remove it, and it may be later work' END
    FROM ONLY %s$q$, t.name) USING t.tab, checks_values, pg_temp.walsift_horizon_age();
END $$;

CREATE PROCEDURE pg_temp.walsift_find_rows(checks_values bool, undoes bool) LANGUAGE plpgsql AS $$
DECLARE t pg_temp.walsift_tables;
BEGIN
  FOR t IN SELECT * FROM walsift_tables ORDER BY tab LOOP
    EXECUTE format('ANALYZE walsift_%s', t.tab);
    EXECUTE format('INSERT INTO walsift_obstacles SELECT n, NULL, note FROM walsift_%s WHERE note IS NOT NULL', t.tab);
    IF t.updates + t.deletes > 0 THEN CALL pg_temp.walsift_match(t, checks_values, undoes); END IF;
    IF t.is_emptied THEN CALL pg_temp.walsift_match_all(t, checks_values); END IF;
  END LOOP;
  ANALYZE walsift_matches, walsift_replaced;
  FOR t IN SELECT * FROM walsift_tables WHERE inserts > 0 LOOP CALL pg_temp.walsift_find_repeats(t); END LOOP;
  UPDATE walsift_matches SET why = 'another row has taken its key since'
    WHERE op = '<' AND tid IS NOT NULL AND why IS NULL AND n IN (SELECT n FROM walsift_replaced);
  -- Two changes find one row if their key was reused between them.
  UPDATE walsift_matches SET tid = NULL, why = NULL WHERE n IN (
    SELECT n FROM (SELECT n, row_number() OVER (PARTITION BY tab, tid ORDER BY why IS NOT NULL, n) AS place FROM walsift_matches
      WHERE (tab, tid) IN (SELECT tab, tid FROM walsift_matches GROUP BY tab, tid HAVING count(tid) > 1)) rivals WHERE place > 1);
  INSERT INTO walsift_obstacles SELECT n, NULL, coalesce(why, 'the row is gone' || CASE WHEN has_key THEN '' ELSE ', or has changed' END), tid IS NULL
    FROM walsift_matches JOIN (SELECT tab, 'key' = ANY (columns[:][6:6]) AS has_key FROM walsift_tables) keys USING (tab)
    WHERE tid IS NULL OR why IS NOT NULL;
  INSERT INTO walsift_obstacles SELECT unnest(ARRAY[a, b]), unnest(ARRAY[b, a]), 'its move between partitions' FROM walsift_ties;
  CREATE INDEX ON walsift_matches (tab);
END $$;

-- Lists the changes that have a conflict and, if asked, those that need one of them. Returns how many.
CREATE FUNCTION pg_temp.walsift_list(with_dependents bool) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE t pg_temp.walsift_tables; staged text; live text; line text; total bigint := 0;
BEGIN
  CREATE TEMP TABLE walsift_left_out (n bigint, why text) ON COMMIT DROP;
  INSERT INTO walsift_left_out SELECT n, string_agg(DISTINCT why, '; ') FROM walsift_obstacles WHERE needs IS NULL GROUP BY n;
  IF NOT FOUND THEN RETURN 0; END IF;
  IF with_dependents THEN
    CREATE INDEX ON walsift_obstacles (needs);
    ANALYZE walsift_left_out, walsift_obstacles;
    WITH RECURSIVE stuck (n, why) AS (
      SELECT n, NULL::text FROM walsift_left_out
      UNION SELECT o.n, o.why FROM stuck s, LATERAL (SELECT * FROM walsift_obstacles WHERE needs = s.n OFFSET 0) o)
    INSERT INTO walsift_left_out SELECT n, 'it depends on a row that is left out, through ' || min(why) FROM stuck
      GROUP BY n HAVING count(why) = count(*);
  END IF;
  CREATE INDEX ON walsift_left_out (n);
  ANALYZE walsift_left_out;
  IF getdatabaseencoding() = 'SQL_ASCII' THEN SET LOCAL client_encoding = 'SQL_ASCII'; END IF;
  FOR t IN SELECT * FROM walsift_tables ORDER BY tab LOOP
    SELECT string_agg(format(' || %L || pg_temp.walsift_show(s.c%s)', format(' %I=', name), i), ''),
           string_agg(format(' || %L || pg_temp.walsift_show(t.%I)', format(' %I=', name), name), '')
      INTO staged, live FROM pg_temp.walsift_columns(t.rel, t.columns)
      WHERE is_key OR i > 0 AND NOT 'key' = ANY (t.columns[:][6:6]);
    FOR line IN EXECUTE format($q$SELECT line FROM (
        SELECT n, $1%s || ': ' || why AS line FROM walsift_left_out JOIN walsift_%s s USING (n) WHERE op <> '>'
        UNION ALL SELECT -l.n, $1%s || ': ' || l.why FROM walsift_left_out l JOIN walsift_matches m USING (n) JOIN ONLY %s t ON t.ctid = m.tid
          WHERE m.tab = %2$s AND m.n < 0) lines ORDER BY n$q$, staged, t.tab, coalesce(live, $q$ || ' ctid=' || t.ctid$q$), t.name) USING t.name
    LOOP
      RAISE NOTICE '%', regexp_replace(line, '[\x01-\x1f\x7f]' || CASE WHEN getdatabaseencoding() = 'SQL_ASCII' THEN '|\xc2[\x80-\x9f]'
        WHEN getdatabaseencoding() ~ '^(UTF8|LATIN|ISO)' THEN '|[\x80-\x9f]' ELSE '' END, '?', 'g');
      total := total + 1;
    END LOOP;
  END LOOP;
  RETURN total;
END $$;
)sql";
}

}  // namespace walsift
