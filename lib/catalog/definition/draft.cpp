#include "catalog/definition/draft.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/option_names.h"
#include "base/terminal.h"
#include "catalog/definition/create_table.h"
#include "catalog/definition/create_type.h"
#include "catalog/definition/sequence_sql.h"
#include "pg/types/encoding.h"
#include "pg/types/quoted_name.h"

namespace walsift {
namespace {

using Fate = Spelling::Fate;

// With room for a number within the 63 bytes of a name.
std::string name_stem(std::string name) {
  std::size_t size = std::min<std::size_t>(name.size(), 54);
  while (size < name.size() && (name[size] & 0xC0) == 0x80) --size;
  name.resize(size);
  return name;
}

bool touches(const Uses& uses, const std::set<std::int16_t>& columns) {
  return std::ranges::any_of(uses.columns, [&](std::int16_t number) {
    return number == 0 ? !columns.empty() : columns.contains(number);
  });
}

}  // namespace

const DraftColumn* DraftTable::column(std::int16_t number) const {
  const auto found = std::ranges::lower_bound(columns, number, {}, &DraftColumn::number);
  return found == columns.end() || found->number != number ? nullptr : &*found;
}

const DraftColumn* DraftTable::column_like(const DraftColumn& other) const {
  if (const DraftColumn* const same = column(other.number); same != nullptr && same->name == other.name)
    return same;
  const auto found = std::ranges::find(columns, other.name, &DraftColumn::name);
  return found == columns.end() ? nullptr : &*found;
}

std::string DraftTable::label_of(const DraftColumn& column) const {
  return label + '.' + quoted_name(column.row.text("attname"));
}

std::vector<std::string> DraftTable::column_names(const std::vector<std::int16_t>& numbers,
                                                  Uses& uses) const {
  std::vector<std::string> names;
  for (const std::int16_t number : numbers) {
    uses.columns.insert(number);
    const DraftColumn* const found = column(number);
    names.push_back(found != nullptr ? found->name : "");
  }
  return names;
}

Draft::Draft(SystemCatalogs& source, const DefinitionOptions& chosen)
    : catalogs(source),
      options(chosen),
      speller(source,
              [this](ObjectAddress object, ObjectName& name) {
                if (table_behind(object)) name = name_of(object);
              }),
      types(source.catalog()) {
  for (const WantedTable& wanted : options.tables)
    tables.try_emplace(wanted.oid, DraftTable{catalogs.get("pg_class", wanted.oid), wanted});
  for (const SystemRow& schema : catalogs.all("pg_namespace"))
    stored_schemas_[schema.text("nspname")] = schema.oid();
  name_tables();
}

// Names

// A table of an extension stands aside, since CREATE EXTENSION makes one of that name.
void Draft::name_tables() {
  for (auto& [oid, table] : tables) {
    const ObjectAddress object{catalog_oid::kRelation, oid};
    ObjectName name = stored_name(catalogs, object);
    table.label = name_label(name);
    std::string schema = options.into;
    const auto extension = owner_of(catalogs, object, 'e');
    if (schema.empty() && extension && !options.data_only) {
      schema = name_stem(stored_name(catalogs, *extension).name) + "_tables";
      note(fmt::format("{} belongs to {}, so its copy is in the schema {}", table.label,
                       object_label(catalogs, *extension), quoted_name(schema)));
    }
    if (!schema.empty()) {
      name.schema = moved_tables_[oid] = schema;
      moved_[object] = name;
      if (!taken_names_.emplace(schema, name.name).second) {
        throw UsageError(fmt::format("{} and a table of another schema would both become {}", table.label,
                                     name_label(name)),
                         worded("Choose the tables of one schema at a time with <table>."));
      }
    }
    table.name = name_sql(name);
  }
}

DraftTable* Draft::table(Oid oid) {
  const auto found = tables.find(oid);
  return found == tables.end() ? nullptr : &found->second;
}

// The table with which the object moves, if it does.
std::optional<Oid> Draft::table_behind(ObjectAddress object) {
  if (moved_tables_.empty()) return std::nullopt;
  Oid table = object.oid;
  if (object.catalog == catalog_oid::kType) {
    table = catalogs.get("pg_type", object.oid).oid("typrelid");
  } else if (object.catalog == catalog_oid::kStatistics) {
    table = catalogs.get("pg_statistic_ext", object.oid).oid("stxrelid");
  } else if (object.catalog != catalog_oid::kRelation) {
    return std::nullopt;
  } else if (const SystemRow* const index = catalogs.find("pg_index", object.oid, "indexrelid")) {
    table = index->oid("indrelid");
  } else if (const auto owner = wanted_owner(*this, object.oid)) {
    table = owner->table;
  }
  return moved_tables_.contains(table) ? std::optional(table) : std::nullopt;
}

ObjectName Draft::name_of(ObjectAddress object) {
  if (const auto found = moved_.find(object); found != moved_.end()) return found->second;
  ObjectName stored = stored_name(catalogs, object);
  const std::optional<Oid> table = table_behind(object);
  if (!table) return stored;
  ObjectName name{moved_tables_.at(*table), stored.name};
  if (object.catalog == catalog_oid::kType) return name;
  for (int number = 2; !taken_names_.emplace(name.schema, name.name).second; ++number)
    name.name = fmt::format("{}_{}", name_stem(stored.name), number);
  if (name.name != stored.name)
    note(fmt::format("{} becomes {}, as its name is taken", name_label(stored), name_label(name)));
  return moved_[object] = name;
}

// Objects

bool Draft::require(ObjectAddress object) {
  if (object.catalog == catalog_oid::kRole) return false;  // even initdb's superuser has any name
  if (is_built_in(object.oid)) return true;
  const auto [state, is_new] = states_.try_emplace(object, State::kBeingMade);
  if (is_new) state->second = make(object) ? State::kMade : State::kImpossible;
  return state->second == State::kMade;
}

bool Draft::is_made(ObjectAddress object) const {
  const auto found = states_.find(object);
  return found != states_.end() && found->second == State::kMade;
}

bool Draft::make(ObjectAddress object) {
  if (object.catalog == catalog_oid::kRelation) {
    if (DraftTable* const wanted = table(object.oid)) {
      create_table(*this, *wanted);
      made_tables.push_back(wanted);
      return true;
    }
    if (wanted_owner(*this, object.oid)) return create_sequence(*this, object.oid);
  }
  if (const auto extension = owner_of(catalogs, object, 'e'); extension && !table_behind(object))
    return require(*extension);
  if (object.catalog == catalog_oid::kType) return create_type(*this, object.oid);
  if (object.catalog == catalog_oid::kCollation) return create_collation(*this, object.oid);
  if (object.catalog == catalog_oid::kExtension) return create_extension(*this, object.oid);
  if (object.catalog == catalog_oid::kSchema) {
    require_schema(stored_name(catalogs, object).name);
    return true;
  }
  if (object.catalog == catalog_oid::kRelation &&
      catalogs.get("pg_class", object.oid).letter("relkind") == 'S')
    return create_sequence(*this, object.oid);
  const auto maker = owner_of(catalogs, object, 'i');  // as a range type makes its constructors
  return maker && maker->catalog == catalog_oid::kType && require(*maker);
}

// CREATE SCHEMA IF NOT EXISTS would ask for a right that the owner of the tables often lacks.
void Draft::require_schema(const std::string& name) {
  if (name == "pg_catalog" || !schemas_.insert(name).second) return;
  std::string statements = fmt::format("CREATE SCHEMA {};\n", name_sql(name));
  if (const auto stored = stored_schemas_.find(name); stored != stored_schemas_.end())
    statements += comment({catalog_oid::kSchema, stored->second}, "SCHEMA " + name_sql(name));
  add(Section::kObjects,
      do_sql(block_if(fmt::format("to_regnamespace({}) IS NULL", lookup_sql(name)), statements)));
}

Spelling Draft::spell(const DraftTable* table, const std::function<std::string(Uses&)>& write) {
  Uses uses;
  Spelling spelling;
  try {
    spelling.sql = write(uses);
  } catch (const Unspellable& error) {
    return {.fate = Fate::kLost, .reason = error.cause()};
  }
  if (table != nullptr && touches(uses, table->unwanted_columns))
    return {.fate = Fate::kUnwanted, .reason = "it uses a column that is left out"};
  if (table != nullptr && touches(uses, table->altered_columns))
    return {.fate = Fate::kLost, .reason = "it uses a column that could not be made as it was"};
  for (const ObjectAddress object : uses.objects) {
    if (require(object) || !spelling.is_sure()) continue;
    spelling.fate = Fate::kTentative;
    spelling.reason =
        fmt::format("it needs {}, which the script does not make", object_label(catalogs, object));
  }
  return spelling;
}

std::string Draft::comment(ObjectAddress object, std::string_view target, std::int16_t column) {
  const SystemRow* const row = find_comment(catalogs, object, column);
  if (row == nullptr) return {};
  const std::string_view stored = row->stored("description");
  Buffer text;
  if (catalogs.encoding().convert(stored, text) == stored.size())
    return fmt::format("COMMENT ON {} IS {};\n", target, string_sql(text.text()));
  shortfall(fmt::format("the comment on {} is left out: it has bytes that {} does not define", target,
                        catalogs.encoding().name()));
  return {};
}

// The script

void Draft::add(Section section, std::string_view statements) {
  sections_.at(static_cast<std::size_t>(section)) += statements;
}

void Draft::add(Section section, const std::string& what, const Spelling& statements) {
  const std::string sql = within_block(what, statements);
  const bool judges_rows = section >= Section::kChecks && section <= Section::kFinish;
  if (statements.is_sure() && judges_rows && options.rows_are_in_doubt)
    return add(section, do_sql(block_if_possible(what, sql, true)));
  add(section, statements.fate == Fate::kTentative ? do_sql(sql) : sql);
}

std::string Draft::within_block(const std::string& what, const Spelling& statements) {
  if (statements.is_sure()) return statements.sql;
  if (!statements.is_usable()) {
    declare(what + " is left out", statements);
    return {};
  }
  std::string sentence = fmt::format("{} comes only where it can: {}", what, statements.reason);
  // Beside the live tables, what they use is expected to be there.
  options.into.empty() ? shortfall(std::move(sentence)) : note(std::move(sentence));
  return block_if_possible(what, statements.sql, options.rows_are_in_doubt);
}

void Draft::declare(const std::string& outcome, const Spelling& cause) {
  std::string sentence = outcome + ": " + cause.reason;
  cause.fate == Fate::kUnwanted ? note(std::move(sentence)) : shortfall(std::move(sentence));
}

void Draft::suggest(const std::string& other, const std::function<std::string(Uses&)>& write) try {
  Uses uses;
  std::string statement = write(uses);
  statement.pop_back();
  add(Section::kSuggestions,
      fmt::format("-- Where {} exists:\n--   {}\n", printable(other), printable(statement)));
} catch (const Unspellable& error) {
  note(fmt::format("no statement is suggested for {}: {}", other, error.cause()));
}

void Draft::shortfall(std::string sentence) { result_.shortfalls.push_back(std::move(sentence)); }

void Draft::note(std::string sentence) { result_.notes.push_back(std::move(sentence)); }

Definitions Draft::finish() {
  for (const std::string& text : catalogs.escaped_texts()) {
    const std::string name = name_sql(text), string = string_sql(text);
    const auto has_it = [&](std::string_view sql) {
      return sql.find(name) != std::string_view::npos || sql.find(string) != std::string_view::npos;
    };
    if (std::ranges::any_of(sections_, has_it)) {
      shortfall(fmt::format("{} has bytes that {} does not define, so they are spelt out in hex", name,
                            catalogs.encoding().name()));
    }
  }
  for (const std::string& sentence : result_.shortfalls)
    result_.before_rows += fmt::format("-- Incomplete: {}\n", printable(sentence));
  for (const std::string& sentence : result_.notes)
    result_.before_rows += fmt::format("-- Note: {}\n", printable(sentence));
  for (std::size_t i = 0; i < sections_.size(); ++i) {
    std::string& part =
        static_cast<Section>(i) < Section::kDefaults ? result_.before_rows : result_.after_rows;
    if (!part.empty() && !sections_[i].empty()) part += '\n';
    part += sections_[i];
  }
  return std::move(result_);
}

}  // namespace walsift
