#include "export/reload.h"

#include <fmt/core.h>

#include <algorithm>

#include "rows/resume_state.h"

namespace walsift {
namespace {

class ReloadSink final : public ExportSink {
 public:
  ReloadSink(Context& context, Selection reloaded)
      : ExportSink(context, settings_of(context.options)), reloaded_(std::move(reloaded)) {}

  // A table that the backup has, but the options no longer cover, leaves the export. So does one that it
  // lacks.
  void begin(const DecodeStart& start) override {
    check_source(start);
    for (const auto& table : start.selected) {
      if (table->root().logged || table->root().kind == 'p') loaded_.insert(table->root().oid);
    }
    for (const auto& [oid, table] : tables().all()) {
      if (!tables().is_live(oid) || loaded_.contains(oid) ||
          !reloaded_.matches(table.schema, table.source_name))
        continue;
      tables().retire(oid, true, start.start);
      tables().set_loaded_at(oid, start.start);
    }
    schema().begin(start, true);
    for (const auto& table : start.selected) tables().set_loaded_at(table->root(), start.start);
  }

  bool checkpoint_due() override { return false; }
  void checkpoint(const ResumePoint& /*point*/) override {}

  // `manifest` is as it was before the reload.
  void finish(const Manifest& manifest, const Selection& selection, const ResumePoint& position,
              const std::map<Oid, Lsn>& loaded_at) {
    for (const auto& [oid, table] : manifest.tables) {
      if (table.name.empty() || !loaded_.contains(oid) || tables().is_live(oid)) continue;
      if (selection.matches && !selection.matches(table.schema, table.source_name)) continue;
      throw Error(fmt::format("{}.{} has had yet another name since the base backup", table.schema,
                              table.source_name),
                  "Add that name with --reload, or take a new base backup.");
    }
    const ResumePoint widened = with_added_tables(position, loaded_at, loaded_);
    publish(&widened);
  }

 private:
  Selection reloaded_;
  std::set<Oid> loaded_;
};

// Rows are replaced a whole table at a time.
void refuse_lone_partitions(const DecodeStart& start, const Selection& reloaded, const Manifest& manifest) {
  for (const auto& table : start.selected) {
    const Table& root = table->root();
    if (reloaded.matches(root.schema, root.name) || !manifest.tables.contains(root.oid)) continue;
    throw UsageError(fmt::format("{} cannot be loaded without the rest of {}", table->qualified_name(),
                                 root.qualified_name()),
                     fmt::format("Add --reload {}.", root.qualified_name()));
  }
}

// Tables are chosen by name, so one that was renamed needs both the backup's name and the export's.
void refuse_half_named(const DecodeStart& start, const Selection& reloaded, const Manifest& manifest) {
  for (const auto& table : start.tables) {
    const auto found = manifest.tables.find(table->oid);
    if (found == manifest.tables.end() || found->second.name.empty()) continue;
    const ExportedTable& exported = found->second;
    const bool named_in_backup = reloaded.matches(table->schema, table->name);
    if (named_in_backup == reloaded.matches(exported.schema, exported.source_name)) continue;
    if (named_in_backup && start.start >= manifest.position.next) continue;
    const std::string name = exported.schema + "." + exported.source_name;
    throw UsageError(fmt::format("{} is called {} in the base backup", name, table->qualified_name()),
                     fmt::format("Add --reload {}.", named_in_backup ? name : table->qualified_name()));
  }
}

bool is_loaded(const DecodeStart& start, const Manifest& manifest) {
  return !start.selected.empty() && std::ranges::all_of(start.selected, [&](const auto& table) {
    const auto found = manifest.tables.find(table->root().oid);
    return found != manifest.tables.end() && found->second.loaded_at == start.start;
  });
}

// The names that the options select, among the tables that `reloaded` names and their partitions.
Selection narrowed(const DecodeStart& start, const Selection& selection) {
  auto names = std::make_shared<std::set<std::pair<std::string, std::string>>>();
  for (const auto& table : start.selected) {
    if (!selection.matches || selection.matches(table->schema, table->name))
      names->emplace(table->schema, table->name);
  }
  return {[names](std::string_view schema, std::string_view name) {
    return names->contains({std::string(schema), std::string(name)});
  }};
}

}  // namespace

bool reload_tables(Archive& archive, ExportSink::Context& context, const Resumption& resumption) {
  const Manifest& manifest = context.folder.manifest();
  std::vector<std::string> entries = resumption.load;
  std::ranges::copy(context.options.reload, std::back_inserter(entries));
  const TableFilter named(entries);
  const Selection reloaded = named.selection(), selection = context.options.filter.selection();

  ReloadSink sink(context, reloaded);
  DecodeOptions options = sink.decode_options();
  options.initial_load = true;
  options.follow = false;
  const std::map<Oid, Lsn> loaded_at = std::exchange(options.loaded_at, {});
  options.range = {.timeline = options.range.timeline};
  options.selection = reloaded;
  const DecodeStart start = find_start(archive, options, context.pool);
  if (!resumption.settings_change && is_loaded(start, manifest)) return true;
  refuse_lone_partitions(start, reloaded, manifest);
  refuse_half_named(start, reloaded, manifest);

  options.selection.literal_count.reset();
  options.selection.matches = [&, then = narrowed(start, selection)](std::string_view schema,
                                                                     std::string_view name) {
    return then.matches(schema, name) ||
           (reloaded.matches(schema, name) && (!selection.matches || selection.matches(schema, name)));
  };
  options.range.end = std::max(start.start, manifest.position.next);
  options.values.value().of_reload = true;
  decode_changes(archive, options, context.pool, sink);
  if (options.stop != nullptr && *options.stop) return false;
  sink.finish(manifest, selection, context.folder.resume_point().value(), loaded_at);
  return true;
}

}  // namespace walsift
