// How a script ends: it checks, changes the tables, and commits.

#include <fmt/core.h>

#include "sink/text/script/routines.h"

namespace walsift {
namespace {

constexpr std::string_view kApplying = R"sql(
CREATE PROCEDURE pg_temp.walsift_change(t pg_temp.walsift_tables, statement text, expected bigint) LANGUAGE plpgsql AS $$
BEGIN
  IF expected = 0 THEN RETURN; END IF;
  IF pg_temp.walsift_run(statement) <> expected THEN
    RAISE 'a trigger or a rule kept rows of % from being changed', t.name
      USING HINT = 'Those that are enabled with ALWAYS or REPLICA fire in this script. Disable them while it runs.';
  END IF;
END $$;

-- An identity column that is GENERATED ALWAYS can be given a value only by an insert.
CREATE PROCEDURE pg_temp.walsift_find_moves() LANGUAGE plpgsql AS $$
DECLARE t pg_temp.walsift_tables;
BEGIN
  FOR t IN SELECT * FROM walsift_tables WHERE updates > 0 LOOP
    EXECUTE format($q$INSERT INTO walsift_moves SELECT n FROM walsift_%s s WHERE op = '>' AND (%s)$q$, t.tab,
      pg_temp.walsift_sets(t, ARRAY(SELECT name FROM pg_temp.walsift_columns(t.rel) WHERE is_identity)));
  END LOOP;
  ANALYZE walsift_moves;
END $$;

-- Deletes go first and inserts last, so that no unique value is held twice on the way.
CREATE PROCEDURE pg_temp.walsift_change_table(t pg_temp.walsift_tables) LANGUAGE plpgsql AS $$
DECLARE
  inserts bigint := t.inserts; updates bigint; deletes bigint; moves bigint;
  settings text; named text; staged text; stored text; moved text;
BEGIN
  SELECT string_agg(format('%1$I = CASE get_bit(s.mask, %2$s - 1) WHEN 1 THEN s.c%2$s ELSE t.%1$I END', name, i), ', ') FILTER (WHERE is_updated AND NOT is_identity),
         '(' || string_agg(quote_ident(name), ', ') FILTER (WHERE i > 0) || ')', string_agg('c' || i, ', '), string_agg(quote_ident(name), ', ')
    INTO settings, named, staged, stored FROM pg_temp.walsift_columns(t.rel, t.columns) WHERE NOT is_generated;
  IF EXISTS (SELECT FROM walsift_left_out) THEN
    EXECUTE format($q$WITH gone AS (DELETE FROM walsift_%s s USING walsift_left_out l WHERE l.n = s.n RETURNING op)
                      SELECT $1 - count(*) FROM gone WHERE op = '+'$q$, t.tab) INTO inserts USING inserts;
  END IF;
  SELECT count(*) INTO moves FROM walsift_matches WHERE tab = t.tab AND n IN (SELECT n FROM walsift_moves);
  IF moves > 0 THEN
    moved := pg_temp.walsift_keep('moved', format('SELECT %s FROM %s t WHERE walsift_n IN (SELECT n FROM pg_temp.walsift_moves)',
      stored, pg_temp.walsift_after(jsonb_populate_record(t, '{"inserts": 0}'), 'true')), NULL);
    UPDATE walsift_matches SET op = '-' WHERE tab = t.tab AND n IN (SELECT n FROM walsift_moves);
  END IF;
  SELECT count(*) FILTER (WHERE op = '<'), count(*) FILTER (WHERE op = '-') INTO updates, deletes FROM walsift_matches WHERE tab = t.tab;

