#include "sink/clickhouse/additions.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "sink/clickhouse/designed.h"
#include "sink/clickhouse/markers.h"
#include "sink/clickhouse/sql.h"

namespace walsift {
namespace {

using DefinedColumn = TableDefinition::Column;
using Origin = TableDefinition::Origin;

constexpr auto kColumnExpressions =
    std::to_array<std::string_view>({"DEFAULT", "MATERIALIZED", "ALIAS", "EPHEMERAL", "TTL"});
constexpr auto kTableExpressions =
    std::to_array<std::string_view>({"PARTITION BY", "PRIMARY KEY", "SAMPLE BY", "TTL"});

std::string kept_type(const std::string& wanted, const std::string& live) {
  std::string plain = without_low_cardinality(wanted);
  if (plain == without_low_cardinality(live)) return live;
  const bool is_string = plain == "String" || plain == "Nullable(String)";
  return is_string && live.starts_with(kLowCardinality) ? fmt::format("{}{})", kLowCardinality, plain)
                                                        : plain;
}

// The first of `columns` that it reads.
const std::string* first_read(std::string_view expression, const std::set<std::string>& columns) {
  for (const std::string& name : sql::names_in(expression)) {
    if (const auto found = columns.find(name); found != columns.end()) return &*found;
  }
  return nullptr;
}

bool any_reads(const sql::Clauses& clauses, std::span<const std::string_view> keywords,
               const std::set<std::string>& columns) {
  return std::ranges::any_of(keywords, [&](std::string_view keyword) {
    const auto found = clauses.find(keyword);
    return found != clauses.end() && first_read(found->second, columns) != nullptr;
  });
}

class AdditionMover {
 public:
  AdditionMover(const TableDefinition& wanted, const TableDefinition& live, const Warn& warn)
      : wanted_(wanted), live_(live), warn_(warn) {
    result_.owner = wanted.owner;
    for (const DefinedColumn& column : wanted.columns) {
      if (column.origin == Origin::kUser) continue;
      result_.columns.push_back(column);
      if (column.name != "_version") result_.columns.back().clauses.clear();
    }
    match_columns();
  }

  TableDefinition move() {
    move_columns();
    move_elements();
    move_table_clauses();
    copy_design(wanted_, result_);
    if (result_.clauses.contains("TTL")) result_.clauses["TTL"] = ttl_sparing_markers(result_);
    for (TableDefinition::Element& element : result_.elements)
      element.body = check_sparing_markers(element, result_);
    return std::move(result_);
  }

 private:
  // By number, and then by name: a column that takes another's place takes its additions too.
  void match_columns() {
    std::set<std::string> taken;
    for (const DefinedColumn& column : live_.columns) {
      if (column.number == 0 || live_.owner != wanted_.owner) continue;
      const auto same = std::ranges::find(result_.columns, column.number, &DefinedColumn::number);
      if (same != result_.columns.end()) taken.insert(new_names_[column.name] = same->name);
    }
    for (const DefinedColumn& column : live_.columns) {
      if (column.origin == Origin::kUser || new_names_.contains(column.name)) continue;
      if (result_.find(column.name) != nullptr && !taken.contains(column.name)) {
        new_names_[column.name] = column.name;
      } else {
        gone_.insert(column.name);
      }
    }
  }

  sql::Clauses moved(sql::Clauses clauses, std::span<const std::string_view> expressions,
                     std::string_view whose) const {
    for (auto& [keyword, text] : clauses) {
      if (std::ranges::count(expressions, keyword) == 0) continue;
      if (const std::string* const lost = first_read(text, gone_)) {
        throw Error(fmt::format("the source no longer has the column {}, which the {} of {} reads", *lost,
                                keyword, whose),
                    "That was added in ClickHouse. Change or remove it there, and run again.");
      }
      text = sql::renamed(text, new_names_);
    }
    return clauses;
  }

  bool has_served(const DefinedColumn& column) const {
    const auto comment = column.clauses.find("COMMENT");
    return comment != column.clauses.end() && comment->second == kFormerNameComment &&
           (result_.find(column.name) != nullptr || any_reads(column.clauses, kColumnExpressions, gone_));
  }

