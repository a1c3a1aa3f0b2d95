#include <memory>

#include "commands.h"
#include "database_runs.h"
#include "export_report.h"

namespace walsift {
namespace {

constexpr double kFollowingInterval = 10;  // seconds; each checkpoint makes a file for each changed table
constexpr FileAge kExportFileAge{std::chrono::minutes(4), /*starts_small=*/true};

ExitStatus run(ExportArguments& arguments) {
  ExportOptions options = arguments.prepare(kFollowingInterval);
  if (options.decode.follow && !arguments.interval && !arguments.file_age) options.file_age = kExportFileAge;
  return run_export_jobs(arguments, options, "export", [](const ExportJob& job) {
    ExportReport report(job);
    return report.finish(report.run());
  });
}

}  // namespace

void add_export_command(CommandLine& command_line) {
  auto arguments = std::make_shared<ExportArguments>();
  Command command = command_line.add("export", "Write row changes as Parquet or ClickHouse Native files");
  command.choice("--format", {"native", "parquet"}, arguments->format, "The kind of files");
  add_export_options(command, *arguments);
  command.require("--format");
  command.require("--out");
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace walsift
