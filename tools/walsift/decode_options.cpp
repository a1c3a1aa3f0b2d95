#include "decode_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "archive_options.h"
#include "backup_options.h"
#include "base/ascii.h"
#include "base/human.h"
#include "base/log.h"
#include "base/terminal.h"
#include "pg/time.h"
#include "rows/filter/published.h"
#include "rows/source/snapshot_source.h"
#include "typed_time.h"

namespace walsift {
namespace {

constexpr std::uint64_t kMinMemory = 64 << 10;

void add_lsn_option(Command& command, const std::string& name, std::optional<Lsn>& target,
                    const std::string& help) {
  const auto take = [name, &target](const std::string& text) {
    target = parse_lsn(trim(text));
    if (target) return;
    throw UsageError(
        fmt::format("{} takes an LSN, not \"{}\"", name, text),
        looks_like_time(text) ? "For a time, use --since or --until." : "An LSN looks like 0/3000028.");
  };
  command.option(name, "LSN", take, help);
}

void add_time_option(Command& command, const std::string& name, std::optional<Timestamp>& target,
                     bool* is_relative, const std::string& help) {
  const auto take = [name, &target, is_relative](const std::string& text) {
    try {
      const TypedTime time = parse_typed_time(text);
      target = time.instant;
      if (is_relative != nullptr) *is_relative = time.is_relative;
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{} {}", name, error.cause()), error.remedy());
    }
  };
  command.option(name, "TIME", take, help);
}

std::size_t memory_size(const std::string& text) {
  const std::optional<std::uint64_t> size = parse_size(text);
  if (!size || *size < kMinMemory) {
    throw UsageError(
        fmt::format("--memory takes a size of at least {}, not \"{}\"", size_text(kMinMemory), text),
        "Give the unit too, as in 512MB or 2GB.");
  }
  return *size;
}

}  // namespace

TableFilter DecodeArguments::prepare(const ArchiveOptions& archive) {
  if (!decode.source.given() && !names_a_repository(archive)) {
    throw UsageError("the tables' definitions are missing",
                     "Add --dsn DSN, --catalog FILE (from `walsift snapshot`) or --base-backup PATH.");
  }
  check_range(decode.range);
  if (!publications.empty()) require_one_database(databases, "--publication");
  TableFilter filter(tables, exclusions, read_publications(decode.source, publications));
  decode.selection = filter.selection();
  return filter;
}

void check_range(const CommitRange& range) {
  if (range.start && range.end && *range.start > *range.end) {
    throw UsageError(fmt::format("--start {} is after --end {}", range.start->text(), range.end->text()));
  }
  if (range.since && range.until && *range.since > *range.until) {
    throw UsageError(fmt::format("--since {} is after --until {}", timestamp_text(*range.since),
                                 timestamp_text(*range.until)));
  }
}

void add_snapshot_options(Command& command, SourceOptions& source, const std::string& catalog_help) {
  const auto take_into = [&source](std::string& target) {
    return [&source, &target](const std::string& text) {
      if (source.has_snapshot())
        throw UsageError("--catalog and --dsn both give a snapshot", "Leave one out.");
      target = text;
    };
  };
  command.option("--catalog", "FILE", take_into(source.snapshot_path), catalog_help);
  command.option("--dsn", "DSN", take_into(source.dsn),
                 "Take that snapshot now, from this server; as psql takes it");
}

// An xid with an epoch, as pg_current_xact_id() prints it, is fine too.
Xid parse_xid_option(std::string_view option, std::string_view text) {
  std::uint64_t xid = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), xid);
  if (error != std::errc{} || end != text.end()) {
    throw UsageError(fmt::format("{} takes a transaction's number, not \"{}\"", option, text),
                     "`walsift txns` lists the transactions.");
  }
  return narrow(FullXid{xid});
}

std::optional<File> keep_piped_snapshot(SourceOptions& source) {
  if (!source.has_snapshot() || can_reload_snapshot(source)) return std::nullopt;
  File copy = File::temporary();
  copy.write(to_bytes(read_file(source.snapshot_path)));
  source.snapshot_path = fmt::format("/proc/self/fd/{}", copy.descriptor());
  return copy;
}

void add_monetary_option(Command& command, std::optional<MoneyFormat>& target) {
  const auto take = [&target](const std::string& locale) {
    target = money_format_of(trim(locale));
    if (target->digits) return;
    throw UsageError(fmt::format("--lc-monetary does not know the locale \"{}\"", locale),
                     "Name one with as many decimals: ja_JP has none, de_DE two and ar_KW three. C gives "
                     "dollars.");
  };
  command.option("--lc-monetary", "LOCALE", take,
                 "The application's lc_monetary, if the snapshot or the backup does not show it");
}

