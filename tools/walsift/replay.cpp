#include <memory>

#include "clickhouse_options.h"
#include "commands.h"
#include "database_runs.h"
#include "load_report.h"
#include "replay_job.h"
#include "sink/clickhouse/script.h"
#include "whole_tables.h"

namespace walsift {
namespace {

constexpr double kReplayInterval = 0.1;  // seconds; each checkpoint makes a part for each changed table
constexpr auto kCatchUpInterval = std::chrono::seconds(3);  // loading begins at the first checkpoint

struct ReplayArguments {
  ExportArguments exporting{.format = "native"};
  ClickHouseArguments clickhouse;
  bool changes_only = false;
};

ExitStatus preview(const ReplayArguments& arguments, const ExportOptions& options) {
  require_one_database(arguments.exporting.decoding.databases, "--dry-run");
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
  if (arguments.changes_only && options.decode.initial_load)
    throw UsageError("--changes-only and --initial-load contradict each other", "Leave one out.");
  if (!arguments.changes_only && !options.decode.initial_load)
    options.decode.initial_load = copies_whole_tables(arguments.exporting);
  if (!options.decode.follow && !arguments.exporting.interval) options.interval = kCatchUpInterval;
  LoadOptions load = arguments.clickhouse.prepare(options.folder, options.decode.follow);
  if (options.decode.follow && !arguments.exporting.file_age) options.file_age = kUntilFull;
  if (load.prune) options.file_age = {};
  if (arguments.clickhouse.dry_run) return preview(arguments, options);
  if (options.folder.empty()) {
    throw UsageError("--out is required", "It keeps the batches, and how far the WAL is read.");
  }
  if (!options.decode.initial_load && !arguments.changes_only && !has_begun(options.folder)) {
    print_warning(
        "ClickHouse gets only the rows that this WAL changes; whole tables take a base backup and, with "
        "--start or --since, --initial-load");
  }
  if (arguments.exporting.has_several_databases()) check_for_several_databases(load);
  return run_export_jobs(arguments.exporting, options, "replay",
                         [&load](const ExportJob& job) { return run_replay_job(job, load); });
}

}  // namespace

void add_replay_command(CommandLine& command_line) {
  auto arguments = std::make_shared<ReplayArguments>();
  Command command =
      command_line.add("replay", "Keep ClickHouse tables equal to the source's: export and load together");
  add_export_options(command, arguments->exporting);
  add_clickhouse_options(command, arguments->clickhouse);
  command.flag("--changes-only", arguments->changes_only,
               "Leave out the base backup's rows, with which a new folder otherwise begins");
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace walsift
