#include <fmt/core.h>

#include <memory>
#include <set>

#include "base/human.h"
#include "base/log.h"
#include "clickhouse_options.h"
#include "commands.h"
#include "load_report.h"
#include "log_option.h"
#include "sink/clickhouse/script.h"
#include "sink/export/database_folders.h"
#include "sink/export/reload_requests.h"

namespace walsift {
namespace {

struct LoadArguments {
  std::vector<std::string> folders;
  ClickHouseArguments clickhouse;
};

// Names the tables that ClickHouse does not have as they are in the source.
bool warn_of_missing_rows(const Folder& folder, const Manifest& manifest) {
  bool any = false;
  for (const auto& [oid, table] : manifest.tables) {
    if (!table.set_aside) continue;
    log_warning("set_aside", fmt::format("{}.{} is set aside: {}", table.schema, table.source_name,
                                         table.set_aside->cause));
    any = true;
  }
  std::set<Oid> awaited;
  for (const ReloadRequest& request : reload_requests(folder)) {
    // No TTL has an older version to bring back, and the export sees to it before it gives a row one.
    const auto table = manifest.tables.find(request.table);
    if (request.expiring.empty() || (table != manifest.tables.end() && !table->second.only_inserts))
      awaited.insert(request.table);
  }
  if (const std::size_t count = awaited.size(); count > 0) {
    print_warning(fmt::format("{} to be filled again; run the export, and load again",
                              count_text(count, "table is", "tables are")));
    any = true;
  }
  return any;
}

ExitStatus load_export(const LoadOptions& options, bool dry_run, BackgroundLoader::Prelude prelude = {}) {
  const Folder folder(options.folder);
  ExitStatus status = ExitStatus::kComplete;
  {
    ManifestReader reader(folder);
    if (reader.manifest().position.loading) {
      print_warning(
          "the export's initial load is not finished, so some tables lack rows; finish it, and load again");
      status = ExitStatus::kSomethingUnknown;
    }
    if (dry_run) {
      File::standard_output().write(to_bytes(load_script(options.target, folder, reader.manifest())));
      return status;
    }
    if (prelude && reader.manifest().last_number() == 0) return status;
  }

  BackgroundLoader loader(options, std::move(prelude));
  DecodeReport messages{TableFilter()};
  LoadReport report(loader, messages);
  loader.wake();
  report.wait(true);
  if (!report.finish(options.target)) return ExitStatus::kFailed;
  return warn_of_missing_rows(folder, ManifestReader(folder).manifest()) ? ExitStatus::kSomethingUnknown
                                                                         : status;
}

ExitStatus load_one_of_several(LoadOptions options, bool dry_run, const DatabaseExport& database) {
  const LogScope scope(database.name);
  const std::string all = std::exchange(options.folder, database.path);
  options.target.database = database.name;
  try {
    if (!database.trouble.empty()) print_warning("its export has failed: " + database.trouble);
    const bool has_begun = path_exists(Folder(database.path).manifest());
    const ExitStatus status =
        has_begun ? load_export(options, dry_run, prelude_within(all)) : ExitStatus::kComplete;
    return status == ExitStatus::kComplete && !database.trouble.empty() ? ExitStatus::kSomethingUnknown
                                                                        : status;
  } catch (const Error& error) {
    log_error(error);
    return ExitStatus::kFailed;
  }
}

ExitStatus run(const LoadArguments& arguments) {
  if (arguments.folders.size() != 1) {
    throw UsageError("load takes one folder", "Give the folder that `walsift export --out` was given.");
  }
  const Folder folder(arguments.folders.front());
  const bool has_several = has_database_folders(folder.path()), dry_run = arguments.clickhouse.dry_run;
  if (!has_several && !path_exists(folder.manifest()))
    static_cast<void>(ManifestReader(folder));  // for its error
  const LoadOptions options = arguments.clickhouse.prepare(folder.path(), false);
  if (!has_several) return load_export(options, dry_run);

  if (!dry_run) check_for_several_databases(options);
  ExitStatus worst = ExitStatus::kComplete;
  for (const DatabaseExport& database : list_database_folders(folder.path())) {
    if (options.connection.stop()) return ExitStatus::kFailed;
    const ExitStatus status = load_one_of_several(options, dry_run, database);
    if (status != ExitStatus::kComplete && worst != ExitStatus::kFailed) worst = status;
  }
  return worst;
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
