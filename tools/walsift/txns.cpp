#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "archive_options.h"
#include "backup_options.h"
#include "base/ascii.h"
#include "base/file.h"
#include "base/human.h"
#include "catalog/source/connection.h"
#include "commands.h"
#include "decode_options.h"
#include "inspect/txns/listing.h"
#include "inspect/txns/transaction_json.h"
#include "inspect/txns/transaction_text.h"
#include "name_options.h"
#include "rows/source/source_cluster.h"
#include "typed_time.h"
#include "wal/range/resolve.h"

namespace walsift {
namespace {

constexpr std::uint64_t kSortedLimit = 20;
constexpr std::size_t kOutputPiece = 64 << 10;

// Each in the order of its enum.
std::vector<std::string> orders() { return {"lsn", "size", "rows", "duration"}; }
std::vector<std::string> outcomes() { return {"committed", "aborted", "prepared", "open"}; }
std::vector<std::string> operations() { return {"insert", "update", "delete", "truncate", "drop", "ddl"}; }

struct TxnsArguments {
  ArchiveArguments archive;
  SourceOptions source;
  ListingOptions listing;
  std::optional<std::uint64_t> limit;
  std::string order = "lsn";
  std::string format = "text";
};

template <class Enum>
Enum enum_of(const std::string& word, const std::vector<std::string>& words) {
  return static_cast<Enum>(std::ranges::find(words, word) - words.begin());
}

void take_table(TransactionFilter& filter, const std::string& text) {
  if (const std::optional<RelFile> file = parse_file(trim(text))) {
    filter.files.insert(*file);
  } else {
    filter.tables.push_back(parse_table_pattern(text));
  }
}

std::uint64_t parse_min_size(const std::string& text) {
  const std::optional<std::uint64_t> size = parse_size(text);
  if (!size) throw UsageError(fmt::format("--min-size takes a size such as 10MB, not \"{}\"", text));
  return *size;
}

// What `rows` and `extract` need in order to read the same WAL.
Advice::Source source_words(const TxnsArguments& arguments, bool has_repository) {
  const ArchiveOptions& archive = arguments.archive.archive;
  const std::optional<Timeline> timeline = arguments.listing.range.timeline;
  std::vector<std::string> words = archive.paths;
  const auto add = [&](const char* option, const std::string& value) {
    if (!value.empty()) words.insert(words.end(), {option, value});
  };
  add("--restore-command", archive.restore_command);
  add("--key-file", archive.key_file);
  add("--system-id", archive.system_id ? std::to_string(*archive.system_id) : "");
  add("--timeline", timeline ? std::to_string(*timeline) : "");
  for (const std::string& path : arguments.source.backups.paths) add("--base-backup", path);
  const std::vector<std::string> backup_words = words;
  add("--catalog", arguments.source.snapshot_path);
  const std::string dsn = arguments.source.dsn.empty() ? "" : dsn_without_password(arguments.source.dsn);
  add("--dsn", dsn);
  add("--backup", arguments.source.backups.label);
  add("--dbname", literal_database_pattern(arguments.source.database));
  return {words, dsn != arguments.source.dsn, backup_words,
          has_repository || !arguments.source.backups.paths.empty()};
}

ListingOptions listing_options(const TxnsArguments& arguments) {
  ListingOptions options = arguments.listing;
  check_range(options.range);
  options.databases = databases_to_name(arguments.source, options.databases);
  if (!options.filter.tables.empty() && !arguments.source.given() &&
      !names_a_repository(arguments.archive.archive)) {
    throw UsageError("--table needs --dsn, --catalog or --base-backup to know names",
                     "Without them, give a file's numbers, as in --table 1663/5/16384.");
  }
  options.order = enum_of<TransactionOrder>(arguments.order, orders());
  options.limit =
      arguments.limit.value_or(options.order == TransactionOrder::kEnd ? UINT64_MAX : kSortedLimit);
  return options;
}

ExitStatus run(const TxnsArguments& arguments) {
  const ListingOptions options = listing_options(arguments);
  ArchiveOptions archive_options = arguments.archive.required();
  archive_options.near = options.range.start;
  archive_options.hints.source = [&] { return cluster_of(arguments.source); };
  Archive archive(archive_options);
  warn_of_range(options.range, archive);
  ThreadPool pool(arguments.archive.threads);
  const WalSource wal = wal_source(archive, options.range.timeline, pool);
  if (const auto warning = early_time_warning(options.range, wal)) print_warning(*warning);
  TransactionListing listing(wal, arguments.source, options);
  for (const UsageError& mismatch : listing.mismatches())
    print_warning(fmt::format("{}. {}", mismatch.cause(), mismatch.remedy()));
  for (const std::string& pattern : listing.idle_exclusions())
    print_warning("nothing matches --exclude-table " + pattern);

  const bool spans_databases = listing.names() != nullptr && listing.names()->spans_databases();
  UndoRehearsal rehearsal(archive, arguments.source, spans_databases ? options.databases : DatabaseChoice(),
                          options.range.timeline, listing.end(), pool);
  const Advice advice(source_words(arguments, !archive.repositories().empty()), listing.names(),
                      listing.ddl(), rehearsal);
  TransactionText table(advice, options.filter, Palette(Stream::kOutput));
  const bool as_json = arguments.format == "json";
  Fields fields;
  Buffer text;
  bool is_empty = true;
  File out = File::standard_output();
  const std::optional<Error> damage = listing.run([&](const Transaction& transaction) {
    is_empty = false;
    if (as_json) {
      print_transaction_json(transaction, advice, fields, text);
    } else {
      table.print(transaction, text);
    }
    if (text.size() < kOutputPiece) return;
    out.write(text.bytes());
    text.clear();
  });
  if (!as_json) table.finish(text);
  if (is_empty && !as_json) text.append(listing.empty_result_text());
  if (is_empty && as_json) fmt::print(stderr, "{}", listing.empty_result_text());
  out.write(text.bytes());
  print_times_meant(options.range.since, options.range.until);
  if (listing.names() != nullptr) warn_of_doubt(*listing.names());
  if (damage) throw Error(*damage);
  check_end_of_wal(options.range, listing.names(), wal);
  return listing.may_miss_tables() ? ExitStatus::kSomethingUnknown : ExitStatus::kComplete;
}

void add_filter_options(Command& command, TransactionFilter& filter) {
  command.repeated_option(
      "--table", "PATTERN", [&filter](const std::string& text) { take_table(filter, text); },
      "Only those that changed these tables, or a file such as 1663/5/16384; may be repeated");
  command.repeated_option(
      "--exclude-table", "PATTERN",
      [&filter](const std::string& text) { filter.excluded.push_back(parse_table_pattern(text)); },
      "Not those that changed only these tables; may be repeated");
  command.choices(
      "--op", operations(),
      [&filter](const std::string& word) {
        filter.operations.insert(enum_of<Operation>(word, operations()));
      },
      "Only those that did this");
  command.choices(
      "--outcome", outcomes(),
      [&filter](const std::string& word) { filter.outcomes.insert(enum_of<Fate>(word, outcomes())); },
      "Only those that stand so");
  command.list_option(
      "--xid", "XID",
      [&filter](const std::string& text) {
        filter.xids.insert(narrow(FullXid{parse_count("--xid", text, UINT64_MAX)}));
      },
      "Only these transactions");
  command.option(
      "--min-size", "SIZE", [&filter](const std::string& text) { filter.min_size = parse_min_size(text); },
      "Only those that wrote this much WAL");
  command.option(
      "--min-rows", "N",
      [&filter](const std::string& text) { filter.min_rows = parse_count("--min-rows", text, UINT64_MAX); },
      "Only those that changed this many rows, counting by --table and --op");
}

}  // namespace

void add_txns_command(CommandLine& command_line) {
  auto arguments = std::make_shared<TxnsArguments>();
  Command command = command_line.add("txns", "List transactions, and the way back from one that lost data");
  add_archive_arguments(command, arguments->archive);
  add_name_options(command, arguments->source, arguments->listing.databases);
  add_range_options(command, arguments->listing.range);
  add_filter_options(command, arguments->listing.filter);
  command.choice("--sort", orders(), arguments->order, "In the order of their ends, or the greatest first");
  command.option(
      "--limit", "N",
      [arguments](const std::string& text) { arguments->limit = parse_count("--limit", text, UINT64_MAX); },
      fmt::format("How many to list (default: all, or {} with --sort)", kSortedLimit));
  command.choice("--format", {"text", "json"}, arguments->format, "What to print");
  command.footer(
      "WAL holds no user names. To learn who ran a transaction, look up its time or xid in the server's "
      "log.");
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace walsift
