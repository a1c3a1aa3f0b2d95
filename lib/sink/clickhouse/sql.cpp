#include "sink/clickhouse/sql.h"

#include <fmt/core.h>

#include <charconv>

#include "base/error.h"
#include "base/terminal.h"
#include "sink/columnar/native.h"

namespace walsift::sql {
namespace {

// Whatever a terminal would act on is escaped too, as statements are also shown.
std::string quoted(std::string_view content, char quote) {
  const bool harmless = printable(content) == content;
  std::string result(1, quote);
  for (const char c : content) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == quote || c == '\\') result += '\\';
    if (!harmless && (byte < 0x20 || byte >= 0x7F)) {
      result += fmt::format("\\x{:02X}", byte);
    } else {
      result += c;
    }
  }
  return result + quote;
}

// As a literal, since ClickHouse rounds the floats that it reads from strings.
std::string float_literal(const std::string& cell) {
  double parsed = 0;
  if (std::from_chars(cell.data(), cell.data() + cell.size(), parsed).ptr != cell.data() + cell.size()) {
    throw Error(fmt::format("the manifest has \"{}\" for a number", cell));
  }
  return cell;
}

std::string scalar(ColumnType type, const std::optional<std::string>& cell) {
  if (!cell) return "NULL";
  switch (type.scalar) {
    case Scalar::kText: return text(*cell);
    case Scalar::kBinary: return fmt::format("unhex({})", text(*cell));
    case Scalar::kFloat32:
    case Scalar::kFloat64: return float_literal(*cell);
    case Scalar::kDate: return fmt::format("addDays(toDate32('1970-01-01'), toInt32({}))", text(*cell));
    case Scalar::kTimestamp:
    case Scalar::kTimestampTz:
      return fmt::format("fromUnixTimestamp64Micro(toInt64({}), 'UTC')", text(*cell));
    default:
      type.shape = Shape::kSingle;
      type.nullable = false;
      return fmt::format("CAST({} AS {})", text(*cell), clickhouse_type(type));
  }
}

}  // namespace

std::string name(std::string_view text) { return quoted(text, '`'); }
std::string text(std::string_view value) { return quoted(value, '\''); }
std::string texts(std::span<const std::string> values) { return "[" + list(values, text) + "]"; }

std::string value(const ColumnType& type, std::span<const std::optional<std::string>> cells) {
  const std::string listed = list(cells, [&](const auto& cell) { return scalar(type, cell); });
  return fmt::format("CAST({} AS {})", type.shape == Shape::kArray ? "[" + listed + "]" : listed,
                     clickhouse_type(type));
}

std::string in_relations(std::span<const Oid> relations) {
  if (relations.empty()) return "1";
  return "_rel IN (" + list(relations, [](Oid oid) { return std::to_string(raw(oid)); }) + ")";
}

}  // namespace walsift::sql
