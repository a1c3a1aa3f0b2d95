#include <fmt/core.h>

#include <csignal>
#include <cstdio>

#include "base/terminal.h"
#include "commands.h"
#include "dump_arguments.h"
#include "name_options.h"
#include "pg/record/rmgr_names.h"
#include "pg/version/dialect.h"
#include "rows/source/snapshot_source.h"
#include "rows/source/source_cluster.h"
#include "typed_time.h"
#include "wal/range/moment.h"

namespace walsift {
namespace {

using Task = DumpArguments::Task;

std::atomic<bool> interrupted;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

// The first Ctrl-C still lets --stats print its table; a second one ends the program.
void handle_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
  action.sa_handler = SIG_DFL;  // a closed pipe ends it quietly, even if the parent ignores the signal
  sigaction(SIGPIPE, &action, nullptr);
}

void print_note(const std::string& note) { fmt::print(stderr, "walsift: {}\n", printable(note)); }

void choose_rmgrs(std::span<const Rmgr> rmgrs, const Major& major, RecordFilter& filter) {
  if (rmgrs.size() > 1 && !dialect_of(major).combines_rmgrs) {
    print_note(fmt::format("only the last --rmgr counts, as in pg_waldump {}", major.number));
    rmgrs = rmgrs.last(1);
  }
  if (!rmgrs.empty()) filter.rmgrs.reset();
  for (const Rmgr rmgr : rmgrs) filter.rmgrs.set(static_cast<std::size_t>(rmgr));
}

void choose_tables(const std::vector<std::string>& tables, RelationNames& names) {
  for (const std::string& text : tables) {
    const TablePattern pattern = parse_table_pattern(text);
    if (!names.choose(pattern)) names.reject(pattern);
  }
}

ExitStatus read_wal(DumpArguments& arguments) {
  DumpOptions& options = arguments.options;
  options.range.polling = options.follow;
  options.interrupted = &interrupted;
  options.on_note = print_note;
  options.on_damage = [](const Error& error) { print_note(error.summary()); };
  arguments.request.needs_other_segments = options.follow || arguments.catalog.has_snapshot();

  const WalLocator locator(arguments.request);
  locator.find_files(arguments.source.archive);
  arguments.source.archive.hints = {.source = [&] { return cluster_of(arguments.catalog); },
                                    .on_note = print_note};
  arguments.source.archive.patience = {.follow = options.follow, .warn = print_note};
  Archive archive(arguments.source.required());
  locator.set_range(archive, options);
  choose_rmgrs(arguments.rmgrs, *archive.identity().major, options.filter);

  ThreadPool pool(arguments.source.threads);
  const RangeOptions& range = options.range;
  if (!options.follow) {
    const WalSource wal{archive, range.lineage, pool, DecodeOptions{}.memory};
    check_moments({.end = range.end, .since = range.since, .until = range.until},
                  snapshot_clock(arguments.catalog, wal), wal);
  }
  // A repository alone gives no names here, as the output is pg_waldump's unless the user asks for more.
  std::optional<RelationNames> names =
      arguments.catalog.given() ? read_relation_names(arguments.catalog, {}, archive, options.range, pool)
                                : std::nullopt;
  if (names) {
    choose_tables(arguments.tables, *names);
    options.names = &*names;
  }
  if (!arguments.tables.empty()) options.filter.tables = options.names;

  handle_signals();
  File out = File::standard_output();
  if (arguments.task == Task::kPages) {
    dump_pages(archive, options, pool, out);
    return ExitStatus::kComplete;
  }
  const bool is_sound = dump_records(archive, options, pool, out);
  print_times_meant(range.since, range.until);
  if (names) warn_of_doubt(*names);
  return is_sound ? ExitStatus::kComplete : ExitStatus::kFailed;
}

}  // namespace

ExitStatus run_dump(int argc, char** argv, const std::string& version) try {
  DumpArguments arguments = parse_dump_arguments(argc, argv);
  switch (arguments.task) {
    case Task::kHelp: fmt::print("{}", dump_help()); break;
    case Task::kVersion: fmt::print("{}\n", version); break;
    case Task::kListRmgrs:
      for (std::size_t id = 0; id < kBuiltinRmgrs; ++id) fmt::print("{}\n", rmgr_name(static_cast<Rmgr>(id)));
      break;
    case Task::kRecords:
    case Task::kPages: return read_wal(arguments);
  }
  return ExitStatus::kComplete;
} catch (const UsageError& error) {
  throw Error(error);  // for pg_waldump's exit status of 1
}

}  // namespace walsift
