#include "sink/export/exclusion_changes.h"

#include <algorithm>

#include "sink/export/entry_changes.h"

namespace walsift {
namespace {

using TablesByOid = std::map<Oid, std::shared_ptr<const Table>>;

TablesByOid index_by_oid(const std::vector<std::shared_ptr<const Table>>& tables) {
  TablesByOid found;
  for (const auto& table : tables) found[table->oid] = table;
  return found;
}

bool excludes_alike(const Table& a, const Table& b) {
  return std::ranges::all_of(a.columns,
                             [&](const Column& each) { return a.excludes(each) == b.excludes(each); });
}

class PositionExcluder final : public Excluder {
 public:
  PositionExcluder(std::shared_ptr<Excluder> excluder, const Resumption& resumption, bool decides)
      : excluder_(std::move(excluder)), tables_(index_by_oid(resumption.position.tables)), decides_(decides) {
    for (const auto& table : resumption.arrivals) tables_[table->oid] = table;
  }

  Exclusions exclude(const Table& table, const Exclusions& held) override {
    const auto found = tables_.find(table.oid);
    if (found == tables_.end()) return excluder_->exclude(table, held);
    const Table& known = *found->second;
    if (!decides_) return excluder_->exclude(table, known.exclusions);
    Exclusions exclusions = known.exclusions;
    for (Exclusion& each : excluder_->exclude(table, held)) {
      std::erase_if(each.columns, [&](std::int16_t number) { return known.column(number) != nullptr; });
      if (each.columns.empty()) continue;
      const auto same = std::ranges::find(exclusions, each.pattern, &Exclusion::pattern);
      (same == exclusions.end() ? exclusions.emplace_back(Exclusion{each.pattern}) : *same)
          .columns.merge(each.columns);
    }
    return exclusions;
  }
  bool has(const Exclusion& held) const override { return excluder_->has(held); }
  std::vector<std::string> remarks(const Table& /*table*/) const override { return {}; }

 private:
  std::shared_ptr<Excluder> excluder_;
  TablesByOid tables_;
  bool decides_;
};

}  // namespace

std::set<Oid> find_reexcluded(Archive& archive, const ExportSink::Context& context,
                              const DecodeStart& position) {
  const Manifest& manifest = context.folder.manifest();
  const TableFilter& filter = context.options.filter;
  DecodeOptions options = context.options.decode;
  options.selection = export_selection(filter, manifest);
  options.selection.excluder = filter.excluder_for(manifest.settings.exclusions);
  options.resume = context.folder.resume_point();
  options.warn = nullptr;
  const TablesByOid then = index_by_oid(find_start(archive, options, context.pool).selected);
  const TablesByOid now = index_by_oid(position.selected);
  std::set<Oid> changed;
  for (const auto& table : position.tables) {
    const bool was_selected = then.contains(table->oid);
    if (was_selected != now.contains(table->oid) ||
        (was_selected && !excludes_alike(*then.at(table->oid), *table)))
      changed.insert(table->root().oid);
  }
  return changed;
}

std::shared_ptr<Excluder> excluder_for_reload(std::shared_ptr<Excluder> excluder,
                                              const Resumption& resumption, bool backup_is_older) {
  if (!excluder) return nullptr;
  return std::make_shared<PositionExcluder>(std::move(excluder), resumption, backup_is_older);
}

}  // namespace walsift
