// The routines that spell a table's rows as they are, and as the changes would leave them.

#include "sink/text/script/routines.h"

namespace walsift {

std::string_view image_routines() {
  return R"sql(
-- The rows that the deletes and updates have found. They keep their address, as their tables are locked.
CREATE TEMP TABLE walsift_matches (tab int, n bigint, op "char", mask varbit, tid tid, why text) ON COMMIT DROP;
-- Change `n` cannot be applied without change `needs` or, if that is NULL, at all.
CREATE TEMP TABLE walsift_obstacles (n bigint, needs bigint, why text, is_gone bool DEFAULT false) ON COMMIT DROP;
-- Updates that take a unique value from another update. They are applied as a delete and an insert.
CREATE TEMP TABLE walsift_moves (n bigint) ON COMMIT DROP;

CREATE FUNCTION pg_temp.walsift_operator(id oid) RETURNS text STABLE LANGUAGE sql AS $$
  SELECT coalesce((SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = id), '=') $$;

CREATE FUNCTION pg_temp.walsift_equality(class oid) RETURNS oid STABLE LANGUAGE sql AS $$
  SELECT amopopr FROM pg_opclass c JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype) = (opcfamily, opcintype, opcintype)
  WHERE c.oid = class AND amopstrategy = 3 $$;

CREATE FUNCTION pg_temp.walsift_lineage(rel oid) RETURNS SETOF oid STABLE LANGUAGE sql AS $$
  SELECT rel UNION SELECT relid::oid FROM pg_partition_ancestors(rel) $$;

-- A table with its partitions, but without its heirs.
CREATE FUNCTION pg_temp.walsift_from(rel oid) RETURNS text STABLE LANGUAGE sql AS $$
  SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || oid::regclass::text FROM pg_class WHERE oid = rel $$;

CREATE FUNCTION pg_temp.walsift_live(rel oid) RETURNS text STABLE LANGUAGE sql AS $$
  SELECT format('(SELECT tableoid, ctid%s FROM %s)', string_agg(format(', %1$I::%2$s AS %1$I', name, type), ''), pg_temp.walsift_from(rel))
  FROM pg_temp.walsift_columns(rel) $$;

-- The condition for an update `s` that may change one of the columns, or any if `names` is NULL.
CREATE FUNCTION pg_temp.walsift_sets(t pg_temp.walsift_tables, names text[]) RETURNS text STABLE LANGUAGE sql AS $$
  SELECT CASE WHEN t.updates = 0 THEN 'false' WHEN names IS NULL OR bool_or(is_generated) THEN 'true'
              ELSE coalesce(string_agg(format('get_bit(s.mask, %s) = 1', i - 1), ' OR ') FILTER (WHERE is_updated), 'false') END
  FROM pg_temp.walsift_columns(t.rel, t.columns) WHERE name = ANY (names) $$;

-- The rows that are deleted, or updated under that condition, as they are.
CREATE FUNCTION pg_temp.walsift_before(t pg_temp.walsift_tables, sets text) RETURNS text STABLE LANGUAGE sql AS $$
  SELECT format($q$(SELECT s.n AS walsift_n, t.* FROM pg_temp.walsift_matches s JOIN %s t ON t.ctid = s.tid
                    WHERE s.tab = %s AND (s.op = '-' OR %s))$q$, pg_temp.walsift_live(t.rel), t.tab, sets) $$;

-- The rows that are inserted, or updated under that condition, as they will be. No value is drawn from a sequence.
CREATE FUNCTION pg_temp.walsift_after(t pg_temp.walsift_tables, sets text) RETURNS text STABLE LANGUAGE sql AS $$
  SELECT format($q$(SELECT *%s FROM (
      SELECT s.n AS walsift_n, %s::oid AS tableoid%s FROM pg_temp.walsift_%s s WHERE s.op = '+' AND %L
      UNION ALL
      SELECT s.n, t.tableoid%s FROM pg_temp.walsift_%4$s s JOIN pg_temp.walsift_matches m ON m.tab = %4$s AND m.n = s.n
        JOIN %7$s t ON t.ctid = m.tid WHERE s.op = '>' AND (%8$s)) images)$q$,
    string_agg(format(', (%s)::%s%s AS %I', fallback, type, collated, name), '') FILTER (WHERE is_generated), t.rel,
    string_agg(format(', %s%s AS %I', CASE WHEN i > 0 THEN 's.c' || i
        WHEN t.inserts > 0 AND fallback !~ 'nextval\(' THEN format('(%s)::%s', fallback, type) ELSE 'NULL::' || type END, collated, name), '')
      FILTER (WHERE NOT is_generated), t.tab, t.inserts > 0,
    string_agg(CASE WHEN is_updated THEN format(', CASE get_bit(s.mask, %s) WHEN 1 THEN s.c%s ELSE t.%I END', i - 1, i, name)
                    ELSE format(', t.%I', name) END, '') FILTER (WHERE NOT is_generated),
    pg_temp.walsift_live(t.rel), sets)
  FROM pg_temp.walsift_columns(t.rel, t.columns) $$;

-- Gives a query's rows a name to join them by. Many get a table, as a plan without statistics can take quadratic time.
CREATE FUNCTION pg_temp.walsift_keep(name text, query text, size numeric) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  IF size < 100 THEN RETURN '(' || query || ')'; END IF;
  IF to_regclass('pg_temp.walsift_' || name) IS NOT NULL THEN EXECUTE 'DROP TABLE pg_temp.walsift_' || name; END IF;
  PERFORM pg_temp.walsift_run(format('CREATE TEMP TABLE walsift_%s ON COMMIT DROP AS %s', name, query));
  EXECUTE 'ANALYZE pg_temp.walsift_' || name;
  RETURN 'pg_temp.walsift_' || name;
END $$;

CREATE FUNCTION pg_temp.walsift_size(t pg_temp.walsift_tables) RETURNS bigint STABLE LANGUAGE sql AS $$
  SELECT t.inserts + (SELECT count(*) FROM walsift_matches WHERE tab = t.tab) $$;
)sql";
}

}  // namespace walsift