  CALL pg_temp.walsift_change(t, format($q$DELETE FROM ONLY %s t USING pg_temp.walsift_matches m
    WHERE m.tab = %s AND m.op = '-' AND t.ctid = m.tid$q$, t.name, t.tab), deletes);
  CALL pg_temp.walsift_change(t, format($q$UPDATE ONLY %s t SET %s FROM pg_temp.walsift_matches m JOIN pg_temp.walsift_%s s USING (n)
    WHERE m.tab = %3$s AND m.op = '<' AND s.op = '>' AND t.ctid = m.tid$q$, t.name, settings, t.tab), CASE WHEN settings IS NULL THEN 0 ELSE updates END);
  CALL pg_temp.walsift_change(t, format('INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE TABLE %s', t.name, stored, moved), moves);
  CALL pg_temp.walsift_change(t, format($q$INSERT INTO %s %s OVERRIDING SYSTEM VALUE SELECT %s FROM pg_temp.walsift_%s WHERE op = '+'$q$,
    t.name, named, staged, t.tab), inserts);
END $$;

CREATE PROCEDURE pg_temp.walsift_apply(on_conflict text, undoes bool) LANGUAGE plpgsql AS $$
DECLARE t pg_temp.walsift_tables; s pg_temp.walsift_sequences; k record; fails bool; listed bigint;
BEGIN
  CALL pg_temp.walsift_find_foreign_keys();
  CALL pg_temp.walsift_find_sequences(undoes);
  CALL pg_temp.walsift_find_moves();
  CALL pg_temp.walsift_check_privileges();
  CALL pg_temp.walsift_lock();
  CALL pg_temp.walsift_find_rows(on_conflict <> 'overwrite', undoes);
  CALL pg_temp.walsift_check_constraints();
  fails := on_conflict <> 'skip' AND EXISTS (SELECT FROM walsift_obstacles WHERE needs IS NULL AND (on_conflict = 'fail' OR NOT is_gone));
  listed := pg_temp.walsift_list(NOT fails);
  IF fails THEN
    RAISE 'nothing was changed, because of conflicts in % row%', listed, CASE WHEN listed <> 1 THEN 's' ELSE '' END
      USING HINT = 'A script made with --on-conflict skip applies the rest.';
  END IF;
  DELETE FROM walsift_matches m USING walsift_left_out l WHERE l.n = m.n;
  ANALYZE walsift_moves;
  CALL pg_temp.walsift_check_privileges();

  FOR t IN SELECT * FROM walsift_tables ORDER BY tab LOOP CALL pg_temp.walsift_change_table(t); END LOOP;
  FOR k IN SELECT DISTINCT conname, orphans, orphans_before FROM walsift_foreign_keys JOIN pg_constraint ON oid = id WHERE orphans IS NOT NULL LOOP
    IF pg_temp.walsift_run(k.orphans) > k.orphans_before THEN
      RAISE foreign_key_violation USING MESSAGE = format('nothing was changed, because rows would break the foreign key %I', k.conname);
    END IF;
  END LOOP;
  SET CONSTRAINTS ALL IMMEDIATE;
  -- Last, as no rollback takes it back.
  FOR s IN SELECT * FROM walsift_sequences LOOP
    CONTINUE WHEN NOT pg_temp.walsift_is_behind(s);
    RAISE INFO 'moved the sequence % from % to %', s.id::regclass, pg_temp.walsift_last_value(s.id), setval(s.id, s.furthest);
  END LOOP;
  IF listed > 0 THEN RAISE WARNING 'left out % row%, listed above', listed, CASE WHEN listed <> 1 THEN 's' ELSE '' END; END IF;
END $$;

SET CONSTRAINTS ALL DEFERRED;
)sql";

constexpr std::string_view kRemoval = R"sql(
DO $$ BEGIN
  EXECUTE (SELECT 'DROP ROUTINE ' || string_agg(oid::regprocedure::text, ', ') FROM pg_proc
           WHERE pronamespace = pg_my_temp_schema() AND proname LIKE 'walsift\_%');
END $$;
COMMIT;
)sql";

}  // namespace

std::string script_closing(const ScriptOptions& options) {
  return fmt::format("{}{}{}{}{}CALL pg_temp.walsift_apply('{}', {});{}", image_routines(), access_routines(),
                     conflict_routines(), constraint_routines(), kApplying,
                     kOnConflictNames.at(static_cast<std::size_t>(options.on_conflict)), options.undo,
                     kRemoval);
}

}  // namespace walsift
