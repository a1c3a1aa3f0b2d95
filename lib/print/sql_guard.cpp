#include "print/sql_guard.h"

#include <fmt/format.h>

#include <map>

#include "print/sql_quoting.h"

namespace walsift {
namespace {

// Oids and attribute numbers hold in the source's database and in physical copies. A dump keeps only the
// order of the columns. A varchar may have grown, where any other new modifier rounds, pads or cuts.
constexpr std::string_view kDefinition =
    R"(-- Fails the script if a name no longer means what it did. Each column is (name, number, place, type, modifier).
CREATE PROCEDURE pg_temp.walsift_expect(nsp text, rel text, id oid, columns text[], labels text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  tab text := format('%I.%I', nsp, rel);
  is_source bool := (SELECT system_identifier = {} FROM pg_control_system())
                    AND (SELECT oid = {} FROM pg_database WHERE datname = current_database());
  changed text; unchecked text;
BEGIN
  EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', tab);
  FOR i IN 1..coalesce(array_length(columns, 1), 0) LOOP
    PERFORM FROM (SELECT attname, attnum, atttypid, atttypmod, rank() OVER (ORDER BY attnum) AS place FROM pg_attribute
                  WHERE attrelid = tab::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v') a
      JOIN pg_type t ON t.oid = atttypid
      WHERE attname = columns[i][1]
        AND CASE WHEN is_source THEN attnum = columns[i][2]::int ELSE place = columns[i][3]::int END
        AND typname = columns[i][4]
        AND (atttypmod IN (-1, columns[i][5]::int) OR typname = 'varchar' AND columns[i][5]::int BETWEEN 0 AND atttypmod);
    IF NOT FOUND THEN changed := format('column %I of %s', columns[i][1], tab); END IF;
  END LOOP;
  FOR i IN 1..coalesce(array_length(labels, 1), 0) LOOP
    PERFORM FROM pg_enum WHERE is_source AND oid = labels[i][1]::oid AND enumlabel <> labels[i][2];
    IF FOUND THEN changed := format('enum label %L in %s', labels[i][2], tab); END IF;
  END LOOP;
  IF is_source AND tab::regclass <> id THEN changed := 'table ' || tab; END IF;
  IF changed IS NOT NULL AND current_setting('walsift.trust_names', true) IS DISTINCT FROM 'on' THEN
    RAISE '% is not what it was when these changes were made', changed USING HINT =
      'Give it its former name and type, or edit the statements. SET walsift.trust_names = on skips this check.';
  END IF;
  IF NOT is_source THEN RAISE WARNING 'this is not the database that wrote the WAL, so % is taken by its name', tab; END IF;
  SELECT string_agg(quote_ident(conname), ', ' ORDER BY conname) INTO unchecked FROM pg_constraint
    WHERE tab::regclass IN (conrelid, confrelid) AND (contype = 'f' OR condeferrable);
  IF unchecked IS NOT NULL THEN RAISE WARNING 'the changes to % are not checked against %', tab, unchecked; END IF;
END $$;
)";

std::string literal(std::string_view text) {
  Buffer out;
  append_sql_string(out, text);
  return std::string(out.text());
}

std::string array_of(const std::vector<std::string>& rows) {
  return rows.empty() ? "'{}'" : fmt::format("ARRAY[{}]", fmt::join(rows, ", "));
}

void collect_labels(const Type& type, std::map<Oid, std::string>& labels) {
  labels.insert(type.labels.begin(), type.labels.end());
  if (type.element) collect_labels(*type.element, labels);
  for (const Type::Field& field : type.fields) {
    if (field.type) collect_labels(*field.type, labels);
  }
}

}  // namespace

std::string guard_definition(const SourceIdentity& source) {
  return fmt::format(kDefinition, static_cast<std::int64_t>(source.system_id), raw(source.database));
}

std::string guard_call(const Table& table, const std::vector<bool>& named) {
  std::vector<std::string> columns;
  std::map<Oid, std::string> labels;
  for (std::size_t i = 0; i < named.size(); ++i) {
    if (!named[i]) continue;
    const Column& column = table.columns[i];
    columns.push_back(fmt::format("[{}, '{}', '{}', {}, '{}']", literal(column.name), column.number, i + 1,
                                  literal(column.type->name), column.typmod));
    collect_labels(*column.type, labels);
  }
  std::vector<std::string> label_rows;
  label_rows.reserve(labels.size());
  for (const auto& [oid, label] : labels)
    label_rows.push_back(fmt::format("['{}', {}]", raw(oid), literal(label)));
  return fmt::format("CALL pg_temp.walsift_expect({}, {}, '{}', {}, {});\n", literal(table.schema),
                     literal(table.name), raw(table.oid), array_of(columns), array_of(label_rows));
}

std::string_view guard_removal() { return "\nDROP PROCEDURE pg_temp.walsift_expect;"; }

}  // namespace walsift