void add_source_options(Command& command, SourceOptions& source) {
  add_snapshot_options(command, source, "The snapshot that `walsift snapshot` wrote");
  add_backup_options(command, source.backups,
                     "A base backup: the source of the catalog and of old large values");
  add_monetary_option(command, source.money);
  command.flag("--trust-catalog", source.trust_catalog,
               "Go on although WAL between the snapshot and the range is missing");
}

void add_database_option(Command& command, SourceOptions& source, DatabaseChoice& databases,
                         const std::string& help) {
  const auto take = [&source, &databases](const std::string& text) {
    if (!text.empty()) databases.add(text);
    source.database = databases.only_name().value_or("");
  };
  command.repeated_option("--dbname", "NAME", take, help);
}

void require_one_database(const DatabaseChoice& databases, std::string_view subject) {
  if (!databases.spans_databases()) return;
  throw UsageError(fmt::format("{} is for one database, but --dbname may mean several", subject),
                   "Run it once for each, with one name. For a * or ? in a name, write \\* or \\?.");
}

void add_range_options(Command& command, CommitRange& range, bool* since_is_relative) {
  add_lsn_option(command, "--start", range.start, "Begin with the first commit at or after this LSN");
  add_lsn_option(command, "--end", range.end, "Stop before the first commit at or after this LSN");
  add_time_option(command, "--since", range.since, since_is_relative,
                  "Begin with the first commit at or after this time: '20 minutes ago', 'yesterday 15:00', "
                  "'2026-03-01 09:30 CET'; in UTC unless it has a zone");
  add_time_option(command, "--until", range.until, nullptr,
                  "Stop before the first commit at or after this time");
  add_timeline_option(command, range.timeline);
}

void add_table_option(Command& command, std::vector<std::string>& entries) {
  command.repeated_option(
      "--table", "ENTRY", [&entries](const std::string& entry) { entries.push_back(entry); },
      "Only these tables: 'public.*', or 'orders (id, status) WHERE (region = 1)'; may be repeated");
}

void add_exclusion_options(Command& command, ExclusionList& exclusions) {
  command.repeated_option(
      "--exclude-table", "PATTERN",
      [&exclusions](const std::string& text) { exclusions.tables.push_back(text); },
      "Not these tables, such as 'staging.*'; may be repeated");
  command.repeated_option(
      "--exclude-column", "PATTERN",
      [&exclusions](const std::string& text) { exclusions.columns.push_back(text); },
      "No value of these columns: public.users.email, or '*.*.ssn'; may be repeated");
}

void add_memory_option(Command& command, std::size_t& memory) {
  command.option(
      "--memory", "SIZE", [&memory](const std::string& text) { memory = memory_size(text); },
      "Spill to $TMPDIR beyond this much memory (default 512MB)");
}

void add_decode_options(Command& command, DecodeArguments& arguments, const std::string& database_help) {
  add_source_options(command, arguments.decode.source);
  add_database_option(command, arguments.decode.source, arguments.databases, database_help);
  add_range_options(command, arguments.decode.range, &arguments.since_is_relative);
  add_table_option(command, arguments.tables);
  add_exclusion_options(command, arguments.exclusions);
  command.repeated_option(
      "--publication", "NAME",
      [&arguments](const std::string& name) { arguments.publications.push_back(name); },
      "The tables, columns and row filters of a publication in the snapshot; may be repeated");
  add_memory_option(command, arguments.decode.memory);
}

void print_warning(std::string_view message) { log_warning("warning", message); }

void DecodeReport::listen_to(DecodeOptions& options) {
  following_ = options.follow;
  options.warn = [this](const std::string& warning) { warn_once(warning); };
}

void DecodeReport::begin(const DecodeStart& start) {
  if (start.range_warning) warn_once(*start.range_warning);
  if (following_) warn_of_commits_left_out(start.commits_left_out, start.start);
  for (const auto& table : start.selected) filter_.plan(*table);
  // The table may be created later, so this cannot be an error until the end, which may be hours away.
  for (const auto& [name, suggestion] : filter_.unmatched()) {
    if (following_ || !suggestion.empty())
      warn_once(
          std::string(trim(fmt::format("no table matches --table {} at the start. {}", name, suggestion))));
  }
  for (const auto& [name, suggestion] : filter_.unmatched_exclusions()) {
    if (following_)
      warn_once(std::string(trim(fmt::format("nothing matches {} at the start. {}", name, suggestion))));
  }
}

