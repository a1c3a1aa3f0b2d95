#include <memory>

#include "commands.h"
#include "database_runs.h"
#include "export_report.h"

namespace walsift {
namespace {

constexpr double kFollowingInterval = 10;  // seconds; each checkpoint makes a file for each changed table

struct ExportCommandArguments : ExportArguments {
  bool merge = false;
};

// A merge takes files away under whoever lists the folder, so by default they grow before they are published.
ExitStatus run(ExportCommandArguments& arguments) {
  if (arguments.merge && !arguments.decoding.decode.follow) throw UsageError("--merge needs --follow");
  ExportOptions options = arguments.prepare(kFollowingInterval);
  options.merges = arguments.merge;
  options.grows_files = options.decode.follow && !arguments.merge && !arguments.interval;
  return run_export_jobs(arguments, options, "export", [](const ExportJob& job) {
    ExportReport report(job);
    return report.finish(report.run());
  });
}

}  // namespace

void add_export_command(CommandLine& command_line) {
  auto arguments = std::make_shared<ExportCommandArguments>();
  Command command = command_line.add("export", "Write row changes as Parquet or ClickHouse Native files");
  command.choice("--format", {"native", "parquet"}, arguments->format, "The kind of files");
  add_export_options(command, *arguments);
  command.flag("--merge", arguments->merge,
               "With --follow, publish small files and merge them later: for readers of the manifest");
  command.require("--format");
  command.require("--out");
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace walsift
