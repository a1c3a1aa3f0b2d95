#include <memory>

#include "clickhouse_options.h"
#include "commands.h"
#include "export_options.h"
#include "export_report.h"
#include "load_report.h"
#include "sink/clickhouse/script.h"

namespace walsift {
namespace {

constexpr double kReplayInterval = 0.1;  // seconds; each checkpoint makes a part for each changed table
constexpr auto kCatchUpInterval = std::chrono::seconds(3);  // loading begins at the first checkpoint

struct ReplayArguments {
  ExportArguments exporting{.format = "native"};
  ClickHouseArguments clickhouse;
};

// Passes each checkpoint on to the loader, and the loader's failure back to the export.
class Replay final : public ExportReport {
 public:
  Replay(const ExportOptions& options, std::string metrics_path, LoadOptions load)
      : ExportReport(options, std::move(metrics_path)), target_(load.target), loader_(std::move(load)) {
    if (path_exists(Folder(options.folder).manifest())) loader_.wake();
  }

  void progress(const ExportStatus& status) override {
    loader_.check();
    loading_.poll();
    ExportReport::progress(status);
  }

  void checkpoint(const ExportStatus& status) override {
    loader_.wake();
    ExportReport::checkpoint(status);
  }

  ExitStatus run_both(Archive& archive, const ExportOptions& options, ThreadPool& pool) {
    DecodeSummary summary;
    try {
      summary = run(archive, options, pool);
    } catch (const Error& error) {
      load_what_is_published(error);
      throw;
    }
    try {
      loading_.wait(true, [this] { write_metrics(); });
    } catch (const Error&) {
      note_failure();
      throw;
    }
    const ExitStatus status = finish(summary);
    const bool is_whole = loading_.finish(target_) && !*options.decode.stop;
    return is_whole || options.decode.follow ? status : ExitStatus::kFailed;
  }

 private:
  void load_what_is_published(const Error& export_error) {
    try {
      loading_.wait(false);
    } catch (const Error& error) {
      if (error.summary() != export_error.summary()) report().warn(error.summary());
    }
  }

  std::vector<Metric> metrics() const override {
    const BackgroundLoader::Status status = loader_.status();
    const LoadStatus& load = status.load;
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - load.waiting_since;
    const auto number = [](std::uint64_t value) { return static_cast<double>(value); };
    std::vector<Metric> all = ExportReport::metrics();
    all.insert(all.end(),
               {{"load_lag_seconds", "How long ClickHouse has kept the current batches waiting",
                 load.waiting > 0 ? waited.count() : 0},
                {"loaded_lsn", "The commit of the last batch or step in ClickHouse", number(load.lsn.value)},
                {"loaded_rows_total", "Rows that ClickHouse has confirmed", number(load.rows)},
                {"load_retries_total", "Requests to ClickHouse that failed and were repeated",
                 number(status.retries)}});
    return all;
  }

  const Target target_;
  BackgroundLoader loader_;
  LoadReport loading_{loader_, report()};
};

ExitStatus preview(const ReplayArguments& arguments, const ExportOptions& options) {
  Archive archive(arguments.exporting.archive_options());
  ThreadPool pool(arguments.exporting.source.threads);
  DecodeReport report(options.filter);
  DecodeOptions decode = options.decode;
  report.listen_to(decode);
  const DecodeStart start = find_start(archive, decode, pool);
  report.begin(start);
  File::standard_output().write(to_bytes(preview_script(arguments.clickhouse.load.target, start, options)));
  report.report_unmatched();
  return ExitStatus::kComplete;
}

ExitStatus run(ReplayArguments& arguments) {
  ExportOptions options = arguments.exporting.prepare(kReplayInterval);
  if (!options.decode.follow && !arguments.exporting.interval) options.interval = kCatchUpInterval;
  LoadOptions load = arguments.clickhouse.prepare(options.folder, options.decode.follow);
  if (arguments.clickhouse.dry_run) return preview(arguments, options);
  if (options.folder.empty()) {
    throw UsageError("--out is required", "It keeps the batches, and how far the WAL is read.");
  }
  DecodeReport report(options.filter);
  if (options.decode.follow && !load.prune)
    report.warn("without --prune, the folder and walsift's memory grow with every batch");
  if (!options.decode.initial_load && !path_exists(Folder(options.folder).manifest()))
    report.warn("without --initial-load, ClickHouse gets only the rows that this WAL changes");
  Archive archive(arguments.exporting.archive_options());
  ThreadPool pool(arguments.exporting.source.threads);
  return Replay(options, arguments.exporting.metrics_path, std::move(load)).run_both(archive, options, pool);
}

}  // namespace

void add_replay_command(CommandLine& command_line) {
  auto arguments = std::make_shared<ReplayArguments>();
  Command command =
      command_line.add("replay", "Keep ClickHouse tables equal to the source's: export and load together");
  add_export_options(command, arguments->exporting);
  add_clickhouse_options(command, arguments->clickhouse);
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace walsift
