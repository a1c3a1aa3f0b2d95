#include "sink/export/exclusion_changes.h"

#include <algorithm>

#include "rows/resume_state.h"
#include "sink/export/entry_changes.h"
#include "sink/export/reload.h"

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

class ExclusionsSink final : public ChangeSink {
 public:
  void consume(std::shared_ptr<const ChangeBatch> /*batch*/) override {}
  void save(const ResumePoint& point) override { state_ = point.state; }

  ExclusionsByTable exclusions() const {
    return state_ ? decode_resume_state(*state_, {}).facts.exclusions : ExclusionsByTable{};
  }

 private:
  std::shared_ptr<const std::string> state_;
};

// What the export will hold once it has got to `moment`. No row is decoded.
ExclusionsByTable follow_exclusions(Archive& archive, const ExportSink::Context& context, Lsn moment) {
  DecodeOptions options = context.options.decode;
  options.selection = export_selection(context.options.filter, context.folder.manifest());
  options.selection.admits = [](const Table& /*table*/) { return false; };
  options.resume = context.folder.resume_point();
  options.range = {.end = moment, .timeline = options.range.timeline};
  options.initial_load = options.follow = false;
  options.saves_position = true;
  options.warn = nullptr;
  ExclusionsSink sink;
  decode_changes(archive, options, context.pool, sink);
  if (options.stop != nullptr && *options.stop) throw_stopped_load(context.options);
  return sink.exclusions();
}

class PositionExcluder final : public Excluder {
 public:
  PositionExcluder(std::shared_ptr<Excluder> excluder, const Resumption& resumption, bool decides,
                   ExclusionsByTable later)
      : excluder_(std::move(excluder)),
        tables_(index_by_oid(resumption.position.tables)),
        decides_(decides),
        later_(std::move(later)) {
    for (const auto& table : resumption.arrivals) tables_[table->oid] = table;
  }

  Exclusions exclude(const Table& table, const Exclusions& held) override {
    if (const auto later = later_.find(table.oid); later != later_.end())
      return excluder_->exclude(table, later->second);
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
  ExclusionsByTable later_;  // as of the rows' moment, if that is after the position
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

std::shared_ptr<Excluder> excluder_for_reload(Archive& archive, const ExportSink::Context& context,
                                              const Resumption& resumption, Lsn moment) {
  std::shared_ptr<Excluder> excluder = context.options.filter.selection().excluder;
  if (!excluder) return nullptr;
  const Lsn position = context.folder.manifest().position.next;
  ExclusionsByTable later;
  if (moment > position) later = follow_exclusions(archive, context, moment);
  if (moment <= resumption.arrived_at) {
    for (const auto& table : resumption.arrivals) later.erase(table->oid);
  }
  return std::make_shared<PositionExcluder>(std::move(excluder), resumption, moment < position,
                                            std::move(later));
}

}  // namespace walsift
