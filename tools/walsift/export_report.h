// The progress, the metrics and the summary of an export.
#pragma once

#include "archive_watch.h"
#include "decode_options.h"
#include "export_job.h"
#include "table_tally.h"

namespace walsift {

// Tells the user on standard error how an export goes, and keeps its metrics.
class ExportReport : public ExportObserver {
 public:
  // `is_loaded` is whether its entries go on to ClickHouse.
  explicit ExportReport(const ExportJob& job, bool is_loaded = false);

  void begin(const DecodeStart& start) override;
  void progress(const ExportStatus& status) override;
  void checkpoint(const ExportStatus& status) override;

  // Runs the export, and notes a failure in the metrics.
  DecodeSummary run();
  // Prints the summary.
  ExitStatus finish(const DecodeSummary& summary);

 protected:
  // Called before each use of the tally.
  virtual void look_at_loader() {}
  virtual void add_metrics(std::vector<Metric>& /*metrics*/) const {}
  void update_metrics();
  void update_metrics_if_due();
  void note_failure();
  DecodeReport& report() { return report_; }
  TableTally& tally() { return tally_; }
  const TableTally& tally() const { return tally_; }
  const ExportJob& job() const { return job_; }

 private:
  using Clock = std::chrono::steady_clock;

  void take(const ExportStatus& status);
  double oldest_unpublished() const;
  std::vector<Metric> metrics() const;

  const ExportJob& job_;
  const bool is_loaded_;
  DecodeReport report_;
  TableTally tally_;
  std::optional<ArchiveWatch> watch_;
  ExportStatus status_;
  bool has_begun_ = false, failed_ = false;
  Lsn wal_position_;
  double first_unpublished_ = 0;
  double behind_since_;                             // while there is WAL to read: no commit in it is older
  std::optional<std::uint64_t> entries_when_idle_;  // when it first came to the end of the WAL
  Clock::time_point next_metrics_;
};

}  // namespace walsift