  // One of the user's stays behind the column that it followed.
  void move_columns() {
    std::vector<DefinedColumn>& columns = result_.columns;
    auto next = columns.begin();
    for (const DefinedColumn& column : live_.columns) {
      if (gone_.contains(column.name)) {
        if (column.number == 0)
          warn_(fmt::format("the column {} goes, as the source has none of that name", column.name));
        continue;
      }
      if (has_served(column)) continue;
      if (column.origin != Origin::kUser) {
        next = std::ranges::find(columns, new_names_.at(column.name), &DefinedColumn::name);
        next->type = kept_type(next->type, column.type);
      } else if (result_.find(column.name) == nullptr) {
        next = columns.insert(next, column);
      } else {
        throw Error(
            fmt::format("the source now has a column {}, and one of that name was added in ClickHouse",
                        column.name),
            "Rename or drop the one in ClickHouse, and run again.");
      }
      next->clauses = moved(column.clauses, kColumnExpressions, "the column " + column.name);
      ++next;
    }
  }

  void move_elements() {
    for (const TableDefinition::Element& element : live_.elements) {
      if (const std::string* const lost = first_read(element.body, gone_)) {
        warn_(fmt::format("{} goes with the column {}, which the source has dropped", element.head, *lost));
      } else {
        result_.elements.push_back({element.head, sql::renamed(element.body, new_names_)});
      }
    }
  }

  void move_table_clauses() {
    result_.clauses = moved(live_.clauses, kTableExpressions, "the table");
    result_.clauses["ORDER BY"] = wanted_.clause("ORDER BY");
    if (live_.owner != wanted_.owner && sql::unquoted(live_.clause("COMMENT")).starts_with(kOwnerPrefix))
      result_.clauses["COMMENT"] = sql::text(wanted_.owner);
    const auto allows_null = [](const TableDefinition& table) {
      return sql::names_in(table.clause("SETTINGS")).contains("allow_nullable_key");
    };
    if (allows_null(wanted_) && !allows_null(live_))
      result_.clauses["SETTINGS"] += ", allow_nullable_key = 1";
  }

  const TableDefinition &wanted_, &live_;
  const Warn& warn_;
  TableDefinition result_;
  std::map<std::string, std::string> new_names_;
  std::set<std::string> gone_;
};

// ClickHouse prints quotes and brackets in its own way.
std::vector<std::string> plain_words(const std::string& text) {
  std::vector<std::string> words;
  for (const sql::Token& token : sql::tokens(text)) {
    if (token.text != "(" && token.text != ")") words.push_back(sql::unquoted(token.text));
  }
  return words;
}

}  // namespace

TableDefinition with_additions(const TableDefinition& wanted, const TableDefinition& live, const Warn& warn) {
  const TableDefinition undesigned = without_design(live);
  return AdditionMover(wanted, undesigned, warn).move();
}

bool has_additions(const DefinedColumn& column) {
  return column.origin == Origin::kUser || column.clauses.size() > (column.name == "_version" ? 1U : 0U) ||
         column.type.find(kLowCardinality) != std::string::npos;
}

bool has_additions(const TableDefinition& table) {
  if (!table.designed.empty()) return has_additions(without_design(table));
  const std::string usual =
      std::string(kDurableSettings) + ", allow_nullable_key = 1, index_granularity = 8192";
  return !table.elements.empty() || !sql::unquoted(table.clause("COMMENT")).starts_with(kOwnerPrefix) ||
         std::ranges::any_of(table.columns,
                             [](const DefinedColumn& column) { return has_additions(column); }) ||
         std::ranges::any_of(kTableExpressions,
                             [&](std::string_view keyword) { return table.clauses.contains(keyword); }) ||
         std::ranges::any_of(sql::split_list(table.clause("SETTINGS")), [&](const std::string& setting) {
           return usual.find(setting) == std::string::npos;
         });
}

bool additions_read(const TableDefinition& table, const std::set<std::string>& columns) {
  return any_reads(table.clauses, kTableExpressions, columns) ||
         std::ranges::any_of(table.columns,
                             [&](const DefinedColumn& column) {
                               return any_reads(column.clauses, kColumnExpressions, columns);
                             }) ||
         std::ranges::any_of(table.elements, [&](const auto& element) {
           return first_read(element.body, columns) != nullptr;
         });
}

bool is_same_table(TableDefinition a, TableDefinition b) {
  a.stamp = b.stamp;
  return plain_words(a.column_list() + a.clause_list()) == plain_words(b.column_list() + b.clause_list());
}

std::vector<std::string> stored_additions(const TableDefinition& table) {
  std::set<std::string> all;
  for (const DefinedColumn& column : table.columns) all.insert(column.name);
  constexpr auto kComputed = std::to_array<std::string_view>({"MATERIALIZED"});
  std::vector<std::string> names;
  for (const DefinedColumn& column : table.columns) {
    if (column.origin != Origin::kUser || column.clauses.contains("ALIAS") ||
        column.clauses.contains("EPHEMERAL"))
      continue;
    if (!any_reads(column.clauses, kComputed, all)) names.push_back(column.name);
  }
  return names;
}

}  // namespace walsift
