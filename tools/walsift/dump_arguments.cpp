#include "dump_arguments.h"

#include <fmt/core.h>
#include <getopt.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <ranges>

#include "base/ascii.h"
#include "base/human.h"
#include "commands.h"
#include "pg/record/rmgr_names.h"
#include "typed_time.h"
#include "usage_mistakes.h"

namespace walsift {
namespace {

using Task = DumpArguments::Task;
using Arguments = DumpArguments;

constexpr const char* kSeeHelp = "See `walsift dump --help`.";

// Thrown without the option's name, which the caller adds.
[[noreturn]] void reject(std::string_view expected, const char* value) {
  throw Error(fmt::format("takes {}, not \"{}\"", expected, value));
}

// NOLINTBEGIN(cert-err34-c): sscanf accepts exactly what pg_waldump accepts.

std::optional<Lsn> to_lsn(const char* value) {
  unsigned high = 0;
  unsigned low = 0;
  if (std::sscanf(value, "%X/%X", &high, &low) != 2) reject("an LSN such as 0/1A2B3C4", value);
  if (high == 0 && low == 0) return std::nullopt;
  return Lsn{std::uint64_t{high} << 32 | low};
}

std::uint32_t to_unsigned(const char* value) {
  unsigned number = 0;
  if (std::sscanf(value, "%u", &number) != 1) reject("a number", value);
  return number;
}

std::optional<std::uint64_t> to_limit(const char* value) {
  std::int64_t limit = 0;
  if (std::sscanf(value, "%" SCNd64, &limit) != 1) reject("a number", value);
  return limit > 0 ? std::optional(static_cast<std::uint64_t>(limit)) : std::nullopt;
}

RelFile to_file(const char* value) {
  unsigned tablespace = 0;
  unsigned database = 0;
  unsigned number = 0;
  if (std::sscanf(value, "%u/%u/%u", &tablespace, &database, &number) != 3 || tablespace == 0 ||
      number == 0) {
    reject("a tablespace, a database and a file number, such as 1663/5/16384", value);
  }
  return {Oid{tablespace}, Oid{database}, Oid{number}};
}

// NOLINTEND(cert-err34-c)

std::uint32_t to_block(const char* value) {
  const std::uint32_t block = to_unsigned(value);
  if (block == UINT32_MAX) reject("a block number", value);
  return block;
}

// With `base` 0, a leading 0x means hexadecimal and a leading 0 octal.
std::uint64_t to_positive(const char* value, std::uint64_t max, int base = 10) {
  char* end = nullptr;
  const std::uint64_t number = std::strtoull(value, &end, base);
  if (!trim(end).empty() || number == 0 || number > max)
    reject(fmt::format("a number from 1 to {}", max), value);
  return number;
}

Fork to_fork(const char* value) {
  for (const Fork fork : {Fork::kMain, Fork::kFreeSpace, Fork::kVisibility, Fork::kInit}) {
    if (fork_name(fork) == value) return fork;
  }
  reject("main, fsm, vm or init", value);
}

void take_rmgr(Arguments& arguments, const char* value) {
  if (to_lower(value) == "list") {
    arguments.task = Task::kListRmgrs;
  } else if (const std::optional<Rmgr> rmgr = find_rmgr(value)) {
    arguments.rmgrs.push_back(*rmgr);
  } else {
    reject("a name that --rmgr=list shows, or custom128 to custom255", value);
  }
}

void take_stats(Arguments& arguments, const char* value) {
  const std::string_view detail = value != nullptr ? value : "rmgr";
  if (detail != "rmgr" && detail != "record") reject("rmgr or record", value);
  arguments.options.statistics =
      detail == "rmgr" ? Statistics::Detail::kRmgr : Statistics::Detail::kRecordType;
}

void take_format(Arguments& arguments, const char* value) {
  const std::string_view format = value;
  if (format != "text" && format != "json") reject("text or json", value);
  arguments.options.json = format == "json";
}

struct Option {
  char letter;  // 0 if it has none
  const char* name;
  std::string_view value;  // as the help shows it: "", "=X", or "[=X]" if it may be left out
  std::string_view help;
  void (*take)(Arguments& arguments, const char* value);
};

// clang-format off
constexpr auto kPgWaldumpOptions = std::to_array<Option>({
  {'p', "path", "=PATH", "Where the WAL is (default: ., ./pg_wal, $PGDATA/pg_wal)",
   [](Arguments& a, const char* value) { a.request.path = value; }},
  {'s', "start", "=LSN", "Start at the first record from here on",
   [](Arguments& a, const char* value) { a.request.start = to_lsn(value); }},
  {'e', "end", "=LSN", "Stop before the first record that reaches beyond this",
   [](Arguments& a, const char* value) { a.request.end = to_lsn(value); }},
  {'t', "timeline", "=N", "The timeline, unless a segment's name gives it",
   [](Arguments& a, const char* value) {
     a.request.timeline = static_cast<Timeline>(to_positive(value, UINT32_MAX, 0));
   }},
  {'n', "limit", "=N", "Stop after N records",
   [](Arguments& a, const char* value) { a.options.limit = to_limit(value); }},
  {'f', "follow", "", "At the end of the WAL, wait for more",
   [](Arguments& a, const char*) { a.options.follow = true; }},
  {'r', "rmgr", "=NAME", "Only this resource manager's records; --rmgr=list names them", take_rmgr},
  {'x', "xid", "=XID", "Only this transaction's records",
   [](Arguments& a, const char* value) { a.options.filter.xid = Xid{to_unsigned(value)}; }},
  {'R', "relation", "=T/D/R", "Only records with a block in this tablespace/database/file",
   [](Arguments& a, const char* value) { a.options.filter.file = to_file(value); }},
  {'B', "block", "=N", "With --relation, only records with this block",
   [](Arguments& a, const char* value) { a.options.filter.block = to_block(value); }},
  {'F', "fork", "=FORK", "Only records with a block in this fork: main, fsm, vm or init",
   [](Arguments& a, const char* value) { a.options.filter.fork = to_fork(value); }},
  {'w', "fullpage", "", "Only records with a page image",
   [](Arguments& a, const char*) { a.options.filter.with_image = true; }},
  {'b', "bkp-details", "", "Give each block a line, with details of its image",
   [](Arguments& a, const char*) { a.options.block_details = true; }},
  {'z', "stats", "[=record]", "Print totals by resource manager, or by record type", take_stats},
  {'q', "quiet", "", "Print nothing but errors", [](Arguments& a, const char*) { a.options.quiet = true; }},
  {0, "save-fullpage", "=DIR", "Write each page image to a file in this new or empty folder",
   [](Arguments& a, const char* value) { a.options.image_folder = value; }},
  {'V', "version", "", "Print the version", [](Arguments& a, const char*) { a.task = Task::kVersion; }},
  {'h', "help", "", "Print this help", [](Arguments& a, const char*) { a.task = Task::kHelp; }},
});

constexpr auto kOwnOptions = std::to_array<Option>({
  {0, "format", "=text|json", "With json, one object a line", take_format},
  {0, "catalog", "=FILE", "Name tables and indexes, from this snapshot",
   [](Arguments& a, const char* value) { a.catalog.snapshot_path = value; }},
  {0, "dsn", "=DSN", "Take that snapshot now, from this server",
   [](Arguments& a, const char* value) { a.catalog.dsn = value; }},
  {0, "table", "=PATTERN", "With names, only records of these tables, their indexes and TOAST; repeats",
   [](Arguments& a, const char* value) { a.tables.emplace_back(value); }},
  {0, "since", "=TIME", "Start at the first commit at or after this time, such as '20 minutes ago'",
   [](Arguments& a, const char* value) { a.options.range.since = parse_typed_time(value).instant; }},
  {0, "until", "=TIME", "Stop before the first commit at or after this time",
   [](Arguments& a, const char* value) { a.options.range.until = parse_typed_time(value).instant; }},
  {0, "pages", "", "Print the headers of segments and pages, not records",
   [](Arguments& a, const char*) { a.task = Task::kPages; }},
  {0, "keep-going", "", "Report damage, and go on at the next sound record",
   [](Arguments& a, const char*) { a.options.keep_going = true; }},
  {0, "restore-command", "=COMMAND", "Fetch file %f to path %p with this shell command, as a server would",
   [](Arguments& a, const char* value) { a.source.archive.restore_command = value; }},
  {0, "key-file", "=FILE", "Holds the passphrase or key of an encrypted repository",
   [](Arguments& a, const char* value) { a.source.archive.key_file = value; }},
  {0, "system-id", "=ID", "The cluster to read, if the archive holds several",
   [](Arguments& a, const char* value) { a.source.archive.system_id = to_positive(value, UINT64_MAX); }},
  {0, "no-cache", "", "Neither use nor keep the WAL index in ~/.cache/walsift",
   [](Arguments& a, const char*) { a.source.no_cache = true; }},
  {0, "threads", "=N", "Threads to use (default: one per core)",
   [](Arguments& a, const char* value) { a.source.threads = static_cast<unsigned>(to_positive(value, 1024)); }},
});
// clang-format on

// Abbreviations that pg_waldump accepts, and that the further options would make ambiguous.
constexpr auto kAbbreviations = std::to_array<std::pair<const char*, char>>(
    {{"for", 'F'}, {"p", 'p'}, {"pa", 'p'}, {"re", 'R'}, {"t", 't'}});

// The options in the forms that getopt_long wants.
class OptionTable {
 public:
  OptionTable() {
    for (const Option& each : kPgWaldumpOptions) add(each);
    for (const Option& each : kOwnOptions) add(each);
    for (const auto& [name, letter] : kAbbreviations)
      long_.push_back({name, required_argument, nullptr, letter});
    long_.push_back({});
  }

