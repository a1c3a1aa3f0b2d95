#include "inspect/dump/value_printer.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <ctime>

#include "base/ascii.h"
#include "inspect/common/relation_names.h"
#include "pg/time.h"

namespace walsift {
namespace {

std::size_t count_of(const RecordField& field) {
  if (const auto* numbers = std::get_if<RecordField::Numbers>(&field.value)) return numbers->count;
  if (const auto* blob = std::get_if<RecordField::Blob>(&field.value)) return blob->bytes.size();
  std::size_t count = 0;
  for ([[maybe_unused]] const RecordField& child : Siblings::children_of(field)) ++count;
  return count;
}

std::string float_text(double value, ValueStyle style) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-Infinity" : "Infinity";
  return style == ValueStyle::kFixed ? fmt::format("{:f}", value) : fmt::format("{:g}", value);
}

void print_blob(Bytes bytes, Buffer& out) {
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (i > 0) out.append(' ');
    out.advance_to(write_upper_hex(out.prepare_text(8), bytes[i], 2));
  }
}

std::string local_text(const char* format, const std::tm& time) {
  std::array<char, 128> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &time)};
}

}  // namespace

void ValuePrinter::print_other(const RecordField& field, ValueStyle style, Buffer& out) {
  const RecordField::Value& value = field.value;
  if (style == ValueStyle::kCount) {
    append_integer(out, count_of(field));
  } else if (style == ValueStyle::kPath) {
    print_path(std::get<RelFile>(value), out);
  } else if (style == ValueStyle::kName) {
    print_name(std::get<RelFile>(value), out);
  } else if (style == ValueStyle::kLower) {
    out.append(to_lower(std::get<std::string_view>(value)));
  } else if (const auto* text = std::get_if<std::string_view>(&value)) {
    out.append(*text);
  } else if (const auto* time = std::get_if<RecordField::Time>(&value)) {
    print_time(time->value, out);
  } else if (const auto* number = std::get_if<std::int64_t>(&value)) {
    append_integer(out, *number);
  } else if (const auto* file = std::get_if<RelFile>(&value)) {
    out.advance_to(write_file(out.prepare_text(kMaxFileSize), *file));
  } else if (const auto* lsn = std::get_if<Lsn>(&value)) {
    out.append(dialect_->lsn_text(*lsn));
  } else if (const auto* xid = std::get_if<FullXid>(&value)) {
    append_integer(out, raw(*xid) >> 32);
    out.append(':');
    append_integer(out, raw(narrow(*xid)));
  } else if (const auto* real = std::get_if<double>(&value)) {
    out.append(float_text(*real, style));
  } else {
    print_blob(std::get<RecordField::Blob>(value).bytes, out);
  }
}

// Both parts round towards zero, so a time before 2000 has a negative fraction, as in pg_waldump.
void ValuePrinter::print_time(Timestamp time, Buffer& out) {
  const std::int64_t second = time / kMicrosPerSecond;
  const std::int64_t fraction = time % kMicrosPerSecond;
  if (second != second_) {
    const std::time_t unix_time = second + kUnixMicrosAtEpoch / kMicrosPerSecond;
    std::tm local{};
    localtime_r(&unix_time, &local);
    second_ = second;
    clock_ = local_text("%Y-%m-%d %H:%M:%S.", local);
    zone_ = local_text(" %Z", local);
  }
  out.append(clock_);
  if (fraction >= 0) {
    out.advance_to(write_digits<6>(out.prepare_text(6), static_cast<std::uint32_t>(fraction)));
  } else {
    out.append(fmt::format("{:06}", fraction));
  }
  out.append(zone_);
}

void ValuePrinter::print_name(RelFile file, Buffer& out) const {
  const RelationNames::Name* const name = names_ != nullptr ? names_->find(file, lsn_) : nullptr;
  if (name == nullptr) return;
  out.append(" (");
  out.append(name->printable);
  out.append(')');
}

void ValuePrinter::print_path(RelFile file, Buffer& out) const {
  constexpr Oid kDefaultTablespace{1663};
  constexpr Oid kGlobalTablespace{1664};
  if (file.tablespace == kGlobalTablespace) {
    out.append("global");
  } else {
    out.append(file.tablespace == kDefaultTablespace
                   ? "base/"
                   : fmt::format("pg_tblspc/{}/{}/", raw(file.tablespace), dialect_->tablespace_folder));
    append_integer(out, raw(file.database));
  }
  out.append('/');
  append_integer(out, raw(file.number));
}

}  // namespace walsift
