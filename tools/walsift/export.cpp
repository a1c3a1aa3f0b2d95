#include <memory>

#include "commands.h"
#include "database_runs.h"
#include "export_report.h"

namespace walsift {
namespace {

constexpr double kFollowingInterval = 10;  // seconds; each checkpoint makes a file for each changed table

struct ExportCommandArguments : ExportArguments {
  bool no_merge = false;
};

ExitStatus run(ExportCommandArguments& arguments) {
  ExportOptions options = arguments.prepare(kFollowingInterval);
  options.merges = options.decode.follow && !arguments.no_merge;
  options.grows_files = options.decode.follow && !arguments.interval;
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
  command.flag("--no-merge", arguments->no_merge,
               "With --follow, leave every file as it was first published");
  command.require("--format");
  command.require("--out");
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace walsift
