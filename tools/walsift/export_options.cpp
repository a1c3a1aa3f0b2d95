#include "export_options.h"

#include <fmt/core.h>
#include <grp.h>

#include <charconv>
#include <cmath>

#include "base/ascii.h"
#include "base/duration.h"
#include "log_option.h"
#include "rows/source/source_cluster.h"
#include "sink/columnar/hash_key.h"
#include "sink/export/database_folders.h"
#include "sink/export/manifest_reader.h"
#include "stop_signal.h"

namespace walsift {
namespace {

double parse_interval(const std::string& given) {
  const std::string_view text = trim(given);
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seconds);
  if (error != std::errc{} || end != text.end() || !std::isfinite(seconds) || seconds < 0) {
    throw UsageError(fmt::format("--interval takes a number of seconds, not \"{}\"", given));
  }
  return seconds;
}

double parse_seconds(std::string_view option, const std::string& text) {
  if (const std::optional<double> seconds = parse_duration(text)) return *seconds;
  throw UsageError(fmt::format("{} takes a duration, not \"{}\"", option, text),
                   "Write it as 90s, 15min or 1h.");
}

gid_t parse_group(const std::string& given) {
  const std::string name(trim(given));
  if (const group* const found = ::getgrnam(name.c_str()))
    return found->gr_gid;  // NOLINT(concurrency-mt-unsafe)
  gid_t number = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  if (error == std::errc{} && end == name.data() + name.size()) return number;
  throw UsageError(fmt::format("--read-group: there is no group \"{}\"", name));
}

// Of several databases, that of the one which is furthest behind.
std::optional<Lsn> oldest_restart(const std::string& folder) {
  const std::optional<ScoutedCluster> cluster = scouted_cluster_of(folder);
  if (!cluster) return restart_of_export(folder);
  Lsn oldest = cluster->restart;
  for (const DatabaseExport& database : list_database_folders(folder)) {
    if (database.finished_by.empty())
      oldest = std::min(oldest, restart_of_export(database.path).value_or(oldest));
  }
  return oldest;
}

Command::Take append_to(std::vector<std::string>& values) {
  return [&values](const std::string& value) { values.emplace_back(trim(value)); };
}

std::shared_ptr<const Designs> designs_of(const ExportArguments& arguments) {
  HashKey::of_process();
  if (!arguments.designs) return nullptr;
  Designs designs{
      .tables = *arguments.designs, .for_parquet = arguments.format == "parquet", .warn = print_warning};
  for (const std::string& entry : arguments.reload)
    designs.reloaded.push_back(parse_table_entry(entry, "--reload").pattern);
  return std::make_shared<const Designs>(std::move(designs));
}

}  // namespace

ExportOptions ExportArguments::prepare(double following_interval) {
  if (decoding.decode.follow) prefer_timed_log();
  // A relative time counts from the run that began the export.
  if (decoding.since_is_relative && !folder.empty() && path_exists(Folder(folder).manifest())) {
    if (const auto first = ManifestReader(Folder(folder)).manifest().settings.since)
      decoding.decode.range.since = first;
  }
  ExportOptions options{
      .folder = folder,
      .format = format,
      .filter = decoding.prepare(source.archive),
      .mapping = {.as_string = as_string, .mark_unknown = on_unknown == "mark", .designs = designs_of(*this)},
      .reload = reload,
      .decode = decoding.decode};
  if (interval || options.decode.follow) {
    options.interval = std::chrono::duration<double>(interval.value_or(following_interval));
  }
  if (file_age && options.decode.follow) options.file_age = {std::chrono::duration<double>(*file_age)};
  if (interval) options.load_interval = options.interval;
  options.decode.stop = &stop_on_signal();
  return options;
}

ArchiveOptions ExportArguments::archive_options() const {
  ArchiveOptions options = source.required();
  if (!options.restore_command.empty()) options.near = oldest_restart(folder);
  if (!options.near) options.near = decoding.decode.range.start;
  options.patience.follow = decoding.decode.follow;
  options.patience.stop = &stop_on_signal();
  options.hints.source = [this] {
    const std::optional<ScoutedCluster> several = scouted_cluster_of(folder);
    const std::optional<std::uint64_t> saved = several ? several->system_id : cluster_of_export(folder);
    return saved ? saved : cluster_of(decoding.decode.source);
  };
  return options;
}

bool ExportArguments::has_several_databases() const {
  return decoding.databases.spans_databases() || has_database_folders(folder);
}

void add_export_options(Command& command, ExportArguments& arguments) {
  add_archive_arguments(command, arguments.source);
  command.option("--out", "DIR", arguments.folder, "The export's folder; one that exists is continued");
  add_decode_options(command, arguments.decoding,
                     "The database; with a pattern like 'tenant_*', or repeated, each gets a folder");
  command.flag("--initial-load", arguments.decoding.decode.initial_load,
               "Begin with the rows that the base backup holds");
  command.repeated_option("--reload", "TABLE", append_to(arguments.reload),
                          "Replace this table's rows by the base backup's; may be repeated");
  command.repeated_option("--as-string", "TABLE.COLUMN", append_to(arguments.as_string),
                          "Export this column as PostgreSQL's text; may be repeated");
  command.choice("--on-unknown", {"stop", "mark"}, arguments.on_unknown,
                 "At a value that cannot be known: stop, or name its column in `_unknown`");
  command.flag("--follow", arguments.decoding.decode.follow, "Wait for more WAL, until SIGTERM or Ctrl-C");
  command.option(
      "--interval", "SECONDS",
      [&arguments](const std::string& text) { arguments.interval = parse_interval(text); },
      "Publish what is new this often");
  command.option(
      "--file-age", "DURATION",
      [&arguments](const std::string& text) { arguments.file_age = parse_seconds("--file-age", text); },
      "With --follow, merge small batches for this long before their table's folder gets them (0 for never)");
  command.designs([&arguments](const std::vector<TableDesign>& designs) { arguments.designs = designs; });
  command.option("--metrics", "FILE", arguments.metrics_path, "Keep lag and counts here, for Prometheus");
  command.option(
      "--max-silence", "DURATION",
      [&arguments](const std::string& text) { arguments.max_silence = parse_seconds("--max-silence", text); },
      "With --follow, warn when no WAL has come for this long (default 10min; 0 for never)");
  command.option(
      "--read-group", "GROUP",
      [&arguments](const std::string& text) { arguments.read_group = parse_group(text); },
      "Let this group read the tables and the manifest, but not the state");
  add_log_option(command);
}

}  // namespace walsift
