-- What PostgreSQL itself says changed. An entry commits or rolls back with the change that it describes.
CREATE SCHEMA audit;

CREATE TABLE audit.entries (
  position bigserial,
  xid bigint DEFAULT txid_current() & x'FFFFFFFF'::bigint,
  op text,
  schema_name text,
  table_name text,
  column_names json,  -- of the records below; null for a virtual column
  old_record text,
  new_record text
);

CREATE FUNCTION audit.record_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO audit.entries (op, schema_name, table_name, column_names, old_record, new_record)
  VALUES (lower(TG_OP), TG_TABLE_SCHEMA, TG_TABLE_NAME,
          (SELECT json_agg(CASE WHEN attgenerated <> 'v' THEN attname END ORDER BY attnum)
           FROM pg_attribute WHERE attrelid = TG_RELID AND attnum > 0 AND NOT attisdropped),
          OLD::text, NEW::text);
  RETURN NULL;
END $$;

-- Puts the triggers on every logged user table that lacks them.
CREATE PROCEDURE audit.watch() LANGUAGE plpgsql AS $$
DECLARE
  unwatched regclass;
BEGIN
  FOR unwatched IN
    SELECT oid FROM pg_class
    WHERE oid >= 16384 AND relkind = 'r' AND relpersistence = 'p' AND relnamespace <> 'audit'::regnamespace
    EXCEPT SELECT tgrelid FROM pg_trigger WHERE tgfoid = 'audit.record_change'::regproc
  LOOP
    EXECUTE format('CREATE TRIGGER audit_rows AFTER INSERT OR UPDATE OR DELETE ON %1$s
                      FOR EACH ROW EXECUTE FUNCTION audit.record_change();
                    CREATE TRIGGER audit_statements AFTER TRUNCATE ON %1$s
                      FOR EACH STATEMENT EXECUTE FUNCTION audit.record_change()', unwatched);
  END LOOP;
END $$;

CALL audit.watch();
