#include <memory>

#include "clickhouse_options.h"
#include "commands.h"
#include "load_report.h"
#include "log_option.h"
#include "sink/clickhouse/script.h"

namespace walsift {
namespace {

struct LoadArguments {
  std::vector<std::string> folders;
  ClickHouseArguments clickhouse;
};

ExitStatus run(const LoadArguments& arguments) {
  if (arguments.folders.size() != 1) {
    throw UsageError("load takes one folder", "Give the folder that `walsift export --out` was given.");
  }
  const Folder folder(arguments.folders.front());
  const Target& target = arguments.clickhouse.load.target;
  ExitStatus status = ExitStatus::kComplete;
  {
    ManifestReader reader(folder);
    if (reader.manifest().position.loading) {
      print_warning(
          "the export's initial load is not finished, so some tables lack rows; finish it, and load again");
      status = ExitStatus::kSomethingUnknown;
    }
    if (arguments.clickhouse.dry_run) {
      File::standard_output().write(to_bytes(load_script(target, folder, reader.manifest())));
      return status;
    }
  }

  BackgroundLoader loader(arguments.clickhouse.prepare(folder.path(), false));
  DecodeReport messages{TableFilter()};
  LoadReport report(loader, messages);
  loader.wake();
  report.wait(true);
  return report.finish(target) ? status : ExitStatus::kFailed;
}

}  // namespace

void add_load_command(CommandLine& command_line) {
  auto arguments = std::make_shared<LoadArguments>();
  Command command = command_line.add("load", "Load an export's batches into ClickHouse");
  command.operands("DIR", arguments->folders, "The folder of a native export");
  add_clickhouse_options(command, arguments->clickhouse);
  add_log_option(command);
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace walsift
