// The routines that hold the tables, as the changes would leave them, against their constraints.
//
// They run before anything is changed, and note for each change either that it breaks a constraint, or which
// other changes it needs in order not to. So any set of changes that has no conflict and lacks nothing that
// it needs can be applied. That also stands in for the checks that session_replication_role switches off.

#include "sink/text/script/routines.h"

namespace walsift {

std::string_view constraint_routines() {
  return R"sql(
-- NOT NULL and CHECK, also a domain's, and a partition's bounds. A check on the whole row is left to the server.
CREATE PROCEDURE pg_temp.walsift_check_rows(t pg_temp.walsift_tables) LANGUAGE plpgsql AS $$
DECLARE tests text; drawn int[];
BEGIN
  drawn := ARRAY(SELECT number FROM pg_temp.walsift_columns(t.rel, t.columns) WHERE i IS NULL AND fallback ~ 'nextval\(');
  WITH RECURSIVE types (name, number, id) AS (
      SELECT attname, attnum::int, atttypid FROM pg_attribute WHERE attrelid = t.rel AND attnum > 0 AND NOT attisdropped
      UNION ALL SELECT name, number, typbasetype FROM types JOIN pg_type ON oid = id WHERE typtype = 'd'),
    rules (broken, why, numbers) AS (
      SELECT format('num_nulls(%I) = 1', name), format('%I must not be NULL', name), ARRAY[number] FROM pg_temp.walsift_columns(t.rel) WHERE not_null
      UNION ALL SELECT format('NOT (%s)', pg_get_expr(conbin, conrelid)), format('it breaks the check %I', conname), conkey::int[]
        FROM pg_constraint k WHERE conrelid = t.rel AND contype = 'c' AND to_jsonb(k) ->> 'conenforced' IS DISTINCT FROM 'false'
      UNION ALL SELECT format('num_nulls(%I) = 1', name), format('%I must not be NULL', name), ARRAY[number]
        FROM types JOIN pg_type ON oid = id WHERE typnotnull
      UNION ALL SELECT format('(SELECT NOT (%s) FROM (SELECT t.%I AS value) v)', pg_get_expr(conbin, 0), name),
          format('%I breaks the check %I', name, conname), ARRAY[number]
        FROM types JOIN pg_constraint ON contypid = id WHERE contype = 'c'
          AND (t.inserts > 0 OR 'false' <> pg_temp.walsift_sets(t, ARRAY[name::text COLLATE "default"]))
      UNION ALL SELECT format('NOT (%s)', bounds), 'it is outside the bounds of the partition', NULL
        FROM pg_get_partition_constraintdef(t.rel) bounds WHERE bounds IS NOT NULL)
  SELECT string_agg(format('CASE WHEN %s THEN %L END', broken, why), ', ') INTO tests FROM rules
  WHERE (numbers && (drawn || 0)) IS NOT true AND (t.inserts > 0 OR why !~ 'NULL$' OR 'false' <> pg_temp.walsift_sets(t,
    ARRAY(SELECT attname::text COLLATE "default" FROM pg_attribute WHERE attrelid = t.rel AND attnum = ANY (numbers))));
  IF tests IS NULL THEN RETURN; END IF;
  PERFORM pg_temp.walsift_run(format($q$INSERT INTO pg_temp.walsift_obstacles SELECT n, NULL, why
    FROM (SELECT walsift_n AS n, pg_catalog.array_to_string(ARRAY[%s], '; ') AS why FROM %s t) tested WHERE why <> ''$q$,
    tests, pg_temp.walsift_after(t, pg_temp.walsift_sets(t, NULL))));
END $$;

-- A unique index or an exclusion constraint. A partitioned table's is one for each partition.
CREATE PROCEDURE pg_temp.walsift_check_index(t pg_temp.walsift_tables, x pg_index) LANGUAGE plpgsql AS $$
DECLARE
  label text := (SELECT quote_ident(relname) FROM pg_class WHERE oid = x.indexrelid);
  predicate text := coalesce(pg_get_expr(x.indpred, x.indrelid), 'true');
  nulls_clash bool := to_jsonb(x) ->> 'indnullsnotdistinct';
  updates_count bool := 'false' <> pg_temp.walsift_sets(t, CASE WHEN x.indexprs IS NULL AND x.indpred IS NULL THEN
    ARRAY(SELECT name FROM pg_temp.walsift_columns(t.rel) WHERE number = ANY (x.indkey)) END);
  size bigint := t.inserts + CASE WHEN updates_count THEN t.updates ELSE 0 END;
  keys text; clash text; indexed text; arriving text; pairs text;
BEGIN
  IF size = 0 OR concat(x.indexprs, x.indpred) ~ ':varattno 0 ' THEN RETURN; END IF;
  SELECT string_agg(format('(%s)%s AS k%s', pg_get_indexdef(x.indexrelid, k, false), pg_temp.walsift_collate(x.indcollation[k - 1]), k), ', '),
         string_agg(CASE WHEN nulls_clash THEN format('ARRAY[a.k%1$s] = ARRAY[b.k%1$s] AND num_nulls(a.k%1$s) = num_nulls(b.k%1$s)', k)
           ELSE format('a.k%1$s %2$s b.k%1$s', k, pg_temp.walsift_operator(coalesce(conexclop[k], pg_temp.walsift_equality(o.oid)))) END, ' AND '),
         format('%I (%s)', min(amname::text), string_agg(format('k%s %s.%I', k, opcnamespace::regnamespace, opcname), ', ' ORDER BY k))
    INTO keys, clash, indexed
  FROM generate_series(1, x.indnkeyatts) k JOIN pg_opclass o ON o.oid = x.indclass[k - 1] JOIN pg_am a ON a.oid = opcmethod
    LEFT JOIN pg_constraint ON conindid = x.indexrelid AND conrelid = t.rel AND conexclop IS NOT NULL;
  arriving := pg_temp.walsift_keep('arriving',
    format('SELECT walsift_n AS n, %s FROM %s t WHERE %s', keys, pg_temp.walsift_after(t, updates_count::text), predicate), size);
  IF x.indisexclusion AND arriving !~ '^\(' THEN EXECUTE format('CREATE INDEX ON %s USING %s', arriving, indexed); END IF;

  -- Each arriving value with the row that holds it now, and the change that may take it from there.
  pairs := pg_temp.walsift_keep('pairs', format($q$SELECT a.n, m.n AS holder, m.op
    FROM %s a JOIN (SELECT ctid AS walsift_tid, %s FROM %s t WHERE %s) b ON %s
      LEFT JOIN pg_temp.walsift_matches m ON m.tab = %s AND m.tid = b.walsift_tid AND (m.op = '-' OR %L)$q$,
    arriving, keys, pg_temp.walsift_live(t.rel), predicate, clash, t.tab, updates_count), size);
  PERFORM pg_temp.walsift_run(format($q$INSERT INTO pg_temp.walsift_obstacles
    SELECT n, holder, CASE WHEN holder IS NULL THEN %L ELSE %L END FROM %s p WHERE holder IS DISTINCT FROM n$q$,
    format('its key in %s is in use', label), label, pairs));
  IF x.indimmediate THEN
    PERFORM pg_temp.walsift_run(format($q$INSERT INTO pg_temp.walsift_moves SELECT n FROM %s p WHERE holder <> n AND op = '<'$q$, pairs));
  END IF;
  -- Of two that arrive with one value, the row that has it already goes first.
  PERFORM pg_temp.walsift_run(format($q$INSERT INTO pg_temp.walsift_obstacles
    SELECT DISTINCT c.n, NULL::bigint, %L FROM (SELECT a.n, b.n AS rival FROM %s a JOIN %2$s b ON %s AND a.n <> b.n) c
      LEFT JOIN %s own ON own.n = c.n AND own.holder = c.n LEFT JOIN %4$s other ON other.n = rival AND other.holder = rival
    WHERE (own.n IS NULL, c.n) > (other.n IS NULL, rival)$q$, format('its key in %s is in use', label), arriving, clash, pairs));
END $$;

-- The values of a foreign key's columns that arrive in, or leave, the script's tables on one of its sides.
CREATE FUNCTION pg_temp.walsift_side(key oid, child bool, arrives bool, keys text, rel oid) RETURNS text LANGUAGE plpgsql AS $$
DECLARE query text; size numeric;
BEGIN
  SELECT string_agg(format('SELECT walsift_n AS n, %s, %s FROM %s t', CASE WHEN arrives THEN 'tableoid AS rel, NULL::tid AS tid' ELSE 'tableoid AS rel, ctid AS tid' END,
           keys, CASE WHEN arrives THEN pg_temp.walsift_after(t, sets) ELSE pg_temp.walsift_before(t, sets) END), ' UNION ALL '),
         sum(pg_temp.walsift_size(t)) INTO query, size
  FROM walsift_sides s JOIN walsift_tables t USING (tab) WHERE s.id = key AND is_child = child
    AND (sets <> 'false' OR CASE WHEN arrives THEN inserts > 0 ELSE deletes > 0 OR is_emptied END);
  RETURN pg_temp.walsift_keep(format('side_%s_%s', child, arrives), coalesce(query,
    format('SELECT 0::bigint AS n, tableoid AS rel, ctid AS tid, %s FROM %s t WHERE false', keys, pg_temp.walsift_live(rel))), coalesce(size, 0));
END $$;

-- Triggers that fire in spite of session_replication_role, and rules, can change rows in ways that are not foreseen here.
CREATE FUNCTION pg_temp.walsift_has_side_effects() RETURNS bool STABLE LANGUAGE sql AS $$
  SELECT EXISTS (SELECT FROM pg_trigger JOIN walsift_tables ON rel = tgrelid WHERE tgenabled IN ('A', 'R'))
      OR EXISTS (SELECT FROM pg_rewrite JOIN walsift_tables ON rel = ev_class WHERE ev_enabled IN ('A', 'R')) $$;

CREATE PROCEDURE pg_temp.walsift_check_foreign_key(k pg_constraint) LANGUAGE plpgsql AS $$
DECLARE
  has_period bool := coalesce((to_jsonb(k) ->> 'conperiod')::bool, false);
  width int := cardinality(k.conkey);
  child_keys text; parent_keys text; refers text; same_parent text; nulls text; children text; parents text; lacks_parent text;
  new_children text; old_children text; new_parents text; old_parents text; not_replaced text; statement text;
  no_parent text := format('%I would find no row in %s', k.conname, k.confrelid::regclass);
BEGIN
  SELECT string_agg(format('%I%s AS k%s', c.attname, pg_temp.walsift_collate(p.attcollation), i), ', '),
         string_agg(format('%I AS k%s', p.attname, i), ', '),
         string_agg(format('p.k%1$s %2$s c.k%1$s', i, pg_temp.walsift_operator(k.conpfeqop[i])), ' AND ') FILTER (WHERE i < width OR NOT has_period),
         string_agg(format('p.k%1$s %2$s q.k%1$s', i, pg_temp.walsift_operator(k.conppeqop[i])), ' AND '),
         format('num_nulls(%s)', string_agg('c.k' || i, ', '))
    INTO child_keys, parent_keys, refers, same_parent, nulls
  FROM generate_series(1, width) i JOIN pg_attribute c ON (c.attrelid, c.attnum) = (k.conrelid, k.conkey[i])
    JOIN pg_attribute p ON (p.attrelid, p.attnum) = (k.confrelid, k.confkey[i]);
  children := format('(SELECT tableoid AS rel, ctid AS tid, %s FROM %s t)', child_keys, pg_temp.walsift_live(k.conrelid));
  parents := format('(SELECT %s FROM %s t)', parent_keys, pg_temp.walsift_live(k.confrelid));
  lacks_parent := format('%s %s AND ', nulls, CASE k.confmatchtype WHEN 'f' THEN '< ' || width ELSE '= 0' END) || CASE WHEN has_period
    THEN format('(c.k%1$s <@ (SELECT range_agg(p.k%1$s) FROM %2$s p WHERE %3$s)) IS NOT true', width, parents, refers)
    ELSE format('NOT EXISTS (SELECT FROM %s p WHERE %s)', parents, refers) END;
  -- What cannot be foreseen is counted, before the changes and after them.
  IF has_period OR pg_temp.walsift_has_side_effects() THEN
    statement := format('SELECT FROM %s c WHERE %s', children, lacks_parent);
    UPDATE walsift_foreign_keys SET orphans = statement, orphans_before = pg_temp.walsift_run(statement) WHERE id = k.oid;
    IF has_period THEN RETURN; END IF;
  END IF;

  new_children := pg_temp.walsift_side(k.oid, true, true, child_keys, k.conrelid);
  old_children := pg_temp.walsift_side(k.oid, true, false, child_keys, k.conrelid);
  new_parents := pg_temp.walsift_side(k.oid, false, true, parent_keys, k.confrelid);
  old_parents := pg_temp.walsift_side(k.oid, false, false, parent_keys, k.confrelid);
  not_replaced := format('NOT EXISTS (SELECT FROM %s q WHERE %s)', new_parents, same_parent);
  FOREACH statement IN ARRAY ARRAY[
    -- A child needs the parent that arrives for it, or else one that is there and stays.
    format('SELECT c.n, p.n, %L FROM %s c JOIN %s p ON %s', quote_ident(k.conname), new_children, new_parents, refers),
    format('SELECT c.n, NULL, %L FROM %s c WHERE %s AND NOT EXISTS (SELECT FROM %s p WHERE %s)', no_parent, new_children, lacks_parent, new_parents, refers),
    format('SELECT c.n, NULL, %L FROM %s c JOIN %s p ON %s WHERE %s', no_parent, new_children, old_parents, refers, not_replaced),
    -- A parent that leaves needs one that takes its place, or else that all its children leave.
    format('SELECT p.n, q.n, %L FROM %s p JOIN %s q ON %s WHERE EXISTS (SELECT FROM %s c WHERE %s)',
      quote_ident(k.conname), old_parents, new_parents, same_parent, children, refers),
    format('SELECT DISTINCT p.n, o.n, CASE WHEN o.n IS NULL THEN %L ELSE %L END FROM %s p JOIN %s c ON %s LEFT JOIN %s o ON (o.rel, o.tid) = (c.rel, c.tid) WHERE %s',
      format('rows of %s refer to it through %I', k.conrelid::regclass, k.conname), quote_ident(k.conname), old_parents, children, refers, old_children, not_replaced)]
  LOOP
    PERFORM pg_temp.walsift_run('INSERT INTO pg_temp.walsift_obstacles ' || statement);
  END LOOP;
END $$;

CREATE PROCEDURE pg_temp.walsift_check_constraints() LANGUAGE plpgsql AS $$
DECLARE t pg_temp.walsift_tables; x pg_index; k pg_constraint;
BEGIN
  FOR t IN SELECT * FROM walsift_tables WHERE inserts + updates > 0 ORDER BY tab LOOP
    CALL pg_temp.walsift_check_rows(t);
    FOR x IN SELECT * FROM pg_index WHERE indrelid = t.rel AND (indisunique OR indisexclusion) AND indisready ORDER BY indexrelid LOOP
      CALL pg_temp.walsift_check_index(t, x);
    END LOOP;
  END LOOP;
  FOR k IN SELECT * FROM pg_constraint WHERE oid IN (SELECT id FROM walsift_foreign_keys) ORDER BY oid LOOP
    CALL pg_temp.walsift_check_foreign_key(k);
  END LOOP;
END $$;
)sql";
}

}  // namespace walsift
