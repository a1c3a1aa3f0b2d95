#include "sink/export/reload.h"

#include <fmt/core.h>

#include <algorithm>

#include "rows/resume_state.h"
#include "sink/export/reload_scope.h"
#include "storage/io/patience.h"

namespace walsift {
namespace {

class ReloadSink final : public ExportSink {
 public:
  ReloadSink(Context& context, bool is_automatic)
      : ExportSink(context, is_automatic ? settings_to_save(context) : settings_of(context.options)),
        is_automatic_(is_automatic),
        position_(context.folder.manifest().position.next) {}

  void set_scope(const ReloadScope& scope, const Resumption& resumption) {
    reloaded_ = scope.tables;
    backup_end_ = scope.start.start;
    for (const auto& table : scope.later_tables) {
      if (reloaded_.contains(table->oid)) note_column_names(*table);
    }
    // The backup may lack one of these, as it is still to be made, or was dropped by then.
    for (const auto& table : resumption.arrivals) {
      tables().note_bindings(*table);
      note_column_names(*table);
      if (!table->parent) tables().hold_name(*table);
      if (backup_end_ > std::max(resumption.arrived_at, position_))
        tables().set_loaded_at(*table, backup_end_);
    }
  }

  // A table that the backup has, but the options no longer cover, leaves the export. So does one that it
  // lacks.
  void begin(const DecodeStart& start) override {
    for (const Oid oid : reloaded_) {
      if (tables().aside(oid) != nullptr) tables().set_loaded_at(oid, start.start);
    }
    // An earlier load from a later backup must not excuse them from the checks.
    for (const auto& table : start.selected) {
      const Oid root = table->root().oid;
      if (tables().is_loaded_past(root, start.start)) tables().set_loaded_at(root, start.start);
    }
    check_source(start);
    for (const auto& table : start.selected) {
      if (table->root().logged || table->root().kind == 'p') loaded_.insert(table->root().oid);
      // Another key would end a history, so it must not come unasked.
      if (!is_automatic_) tables().stand_ins().forget_earlier_runs(table->root().oid);
    }
    for (const auto& [oid, table] : tables().all()) {
      if (!tables().is_live(oid) || loaded_.contains(oid) || !reloaded_.contains(oid)) continue;
      tables().retire(oid, true, std::max(start.start, position_));
      tables().set_loaded_at(oid, start.start);
    }
    schema().begin(start, true);
    for (const auto& table : start.selected) tables().set_loaded_at(table->root(), start.start);
  }

  bool save_due() override { return false; }
  void prepare_save() override {}
  // The large values that the rows point to may be wiped after this.
  void save(const ResumePoint& point) override {
    writer().finish_conversions();
    timeline_ = point.timeline;
  }

  void finish(const ResumePoint& position, const std::map<Oid, Lsn>& loaded_at,
              std::optional<Lsn> backup_end) {
    for (const Oid oid : reloaded_) {
      if (backup_end && tables().all().contains(oid)) tables().note_reload(oid, *backup_end);
      if (!tables().is_live(oid) || !loaded_.insert(oid).second) continue;
      // It was made after the backup, and is as new to the export as the others.
      const bool moved = tables().addresses_moved(oid);
      tables().set_loaded_at(oid, backup_end_);
      tables().note_moved_addresses(oid, moved);
    }
    if (backup_end_ > position_) tables().note_loaded_ahead({backup_end_, timeline_});
    tables().release_names(Lsn{backup_end_.value - 1});
    const ResumePoint widened = with_added_tables(position, loaded_at, loaded_);
    publish(&widened);
  }

 private:
  // The options use the names of the export's position, and the backup may have others.
  void note_column_names(const Table& table) {
    tables().note_as_string(table.oid, choice().as_string(table, tables().as_string(table.oid)));
    if (!table.parent) tables().tie(table);
  }

  const bool is_automatic_;
  Lsn position_;  // the export's
  std::set<Oid> reloaded_, loaded_;
  Lsn backup_end_;
  Timeline timeline_ = 0;  // of the last commits that the rows reflect
};

// So that the load is refused if its backup has commits from after the end that the user has set.
void heed_end_of_range(CommitRange& range, const DecodeOptions& asked) {
  range.end = std::min(range.end.value(), asked.range.end.value_or(kMaxLsn));
  if (!asked.follow) range.until = asked.range.until;
}

// A load that the user has not asked for must not take a table out of the export.
void check_suits(const DecodeStart& start, const Resumption& resumption) {
  if (start.start < resumption.as_of.value_or(Lsn{})) throw Error("no backup is new enough");
  for (const auto& table : start.selected) {
    if (resumption.is_automatic && !table->parent && !table->logged)
      throw Error(fmt::format("{} is unlogged at {}", table->qualified_name(), start.start.text()));
  }
}

// `backup_end` is noted for a reload of the user's, and set if it is not.
void run_reload(Archive& archive, ExportSink::Context& context, const Resumption& resumption,
                std::optional<Lsn>& backup_end) try {
  const Manifest& manifest = context.folder.manifest();
  ReloadSink sink(context, resumption.is_automatic);
  DecodeOptions options = sink.decode_options();
  options.initial_load = true;
  options.follow = false;
  const std::map<Oid, Lsn> loaded_at = std::exchange(options.loaded_at, {});
  options.range = {.timeline = options.range.timeline};
  if (resumption.takes_later_backup) {
    options.source.backups.label.clear();
  } else {
    options.range.start = resumption.as_of;
  }
  const ReloadScope scope = find_reload_scope(archive, context, resumption, options);
  if (scope.is_done) return;
  const DecodeStart& start = scope.start;
  check_suits(start, resumption);
  if (!resumption.as_of) backup_end = start.start;
  sink.set_scope(scope, resumption);
  options.selection = scope.selection;
  options.range.end = std::max(start.start, manifest.position.next);
  if (start.start > manifest.position.next) heed_end_of_range(options.range, context.options.decode);
  options.values.value().of_reload = true;
  decode_changes(archive, options, context.pool, sink);
  if (options.stop != nullptr && *options.stop) throw_stopped_load(context.options);
  sink.finish(context.folder.resume_point().value(), loaded_at, backup_end);
} catch (const KeySpoilt&) {
  context.folder.tidy();
  run_reload(archive, context, resumption, backup_end);
}

}  // namespace

void throw_stopped_load(const ExportOptions& options) {
  throw WaitStopped(options.decode.follow,
                    "stopped before the tables had all their rows from the base backup",
                    "Run the same command again to finish that.");
}

void reload_tables(Archive& archive, ExportSink::Context& context, const Resumption& resumption) {
  std::optional<Lsn> backup_end;
  const Lsn position = context.folder.manifest().position.next;
  try {
    return run_reload(archive, context, resumption, backup_end);
  } catch (const RowsLacking&) {
    if (resumption.as_of) throw;
  } catch (const UsageError&) {
    if (backup_end.value_or(position) >= position) throw;
  }
  // The changes since the backup do not give the rows, or the options do not suit the tables of that time.
  // But its pages with the WAL laid over them may do.
  context.folder.tidy();
  Resumption at_position = resumption;
  at_position.as_of = position;
  run_reload(archive, context, at_position, backup_end);
}

}  // namespace walsift
