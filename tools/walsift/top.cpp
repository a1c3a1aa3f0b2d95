#include "inspect/top/top.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "archive_options.h"
#include "base/file.h"
#include "commands.h"
#include "decode_options.h"
#include "inspect/top/top_print.h"
#include "name_options.h"
#include "rows/source/snapshot_source.h"
#include "rows/source/source_cluster.h"
#include "typed_time.h"
#include "wal/range/resolve.h"

namespace walsift {
namespace {

// In the order of TopBy.
std::vector<std::string> groupings() { return {"table", "relation", "database", "type", "transaction"}; }

struct TopArguments {
  ArchiveArguments source;
  CommitRange range;
  SourceOptions catalog;
  DatabaseChoice databases;
  std::string by = "table";
  std::string format = "text";
  std::size_t limit = TopOptions{}.limit;
};

TopOptions options_of(const TopArguments& arguments, const Archive& archive) {
  const CommitRange& range = arguments.range;
  const Lineage lineage = archive.lineage(range.timeline);
  const std::vector<std::string> words = groupings();
  return {.range = {.lineage = lineage,
                    .start = std::max(range.start.value_or(Lsn{}), archive.begin(lineage)),
                    .end = range.end.value_or(kMaxLsn),
                    .since = range.since,
                    .until = range.until},
          .by = static_cast<TopBy>(std::ranges::find(words, arguments.by) - words.begin()),
          .limit = arguments.limit};
}

ExitStatus run(const TopArguments& arguments) {
  check_range(arguments.range);
  ArchiveOptions archive_options = arguments.source.required();
  archive_options.near = arguments.range.start;
  archive_options.hints.source = [&] { return cluster_of(arguments.catalog); };
  const Archive archive(archive_options);
  warn_of_range(arguments.range, archive);
  ThreadPool pool(arguments.source.threads);
  const WalSource wal = wal_source(archive, arguments.range.timeline, pool);
  check_moments(arguments.range, snapshot_clock(arguments.catalog, wal), wal);
  if (const auto warning = early_time_warning(arguments.range, wal)) print_warning(*warning);
  TopOptions options = options_of(arguments, archive);
  const std::optional<RelationNames> names =
      read_relation_names(arguments.catalog, databases_to_name(arguments.catalog, arguments.databases),
                          archive, options.range, pool);
  if (names) options.names = &*names;

  const TopReport report = measure_wal(archive, options, pool);
  Buffer text;
  if (arguments.format == "json") {
    print_top_json(report, arguments.by, text);
  } else {
    print_top_text(report, arguments.by, Palette(Stream::kOutput), text);
  }
  File::standard_output().write(text.bytes());
  print_times_meant(arguments.range.since, arguments.range.until);
  if (names) warn_of_doubt(*names);
  for (const Error& damage : report.damage) {
    fmt::print(stderr, "walsift: not counted: {}\n", printable(damage.summary()));
  }
  check_end_of_wal(arguments.range, options.names, wal);
  return report.damage.empty() ? ExitStatus::kComplete : ExitStatus::kFailed;
}

}  // namespace

void add_top_command(CommandLine& command_line) {
  auto arguments = std::make_shared<TopArguments>();
  Command command = command_line.add("top", "Show what wrote the WAL, and when");
  add_archive_arguments(command, arguments->source);
  add_name_options(command, arguments->catalog, arguments->databases);
  command.choice("--by", groupings(), arguments->by,
                 "What to rank; a table includes its indexes and TOAST, a relation does not");
  command.option(
      "--limit", "N",
      [arguments](const std::string& text) { arguments->limit = parse_count("--limit", text, UINT32_MAX); },
      fmt::format("How many to list (default {})", arguments->limit));
  add_range_options(command, arguments->range);
  command.choice("--format", {"text", "json"}, arguments->format, "What to print");
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace walsift
