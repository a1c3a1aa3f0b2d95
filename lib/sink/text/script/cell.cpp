#include "sink/text/script/cell.h"

#include <fmt/core.h>

#include "base/option_names.h"
#include "sink/text/copy_text.h"

namespace walsift {

void Cell::assign(const Type& type, const Value& value, Buffer& scratch) {
  const auto set = [this](Kind kind, std::string_view text) {
    stored_.assign(1, static_cast<char>(kind));
    stored_ += text;
  };
  if (value.state == Value::State::kNull) {
    set(Kind::kField, "\\N");
  } else if (value.state == Value::State::kUnknown) {
    set(Kind::kUnknown, as_text(value.bytes));
  } else if (const Type* const opaque = find_opaque(type);
             opaque != nullptr && opaque->kind != TypeKind::kReference) {
    set(Kind::kOpaque, as_text(value.bytes));
  } else {
    try {
      scratch.clear();
      append_copy_value(scratch, type, value);
      set(Kind::kField, scratch.text());
    } catch (const UnprintableValue&) {
      set(Kind::kUnprintable, as_text(value.bytes));
    }
  }
}

void Cell::require_field(const Table& table, const Column& column, Lsn lsn) const {
  if (kind() == Kind::kField) return;
  const auto refusal = [&](std::string_view why, std::string remedy) {
    return Error(
        "at " + lsn.text(),
        fmt::format("the script needs a value of {}.{}, {}", table.qualified_name(), column.name, why),
        std::move(remedy));
  };
  if (kind() == Kind::kUnknown)
    throw refusal("which the WAL does not hold", worded("Add <base-backup>, or earlier segments."));
  if (kind() == Kind::kUnprintable)
    throw refusal("which cannot be printed", worded("Leave the table out with <table>."));
  throw refusal(fmt::format("and the text form of type {} is not known", column.type->name),
                worded("Leave the table out with <table>; <format> json shows the value's bytes."));
}

}  // namespace walsift
