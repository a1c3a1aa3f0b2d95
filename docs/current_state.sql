-- For DuckDB: the current rows of a table in a Parquet export, with every schema step applied.
--
--   .read current_state.sql
--   SET VARIABLE orders = current_state('/data/export', 'orders');
--   FROM query(getvariable('orders'));
--
-- current_state writes a query with one subquery, sN, for each step N of the manifest and for each run of
-- batches. Columns go by their numbers, as c1, c2 and so on, until the last line gives them their names.

CREATE OR REPLACE MACRO ws_text(text) AS coalesce('''' || replace(text, '''', '''''') || '''', 'NULL');
CREATE OR REPLACE MACRO ws_name(name) AS '"' || replace(name, '"', '""') || '"';
CREATE OR REPLACE MACRO ws_list(items) AS array_to_string(items, ', ');
CREATE OR REPLACE MACRO ws_leading(items) AS coalesce(array_to_string([item || ', ' FOR item IN items], ''), '');
CREATE OR REPLACE MACRO ws_among(oids) AS if(len(oids) = 0, 'true', '_rel IN (' || ws_list(oids) || ')');
CREATE OR REPLACE MACRO ws_file(path) AS ws_text(regexp_replace(path, '[[*?]', '[\0]', 'g'));

CREATE OR REPLACE MACRO ws_type(c) AS CASE c.type
    WHEN 'decimal' THEN if(c.precision > 38, 'text', format('decimal({}, {})', c.precision, coalesce(c.scale, 0)))
    WHEN 'float32' THEN 'float' WHEN 'float64' THEN 'double' WHEN 'binary' THEN 'blob' WHEN 'uuid' THEN 'text'
    ELSE c.type END || if(c.shape = 'array', '[]', '');

CREATE OR REPLACE MACRO ws_cell(c, cell) AS format(CASE c.type
    WHEN 'date' THEN 'DATE ''1970-01-01'' + {}::int'
    WHEN 'timestamp' THEN 'make_timestamp({}::bigint)'
    WHEN 'timestamptz' THEN 'make_timestamptz({}::bigint)'
    WHEN 'binary' THEN 'unhex({})' ELSE '{}' END, ws_text(cell));

-- The last version of each row, unless that is a tombstone.
CREATE OR REPLACE MACRO ws_latest(rows, layout) AS format(
    '(FROM {} QUALIFY row_number() OVER (PARTITION BY {} ORDER BY _lsn DESC, _seq DESC) = 1 AND NOT _is_deleted)',
    rows, if(len(layout.key) = 0, '_rel, _tid', ws_list(['c' || layout.columns[i + 1].number FOR i IN layout.key])));

-- An alter step: the value of column c, and what _exact says of it.
CREATE OR REPLACE MACRO ws_old(e, c) AS [old FOR old IN e.before.columns IF old.number = c.number][1];
CREATE OR REPLACE MACRO ws_case(branches, otherwise) AS
    'CASE WHEN false THEN NULL ' || array_to_string(branches, ' ') || ' ELSE ' || otherwise || ' END';
CREATE OR REPLACE MACRO ws_relabel(c, r) AS format(
    if(c.shape = 'array', '[coalesce(map([{0}], [{1}])[label], label) FOR label IN c{2}]',
       'coalesce(map([{0}], [{1}])[c{2}], c{2})'),
    ws_list([ws_text(label) FOR label IN r."from"]), ws_list([ws_text(label) FOR label IN r."to"]), c.number);
CREATE OR REPLACE MACRO ws_value(e, c) AS CASE
    WHEN ws_old(e, c) IS NULL THEN ws_case(
        [format(if(c.shape = 'array', 'WHEN {} THEN [{}]', 'WHEN {} THEN {}'), ws_among(f.relations),
                ws_list([ws_cell(c, cell) FOR cell IN f.cells])) FOR f IN e.fills IF f."column" = c.number], 'NULL')
    WHEN c.type = 'timestamptz' AND ws_old(e, c).type = 'timestamp' THEN format('make_timestamptz(epoch_us(c{}))', c.number)
    WHEN c.type = 'timestamp' AND ws_old(e, c).type = 'timestamptz' THEN format('make_timestamp(epoch_us(c{}))', c.number)
    ELSE coalesce([ws_relabel(c, r) FOR r IN e.relabels IF r."column" = c.number][1], 'c' || c.number) END;
CREATE OR REPLACE MACRO ws_exact(e, c) AS ws_case(
    [format('WHEN {} THEN {}', ws_among(f.relations), ws_text(f.exact)) FOR f IN e.fills IF f."column" = c.number],
    format('_exact[{}]', ws_text(ws_old(e, c).name)));

CREATE OR REPLACE MACRO ws_step(e, files, previous, donor, donor_layout) AS CASE e.kind
    WHEN 'batch' THEN format('FROM {} UNION ALL FROM read_parquet([{}], hive_partitioning = false)', previous, files)
    WHEN 'truncate' THEN format('FROM {} WHERE NOT {}', previous, ws_among(e.relations))
    WHEN 'rewind' THEN format('FROM {} WHERE _lsn < {}', previous,
        ('0x' || split_part(e.lsn, '/', 1) || lpad(split_part(e.lsn, '/', 2), 8, '0'))::uint64)
    WHEN 'mark_unknown' THEN 'SELECT *, []::text[] AS _unknown FROM ' || previous
    WHEN 'create' THEN format(
        'SELECT {} 0::uint64 _lsn, 0::uint64 _seq, 0::uint32 _xid, NULL::timestamptz _commit_ts, '''' _op, '
        'false _is_deleted, 0::uint32 _rel, 0::uint64 _tid, NULL::map(text, text) _exact{} WHERE false',
        ws_leading([format('NULL::{} c{}', ws_type(c), c.number) FOR c IN e.layout.columns]),
        if(e.layout.marks_unknown, ', []::text[] _unknown', ''))
    WHEN 'alter' THEN format(
        'SELECT {} COLUMNS(''^_(lsn|seq|xid|commit_ts|op|is_deleted|rel|tid)$''), '
        'map_from_entries([pair FOR pair IN [{}] IF pair[2] IS NOT NULL]) _exact{} FROM {}',
        ws_leading([format('({})::{} c{}', ws_value(e, c), ws_type(c), c.number) FOR c IN e.after.columns]),
        ws_list([format('({}, {})', ws_text(c.name), ws_exact(e, c)) FOR c IN e.after.columns]),
        if(e.after.marks_unknown, format(', [name FOR name IN [{}] IF name IS NOT NULL] _unknown', ws_list(
            [format('if({} IN _unknown, {}, NULL)', ws_text(ws_old(e, c).name), ws_text(c.name))
             FOR c IN e.after.columns])), ''),
        ws_latest(previous, e.before))
    WHEN 'copy' THEN format(
        'FROM {} UNION ALL SELECT {}, {}::uint64, {}::uint64, COLUMNS(''^_[^ls]'') FROM {} WHERE {}', previous,
        ws_list([['c' || d.number FOR d IN donor_layout.columns IF d.name = c.name][1] FOR c IN e.layout.columns]),
        ('0x' || split_part(e.lsn, '/', 1) || lpad(split_part(e.lsn, '/', 2), 8, '0'))::uint64, e.seq,
        ws_latest(donor, donor_layout), ws_among(e.relations))
    ELSE 'FROM ' || previous END;

CREATE OR REPLACE MACRO ws_layout() AS '{"key": ["int"], "marks_unknown": "bool", "columns": [{"name": "text",
    "number": "int", "type": "text", "shape": "text", "precision": "int", "scale": "int"}]}';

CREATE OR REPLACE MACRO current_state(folder_path, table_name) AS (
    WITH documents AS (
        SELECT unnest(if(filename LIKE '%.json', [content], string_split(content, chr(10))[:-2])) AS document
        FROM read_text(folder_path || '/manifest.j*[nl]')),
    listed AS (SELECT DISTINCT unnest(from_json(document -> 'entries', '[{"n": "bigint", "kind": "text", "lsn": "text",
        "oid": "bigint", "table": "text", "folder": "text", "file": "text", "recent": "text",
        "to": "text", "kept_as": "text",
        "from": "text", "seq": "text", "relations": ["bigint"],
        "fills": [{"column": "int", "relations": ["bigint"], "cells": ["text"], "exact": "text"}],
        "relabels": [{"column": "int", "from": ["text"], "to": ["text"]}],
        "layout": ' || ws_layout() || ', "before": ' || ws_layout() || ', "after": ' || ws_layout() || '}]')) AS e
        FROM documents),
    lacking AS (
        SELECT t.oid, arg_max(t, version) AS latest FROM (
            SELECT (document ->> 'checkpoint')::bigint AS version,
                   unnest(from_json(document -> 'tables', '[{"oid": "bigint", "loading": "bool",
                       "set_aside": {"cause": "text"}}]')) AS t
            FROM documents)
        GROUP BY t.oid),
    loading AS (SELECT oid FROM lacking WHERE latest.loading),
    set_aside AS (SELECT oid FROM lacking WHERE latest.set_aside.cause IS NOT NULL),
    -- A run of batches ends at the next step of any table, as that step may copy from it.
    runs AS (SELECT e, count(*) FILTER (e.kind != 'batch') OVER (ORDER BY e.n) AS era FROM listed),
    grouped AS (
        SELECT arg_max(e, e.n) AS e, string_agg(ws_file(folder_path || '/' || coalesce(
                   '.recent/' || e.recent, e.folder || '/' || e.file)), ', ') AS files
        FROM runs GROUP BY e.oid, era, e.kind),
    steps AS (
        SELECT e, files, e.n AS n, if(e.kind = 'drop', e.kept_as, coalesce(e."to", e."table")) AS name,
               's' || lag(e.n) OVER history AS previous, lead(e.n) OVER history IS NULL AS is_last,
               last_value(coalesce(e.layout, e.after) IGNORE NULLS) OVER history AS layout
        FROM grouped WINDOW history AS (PARTITION BY e.oid ORDER BY e.n)),
    subqueries AS (
        SELECT string_agg(format('s{} AS ({})', s.n, ws_step(s.e, s.files, s.previous, 's' || donor.n, donor.layout)),
                          ',' || chr(10) ORDER BY s.n) AS text
        FROM steps s ASOF LEFT JOIN steps donor ON donor.name = s.e."from" AND donor.n < s.n)
    SELECT coalesce(any_value(if(e.oid IN (FROM loading), error('the initial load of ' || name || ' is not finished'),
        if(e.oid IN (FROM set_aside), error(name || ' is set aside; `walsift status` tells why'),
           format('WITH {} SELECT {}, COLUMNS(''^_(exact|unknown)$'') FROM {}', text,
               ws_list([format('c{} AS {}', c.number, ws_name(c.name)) FOR c IN layout.columns]),
               ws_latest('s' || n, layout))))), error('the export has no table ' || table_name))
    FROM steps, subqueries WHERE is_last AND name = table_name);
