#include "sink/text/printer.h"

#include <fmt/core.h>

#include "base/json_text.h"

namespace walsift {

bool is_unchanged(const Value& before, const Value& after) {
  if (before.state != after.state) return false;
  if (before.state == Value::State::kUnknown && before.bytes.empty()) return false;
  if (before.bytes.data() == after.bytes.data()) return before.bytes.size() == after.bytes.size();
  return as_text(before.bytes) == as_text(after.bytes);
}

std::string unprintable_warning(const Table& table, const Column& column, const UnprintableValue& error) {
  return fmt::format("a value of {}.{} is declared unknown: {}", table.qualified_name(), column.name,
                     error.cause());
}

std::string gap_warning(const Notice& gap) { return fmt::format("{}. {}", gap.reason, gap.remedy); }

std::string json_string(std::string_view text) {
  Buffer quoted;
  append_json_string(quoted, text);
  return std::string(quoted.text());
}

}  // namespace walsift
