#include "sink/export/column_spelling.h"

#include <algorithm>

#include "sink/columnar/mapping.h"

namespace walsift {
namespace {

bool is_respelt_column(const Column& column) {
  using enum TypeKind;
  return std::ranges::any_of(std::initializer_list<TypeKind>{kGeometry, kGeography, kAclItem},
                             [&](TypeKind kind) { return find_kind(*column.type, kind) != nullptr; });
}

}  // namespace

bool has_respelt_columns(const Layout& layout, const Table& root) {
  return std::ranges::any_of(
      layout.columns, [&](const Field& field) { return is_respelt_column(*root.column(field.number)); });
}

void keep_stored_bytes(Layout& layout, const Table& root) {
  for (Field& field : layout.columns) field.type.as_stored = is_respelt_column(*root.column(field.number));
}

void use_wkb(Layout& layout, const Table& root, const std::vector<Binding::ColumnName>& as_string) {
  for (Field& field : layout.columns) {
    if (!field.chosen && field.hash.empty() && !layout.is_identity(field) &&
        std::ranges::count(as_string, field.number, &Binding::ColumnName::number) == 0)
      use_wkb(field, *root.column(field.number));
  }
}

}  // namespace walsift
