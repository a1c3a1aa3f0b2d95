// The options that name a source, a range and tables.
#pragma once

#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "base/file.h"
#include "command_line.h"
#include "rows/cluster/database_choice.h"
#include "rows/decode.h"
#include "rows/filter/table_filter.h"

namespace walsift {

// What the commands that decode rows take.
struct DecodeArguments {
  DecodeOptions decode;
  DatabaseChoice databases;
  std::vector<std::string> tables;
  std::vector<std::string> publications;
  ExclusionList exclusions;
  bool since_is_relative = false;

  // Checks that the options are complete and agree, sets `decode.selection`, and returns the filter behind
  // it.
  TableFilter prepare(const ArchiveOptions& archive);
};

// --catalog and --dsn, which exclude each other.
void add_snapshot_options(Command& command, SourceOptions& source, const std::string& catalog_help);
void add_monetary_option(Command& command, std::optional<MoneyFormat>& target);
// Those, --base-backup, --lc-monetary and --trust-catalog.
void add_source_options(Command& command, SourceOptions& source);
// --dbname. A single name also becomes the source's.
void add_database_option(Command& command, SourceOptions& source, DatabaseChoice& databases,
                         const std::string& help);
// Throws a UsageError if --dbname may mean several. `subject` is what cannot take them.
void require_one_database(const DatabaseChoice& databases, std::string_view subject);
// --start, --end, --since, --until and --timeline.
void add_range_options(Command& command, CommitRange& range, bool* since_is_relative = nullptr);
void add_table_option(Command& command, std::vector<std::string>& entries);
void add_exclusion_options(Command& command, ExclusionList& exclusions);
void add_memory_option(Command& command, std::size_t& memory);
// All of those, and --publication.
void add_decode_options(Command& command, DecodeArguments& arguments,
                        const std::string& database_help = "The database, if the backup has several");

Xid parse_xid_option(std::string_view option, std::string_view text);
// For a run that reads the snapshot more than once, which a pipe does not allow. It needs the result until
// its end.
std::optional<File> keep_piped_snapshot(SourceOptions& source);

// Throws a UsageError if the range ends before it starts.
void check_range(const CommitRange& range);

void print_warning(std::string_view message);

// Tells the user on standard error how decoding goes. Call it from one thread.
class DecodeReport {
 public:
  explicit DecodeReport(TableFilter filter) : filter_(std::move(filter)) {}
  DecodeReport(const DecodeReport&) = delete;
  DecodeReport& operator=(const DecodeReport&) = delete;
  ~DecodeReport() { clear_progress(); }

  // Has the decoder tell its warnings as they arise. This report must outlive the options.
  void listen_to(DecodeOptions& options);
  // Refuses a column list or a row filter that does not suit its table, before any work is done.
  void begin(const DecodeStart& start);
  // Shown on a terminal only.
  void progress(Lsn read, Lsn end);
  void load_progress(std::uint64_t done, std::uint64_t total);
  // The same for other work. `total` is 0 if it is not known.
  void show_progress(std::uint64_t done, std::uint64_t total, std::string_view text);
  void clear_progress();

  void warn(std::string_view message);
  void warn_once(const std::string& message);
  // For what the summary will count: a run that follows has no end to wait for.
  void warn_if_following(const std::string& message);
  std::size_t warnings() const { return told_.size(); }
  double seconds() const { return std::chrono::duration<double>(Clock::now() - began_).count(); }
  // Throws a UsageError if no --table entry has matched a table.
  void report_unmatched();
  // Does that too, and prints the summary.
  ExitStatus finish(const DecodeSummary& summary);

 private:
  using Clock = std::chrono::steady_clock;

  bool progress_due() const;
  void warn_of_commits_left_out(std::uint64_t count, Lsn start);

  TableFilter filter_;
  bool following_ = false;
  std::set<std::string> told_;
  Clock::time_point began_ = Clock::now();
  std::optional<Lsn> first_read_;
  double began_reading_ = 0;
  std::optional<std::pair<double, std::uint64_t>> first_loaded_;  // when, and how much
  double next_progress_ = 0.5;                                    // in seconds; a short run shows none
  bool progress_shown_ = false;
};

}  // namespace walsift
