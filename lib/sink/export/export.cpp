#include "sink/export/export.h"

#include <fmt/core.h>

#include <set>

#include "base/option_names.h"
#include "sink/export/manifest_reader.h"
#include "sink/export/reload.h"
#include "storage/io/patience.h"

namespace walsift {
namespace {

// Whether the export is to begin with the backup's rows, and does not have them all yet.
bool awaits_load(const ExportSink::Context& context) {
  if (context.is_past_load) return false;
  return context.folder.is_loading() || (context.folder.is_new() && context.options.decode.initial_load);
}

[[noreturn]] void throw_stopped_load(const ExportOptions& options) {
  throw WaitStopped(options.decode.follow,
                    "stopped before the tables had all their rows from the base backup",
                    "Run the same command again to finish that.");
}

struct ExportPass {
  DecodeSummary summary;
  std::optional<TableArrival> arrival;  // if that is what ended it
};

ExportPass export_changes(Archive& archive, ExportSink::Context& context, std::optional<Lsn> stop_before) {
  ManifestWriter& folder = context.folder;
  std::optional<ExportSettings> settings;
  if (folder.is_new() ||
      folder.manifest().settings.mapping.mark_unknown != context.options.mapping.mark_unknown) {
    settings = settings_of(context.options);
  }
  ExportSink sink(context, std::move(settings));
  DecodeOptions options = sink.decode_options();
  options.resume = folder.resume_point();
  options.initial_load &= !options.resume;
  options.load_keeper = &sink;
  if (folder.is_loading()) {
    options.range.start = folder.manifest().position.next;
    options.range.since.reset();
  }
  if (stop_before) {
    options.range.end = stop_before;
    options.range.until.reset();
    options.follow = false;
  }
  DecodeSummary summary = decode_changes(archive, options, context.pool, sink);
  if (sink.arrival()) return {.arrival = sink.arrival()};
  for (const std::string& name : sink.choice().unused_as_string()) {
    summary.warn(worded("<as-string> ") + name + " names no exported column");
  }
  return {std::move(summary)};
}

ExportPass export_whole_transactions(Archive& archive, ExportSink::Context& context,
                                     std::optional<Lsn> stop_before);

// A transaction is found wanting only when part of it is in files already. Decoding once more, up to it,
// publishes all that came before.
void publish_up_to(Lsn commit, Archive& archive, ExportSink::Context& context) {
  context.folder.tidy();
  if (commit <= context.folder.manifest().position.next || awaits_load(context)) return;
  const ExportPass pass = export_whole_transactions(archive, context, commit);
  if (pass.arrival) throw TransactionError(pass.arrival->refusal);
}

// An error ends the run, but only after the transactions before it are published.
ExportPass export_whole_transactions(Archive& archive, ExportSink::Context& context,
                                     std::optional<Lsn> stop_before) {
  try {
    return export_changes(archive, context, stop_before);
  } catch (const TransactionError& error) {
    if (error.commit() != stop_before) publish_up_to(error.commit(), archive, context);
    throw;
  } catch (const BackupTooNew&) {
    if (!context.folder.is_loading()) throw;
    throw Error(
        fmt::format("the initial load in \"{}\" has the rows as of {}, and this base backup ends later",
                    context.options.folder, context.folder.manifest().position.next.text()),
        worded("Finish it with the backup that it began with, or give <out> another folder."));
  }
}

// The backup may be too old for the WAL that is left, in which case the user must hear of a new one.
bool load_arrivals(Archive& archive, ExportSink::Context& context, const TableArrival& arrival) {
  const TransactionError& refusal = arrival.refusal;
  try {
    return reload_tables(archive, context,
                         {.settings_change = true,
                          .arrivals = arrival.tables,
                          .arrived_at = refusal.commit(),
                          .position = find_position(archive, context)});
  } catch (const Interruption&) {
    throw;
  } catch (const Error& error) {
    context.folder.tidy();
    throw Error(
        refusal.place(),
        fmt::format("{}; the base backup could not supply them: {}", refusal.cause(), error.summary()),
        refusal.remedy());
  }
}

// A table that comes into the selection gets an initial load, as one does that is added.
DecodeSummary export_with_arrivals(Archive& archive, ExportSink::Context& context) {
  std::set<std::pair<Lsn, Oid>> loaded;
  const bool may_load = context.options.decode.initial_load || !context.options.reload.empty();
  while (true) {
    ExportPass pass = export_whole_transactions(archive, context, std::nullopt);
    if (!pass.arrival) return std::move(pass.summary);
    const auto& [tables, refusal] = *pass.arrival;
    publish_up_to(refusal.commit(), archive, context);
    const bool is_news = loaded.emplace(refusal.commit(), tables.front()->oid).second;
    if (!is_news || !may_load || context.folder.is_new() || context.folder.is_loading())
      throw TransactionError(refusal);
    if (!load_arrivals(archive, context, *pass.arrival)) throw_stopped_load(context.options);
  }
}

}  // namespace

DecodeSummary run_export(Archive& archive, const ExportOptions& options, ThreadPool& pool,
                         ExportObserver& observer) {
  if ((options.decode.initial_load || !options.reload.empty()) && !options.decode.source.backups.given() &&
      archive.repositories().empty()) {
    throw UsageError(worded("<initial-load> and <reload> take their rows from a base backup"),
                     worded("Add <base-backup> PATH."));
  }
  ManifestWriter folder{Folder(options.folder)};
  ExportSink::Context context{archive, options, pool, folder, observer};
  if (!folder.is_new()) options.filter.keep_dropped_tables(folder.manifest().bindings);
  if (folder.is_loading()) {
    check_can_finish_load(archive, context);
  } else if (!folder.is_new()) {
    const Resumption resumption = plan_resumption(archive, context);
    const bool reloads =
        !resumption.load.empty() || !resumption.reexcluded.empty() || !options.reload.empty();
    if (reloads && !reload_tables(archive, context, resumption)) throw_stopped_load(options);
  }
  DecodeSummary summary = export_with_arrivals(archive, context);
  folder.tidy();
  if (awaits_load(context) && options.decode.stop != nullptr && *options.decode.stop)
    throw_stopped_load(options);
  // Any that mattered has stopped the run, or is in the counts.
  summary.gaps = summary.rows_with_unknowns = 0;
  // SET LOGGED brings all of a table's rows.
  std::erase_if(summary.unshown, [](const auto& table) { return !table.second; });
  return summary;
}

std::optional<Lsn> restart_of_export(const std::string& folder) {
  if (!path_exists(Folder(folder).manifest())) return std::nullopt;
  return ManifestReader(Folder(folder)).manifest().position.restart;
}

std::optional<std::uint64_t> cluster_of_export(const std::string& folder) {
  if (!path_exists(Folder(folder).manifest())) return std::nullopt;
  return ManifestReader(Folder(folder)).manifest().source.system_id;
}

}  // namespace walsift