void DecodeReport::progress(Lsn read, Lsn end) {
  if (!first_read_ || read <= *first_read_) {
    first_read_ = read;
    began_reading_ = seconds();
    return;
  }
  if (!progress_due()) return;
  const std::uint64_t done = read - *first_read_;
  const std::uint64_t total = end > read && end != kMaxLsn ? end - *first_read_ : 0;
  const double rate = static_cast<double>(done) / (seconds() - began_reading_);
  std::string text = fmt::format("{}  {}/s", read.text(), size_text(static_cast<std::uint64_t>(rate)));
  if (total > 0) text += fmt::format(", {} left", duration_text(static_cast<double>(total - done) / rate));
  show_progress(done, total, text);
}

void DecodeReport::load_progress(std::uint64_t done, std::uint64_t total) {
  if (!first_loaded_ || done < first_loaded_->second) first_loaded_ = {seconds(), done};
  if (!progress_due()) return;
  std::string text = fmt::format("{} of {} loaded from the backup", size_text(done), size_text(total));
  if (const auto [since, before] = *first_loaded_; done > before) {
    const double left =
        (seconds() - since) * static_cast<double>(total - done) / static_cast<double>(done - before);
    text += fmt::format(", {} left", duration_text(left));
  }
  show_progress(done, total, text);
}

bool DecodeReport::progress_due() const {
  static const bool kIsSeen = is_terminal(Stream::kError);
  return kIsSeen && seconds() >= next_progress_ && log_format() != LogFormat::kJson &&
         LogScope::current().empty();
}

void DecodeReport::show_progress(std::uint64_t done, std::uint64_t total, std::string_view text) {
  if (!progress_due()) return;
  next_progress_ = seconds() + 0.1;
  std::string bar;
  if (total > 0) {
    const double share = std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
    bar = fmt::format("[{:<20}] {:3.0f}%  ", std::string(static_cast<std::size_t>(20 * share), '#'),
                      100 * share);
  }
  fmt::print(stderr, "\r{}{}\x1b[K", bar, text);
  progress_shown_ = true;
}

void DecodeReport::clear_progress() {
  if (std::exchange(progress_shown_, false)) static_cast<void>(std::fputs("\r\x1b[K", stderr));
}

void DecodeReport::warn(std::string_view message) {
  clear_progress();
  print_warning(message);
}

void DecodeReport::warn_once(const std::string& message) {
  if (told_.insert(message).second) warn(message);
}

void DecodeReport::warn_if_following(const std::string& message) {
  if (following_) warn_once(message);
}

void DecodeReport::warn_of_commits_left_out(std::uint64_t count, Lsn start) {
  if (count == 0) return;
  warn_once(fmt::format("left out {} before the start at {}; --start goes back further",
                        count_text(count, "commit"), start.text()));
}

// One entry among several may well be for a table that this range does not have.
void DecodeReport::report_unmatched() {
  for (const auto& [name, suggestion] : filter_.unmatched_exclusions())
    warn_once(std::string(trim(fmt::format("nothing matches {}. {}", name, suggestion))));
  for (const auto& [name, suggestion] : filter_.unmatched()) {
    const std::string cause = fmt::format("no table matches --table {}", name);
    if (filter_.matches_nothing()) throw UsageError(cause, suggestion);
    warn(trim(fmt::format("{}. {}", cause, suggestion)));
  }
}

ExitStatus DecodeReport::finish(const DecodeSummary& summary) {
  clear_progress();
  report_unmatched();
  for (const std::string& warning : summary.warnings) warn_once(warning);
  warn_of_commits_left_out(summary.commits_left_out, summary.start);
  if (summary.rows_with_unknowns > 0) {
    warn(
        fmt::format("{} with unknown values; --base-backup supplies large values that are older than the WAL",
                    count_text(summary.rows_with_unknowns, "row")));
  }
  if (summary.gaps > 0)
    warn(fmt::format("{} where the WAL cannot show all changes", count_text(summary.gaps, "gap")));
  if (summary.trusted_catalog)
    warn("the snapshot was trusted across missing WAL, so names and values may be wrong");
  print_times_meant(summary.since, summary.until);
  log_note(fmt::format("{} in {}, from {} to {} ({} of WAL, {})", count_text(summary.rows, "row"),
                       count_text(summary.transactions, "transaction"), summary.start.text(),
                       summary.end.text(), size_text(std::max(summary.end, summary.start) - summary.start),
                       duration_text(seconds())));
  return summary.complete() ? ExitStatus::kComplete : ExitStatus::kSomethingUnknown;
}

}  // namespace walsift
