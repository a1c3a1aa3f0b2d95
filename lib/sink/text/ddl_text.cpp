#include "sink/text/ddl_text.h"

#include <fmt/format.h>

#include <algorithm>

namespace walsift {
namespace {

const Column* find_column(const Table& table, const Column& like) {
  const auto found = std::ranges::find(table.columns, like.number, &Column::number);
  return found == table.columns.end() ? nullptr : &*found;
}

std::string type_of(const Column& column) { return type_name(*column.type, column.typmod); }

std::string key_text(const Table& table) {
  std::vector<std::string_view> names;
  for (const std::size_t i : table.key) names.push_back(table.columns[i].name);
  return names.empty() ? "no key" : fmt::format("key ({})", fmt::join(names, ", "));
}

std::vector<std::int16_t> key_numbers(const Table& table) {
  std::vector<std::int16_t> numbers;
  for (const std::size_t i : table.key) numbers.push_back(table.columns[i].number);
  return numbers;
}

bool keeps_labels(const Type& before, const Type& after) {
  if (before.element && after.element) return keeps_labels(*before.element, *after.element);
  return std::ranges::includes(after.labels, before.labels);
}

void describe_column(const Column& before, const Column& after, std::vector<std::string>& parts) {
  if (before.name != after.name)
    parts.push_back(fmt::format("renamed column {} to {}", before.name, after.name));
  if (type_of(before) != type_of(after)) {
    parts.push_back(fmt::format("changed {} from {} to {}", after.name, type_of(before), type_of(after)));
  } else if (!keeps_labels(*before.type, *after.type) || !keeps_labels(*after.type, *before.type)) {
    parts.push_back(fmt::format("changed the labels of {}", type_of(after)));
  }
  if (before.not_null != after.not_null) {
    parts.push_back(fmt::format("{} NOT NULL on {}", after.not_null ? "set" : "dropped", after.name));
  }
}

std::string describe_alteration(const Table& before, const Table& after) {
  std::vector<std::string> parts;
  for (const Column& column : before.columns) {
    if (const Column* const kept = find_column(after, column)) {
      describe_column(column, *kept, parts);
    } else {
      parts.push_back("dropped column " + column.name);
    }
  }
  for (const Column& column : after.columns) {
    if (find_column(before, column) == nullptr)
      parts.push_back(fmt::format("added column {} {}", column.name, type_of(column)));
  }
  if (key_numbers(before) != key_numbers(after)) parts.push_back("now has " + key_text(after));
  for (const auto& parent : after.inherits) {
    if (std::ranges::count(before.inherits, parent->oid, &Table::oid) == 0)
      parts.push_back("inherits from " + parent->qualified_name());
  }
  if (before.logged != after.logged) parts.emplace_back(after.logged ? "set logged" : "set unlogged");
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string describe_creation(const Table& table) {
  std::vector<std::string> parts;
  parts.reserve(table.columns.size());
  for (const Column& column : table.columns) parts.push_back(column.name + " " + type_of(column));
  return fmt::format("({}), {}{}", fmt::join(parts, ", "), key_text(table),
                     table.parent ? ", partition of " + table.parent->qualified_name() : "");
}

}  // namespace

std::string describe_ddl(const Notice& notice) {
  switch (notice.action) {
    case DdlAction::kCreate: return describe_creation(*notice.after);
    case DdlAction::kDrop: return "";
    case DdlAction::kRename: return "was " + notice.before->qualified_name();
    case DdlAction::kAttach: return "to " + notice.after->root().qualified_name();
    case DdlAction::kDetach: return "from " + notice.before->root().qualified_name();
    case DdlAction::kAlter:
    case DdlAction::kMove:
    case DdlAction::kTruncate:
    case DdlAction::kRewrite: break;
  }
  return notice.before ? describe_alteration(*notice.before, *notice.after) : "";
}

bool keeps_names_and_types(const Table& before, const Table& after) {
  return before.schema == after.schema && before.name == after.name &&
         std::ranges::all_of(before.columns, [&after](const Column& column) {
           const Column* const kept = find_column(after, column);
           return kept != nullptr && kept->name == column.name && kept->type->oid == column.type->oid &&
                  keeps_labels(*column.type, *kept->type);
         });
}

}  // namespace walsift