  // Null at the end. Throws for an option that does not exist, or whose value is missing.
  const Option* next(int argc, char** argv) const {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs yet.
    const int code = getopt_long(argc, argv, short_.c_str(), long_.data(), nullptr);
    if (code == -1) return nullptr;
    if (code == ':') throw Error(fmt::format("--{} needs a value", find(optopt)->name), kSeeHelp);
    if (code != '?') return find(code);
    if (optopt == '?') return find('h');
    if (optopt == 0) reject_long(argv[optind - 1]);
    if (const Option* const known = find(optopt))
      throw Error(fmt::format("--{} takes no value", known->name), kSeeHelp);
    throw Error(fmt::format("there is no option -{}", static_cast<char>(optopt)), kSeeHelp);
  }

 private:
  void add(const Option& each) {
    constexpr int kFirstLongCode = 256;
    const bool needs_value = each.value.starts_with('=');
    const int kind = needs_value ? required_argument : (each.value.empty() ? no_argument : optional_argument);
    const int code = each.letter != 0 ? each.letter : kFirstLongCode + static_cast<int>(long_.size());
    options_.push_back(&each);
    long_.push_back({each.name, kind, nullptr, code});
    if (each.letter != 0) short_ += each.letter;
    if (each.letter != 0 && needs_value) short_ += ':';
  }

