#include "sink/export/export.h"

#include <fmt/core.h>

#include "base/option_names.h"
#include "sink/export/file_merger.h"
#include "sink/export/manifest_reader.h"
#include "sink/export/recovery.h"
#include "sink/export/reload.h"
#include "sink/export/rewind.h"
#include "sink/export/scratch_tables.h"
#include "storage/io/patience.h"

namespace walsift {
namespace {

// Whether the export is to begin with the backup's rows, and does not have them all yet.
bool awaits_load(const ExportSink::Context& context) {
  if (context.is_past_load) return false;
  return context.folder.is_loading() || (context.folder.is_new() && context.options.decode.initial_load);
}

struct ExportPass {
  DecodeSummary summary;
  bool has_halted = false;
};

// A pass with no end of its own halts when `recovery` has work.
ExportPass export_changes(Archive& archive, ExportSink::Context& context, Recovery& recovery,
                          std::optional<Lsn> stop_before) {
  ManifestWriter& folder = context.folder;
  ExportSink sink(context, settings_to_save(context));
  sink.expect_squeezes();
  DecodeOptions options = sink.decode_options();
  options.resume = folder.resume_point();
  options.initial_load &= !options.resume;
  options.load_keeper = &sink;
  if (folder.is_new() && context.options.load_at) options.range.start = context.options.load_at;
  if (folder.is_loading()) {
    options.range.start = folder.manifest().position.next;
    options.range.since.reset();
  }
  if (stop_before) {
    options.range.end = stop_before;
    options.range.until.reset();
    options.follow = false;
  } else {
    sink.halt_when([&recovery] { return recovery.is_due(); });
  }
  DecodeSummary summary = decode_changes(archive, options, context.pool, sink);
  if (stop_before || sink.has_halted()) return {std::move(summary), sink.has_halted()};
  for (const std::string& name : sink.choice().unused_as_string()) {
    summary.warn(worded("<as-string> ") + name + " names no exported column");
  }
  return {std::move(summary)};
}

// The passes over the WAL of one run. One ends early when tables must be loaded, and the next goes on.
class ExportRun {
 public:
  ExportRun(Archive& archive, ExportSink::Context& context)
      : archive_(archive), context_(context), recovery_(archive, context) {}

  DecodeSummary run() {
    recovery_.catch_up();
    while (!pass_up_to(std::nullopt) && !is_stopped()) {
      context_.folder.tidy();
      if (recovery_.is_due()) recovery_.catch_up();
    }
    DecodeSummary summary = std::move(summary_).value_or(DecodeSummary{});
    // Any that mattered has been met, or is in the counts.
    summary.gaps = summary.rows_with_unknowns = 0;
    // SET LOGGED brings all of a table's rows.
    std::erase_if(summary.unshown, [](const auto& table) { return !table.second; });
    recovery_.finish(summary);
    return summary;
  }

  bool is_stopped() const { return context_.options.decode.stop != nullptr && *context_.options.decode.stop; }

 private:
  // False if it must be made again. An error ends the run, but only after the transactions before it are
  // published.
  bool pass_up_to(std::optional<Lsn> stop_before) {
    try {
      ExportPass pass = export_changes(archive_, context_, recovery_, stop_before);
      add(std::move(pass.summary));
      return !pass.has_halted;
    } catch (const TransactionError& error) {
      if (error.commit() == stop_before) throw;
      if (!publish_up_to(error.commit())) return false;
      if (!meet(error)) throw;
      return false;
    } catch (const KeySpoilt&) {
      context_.folder.tidy();
      return false;
    } catch (const BackupTooNew&) {
      if (!context_.folder.is_loading()) throw;
      throw Error(
          fmt::format("the initial load in \"{}\" has the rows as of {}, and this base backup ends later",
                      context_.options.folder, context_.folder.manifest().position.next.text()),
          worded("Finish it with the backup that it began with, or give <out> another folder."));
    }
  }

  // A transaction is found wanting only when part of it is in files already. Decoding once more, up to it,
  // publishes all that came before. False if that was stopped, or an earlier one had to be seen to.
  bool publish_up_to(Lsn commit) {
    context_.folder.tidy();
    if (commit <= context_.folder.manifest().position.next || awaits_load(context_)) return true;
    return pass_up_to(commit) && !is_stopped();
  }

  bool meet(const TransactionError& error) {
    if (const auto* const mistaken = dynamic_cast<const MistakenForScratch*>(&error)) {
      context_.lasting_tables.insert(mistaken->tables().begin(), mistaken->tables().end());
      return true;
    }
    const auto* const lacking = dynamic_cast<const RowsLacking*>(&error);
    if (lacking == nullptr || context_.folder.is_new() || context_.folder.is_loading()) return false;
    recovery_.meet(*lacking);
    return true;
  }

  void add(DecodeSummary later) {
    if (summary_) {
      later.start = summary_->start;
      later.since = summary_->since;
      later.transactions += summary_->transactions;
      later.rows += summary_->rows;
      later.commits_left_out += summary_->commits_left_out;
      later.trusted_catalog |= summary_->trusted_catalog;
    }
    summary_ = std::move(later);
  }

  Archive& archive_;
  ExportSink::Context& context_;
  Recovery recovery_;
  std::optional<DecodeSummary> summary_;
};

DecodeSummary export_from_position(Archive& archive, ExportSink::Context& context) {
  const ExportOptions& options = context.options;
  ManifestWriter& folder = context.folder;
  if (!folder.is_new()) options.filter.keep_dropped_tables(folder.manifest().bindings);
  if (folder.is_loading()) {
    check_can_finish_load(archive, context);
  } else if (!folder.is_new()) {
    rewind_to_fork(archive, context);
    const Resumption resumption = plan_resumption(archive, context);
    const bool reloads =
        !resumption.load.empty() || !resumption.reexcluded.empty() || !options.reload.empty();
    if (reloads) reload_tables(archive, context, resumption);
  }
  ExportRun run(archive, context);
  DecodeSummary summary = run.run();
  folder.tidy();
  if (awaits_load(context) && run.is_stopped()) throw_stopped_load(options);
  return summary;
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
  if (options.mapping.designs && std::ranges::any_of(options.mapping.designs->tables, &TableDesign::hashes))
    folder.seal_defaults();
  folder.merge_small_files(options.file_age, options.decode.warn);
  ExportSink::Context context{archive, options, pool, folder, observer};
  DecodeSummary summary;
  try {
    summary = export_from_position(archive, context);
  } catch (const Error&) {
    folder.finish_merging();  // what came before the error is published
    throw;
  }
  folder.finish_merging();
  for (const ReloadRequest& request : reload_requests(folder.folder())) {
    if (request.cause == kLostBatch)
      summary.declare_unshown(request.table,
                              "a table is still to be loaded again; the same command does that");
  }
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
