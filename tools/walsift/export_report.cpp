#include "export_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/human.h"
#include "base/log.h"
#include "storage/io/patience.h"

namespace walsift {
namespace {

// 0 stands for none.
double earliest_of(double one, double other) {
  return one == 0 || other == 0 ? one + other : std::min(one, other);
}

}  // namespace

ExportReport::ExportReport(const ExportJob& job, bool is_loaded)
    : job_(job),
      is_loaded_(is_loaded),
      report_(job.options.filter),
      tally_(Folder(job.options.folder), is_loaded),
      behind_since_(earliest_of(job.stalled_since, unix_now())) {
  if (job.is_alone() && job.options.decode.follow) watch_.emplace(job.max_silence);
}

void ExportReport::begin(const DecodeStart& start) {
  report_.begin(start);
  if (std::exchange(has_begun_, true)) return;
  log_info("start",
           fmt::format("{} {} of the database \"{}\" from {}, into {}",
                       is_loaded_ ? "replaying" : "exporting", count_text(start.selected.size(), "table"),
                       job_.is_alone() ? start.identity.database_name : job_.database, start.start.text(),
                       job_.options.folder),
           {{"lsn", start.start.text()}});
}

// At the end of the WAL, `read` is the end of its last file, of which only a part may be written.
void ExportReport::progress(const ExportStatus& status) {
  const bool is_loading = status.loaded < status.to_load;
  if (is_loading) {
    report_.load_progress(status.loaded, status.to_load);
  } else if (status.read != Lsn{}) {
    report_.progress(status.read, status.end);
  }
  const bool is_idle = !is_loading && status.read != Lsn{} && status.read >= status.end;
  if (!is_idle || status.end != status_.end) wal_position_ = status.read;
  if (watch_) watch_->note(wal_position_, is_idle);
  behind_since_ = is_idle ? 0 : earliest_of(behind_since_, unix_now());
  if (is_idle && !entries_when_idle_ && status.first_unpublished == 0)
    entries_when_idle_ = tally_.last_entry();
  // Such an export makes no checkpoints.
  if (is_idle && job_.published != nullptr && job_.options.filter.matches_nothing())
    *job_.published = status.read;
  status_.end = status.end;
  first_unpublished_ = unix_seconds(status.first_unpublished);
  if (Clock::now() < next_metrics_) return;
  take(status);
  update_metrics();
}

void ExportReport::checkpoint(const ExportStatus& status) {
  const std::size_t set_aside = tally_.tables_set_aside();
  const double last_commit = status.last_commit != status_.last_commit ? unix_seconds(status.last_commit) : 0;
  if (status.manifest != nullptr) {
    tally_.take_checkpoint(*status.manifest, first_unpublished_ != 0
                                                 ? first_unpublished_
                                                 : earliest_of(behind_since_, last_commit));
  }
  first_unpublished_ = 0;
  // The position moves only with the database's own commits.
  if (job_.published != nullptr && !status.position.loading)
    *job_.published = std::max(status.position.next, status.read);
  if (status.read < status.end && last_commit != 0) behind_since_ = last_commit;
  take(status);
  for (const auto& [column, count] : status.counts.inexact) {
    report_.warn_if_following(
        fmt::format("a value of {} did not fit the column's type; `_exact` holds the text", column));
  }
  if (status.counts.unknown > 0) report_.warn_if_following("an unknown value is named in `_unknown`");
  if (tally_.tables_set_aside() != set_aside) next_metrics_ = {};
  update_metrics_if_due();
}

void ExportReport::take(const ExportStatus& status) {
  status_ = status;
  status_.manifest = nullptr;
  if (status.manifest != nullptr) tally_.take_tables(*status.manifest);
}

DecodeSummary ExportReport::run() {
  try {
    ExportOptions heard = job_.options;
    report_.listen_to(heard.decode);
    DecodeSummary summary = run_export(job_.archive, heard, job_.pool, *this);
    behind_since_ = 0;
    return summary;
  } catch (const WaitStopped&) {
    update_metrics();
    throw;
  } catch (const std::exception&) {
    note_failure();
    throw;
  }
}

void ExportReport::note_failure() {
  failed_ = true;
  behind_since_ = earliest_of(earliest_of(behind_since_, job_.stalled_since), unix_now());
  try {
    update_metrics();
  } catch (const Error& error) {
    report_.warn(error.summary());
  }
}

double ExportReport::oldest_unpublished() const {
  return first_unpublished_ != 0 ? first_unpublished_ : behind_since_;
}

std::vector<Metric> ExportReport::metrics() const {
  const ExportCounts& counts = status_.counts;
  std::uint64_t inexact = 0;
  for (const auto& [column, count] : counts.inexact) inexact += count;
  const auto number = [](std::uint64_t value) { return static_cast<double>(value); };
  std::vector<Metric> all = {
      {.name = "lag_seconds",
       .help = is_loaded_ ? "Age of the oldest commit that is not yet in ClickHouse"
                          : "Age of the oldest commit that is not yet published",
       .value = earliest_of(tally_.oldest_waiting().first, oldest_unpublished()),
       .is_age = true},
      {"lag_bytes", "WAL that is there but not read",
       number(std::max(status_.end, status_.read) - status_.read)},
      {"last_commit_timestamp_seconds", "Time of the last commit published",
       unix_seconds(status_.last_commit)},
      {"position_lsn", "Every commit before this is published",
       status_.position.loading ? 0 : number(status_.position.next.value)},
      {"backup_bytes_to_load", "Bytes of the backup's tables that are still to be loaded",
       number(status_.to_load - status_.loaded)},
      {"restart_lsn", "The oldest WAL that is still needed", number(status_.position.restart.value)},
      {"rows_total", "Rows published", number(counts.rows)},
      {"files_total", "Batch files published", number(counts.files)},
      {"inexact_values_total", "Values that went to _exact", number(inexact)},
      {"unknown_values_total", "Values named in _unknown", number(counts.unknown)},
      {"warnings_total", "Different warnings about the source and its tables", number(report_.warnings())},
      {"errors_total", "Errors that ended the run", failed_ ? 1.0 : 0.0},
  };
  if (watch_) all.push_back(watch_->metric());
  if (!status_.oldest_segment.empty()) {
    all.push_back({"oldest_segment", "The segment that holds walsift_restart_lsn", 1,
                   metric_label("name", status_.oldest_segment)});
  }
  add_metrics(all);
  tally_.add_metrics(counts.table_rows, all);
  return all;
}

void ExportReport::update_metrics_if_due() {
  if (Clock::now() >= next_metrics_) update_metrics();
}

// The file of several databases is written by the run as a whole.
void ExportReport::update_metrics() {
  next_metrics_ = Clock::now() + MetricsFile::kInterval;
  look_at_loader();
  if (job_.caught_up != nullptr && !failed_ && entries_when_idle_ &&
      (!is_loaded_ || tally_.loaded_entry() >= *entries_when_idle_))
    *job_.caught_up = true;
  if (!job_.metrics.is_kept()) return;
  job_.metrics.put(job_.database, metrics());
  if (job_.is_alone()) job_.metrics.write();
}

ExitStatus ExportReport::finish(const DecodeSummary& summary) {
  behind_since_ = 0;
  update_metrics();
  // Whether no database at all has such a table is for the run as a whole to say.
  if (!job_.is_alone() && job_.options.filter.matches_nothing()) {
    log_note("no table matches --table");
    return ExitStatus::kComplete;
  }
  const ExportCounts& counts = status_.counts;
  for (const auto& [column, count] : counts.inexact) {
    report_.warn(fmt::format("{} of {} did not fit the column's type; `_exact` holds the text",
                             count_text(count, "value"), column));
  }
  if (counts.unknown > 0) {
    report_.warn(
        fmt::format("{} named in `_unknown`; --base-backup supplies large values that are older than the WAL",
                    count_text(counts.unknown, "unknown value is", "unknown values are")));
  }
  const ExitStatus status = report_.finish(summary);
  log_note(fmt::format("{} ({}) and {} added to {}", count_text(counts.files, "file"),
                       size_text(counts.bytes), count_text(counts.steps, "schema step"),
                       job_.options.folder));
  if (!status_.oldest_segment.empty()) {
    log_note(fmt::format("the next run needs the WAL from segment {} on", status_.oldest_segment));
  }
  if (const DecodeOptions& decode = job_.options.decode; job_.is_alone() && !decode.follow && *decode.stop) {
    report_.warn("stopped before the end of the range; the same command goes on from here");
    return ExitStatus::kFailed;
  }
  return counts.unknown > 0 ? ExitStatus::kSomethingUnknown : status;
}

}  // namespace walsift
