// How a script begins, and how it makes sure that the names of its changes' moment still mean the same.

#include <fmt/core.h>

#include "sink/text/script/routines.h"

namespace walsift {
namespace {

constexpr std::string_view kSettings = R"(
\set ON_ERROR_STOP on
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL client_encoding = 'UTF8';
SET LOCAL client_min_messages = notice;
SET LOCAL standard_conforming_strings = on;
SET LOCAL DateStyle = 'ISO';
SET LOCAL IntervalStyle = 'postgres';
SET LOCAL TimeZone = 'UTC';
SET LOCAL extra_float_digits = 1;
SET LOCAL bytea_output = 'hex';
SET LOCAL xmloption = 'content';
SET LOCAL array_nulls = on;
SET LOCAL quote_all_identifiers = off;
SET LOCAL check_function_bodies = off;
SET LOCAL row_security = off;
SET LOCAL jit = off;
SET LOCAL work_mem = '128MB';
-- What triggers and foreign keys did is among the changes, so they must not act again. A lack of privileges is told below.
DO $$ BEGIN SET LOCAL session_replication_role = replica; EXCEPTION WHEN insufficient_privilege THEN NULL; END $$;
CREATE FUNCTION pg_temp.walsift_run(statement text) RETURNS bigint LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE total bigint;
BEGIN EXECUTE statement; GET DIAGNOSTICS total = ROW_COUNT; RETURN total; END $$;
SET LOCAL search_path = pg_catalog, pg_temp;
CREATE FUNCTION pg_temp.walsift_show(value anyelement) RETURNS text STABLE LANGUAGE sql SET lc_monetary FROM CURRENT AS $$
  SELECT CASE WHEN num_nulls(value) = 1 THEN 'NULL' WHEN octet_length(concat(value)) = 0 THEN ''''''
              WHEN length(concat(value)) > 60 THEN left(concat(value), 60) || '...' ELSE concat(value) END COLLATE "C" $$;
-- Money is spelt in hundredths of a dollar, whatever unit its stored number stands for.
SET LOCAL lc_monetary = 'C';
)";

constexpr std::string_view kSourceTest = R"(
-- Whether this is the database that wrote the WAL, or a physical copy.
CREATE FUNCTION pg_temp.walsift_is_source() RETURNS bool STABLE LANGUAGE sql AS $$
  SELECT system_identifier = {} AND d.oid = {} FROM pg_control_system(), pg_database d WHERE datname = current_database() $$;
-- Rows whose xmin is before the xid are older than the changes, in a database that has the timeline up to the LSN.
CREATE TEMP TABLE walsift_horizon ON COMMIT DROP AS SELECT {} AS timeline, '{}'::pg_lsn AS lsn, {}::xid AS xid;
)";

// Oids and attribute numbers hold in the source's database and in physical copies. A dump keeps only the
// order of the columns. A varchar may have grown, where any other new modifier rounds, pads or cuts.
//
// Changes are held in the base types of domains, as a domain may refuse the NULL of a value that a line
// omits.
constexpr std::string_view kDeclarations = R"sql(
-- Each of `columns` is (name, number, place, type, modifier, key, updated), and each of `labels` (oid, label or role).
CREATE TEMP TABLE walsift_tables (tab int PRIMARY KEY, name text, rel oid UNIQUE, id oid, last_column int,
  inserts bigint, updates bigint, deletes bigint, is_emptied bool, columns text[], labels text[]) ON COMMIT DROP;
CREATE TEMP TABLE walsift_ties (a bigint, b bigint) ON COMMIT DROP;
CREATE TEMP TABLE walsift_replaced (n bigint) ON COMMIT DROP;

CREATE FUNCTION pg_temp.walsift_base(type oid) RETURNS oid STABLE LANGUAGE sql AS $$
  SELECT CASE typtype WHEN 'd' THEN pg_temp.walsift_base(typbasetype) ELSE oid END FROM pg_type WHERE oid = $1 $$;

CREATE FUNCTION pg_temp.walsift_collate(id oid) RETURNS text STABLE LANGUAGE sql AS $$
  SELECT coalesce((SELECT format(' COLLATE %s.%I', collnamespace::regnamespace, collname) FROM pg_collation WHERE oid = id), '') $$;

-- The columns that a table has now. `i` is the place among the script's, if it names the column.
CREATE FUNCTION pg_temp.walsift_columns(rel oid, named text[] DEFAULT '{}')
RETURNS TABLE (name text, i int, is_key bool, is_updated bool, number int, base oid, type text, collated text,
               is_generated bool, is_identity bool, not_null bool, fallback text) STABLE LANGUAGE sql AS $$
  SELECT attname::text, i, named[i][6] IS NOT DISTINCT FROM 'key', named[i][7] IS NOT DISTINCT FROM 'updated', attnum::int,
         base, format_type(base, -1), pg_temp.walsift_collate(attcollation), attgenerated <> '', attidentity = 'a', attnotnull,
         CASE WHEN attidentity <> '' THEN 'nextval()' ELSE
           '(' || coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0)) || ')::' || format_type(atttypid, atttypmod) END
  FROM pg_attribute JOIN pg_type t ON t.oid = atttypid CROSS JOIN pg_temp.walsift_base(atttypid) base
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    LEFT JOIN generate_subscripts(named, 1) i ON named[i][1] = attname::text COLLATE "default"
  WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped ORDER BY attnum $$;

