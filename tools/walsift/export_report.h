// The progress and the summary of an export.
#pragma once

#include "decode_options.h"
#include "metrics.h"
#include "sink/export/export.h"

namespace walsift {

// Tells the user on standard error how an export goes, and keeps the --metrics file.
class ExportReport : public ExportObserver {
 public:
  ExportReport(const ExportOptions& options, std::string metrics_path)
      : report_(options.filter), folder_(options.folder), metrics_path_(std::move(metrics_path)) {}

  void begin(const DecodeStart& start) override { report_.begin(start); }
  void progress(const ExportStatus& status) override;
  void checkpoint(const ExportStatus& status) override;

  // Runs the export, and notes a failure in the metrics.
  DecodeSummary run(Archive& archive, const ExportOptions& options, ThreadPool& pool);
  // Prints the summary.
  ExitStatus finish(const DecodeSummary& summary);

 protected:
  virtual std::vector<Metric> metrics() const;
  void write_metrics();
  void note_failure();
  DecodeReport& report() { return report_; }

 private:
  using Clock = std::chrono::steady_clock;

  DecodeReport report_;
  std::string folder_, metrics_path_;
  ExportStatus status_;
  bool failed_ = false;
  Clock::time_point next_metrics_;
};

}  // namespace walsift
