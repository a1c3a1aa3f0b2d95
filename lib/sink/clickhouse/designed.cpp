#include "sink/clickhouse/designed.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "sink/clickhouse/design_expression.h"
#include "sink/clickhouse/markers.h"
#include "sink/clickhouse/sql.h"
#include "sink/columnar/design.h"
#include "sink/columnar/native.h"

namespace walsift {
namespace {

using SqlTexts = std::vector<std::string>;

constexpr auto kDesignedClauses = std::to_array<const char*>({"PARTITION BY", "TTL"});

bool has_mark(const TableDefinition& table, const std::string& mark) {
  return std::ranges::count(table.designed, mark) > 0;
}

std::string column_mark(std::string_view kind, std::int16_t number) {
  return fmt::format("{} {}", kind, number);
}

SqlTexts marks_after(const TableDefinition& table, std::string_view prefix) {
  SqlTexts rests;
  for (const std::string& mark : table.designed) {
    if (mark.starts_with(prefix)) rests.push_back(mark.substr(prefix.size()));
  }
  return rests;
}

std::string setting_mark(std::string_view setting) {
  return fmt::format("SETTING {}", trim(setting.substr(0, setting.find('='))));
}

void set_setting(const std::string& setting, TableDefinition& table) {
  SqlTexts settings = sql::split_list(table.clause("SETTINGS"));
  std::erase_if(settings,
                [&](const std::string& each) { return setting_mark(each) == setting_mark(setting); });
  settings.push_back(setting);
  table.clauses["SETTINGS"] = fmt::to_string(fmt::join(settings, ", "));
}

std::string with_current_names(const std::string& expression, const Layout& layout) {
  std::map<std::string, std::string> names;
  for (const Arrangement::Name& name : layout.design.names)
    names[name.written] = layout.find(name.number)->name;
  return sql::renamed(expression, names);
}

// The columns that tell apart the versions of a row that the TTL deletes at different times.
SqlTexts expiring_columns(const Layout& layout) {
  SqlTexts columns;
  if (layout.design.mode == Mode::kHistory) return columns;
  const SqlTexts written = read_design_ttl(layout.design.ttl).expiring;
  for (const Arrangement::Name& name : layout.design.names) {
    const Field& field = *layout.find(name.number);
    if (std::ranges::count(written, name.written) > 0 && layout.is_identity(field))
      columns.push_back(field.name);
  }
  for (const std::int16_t number : layout.design.expiring) columns.push_back(layout.find(number)->name);
  return columns;
}

// Whatever the user sorts by, no two rows may share all of it.
std::string sorting_key(const Layout& layout, const SqlTexts& last = {}) {
  SqlTexts items, identity;
  for (const std::string& item : layout.design.order_by) items.push_back(with_current_names(item, layout));
  for (const std::size_t index : layout.key) identity.push_back(layout.columns[index].name);
  identity.emplace_back("_rel");
  if (layout.key.empty()) identity.emplace_back("_tid");
  if (layout.design.mode == Mode::kHistory) identity.insert(identity.end(), {"_lsn", "_seq"});
  identity.insert(identity.end(), last.begin(), last.end());
  for (const std::string& name : identity) {
    const auto is_just_it = [&](const std::string& item) {
      return sql::tokens(item).size() == 1 && sql::unquoted(item) == name;
    };
    if (std::ranges::none_of(items, is_just_it))
      items.push_back(is_reserved_column(name) ? name : sql::name(name));
  }
  return fmt::format("({})", fmt::join(items, ", "));
}

void apply_to_column(const Field& field, TableDefinition::Column& column, SqlTexts& marks) {
  column.type = stored_type(field);
  if (field.low_cardinality) marks.push_back(column_mark("TYPE", field.number));
  if (!field.stored_as.empty()) marks.push_back(column_mark("NARROW", field.number));
  if (!field.hash.empty()) marks.push_back(column_mark("HASH", field.number) + " " + field.hash);
  if (field.codec.empty()) return;
  column.clauses["CODEC"] = "(" + field.codec + ")";
  marks.push_back(column_mark("CODEC", field.number));
}

}  // namespace

void apply_design(const Layout& layout, TableDefinition& table) {
  const Arrangement& design = layout.design;
  if (design.checksum == 0) return;
  SqlTexts& marks = table.designed;
  marks.push_back(fmt::format("MODE {}", kModeNames[static_cast<std::size_t>(design.mode)]));
  for (const std::size_t index : layout.key)
    marks.push_back(column_mark("KEY", layout.columns[index].number));
  for (std::size_t i = 0; i < layout.columns.size(); ++i) {
    const Field& field = layout.columns[i];
    apply_to_column(field, table.columns[i], marks);
    if (field.type.nullable && layout.is_identity(field)) set_setting("allow_nullable_key = 1", table);
  }
  if (design.mode != Mode::kCurrent) {
    table.columns.push_back({std::string(kHiddenFlag),
                             "UInt8",
                             {{"MATERIALIZED", "_op = 'marker'"}},
                             TableDefinition::Origin::kWalsift});
  }
  table.clauses["ORDER BY"] = sorting_key(layout);
  if (!design.order_by.empty()) marks.emplace_back("ORDER BY");
  if (!design.partition_by.empty())
    table.clauses["PARTITION BY"] = with_current_names(design.partition_by, layout);
  if (!design.ttl.empty()) table.clauses["TTL"] = with_current_names(design.ttl, layout);
  for (const char* const keyword : kDesignedClauses) {
    if (table.clauses.contains(keyword)) marks.emplace_back(keyword);
  }
  // In this order, so that a marker also outlasts an old version that has expired but is still there.
  if (!design.ttl.empty()) table.clauses["TTL"] = ttl_sparing_markers(table);
  table.clauses["ORDER BY"] = sorting_key(layout, expiring_columns(layout));
  for (const std::int16_t number : design.expiring) marks.push_back(column_mark("EXPIRING", number));
  for (const std::string& setting : design.settings) {
    set_setting(setting, table);
    marks.push_back(setting_mark(setting));
  }
}

TableDefinition without_design(TableDefinition table) {
  if (table.designed.empty()) return table;
  std::erase_if(table.columns,
                [](const TableDefinition::Column& column) { return column.name == kHiddenFlag; });
  for (TableDefinition::Column& column : table.columns) {
    if (has_mark(table, column_mark("CODEC", column.number))) column.clauses.erase("CODEC");
    if (has_mark(table, column_mark("TYPE", column.number)))
      column.type = without_low_cardinality(column.type);
  }
  for (const char* const keyword : kDesignedClauses) {
    if (has_mark(table, keyword)) table.clauses.erase(keyword);
  }
  SqlTexts settings = sql::split_list(table.clause("SETTINGS"));
  std::erase_if(settings, [&](const std::string& each) { return has_mark(table, setting_mark(each)); });
  table.clauses["SETTINGS"] =
      settings.empty() ? std::string(kDurableSettings) : fmt::to_string(fmt::join(settings, ", "));
  table.designed.clear();
  return table;
}

void copy_design(const TableDefinition& from, TableDefinition& to) {
  to.designed = from.designed;
  if (from.designed.empty()) return;
  for (TableDefinition::Column& column : to.columns) {
    const TableDefinition::Column* const designed = from.find(column.name);
    if (designed == nullptr) continue;
    if (column.name == kHiddenFlag) column.clauses = designed->clauses;
    if (has_mark(from, column_mark("TYPE", column.number))) column.type = designed->type;
    if (has_mark(from, column_mark("CODEC", column.number)) && designed->clauses.contains("CODEC"))
      column.clauses["CODEC"] = designed->clauses.at("CODEC");
  }
  for (const char* const keyword : kDesignedClauses) {
    if (has_mark(from, keyword) && from.clauses.contains(keyword)) to.clauses[keyword] = from.clause(keyword);
  }
  // In the order of `from`, so that the two compare equal if nothing else differs.
  const SqlTexts own = sql::split_list(std::exchange(to.clauses["SETTINGS"], {}));
  for (const std::string& setting : sql::split_list(from.clause("SETTINGS"))) {
    const auto same = std::ranges::find(own, setting_mark(setting), setting_mark);
    if (has_mark(from, setting_mark(setting)) || same != own.end())
      set_setting(has_mark(from, setting_mark(setting)) ? setting : *same, to);
  }
  const SqlTexts placed = sql::split_list(to.clause("SETTINGS"));
  for (const std::string& setting : own) {
    if (std::ranges::count(placed, setting_mark(setting), setting_mark) == 0) set_setting(setting, to);
  }
}

Layout barest_design(Layout layout) {
  layout.design = {.mode = layout.design.mode, .checksum = layout.design.checksum};
  for (Field& field : layout.columns) {
    field.codec.clear();
    field.stored_as.clear();
  }
  return layout;
}

Mode mode_of(const TableDefinition& table) {
  const SqlTexts modes = marks_after(table, "MODE ");
  const auto* const found = modes.empty() ? kModeNames.end() : std::ranges::find(kModeNames, modes.front());
  return found == kModeNames.end() ? Mode::kCurrent : static_cast<Mode>(found - kModeNames.begin());
}

std::vector<const TableDefinition::Column*> source_key(const TableDefinition& table) {
  std::vector<const TableDefinition::Column*> key;
  for (const std::string& number : marks_after(table, "KEY ")) {
    for (const TableDefinition::Column& column : table.columns) {
      if (std::to_string(column.number) == number) key.push_back(&column);
    }
  }
  if (key.empty()) key.push_back(table.find("_tid"));
  return key;
}

std::string hash_of(const TableDefinition& table, const TableDefinition::Column& column) {
  const SqlTexts ids = marks_after(table, column_mark("HASH", column.number) + " ");
  return ids.empty() ? "" : ids.front();
}

bool is_expiring(const TableDefinition& table, const TableDefinition::Column& column) {
  return has_mark(table, column_mark("EXPIRING", column.number));
}

bool narrows(const TableDefinition& table) { return !marks_after(table, "NARROW ").empty(); }

}  // namespace walsift