-- Fails the script if a name no longer means what it did.
CREATE PROCEDURE pg_temp.walsift_expect(t pg_temp.walsift_tables) LANGUAGE plpgsql AS $$
DECLARE is_source bool := pg_temp.walsift_is_source(); changed text; is_fatal bool;
BEGIN
  FOR i IN 1..coalesce(array_length(t.columns, 1), 0) LOOP
    PERFORM FROM (SELECT attname, attnum, atttypid, atttypmod, rank() OVER (ORDER BY attnum) AS place FROM pg_attribute
                  WHERE attrelid = t.rel AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v') a
      JOIN pg_type y ON y.oid = atttypid
      WHERE attname = t.columns[i][1]
        AND CASE WHEN is_source THEN attnum = t.columns[i][2]::int ELSE place = t.columns[i][3]::int END
        AND typname = t.columns[i][4]
        AND (atttypmod IN (-1, t.columns[i][5]::int) OR typname = 'varchar' AND t.columns[i][5]::int BETWEEN 0 AND atttypmod);
    CONTINUE WHEN FOUND;
    changed := format('column %I of %s', t.columns[i][1], t.name);
    is_fatal := NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = t.rel AND attname = t.columns[i][1]);
    EXIT WHEN is_fatal;
  END LOOP;
  FOR i IN 1..coalesce(array_length(t.labels, 1), 0) LOOP
    PERFORM FROM pg_enum WHERE is_source AND oid = t.labels[i][1]::oid AND enumlabel <> t.labels[i][2];
    IF FOUND THEN changed := format('enum label %L in %s', t.labels[i][2], t.name); END IF;
    PERFORM FROM pg_roles WHERE is_source AND oid = t.labels[i][1]::oid AND rolname <> t.labels[i][2];
    IF FOUND THEN changed := format('role %I in %s', t.labels[i][2], t.name); END IF;
  END LOOP;
  -- Values of the reg* types come as oids.
  IF NOT is_source THEN
    SELECT coalesce(changed, min(format('what the oids in column %I of %s refer to', name, t.name))) INTO changed
      FROM pg_temp.walsift_columns(t.rel, t.columns) WHERE i > 0 AND type ~ '^reg[a-z]+(\[\])?$';
  END IF;
  IF t.rel IS NULL OR is_source AND t.rel <> t.id THEN changed := 'table ' || t.name; END IF;
  IF t.rel IS NULL OR is_fatal OR changed IS NOT NULL AND current_setting('walsift.trust_names', true) IS DISTINCT FROM 'on' THEN
    RAISE '% is not what it was when these changes were made', changed USING HINT =
      'Give it its former name and type, or edit the script. SET walsift.trust_names = on takes any that has the name.';
  END IF;
END $$;

-- Makes the temporary table for a table's changes.
CREATE PROCEDURE pg_temp.walsift_declare(tab int, nsp text, rel text, id oid, last_column int,
  inserts bigint, updates bigint, deletes bigint, is_emptied bool, columns text[], labels text[]) LANGUAGE plpgsql AS $$
DECLARE t pg_temp.walsift_tables;
BEGIN
  INSERT INTO walsift_tables VALUES (tab, format('%I.%I', nsp, rel),
    (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = nsp AND relname = rel AND relkind = 'r'),
    id, last_column, inserts, updates, deletes, is_emptied, columns, labels) RETURNING * INTO t;
  CALL pg_temp.walsift_expect(t);
  IF NOT pg_temp.walsift_is_source() THEN
    RAISE WARNING 'this is not the database that wrote the WAL, so % is taken by its name', t.name;
  END IF;
  EXECUTE format('CREATE TEMP TABLE walsift_%s (op "char", n bigint, mask varbit, note text%s) ON COMMIT DROP', tab,
    (SELECT string_agg(format(', c%s %s%s', i, type, collated), '' ORDER BY i) FROM pg_temp.walsift_columns(t.rel, columns) WHERE i > 0));
END $$;

-- The changes. \- deletes a row, \+ inserts one, and \< with \> updates one. Then come the row's number, which
-- columns an update sets, a conflict that is known already, and the values.
)sql";

}  // namespace

std::string script_opening(const SourceIdentity& source, const Horizon& horizon) {
  return fmt::format("{}{}{}", kSettings,
                     fmt::format(kSourceTest, static_cast<std::int64_t>(source.system_id),
                                 raw(source.database), horizon.timeline, horizon.lsn.text(),
                                 horizon.xid ? fmt::format("'{}'", raw(*horizon.xid)) : "NULL"),
                     kDeclarations);
}

}  // namespace walsift
