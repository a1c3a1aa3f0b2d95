#include <fmt/format.h>

#include "archive_options.h"
#include "backup_options.h"
#include "base/ascii.h"
#include "base/human.h"
#include "base/terminal.h"
#include "commands.h"
#include "decode_options.h"
#include "rows/extract/salvaged_catalog.h"
#include "rows/source/source_cluster.h"
#include "sink/extract/plain_tables.h"
#include "sink/extract/table_script.h"
#include "stop_signal.h"
#include "typed_time.h"

namespace walsift {
namespace {

struct ExtractArguments {
  ArchiveArguments archive;
  ExtractOptions extract;
  DatabaseChoice databases;
  TableScriptOptions script;
  std::string format = "sql";
  std::string out;
  bool salvage = false;
};

void add_moment_options(Command& command, MomentChoice& moment) {
  const auto require_first = [&moment] {
    if (!moment.is_end_of_wal()) throw UsageError("--at and --before both give the moment", "Leave one out.");
  };
  const auto take_moment = [&moment, require_first](const std::string& text) {
    require_first();
    moment.lsn = parse_lsn(trim(text));
    try {
      if (!moment.lsn) moment.time = parse_typed_time(text).instant;
    } catch (const UsageError& error) {
      throw UsageError("--at " + error.cause(),
                       error.remedy() + " An LSN looks like 0/3000028, and --before takes a transaction.");
    }
  };
  command.option("--at", "TIME|LSN", take_moment,
                 "As of this moment: '20 minutes ago', '2026-03-01 09:30 CET', 0/3000028 (default: the end "
                 "of the WAL)");
  const auto take_xid = [&moment, require_first](const std::string& text) {
    require_first();
    moment.before = parse_xid_option("--before", trim(text));
  };
  command.option("--before", "XID", take_xid, "As of just before this transaction committed");
  add_timeline_option(command, moment.timeline);
}

void check_extract_arguments(const ExtractArguments& arguments, const ArchiveOptions& archive) {
  if (!arguments.extract.source.backups.given() && !names_a_repository(archive)) {
    throw UsageError(
        "the tables' rows come from a backup, and none is given",
        "Add --base-backup PATH, or name a repository of pgBackRest, WAL-G or Barman as ARCHIVE.");
  }
  require_one_database(arguments.databases, "extract");
  if (arguments.format != "sql" && (!arguments.script.into.empty() || arguments.script.data_only))
    throw UsageError("--into and --data-only are for --format sql");
  if (arguments.format != "parquet" && !arguments.out.empty())
    throw UsageError("--out is for --format parquet", "Other formats go to standard output: add > FILE.");
  if (arguments.format != "parquet") return;
  if (arguments.out.empty()) throw UsageError("--format parquet writes a folder", "Add --out DIR.");
  require_free_folder(arguments.out);
}

void print_other_objects(const OtherObjects& others) {
  std::vector<std::string> counts;
  const auto add = [&](std::size_t count, std::string_view noun, std::string_view plural = {}) {
    if (count > 0) counts.push_back(count_text(count, noun, plural));
  };
  add(others.functions, "function");
  add(others.views, "view");
  add(others.triggers, "trigger");
  add(others.rules, "rule");
  add(others.policies, "policy", "policies");
  add(others.grants, "grant");
  add(others.large_objects, "large object");
  if (!counts.empty()) fmt::print(stderr, "not in the script: {}\n", fmt::join(counts, ", "));
}

OtherObjects write_extraction(const ExtractArguments& arguments, Extraction& extraction) {
  File out = File::standard_output();
  if (arguments.format == "sql") return write_table_script(extraction, arguments.script, out);
  if (arguments.format == "json") {
    write_json_rows(extraction, out);
  } else {
    write_parquet_tables(extraction, arguments.out);
  }
  return {};
}

// A salvage can do with the backup alone.
ArchiveOptions archive_options_of(const ExtractArguments& arguments) {
  const ExtractOptions& options = arguments.extract;
  if (arguments.archive.given() || !arguments.salvage || options.source.backups.paths.empty())
    return arguments.archive.required();
  if (!options.moment.is_end_of_wal() || options.moment.timeline)
    throw UsageError("--at, --before and --timeline need an ARCHIVE", "A data directory can be one too.");
  return {};
}

std::unique_ptr<Archive> open_extract_archive(const ExtractArguments& arguments,
                                              const ArchiveOptions& options) {
  std::unique_ptr<Archive> archive;
  if (!arguments.archive.given()) return archive;
  try {
    return std::make_unique<Archive>(options);
  } catch (const Interruption&) {
    throw;
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    if (arguments.extract.source.backups.paths.empty()) throw;
    throw Error(
        error.place(), error.cause(),
        std::string(trim(error.remedy() + " If the WAL is gone, leave out ARCHIVE and pass --salvage.")));
  }
}

// Returns whether there are any.
bool print_losses(const Losses& losses, const Catalog& catalog) {
  const std::vector<std::string> lines = describe_losses(losses, catalog);
  for (const std::string& line : lines) fmt::print(stderr, "not vouched for: {}\n", printable(line));
  return !lines.empty();
}

ExitStatus extract_tables(ExtractArguments& arguments) {
  ExtractOptions& options = arguments.extract;
  ArchiveOptions archive_options = archive_options_of(arguments);
  check_extract_arguments(arguments, archive_options);
  const std::optional<File> snapshot = keep_piped_snapshot(options.source);
  DecodeReport report{TableFilter(options.tables, options.exclusions)};
  options.for_server = options.source.money_as_in_c = arguments.format == "sql";
  options.warn = [&](const std::string& warning) { report.warn_once(warning); };
  if (arguments.format == "parquet" || !is_terminal(Stream::kOutput)) {
    options.wal_progress = [&](Lsn read, Lsn end) { report.progress(read, end); };
    options.row_progress = [&](std::uint64_t done, std::uint64_t total) {
      report.load_progress(done, total);
    };
  }
  if (arguments.format == "parquet") archive_options.patience.stop = &stop_on_signal();
  archive_options.near = options.moment.lsn;
  archive_options.hints.source = [&] { return cluster_of(options.source); };
  const std::unique_ptr<Archive> archive = open_extract_archive(arguments, archive_options);
  ThreadPool pool(arguments.archive.threads);

  Extraction extraction(archive.get(), options, pool);
  const OtherObjects others = write_extraction(arguments, extraction);
  report.clear_progress();
  const DecodeSummary& summary = extraction.summary();
  if (summary.rows_with_unknowns > 0)
    report.warn(
        fmt::format("{} came without an unknown value", count_text(summary.rows_with_unknowns, "row")));
  const bool has_losses = options.salvage != nullptr && print_losses(*options.salvage, extraction.catalog());
  print_other_objects(others);
  print_times_meant(std::nullopt, options.moment.time);
  fmt::print(stderr, "{} of {} in database {}, as of {} ({})\n", count_text(summary.rows, "row"),
             count_text(extraction.tables().size(), "table"), printable(extraction.database_name()),
             extraction.moment_text(), duration_text(report.seconds()));
  return summary.complete() && !has_losses ? ExitStatus::kComplete : ExitStatus::kSomethingUnknown;
}

ExitStatus run_extract(ExtractArguments& arguments) {
  Losses losses;
  if (arguments.salvage) arguments.extract.salvage = &losses;
  try {
    return extract_tables(arguments);
  } catch (const Error& error) {
    print_losses(losses, Catalog());  // they may be the reason
    const bool is_damage = dynamic_cast<const DamageError*>(&error) != nullptr ||
                           dynamic_cast<const WalError*>(&error) != nullptr;
    if (arguments.salvage || !is_damage) throw;
    throw Error(
        error.place(), error.cause(),
        std::string(trim(error.remedy() + " Failing that, --salvage gives the rows that can be vouched "
                                          "for, and lists what cannot.")));
  }
}

}  // namespace

void add_extract_command(CommandLine& command_line) {
  const auto arguments = std::make_shared<ExtractArguments>();
  ExtractOptions& options = arguments->extract;
  Command command = command_line.add("extract", "Give tables as they stood at any moment, with no restore");
  add_archive_arguments(command, arguments->archive);
  add_backup_options(command, options.source.backups, "A base backup from before the moment");
  add_snapshot_options(command, options.source,
                       "A snapshot: it names the database, and shows how far the WAL should reach");
  add_monetary_option(command, options.source.money);
  add_database_option(command, options.source, arguments->databases,
                      "The database, by its name at the moment, if there are several");
  add_table_option(command, options.tables);
  add_exclusion_options(command, options.exclusions);
  add_moment_options(command, options.moment);
  command.choice("--format", {"sql", "json", "parquet"}, arguments->format,
                 "A psql script that makes and fills the tables, one JSON object a row, or Parquet files");
  const auto take_schema = [arguments](const std::string& name) {
    if (name.empty()) throw UsageError("--into takes the name of a schema");
    arguments->script.into = name;
  };
  command.option("--into", "SCHEMA", take_schema, "Put the tables in this schema, beside the live ones");
  command.flag("--data-only", arguments->script.data_only, "Only fill the tables, which exist");
  command.option("--out", "DIR", arguments->out, "A new or empty folder for the Parquet files");
  command.flag("--salvage", arguments->salvage,
               "Go round damage: give the rows that can be vouched for, and list what cannot");
  add_memory_option(command, options.memory);
  command.on_run([arguments] { return run_extract(*arguments); });
}

}  // namespace walsift
