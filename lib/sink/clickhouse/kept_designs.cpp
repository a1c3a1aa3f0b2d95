#include "sink/clickhouse/kept_designs.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "base/option_names.h"
#include "sink/clickhouse/designed.h"
#include "sink/clickhouse/tables.h"
#include "sink/export/output_names.h"
#include "sink/export/table_choice.h"

namespace walsift {
namespace {

class DesignKeeper {
 public:
  DesignKeeper(Client& client, const Target& target, const DecodeStart& start, const ExportOptions& options)
      : target_(target),
        tables_(client, target),
        choice_(options.filter, options.mapping),
        source_(source_words(start.identity)) {
    for (const auto& table : start.selected) {
      const Table& root = table->root();
      if (!by_oid_.emplace(root.oid, &root).second) continue;
      by_name_.emplace(name_by(choice_.ties(root), root), &root);
    }
  }

  // It passes to the same table of the source, and to the one that gets its name.
  void check(const OwnedTable& earlier) {
    const bool is_same_source = earlier.source == source_;
    if (earlier.is_aside() || earlier.is_retired() || (!is_same_source && !target_.takes_over)) return;
    const auto same = is_same_source ? by_oid_.find(earlier.oid) : by_oid_.end();
    const auto namesake = by_name_.find(earlier.name);
    if (same != by_oid_.end()) check_hashes(earlier, *same->second, true);
    if (namesake != by_name_.end() && (same == by_oid_.end() || same->second != namesake->second))
      check_hashes(earlier, *namesake->second, false);
    if (namesake == by_name_.end() && same != by_oid_.end()) check_name(earlier, *same->second);
  }

 private:
  std::string name_by(const DesignTies& ties, const Table& root) const {
    return shortest_name(target_, wanted_name(choice_.designs(), ties, root.schema, root.name));
  }

  void check_hashes(const OwnedTable& earlier, const Table& root, bool by_number) {
    const std::optional<TableDefinition> table =
        earlier.may_have_hashes ? tables_.find(earlier.name) : std::nullopt;
    if (!table) return;
    const Layout exported = choice_.undesigned_layout(root, {});
    for (const TableDefinition::Column& hashed : table->columns) {
      const Column* const column = by_number ? root.column(hashed.number) : root.column_named(hashed.name);
      if (hash_of(*table, hashed).empty() || column == nullptr || exported.find(column->number) == nullptr ||
          is_decided(root, *column))
        continue;
      throw UsageError(
          fmt::format("{} has hashes of {}.{}, which this new export would send in the clear",
                      target_.table(earlier.name), root.qualified_name(), column->name),
          worded("Give <config> a design that hashes it by those names. If its values are to be exported in "
                 "the clear, write hash = false."));
    }
  }

  bool is_decided(const Table& root, const Column& column) const {
    if (choice_.designs() == nullptr) return false;
    const DesignTies ties = choice_.ties(root);
    return std::ranges::any_of(merged_design(*choice_.designs(), ties).columns,
                               [&](const ColumnDesign& each) {
                                 return each.hash.has_value() && ties.column(root, each.name) == &column;
                               });
  }

  void check_name(const OwnedTable& earlier, const Table& root) const {
    if (choice_.designs() == nullptr || !choice_.ties(root).named_by.empty()) return;
    const Target::Location place = target_.locate(earlier.name);
    for (const TableDesign& design : choice_.designs()->tables) {
      const auto matches = [&](const auto& each) {
        return design.pattern.matches(each.second->schema, each.second->name);
      };
      const bool placed_it = design.name.empty()
                                 ? design.database == place.database && place.database != target_.database
                                 : design.name == place.name;
      if (!placed_it || design.pattern.has_wildcard() || std::ranges::any_of(by_oid_, matches)) continue;
      throw UsageError(design.place,
                       fmt::format("{} holds {}, which this new export would give no design",
                                   target_.table(earlier.name), root.qualified_name()),
                       fmt::format("Write that name in the place of {}.", design.pattern.text()));
    }
  }

  const Target& target_;
  TargetTables tables_;
  const TableChoice choice_;
  const std::string source_;
  std::map<Oid, const Table*> by_oid_;
  std::map<std::string, const Table*> by_name_;  // the one that each is to get
};

}  // namespace

void check_designs_are_kept(Client& client, const Target& target, const std::vector<OwnedTable>& earlier,
                            const DecodeStart& start, const ExportOptions& options) {
  DesignKeeper keeper(client, target, start, options);
  for (const OwnedTable& table : earlier) keeper.check(table);
}

}  // namespace walsift
