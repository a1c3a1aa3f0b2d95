#include "rows/tables/succession.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace walsift {
namespace {

using Word = Binding::ColumnName;

auto find_legacy(auto& legacies, const Binding& binding) {
  return std::ranges::find_if(legacies, [&](const Binding& each) {
    return each.entry == binding.entry && each.published == binding.published;
  });
}

// A word that never meant a column may be a slip, which the next table must not excuse.
std::optional<Binding> legacy_of(const Binding& binding, const Table& table) {
  if (!binding.is_own() || binding.columns.empty()) return std::nullopt;
  Binding legacy{.entry = binding.entry, .published = binding.published};
  for (const Word& word : binding.columns) {
    if (word.number == Word::kNotFound) return std::nullopt;
    const Column* const meant = table.column(word.number);
    const Column* const namesake = table.column_named(word.name);
    legacy.columns.push_back({meant == nullptr ? "" : meant->name,
                              namesake == nullptr || namesake == meant ? Word::kNotFound : Word::kDropped});
  }
  return legacy;
}

}  // namespace

bool leave_legacies(const Table& table, Bindings& legacies) {
  bool changed = false;
  for (const Binding& binding : table.bindings) {
    std::optional<Binding> legacy = legacy_of(binding, table);
    if (!legacy) continue;
    const auto found = find_legacy(legacies, binding);
    if (found != legacies.end() && *found == *legacy) continue;
    (found == legacies.end() ? legacies.emplace_back() : *found) = std::move(*legacy);
    changed = true;
  }
  return changed;
}

void take_legacy(Binding& binding, const Table& table, const Bindings& legacies) {
  const auto legacy = find_legacy(legacies, binding);
  if (legacy == legacies.end() || legacy->columns.size() != binding.columns.size()) return;
  for (std::size_t i = 0; i < binding.columns.size(); ++i) {
    const Word& last = legacy->columns[i];
    const Column* column = table.column_named(last.name);
    if (column == nullptr && last.number != Word::kDropped)
      column = table.column_named(binding.columns[i].name);
    binding.columns[i].number = column == nullptr ? Word::kDropped : column->number;
  }
}

}  // namespace walsift
