#include "sink/extract/script_frame.h"

#include "pg/sql_quoting.h"

namespace walsift {

// `psql -1` commits whatever it has read. But a commit runs the query of a held cursor that is still open.
std::string_view frame_opening() {
  return R"(-- Tables from `walsift extract`. Run this with psql. It is one transaction, and drops and overwrites nothing.
\set ON_ERROR_STOP on
\set ON_ERROR_ROLLBACK off
\set QUIET on
BEGIN;
SET LOCAL client_encoding = 'UTF8';
SET LOCAL client_min_messages = warning;
SET LOCAL standard_conforming_strings = on;
SET LOCAL search_path = '';
SET LOCAL DateStyle = 'ISO';
SET LOCAL IntervalStyle = 'postgres';
SET LOCAL TimeZone = 'UTC';
SET LOCAL lc_monetary = 'C';
SET LOCAL xmloption = 'content';
SET LOCAL array_nulls = on;
SET LOCAL row_security = off;
SET LOCAL statement_timeout = 0;
SET LOCAL idle_in_transaction_session_timeout = 0;
DECLARE walsift_end CURSOR WITH HOLD FOR SELECT pg_catalog.current_setting('this script was cut short');
)";
}

std::string_view frame_closing() { return "\nCLOSE walsift_end;\nCOMMIT;\n"; }

std::string_view frame_abandoning() {
  return "\nDO $$ BEGIN RAISE EXCEPTION 'walsift could not finish this script'; END $$;\n";
}

// Disabling them takes only the tables' owner, and leaves foreign keys in force.
std::string silence_triggers(std::span<const std::string> tables) {
  Buffer text;
  text.append("\n-- Triggers have acted on these rows before, so they are off while the rows go in.\n");
  text.append("SET CONSTRAINTS ALL DEFERRED;\nSELECT pg_catalog.set_config('walsift.tables', ARRAY[");
  for (const std::string& table : tables) {
    text.append(&table == tables.data() ? "\n  " : ",\n  ");
    append_sql_string(text, table);
  }
  text.append(R"(]::pg_catalog.regclass[]::pg_catalog.oid[]::pg_catalog.text, true) AS walsift_tables \gset
DO $$
DECLARE t record; again text := '';
BEGIN
  FOR t IN SELECT tgrelid::regclass AS rel, tgname, tgenabled FROM pg_trigger
           WHERE tgrelid = ANY (current_setting('walsift.tables')::oid[]) AND tgtype & 4 <> 0 AND tgenabled IN ('O', 'A')
             AND tgfoid NOT IN (SELECT oid FROM pg_proc WHERE proname ~ '^(RI_FKey_|unique_key_recheck$)'
                                                          AND pronamespace = 'pg_catalog'::regnamespace) LOOP
    EXECUTE format('ALTER TABLE %s DISABLE TRIGGER %I', t.rel, t.tgname);
    again := again || format('ALTER TABLE %s ENABLE %s TRIGGER %I;', t.rel, CASE t.tgenabled WHEN 'A' THEN 'ALWAYS' END, t.tgname);
  END LOOP;
  PERFORM set_config('walsift.triggers', again, true);
END $$;
)");
  return std::string(text.text());
}

std::string_view restore_triggers() {
  return "\nSET CONSTRAINTS ALL IMMEDIATE;\nDO $$ BEGIN EXECUTE current_setting('walsift.triggers'); END "
         "$$;\n";
}

}  // namespace walsift