  const Option* find(int code) const {
    for (std::size_t i = 0; i < options_.size(); ++i) {
      if (long_[i].val == code) return options_[i];
    }
    return nullptr;
  }

  [[noreturn]] void reject_long(std::string_view typed) const {
    typed = typed.substr(0, typed.find('='));
    std::vector<std::string> names;
    for (const Option* each : options_) names.push_back(fmt::format("--{}", each->name));
    const bool is_ambiguous =
        std::ranges::any_of(names, [&](const auto& name) { return name.starts_with(typed); });
    if (is_ambiguous) throw Error(fmt::format("{} could be more than one option", typed), kSeeHelp);
    const std::optional<std::string> nearest = nearest_name(typed, names);
    throw Error(fmt::format("there is no option {}", typed),
                nearest ? fmt::format("Did you mean {}?", *nearest) : kSeeHelp);
  }

  std::vector<const Option*> options_;
  std::vector<option> long_;
  std::string short_ = ":";
};

void check_combination(const Arguments& arguments) {
  const DumpOptions& options = arguments.options;
  if (options.filter.block && !options.filter.file) throw Error("--block needs --relation", kSeeHelp);
  if (!arguments.tables.empty() && !arguments.catalog.has_snapshot()) {
    throw Error("--table needs --catalog or --dsn",
                "Make the file with `walsift snapshot`, or use --relation.");
  }
  if (!arguments.catalog.snapshot_path.empty() && !arguments.catalog.dsn.empty())
    throw Error("--catalog and --dsn both give a snapshot", "Leave one out.");
  if (options.follow && arguments.catalog.has_snapshot()) {
    throw Error(fmt::format("{} does not go with --follow, since names may change in WAL that is yet to come",
                            arguments.catalog.dsn.empty() ? "--catalog" : "--dsn"),
                "Follow one file with --relation, or rows with `walsift rows`.");
  }
  if (arguments.task == Task::kPages &&
      (options.follow || options.statistics || options.range.since || options.range.until)) {
    throw Error("--pages does not go with --follow, --stats, --since or --until", kSeeHelp);
  }
}

std::string help_lines(std::span<const Option> options) {
  std::string text;
  for (const Option& each : options) {
    const std::string letter = each.letter != 0 ? fmt::format("-{},", each.letter) : "";
    text += fmt::format("  {:3} {:26} {}\n", letter, fmt::format("--{}{}", each.name, each.value), each.help);
  }
  return text;
}

OptionSpec spec_of(const Option& option) {
  OptionSpec spec{
      .name = fmt::format("--{}", option.name), .letter = option.letter, .help = std::string(option.help)};
  spec.value_is_optional = option.value.starts_with('[');
  if (!option.value.empty()) spec.value = option.value.substr(option.value.find('=') + 1);
  if (spec.value_is_optional) spec.value.pop_back();
  if (spec.value != to_lower(spec.value)) return spec;
  for (const auto word : std::views::split(spec.value, '|'))
    spec.choices.emplace_back(word.begin(), word.end());
  return spec;
}

}  // namespace

CommandSpec dump_spec() {
  CommandSpec spec{
      .name = "dump",
      .description = "Print WAL records as pg_waldump does, or as JSON",
      .operands = "[STARTSEG [ENDSEG] | ARCHIVE...]",
      .operands_help =
          "The first and last segment as for pg_waldump, or folders, tar files and segment files"};
  for (const Option& each : kPgWaldumpOptions) spec.options.push_back(spec_of(each));
  for (const Option& each : kOwnOptions) spec.options.push_back(spec_of(each));
  for (OptionSpec& each : spec.options) each.repeats = each.name == "--rmgr" || each.name == "--table";
  return spec;
}

DumpArguments parse_dump_arguments(int argc, char** argv) {
  if (argc <= 1)
    throw Error("no WAL was named", "Name a folder of WAL or a segment, or see `walsift dump --help`.");
  const OptionTable table;
  DumpArguments arguments;
  while (const Option* const option = table.next(argc, argv)) {
    if (optarg != nullptr)
      check_option_value(spec_of(*option), optarg, std::vector<std::string>(argv + optind, argv + argc));
    try {
      option->take(arguments, optarg);
    } catch (const Error& error) {
      throw Error(fmt::format("--{} {}", option->name, error.cause()), error.remedy());
    }
    if (arguments.task != Task::kRecords && arguments.task != Task::kPages) return arguments;
  }
  arguments.request.operands.assign(argv + optind, argv + argc);
  for (const std::string& path : arguments.request.operands) check_is_path("ARCHIVE", path);
  check_combination(arguments);
  return arguments;
}

std::string dump_help() {
  return fmt::format(
      "Prints WAL records exactly as the pg_waldump of their major does, or as JSON.\n"
      "Usage: walsift dump [OPTIONS] [STARTSEG [ENDSEG]]\n"
      "       walsift dump [OPTIONS] ARCHIVE...\n\n"
      "Options of pg_waldump:\n{}\nFurther options:\n{}",
      help_lines(kPgWaldumpOptions), help_lines(kOwnOptions));
}

}  // namespace walsift
