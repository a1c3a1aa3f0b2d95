// The routines that find what a script touches besides its tables, check its privileges, and take its locks.

#include "sink/text/script/routines.h"

namespace walsift {

std::string_view access_routines() {
  return R"sql(
-- The foreign keys that the changes can break, once for each of the script's tables that is on one of their sides.
CREATE TEMP TABLE walsift_sides (id oid, tab int, is_child bool, sets text, other oid) ON COMMIT DROP;
CREATE TEMP TABLE walsift_foreign_keys (id oid, other oid, orphans text, orphans_before bigint) ON COMMIT DROP;
CREATE PROCEDURE pg_temp.walsift_find_foreign_keys() LANGUAGE plpgsql AS $$
BEGIN
  TRUNCATE walsift_sides, walsift_foreign_keys;
  INSERT INTO walsift_sides SELECT k.oid, t.tab, is_child, sets, CASE WHEN is_child THEN confrelid ELSE conrelid END
  FROM walsift_tables t CROSS JOIN pg_temp.walsift_lineage(t.rel) ancestor CROSS JOIN (VALUES (true), (false)) v (is_child)
    JOIN pg_constraint k ON ancestor = CASE WHEN is_child THEN conrelid ELSE confrelid END
    CROSS JOIN pg_temp.walsift_sets(t, ARRAY(SELECT attname::text COLLATE "default" FROM pg_attribute
      WHERE attrelid = ancestor AND attnum = ANY (CASE WHEN is_child THEN conkey ELSE confkey END))) sets
  WHERE contype = 'f' AND conparentid = 0 AND to_jsonb(k) ->> 'conenforced' IS DISTINCT FROM 'false';
  INSERT INTO walsift_foreign_keys SELECT DISTINCT s.id, other FROM walsift_sides s JOIN walsift_tables t USING (tab)
  WHERE sets <> 'false' OR CASE WHEN is_child THEN inserts > 0 ELSE deletes > 0 OR is_emptied END;
END $$;

-- NULL if it may not be read, which is told later.
CREATE FUNCTION pg_temp.walsift_last_value(id oid) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE value bigint;
BEGIN
  EXECUTE format('SELECT last_value FROM %s', id::regclass) INTO value;
  RETURN value;
EXCEPTION WHEN insufficient_privilege THEN RETURN NULL;
END $$;

-- The sequences of the columns that get values, and the first of their own steps that is not short of those. A value
-- that would leave a sequence no next one is a marker, and old values say nothing of one that cycles.
CREATE TEMP TABLE walsift_sequences (id oid, ascends bool, furthest bigint) ON COMMIT DROP;
CREATE PROCEDURE pg_temp.walsift_find_sequences(undoes bool) LANGUAGE plpgsql AS $$
DECLARE s record; value bigint;
BEGIN
  FOR s IN SELECT DISTINCT t.tab, c.i, seqrelid, seqincrement > 0 AS ascends, seqincrement, seqstart, seqmin, seqmax
    FROM walsift_tables t CROSS JOIN pg_temp.walsift_columns(t.rel, t.columns) c CROSS JOIN pg_temp.walsift_lineage(t.rel) ancestor
      JOIN pg_attribute ON attrelid = ancestor AND attname = c.name::name
      JOIN LATERAL (SELECT objid FROM pg_depend WHERE (classid, refclassid) = ('pg_class'::regclass, 'pg_class'::regclass)
                      AND (refobjid, refobjsubid) = (attrelid, attnum)
                    UNION SELECT refobjid FROM pg_attrdef d JOIN pg_depend ON (classid, objid) = ('pg_attrdef'::regclass, d.oid)
                    WHERE (adrelid, adnum) = (attrelid, attnum) AND refclassid = 'pg_class'::regclass
                      AND pg_get_expr(adbin, adrelid) ~ '^nextval\(') used (id) ON true
      JOIN pg_sequence ON seqrelid = used.id
    WHERE c.i > 0 AND (t.inserts > 0 OR c.is_updated) AND c.base = ANY ('{int2,int4,int8,numeric}'::regtype[])
      AND NOT (undoes AND seqcycle)
  LOOP
    EXECUTE format($q$SELECT %s(step) FROM (SELECT c%s + CASE WHEN abs($3) = 1 THEN 0 ELSE (($4 - c%2$s) %% $3 + $3) %% $3 END AS step
                        FROM walsift_%s WHERE op = '+' OR op = '>' AND get_bit(mask, %2$s - 1) = 1) steps
                      WHERE step BETWEEN $1 AND $2 AND step + $3 BETWEEN $1 AND $2$q$, CASE WHEN s.ascends THEN 'max' ELSE 'min' END, s.i, s.tab)
      INTO value USING s.seqmin, s.seqmax, s.seqincrement::numeric, coalesce(pg_temp.walsift_last_value(s.seqrelid), s.seqstart)::numeric;
    INSERT INTO walsift_sequences SELECT s.seqrelid, s.ascends, value WHERE value IS NOT NULL;
  END LOOP;
END $$;

CREATE FUNCTION pg_temp.walsift_is_behind(s pg_temp.walsift_sequences) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE is_behind bool;
BEGIN
  EXECUTE format('SELECT last_value %s $1 OR last_value = $1 AND NOT is_called FROM %s',
    CASE WHEN s.ascends THEN '<' ELSE '>' END, s.id::regclass) INTO is_behind USING s.furthest;
  RETURN is_behind;
EXCEPTION WHEN insufficient_privilege THEN RETURN NULL;
END $$;

CREATE PROCEDURE pg_temp.walsift_check_privileges() LANGUAGE plpgsql AS $$
DECLARE missing text[];
BEGIN
  WITH needed (rel, privilege) AS (
      SELECT rel, unnest(ARRAY['SELECT', 'UPDATE, DELETE, TRUNCATE', CASE WHEN inserts > 0 THEN 'INSERT' END,
        CASE WHEN updates > 0 THEN 'UPDATE' END, CASE WHEN deletes > 0 OR is_emptied THEN 'DELETE' END]) FROM walsift_tables
      UNION SELECT other, unnest(ARRAY['SELECT', 'UPDATE, DELETE, TRUNCATE']) FROM walsift_foreign_keys
      UNION SELECT rel, unnest(ARRAY['INSERT', 'DELETE']) FROM walsift_tables
        WHERE tab IN (SELECT tab FROM walsift_matches JOIN walsift_moves USING (n))
      UNION SELECT id, unnest(ARRAY['SELECT', CASE WHEN pg_temp.walsift_is_behind(s) IS NOT false THEN 'UPDATE' END]) FROM walsift_sequences s)
  SELECT array_agg(DISTINCT what) INTO missing
  FROM needed JOIN pg_class c ON c.oid = rel, LATERAL (VALUES
    (CASE WHEN NOT has_table_privilege(rel, privilege) THEN
       format('%s on %s', replace(privilege, ', DELETE, TRUNCATE', ' or DELETE (for a lock)'), rel::regclass) END),
    (CASE WHEN NOT has_schema_privilege(relnamespace, 'USAGE') THEN 'USAGE on schema ' || relnamespace::regnamespace END),
    (CASE WHEN row_security_active(rel) THEN format('BYPASSRLS, as row security hides rows of %s', rel::regclass) END)) v (what)
  WHERE what IS NOT NULL;
  IF current_setting('session_replication_role') <> 'replica' THEN
    missing := missing || 'SET on the parameter session_replication_role (before PostgreSQL 15: to be a superuser)'::text;
  END IF;
  IF missing IS NOT NULL THEN
    RAISE insufficient_privilege USING MESSAGE = format('role %I lacks privileges that this script needs', current_user),
      DETAIL = array_to_string(missing, E'\n');
  END IF;
END $$;

-- Others can read, but no row that is checked can change until the end.
CREATE PROCEDURE pg_temp.walsift_lock() LANGUAGE plpgsql AS $$
DECLARE t pg_temp.walsift_tables; other_table oid;
BEGIN
  FOR t IN SELECT * FROM walsift_tables ORDER BY rel LOOP
    EXECUTE format('LOCK TABLE ONLY %s IN EXCLUSIVE MODE', t.name);
  END LOOP;
  -- The schema may have changed during the wait.
  FOR t IN SELECT * FROM walsift_tables LOOP
    IF t.rel IS DISTINCT FROM to_regclass(t.name) THEN t.rel := NULL; END IF;
    CALL pg_temp.walsift_expect(t);
  END LOOP;
  CALL pg_temp.walsift_find_foreign_keys();
  FOR other_table IN SELECT DISTINCT other FROM walsift_foreign_keys ORDER BY other LOOP
    EXECUTE format('LOCK TABLE %s IN SHARE MODE', pg_temp.walsift_from(other_table));
  END LOOP;
END $$;
)sql";
}

}  // namespace walsift
