#include "rows/temporary_rows.h"

#include <type_traits>

namespace walsift {
namespace {

bool is_temporary_relation(Oid relation, const Catalog& catalog) {
  return relation >= kFirstUserOid && catalog.find<ClassRow>(relation) == nullptr;
}

template <class Row>
bool is_temporary(const Row& row, const Catalog& catalog) {
  if constexpr (std::is_same_v<Row, ClassRow>) {
    return row.persistence == 't';
  } else if constexpr (std::is_same_v<Row, TypeRow>) {
    const auto* const element = catalog.find<TypeRow>(row.element);
    return is_temporary_relation(element != nullptr ? element->relation : row.relation, catalog);
  } else if constexpr (std::is_same_v<Row, AttributeRow> || std::is_same_v<Row, IndexRow> ||
                       std::is_same_v<Row, InheritsRow> || std::is_same_v<Row, TriggerRow> ||
                       std::is_same_v<Row, ConstraintRow>) {
    return is_temporary_relation(row.key().owner, catalog);
  } else {
    return false;
  }
}

}  // namespace

bool is_temporary_row(const CatalogRow& row, const Catalog& catalog) {
  return std::visit([&](const auto& typed) { return is_temporary(typed, catalog); }, row);
}

std::optional<Catalog> without_temporary_rows(const Catalog& catalog) {
  std::optional<Catalog> lasting;
  for_each_catalog([&]<class Row>(const Row&) {
    for (const auto& [key, row] : catalog.all<Row>()) {
      if (!is_temporary(row, catalog)) continue;
      if (!lasting) lasting = catalog;
      lasting->apply({.before = row});
    }
  });
  return lasting;
}

}  // namespace walsift
