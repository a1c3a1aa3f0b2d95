#include "export_report.h"

#include <fmt/core.h>

#include "base/human.h"
#include "base/log.h"
#include "storage/io/patience.h"

namespace walsift {
namespace {

constexpr auto kMetricsInterval = std::chrono::seconds(1);

}  // namespace

void ExportReport::progress(const ExportStatus& status) {
  if (status.loaded < status.to_load) {
    report_.load_progress(status.loaded, status.to_load);
  } else if (status.read != Lsn{}) {
    report_.progress(status.read, status.end);
  }
  if (metrics_path_.empty() || Clock::now() < next_metrics_) return;
  status_ = status;
  write_metrics();
}

void ExportReport::checkpoint(const ExportStatus& status) {
  status_ = status;
  for (const auto& [column, count] : status.counts.inexact) {
    report_.warn_if_following(
        fmt::format("a value of {} did not fit the column's type; `_exact` holds the text", column));
  }
  if (status.counts.unknown > 0) report_.warn_if_following("an unknown value is named in `_unknown`");
  if (Clock::now() >= next_metrics_) write_metrics();
}

DecodeSummary ExportReport::run(Archive& archive, const ExportOptions& options, ThreadPool& pool) {
  try {
    ExportOptions heard = options;
    report_.listen_to(heard.decode);
    return run_export(archive, heard, pool, *this);
  } catch (const WaitStopped&) {
    write_metrics();
    throw;
  } catch (const std::exception&) {
    note_failure();
    throw;
  }
}

void ExportReport::note_failure() {
  failed_ = true;
  try {
    write_metrics();
  } catch (const Error& error) {
    report_.warn(error.summary());
  }
}

std::vector<Metric> ExportReport::metrics() const {
  const ExportCounts& counts = status_.counts;
  std::uint64_t inexact = 0;
  for (const auto& [column, count] : counts.inexact) inexact += count;
  const auto number = [](std::uint64_t value) { return static_cast<double>(value); };
  return {
      {"lag_seconds", "Age of the newest commit that is read but not published", status_.lag},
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
}

void ExportReport::write_metrics() {
  if (metrics_path_.empty()) return;
  next_metrics_ = Clock::now() + kMetricsInterval;
  std::vector<Metric> all = metrics();
  if (!status_.oldest_segment.empty()) {
    all.push_back({"oldest_segment", "The segment that holds walsift_restart_lsn", 1,
                   fmt::format("name=\"{}\"", status_.oldest_segment)});
  }
  write_metrics_file(metrics_path_, all);
}

ExitStatus ExportReport::finish(const DecodeSummary& summary) {
  write_metrics();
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
                       size_text(counts.bytes), count_text(counts.steps, "schema step"), folder_));
  if (!status_.oldest_segment.empty()) {
    log_note(fmt::format("the next run needs the WAL from segment {} on", status_.oldest_segment));
  }
  return counts.unknown > 0 ? ExitStatus::kSomethingUnknown : status;
}

}  // namespace walsift
