#include "sink/export/entry_changes.h"

#include <algorithm>
#include <set>

#include "rows/filter/entry_columns.h"
#include "rows/tables/succession.h"

namespace walsift {
namespace {

// The tables that an entry holds by their own names.
struct Holdings {
  std::string text;
  TableEntry entry;
  std::map<const Table*, Binding> tables;
};

void add_own(Holdings& holdings, const Table& table, const Bindings& bindings) {
  for (const Binding& each : bindings) {
    if (each.is_own() && each.entry == holdings.text) holdings.tables[&table] = each;
  }
}

Holdings holdings_now(const std::string& text, const DecodeStart& position) {
  Holdings holdings{text, parse_table_entry(text)};
  for (const auto& table : position.tables) add_own(holdings, *table, table->bindings);
  return holdings;
}

// An export that has saved no bindings went by names.
Holdings holdings_then(const std::string& text, const DecodeStart& position, const BindingsByTable& saved) {
  Holdings holdings{text, parse_table_entry(text)};
  for (const auto& table : position.tables) {
    if (saved.contains(table->oid)) add_own(holdings, *table, saved.at(table->oid));
    if (!saved.empty() || !holdings.entry.pattern.matches(table->schema, table->name)) continue;
    Binding& binding = holdings.tables[table.get()];
    binding = {.entry = text, .columns = column_names(holdings.entry)};
    tie_columns(binding, *table);
  }
  return holdings;
}

bool holds_children(const BindingsByTable& saved, const std::string& entry) {
  return std::ranges::any_of(saved, [&](const auto& table) {
    return std::ranges::any_of(
        table.second, [&](const Binding& each) { return each.entry == entry && each.generation > 0; });
  });
}

bool is_respelt(const Holdings& then, const Holdings& now, const BindingsByTable& saved) {
  const auto same = [&](const auto& a, const auto& b) {
    return a.first == b.first && mean_the_same(*a.first, {&then.entry, &a.second}, {&now.entry, &b.second});
  };
  if (now.tables.empty() || !std::ranges::equal(then.tables, now.tables, same)) return false;
  return !(now.entry.only || now.tables.begin()->second.published) || !holds_children(saved, then.text);
}

// The first of the tables shows which old name each new one stands for.
void respell(Binding& binding, const Holdings& then, const Holdings& now) {
  const Binding& old_words = then.tables.begin()->second;
  const Binding& new_words = now.tables.begin()->second;
  std::vector<Binding::ColumnName> columns = new_words.columns;
  for (Binding::ColumnName& each : columns) {
    const auto old = std::ranges::find(old_words.columns, each.number, &Binding::ColumnName::number);
    each.number =
        old == old_words.columns.end() ? Binding::ColumnName::kDropped : number_of(binding, old->name);
  }
  binding.entry = now.text;
  binding.published = new_words.published;
  binding.columns = std::move(columns);
}

void respell_all(const Holdings& then, const Holdings& now, BindingsByTable& bindings) {
  for (auto& [oid, of_table] : bindings) {
    std::erase_if(of_table, [&](const Binding& each) { return each.entry == then.text && each.is_own(); });
    for (Binding& each : of_table) {
      if (each.entry == then.text) respell(each, then, now);
    }
  }
  for (const auto& [table, binding] : now.tables) bindings[table->oid].push_back(binding);
}

bool holds_nothing(const std::string& text, const DecodeStart& position, const BindingsByTable& saved) {
  const TablePattern pattern = parse_table_entry(text).pattern;
  const auto has_it = [&](const auto& table) {
    return table.first != kLegacies && std::ranges::count(table.second, text, &Binding::entry) > 0;
  };
  return std::ranges::none_of(saved, has_it) && std::ranges::none_of(position.tables, [&](const auto& table) {
           return pattern.matches(table->schema, table->name);
         });
}

}  // namespace

// Should an entry that was given up come back, its words are read anew.
Bindings saved_legacies(const Manifest& manifest) {
  Bindings legacies = manifest.bindings.contains(kLegacies) ? manifest.bindings.at(kLegacies) : Bindings{};
  std::erase_if(legacies, [&](const Binding& each) {
    return !std::ranges::binary_search(manifest.settings.tables, each.entry);
  });
  return legacies;
}

// What a newer snapshot adds to an entry that the export already has, it must meet in the WAL, with its rows.
Selection export_selection(const TableFilter& filter, const Manifest& manifest) {
  Selection selection = filter.selection();
  const std::set<std::string> known(manifest.settings.tables.begin(), manifest.settings.tables.end());
  for (const auto& [oid, published] : std::exchange(selection.held, manifest.bindings)) {
    for (const Binding& each : published) {
      if (!known.contains(each.entry)) selection.held[oid].push_back(each);
    }
  }
  if (selection.held.contains(kLegacies)) selection.held[kLegacies] = saved_legacies(manifest);
  return selection;
}

Respelling find_respelling(const Manifest& manifest, const std::vector<std::string>& now,
                           const DecodeStart& position) {
  Respelling result{.entries = manifest.settings.tables};
  std::vector<Holdings> added;
  for (const std::string& text : now) {
    if (!std::ranges::binary_search(result.entries, text)) added.push_back(holdings_now(text, position));
  }
  BindingsByTable bindings = manifest.bindings;
  for (std::string& text : result.entries) {
    if (std::ranges::binary_search(now, text)) continue;
    const Holdings then = holdings_then(text, position, manifest.bindings);
    const auto found = std::ranges::find_if(
        added, [&](const Holdings& each) { return is_respelt(then, each, manifest.bindings); });
    if (found == added.end()) continue;
    respell_all(then, *found, bindings);
    text = found->text;
    added.erase(found);
  }
  // No entries at all would mean every table.
  std::vector<std::string> needed = result.entries;
  std::erase_if(needed, [&](const std::string& text) {
    return !std::ranges::binary_search(now, text) && holds_nothing(text, position, manifest.bindings);
  });
  if (!needed.empty()) result.entries = std::move(needed);
  std::ranges::sort(result.entries);
  for (auto& [oid, of_table] : bindings) {
    if (!manifest.bindings.contains(oid) || manifest.bindings.at(oid) != of_table)
      result.bindings.push_back({oid, std::move(of_table)});
  }
  return result;
}

}  // namespace walsift
